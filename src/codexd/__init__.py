"""Codex as a background reviewer for a coding agent."""

__version__ = "0.3.0"
