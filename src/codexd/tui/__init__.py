"""`codexd tui`: the full-screen view. It knows only what the public socket tells."""
