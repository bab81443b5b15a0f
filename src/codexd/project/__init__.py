"""A project that has opted in: its marker, its settings and the files that codexd keeps there."""
