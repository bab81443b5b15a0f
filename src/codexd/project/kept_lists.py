"""Copies of `.codex-pair/ignore`. `git clean -xfd` deletes that list, but not the push hook."""

from contextlib import suppress
from pathlib import Path

from codexd import paths
from codexd.worktree import source, stamps


def update(folder: Path) -> str:
    """Copy the list of a `.codex-pair` folder. If it has vanished, return what it said."""
    copy = paths.home() / "lists" / source.digest(ascii(str(folder)))
    with suppress(OSError, source.NotText):  # Whoever reads the list says what is wrong with it.
        listed, kept = source.read_bytes(folder / "ignore"), source.read_bytes(copy)
        if listed is not None:
            if kept != (data := _identity(folder) + b"\n" + listed):
                paths.write_private(copy, data)
        elif kept:
            identity, _, listed = kept.partition(b"\n")
            if not identity or identity != _identity(folder):
                return source.decode("ignore", listed).replace("\ufeff", "")
            copy.unlink()  # The user has deleted just the list.
    return ""


def _identity(folder: Path) -> bytes:
    """Tell a folder from one that was made anew in its place."""
    found = [stamps.of(folder / name) for name in ("context.md", ".gitignore")]
    return str(found).encode() if all(found) else b""
