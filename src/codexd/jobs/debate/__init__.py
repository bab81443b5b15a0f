"""Two equal reviewers debate. `table`, `matching`, `ending` and `scoring` are the rules."""
