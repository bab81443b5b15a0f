"""Names on a volume that ignores letter case, as a Mac's does, where a file has many spellings."""

import fcntl
import os
import unicodedata
from contextlib import suppress
from pathlib import Path

_GET_PATH: int = getattr(fcntl, "F_GETPATH", 0)
"""The request for an open file's path, which only macOS and its relatives have."""
_MAX_PATH = 1024


def folded(text: str) -> str:
    """Reduce a name to the form that all its spellings share, whatever their case or accents."""
    return unicodedata.normalize("NFC", text.lower())


def ignores_case(existing: Path) -> bool:
    try:
        return existing.samefile(existing.with_name(existing.name.swapcase()))
    except OSError:
        return False


def real_path(path: str | Path) -> str:
    """Resolve a path and spell it as the disk does, so that a file has one name in our state."""
    real = os.path.realpath(path)
    return _as_on_disk(real) if _GET_PATH else real


def _as_on_disk(real: str) -> str:
    folder, name = os.path.split(real)
    if name and not os.path.lexists(real):
        return os.path.join(_as_on_disk(folder), name)
    with suppress(OSError):
        descriptor = os.open(real, os.O_RDONLY | os.O_NONBLOCK)
        try:
            found = fcntl.fcntl(descriptor, _GET_PATH, bytes(_MAX_PATH))
        finally:
            os.close(descriptor)
        # For a file with several hard links, the kernel may name another of them.
        if folded(spelt := os.fsdecode(found.partition(b"\0")[0])) == folded(real):
            return spelt
    return real
