"""A project's own files: the marker, its settings and rules, its source, its git and its log."""
