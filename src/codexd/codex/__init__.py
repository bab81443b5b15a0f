"""Running turns on `codex app-server`. Start at `service.Codex.run`."""
