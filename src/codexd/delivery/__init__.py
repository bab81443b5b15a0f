"""Telling an agent what was found: sessions, their mailbox, hooks and the end of a turn."""
