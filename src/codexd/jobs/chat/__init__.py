"""One prompt to the Codex that is open in a tmux pane, and its one answer."""
