"""A folder's files: reading them, comparing them, asking git about them and taking snapshots."""
