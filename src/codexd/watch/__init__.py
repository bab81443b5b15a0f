"""Noticing the files that any editor saves."""
