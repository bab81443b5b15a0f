"""Comparing folders byte for byte."""

import os
from pathlib import Path


def state_of(root):
    """The mode and the bytes of everything under a folder, but for its repositories."""
    found = {}
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (Path(folder, name) for name in (*folders, *files)):
            if path.is_symlink():
                content = os.readlink(path)
            else:
                content = path.stat().st_mode, path.is_dir() or path.read_bytes()
            found[str(path.relative_to(root))] = content
    return found
