"""What counts as a change to a file, and which changes are reviewed."""
