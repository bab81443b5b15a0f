"""A project's own files: the marker, its settings, its scope, its secrets and its log."""
