"""File texts that the queue and coverage refer to. They are too large to write on the loop."""

import os
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from codexd import paths
from codexd.offload import blocking

MAX_BYTES = 200_000_000
# A text is written before the row that refers to it: by a moment, or by a review's length.
_MOMENT_SECONDS, _GRACE_SECONDS = 30, 600
_PROBE_BYTES = 1024 * 1024


class Texts:
    """Stores each text in a file that is named by its digest."""

    def __init__(self, folder: Path, digest: Callable[[str], str]) -> None:
        self._folder, self._digest = folder, digest
        self.empty = digest("")
        self.bytes_added = 0

    @blocking
    def put(self, text: str) -> str:
        id = self._digest(text)
        if text:
            try:
                os.utime(self._folder / id)
            except FileNotFoundError:
                paths.write_private(self._folder / id, data := text.encode())
                self.bytes_added += len(data)
        return id

    @blocking
    def get(self, id: str) -> str | None:
        """Read a text, or return None if it was collected or a power cut spoilt it."""
        if id == self.empty:
            return ""
        if len(id) != len(self.empty) or not id.isalnum():  # It is about to name a file to delete.
            raise ValueError(f"{id!r} is not the id of a text")
        with suppress(FileNotFoundError):
            text = (self._folder / id).read_bytes().decode(errors="replace")
            if self._digest(text) == id:
                return text
            (self._folder / id).unlink()
        return None

    @blocking
    def is_out_of_room(self) -> bool:
        """Tell whether the disk that holds codexd's state refuses a small write."""
        try:
            with tempfile.TemporaryFile(dir=self._folder.parent, buffering=0) as probe:
                return probe.write(bytes(_PROBE_BYTES)) < _PROBE_BYTES
        except OSError:
            return True

    @blocking
    def collect(self, needed: Iterable[str], useful: Iterable[str]) -> None:
        """Keep the `needed` texts, and as many of the `useful` ones as fit, in their order."""
        self.bytes_added = 0
        files = {file.name: file.stat() for file in self._folder.glob("*")}
        kept, room = set(needed), MAX_BYTES
        for id in useful:
            if id in files and id not in kept and (room := room - files[id].st_size) > 0:
                kept.add(id)
        room = MAX_BYTES  # New texts have as much again, or a burst of them could fill the disk.
        for name in sorted(files.keys() - kept, key=lambda name: -files[name].st_mtime):
            room -= files[name].st_size
            age = time.time() - (self._folder / name).stat().st_mtime
            if age > (_GRACE_SECONDS if room > 0 else _MOMENT_SECONDS):
                (self._folder / name).unlink()
