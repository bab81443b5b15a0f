"""Telling that a file has changed, without reading it."""

import os
from pathlib import Path
from typing import NamedTuple


class Stamp(NamedTuple):
    inode: int
    size: int
    mtime: float
    ctime: float


def of(path: Path | str, *, follow: bool = False) -> Stamp | None:
    """Moves whenever anything is done to the file. None if there is none."""
    try:
        status = os.stat(path, follow_symlinks=follow)
    except OSError:
        return None
    return Stamp(status.st_ino, status.st_size, status.st_mtime, status.st_ctime)


def content_stamp(path: Path | str) -> str:
    """Moves only with the content, and not when an installer makes another hard link to it."""
    found = of(path, follow=True)
    return f"{path}:{found.inode}:{found.mtime}:{found.size}" if found else ""
