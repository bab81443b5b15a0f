"""The agent and Codex review as equals. `table`, `matching`, `loop` and `scoring` are the rules."""
