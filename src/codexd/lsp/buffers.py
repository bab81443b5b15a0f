"""Tracks an open file, to learn what it held before a save, which editors do not report."""

import os
from pathlib import Path
from typing import NamedTuple

from pygls.uris import to_fs_path

from codexd.worktree import source


class _Sighting(NamedTuple):
    text: str
    written: int | None


def path_of(uri: str | None, *, real: bool = True) -> Path | None:
    """Turn a file's URI into its path, with links resolved if `real`."""
    path = to_fs_path(uri) if uri else None
    return Path(os.path.realpath(path) if real else path) if path and "\0" not in path else None


def plain(text: str) -> str:
    """Normalise the text, but keep a notebook as the JSON that the editor shows."""
    return source.normalise("", text)


def on_disk(path: Path) -> str:
    try:
        return source.decode("", source.read_bytes(path) or b"")
    except source.NotText:
        return ""


class Buffer:
    """An open file's text, with the last two versions that were seen on disk.

    Two are kept since a message may be read after the save that followed it, so that the later
    version may be the save itself.
    """

    def __init__(self, uri: str, path: Path, text: str) -> None:
        self.uri, self.path, self.text = uri, path, plain(text)
        self.saved_by_hand = True
        self.is_held = False
        """Whether an automatic save of this file may still be waiting for its review."""
        self._seen = [_Sighting(self.text, None), now := self._read_disk()]
        if now.written and not now.text:  # A save has begun, by emptying the file.
            self._seen.pop()

    def change(self, text: str) -> None:
        previous, self.text = self.text, plain(text)
        if self._written() != self._seen[-1].written:
            now = self._read_disk()
            if now.text in (previous, self.text):  # It is reloaded or saved, not half written.
                self._seen = [self._seen[-1], now]

    def save(self) -> str | None:
        """Note a save. Returns the text that it replaced, or None if it changed nothing."""
        now = self._read_disk()
        before = next((seen.text for seen in reversed(self._seen) if seen != now), now.text)
        self._seen = [now]
        return None if before == now.text else before

    def _read_disk(self) -> _Sighting:
        return _Sighting(on_disk(self.path), self._written())

    def _written(self) -> int | None:
        try:
            return self.path.stat().st_mtime_ns
        except OSError:
            return None
