"""Exact copies of files, each named by the id that git would give its bytes."""

import hashlib
import io
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from codexd.offload import blocking

_CHUNK = 1 << 20
Keep = Callable[[BinaryIO], str]


class Entry(NamedTuple):
    """What is at a path. `mode` has its type and permissions. A link's bytes are its target."""

    mode: int
    id: str = ""

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)


FOLDER = Entry(stat.S_IFDIR)


@blocking
def entry_of(path: Path, keep: Keep | None = None) -> Entry | None:
    """Describe what is at a path. A file or link is copied with `keep`, if that is given."""
    try:
        mode = path.lstat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return None
    if not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
        return FOLDER if stat.S_ISDIR(mode) else Entry(mode)
    with _opened(path) as file:
        id = (keep or _id_of)(file)
    return Entry(stat.S_IFLNK if stat.S_ISLNK(mode) else mode, id)


def _opened(path: Path) -> BinaryIO:
    if path.is_symlink():
        return io.BytesIO(os.readlink(bytes(path)))
    return open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")


def _id_of(file: BinaryIO) -> str:
    digest = hashlib.sha1(b"blob %d\0" % file.seek(0, os.SEEK_END))
    file.seek(0)
    while chunk := file.read(_CHUNK):
        digest.update(chunk)
    return digest.hexdigest()


class Blobs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, id: str) -> Path:
        return self.folder / id

    @blocking
    def add_file(self, path: Path) -> str:
        with _opened(path) as file:
            return self.add(file)

    @blocking
    def add_text(self, text: str) -> str:
        return self.add(io.BytesIO(text.encode("latin-1")))

    @blocking
    def text(self, id: str) -> str:
        """Read a copy with one character for each byte, so that `add_text` restores it exactly."""
        return self.path(id).read_bytes().decode("latin-1")

    def add(self, content: BinaryIO) -> str:
        """Store a copy, and return its id. The original may change while it is read."""
        descriptor, draft = tempfile.mkstemp(dir=self.folder)
        with open(descriptor, "w+b") as copy:
            shutil.copyfileobj(content, copy, _CHUNK)
            id = _id_of(copy)
        os.replace(draft, self.path(id))
        return id

    @contextmanager
    def packing(self, places: dict[str, tuple[int, int]]) -> Iterator[Keep]:
        """Append small copies to one file, which is far quicker than a file for each.

        Each one's offset and size go in `places`. It can be read only after `unpack`.
        """

        def keep(content: BinaryIO) -> str:
            if len(data := content.read(_CHUNK)) == _CHUNK:
                content.seek(0)
                return self.add(content)
            places[id := _id_of(io.BytesIO(data))] = pack.tell(), pack.write(data)
            return id

        with (self.folder / "pack").open("ab") as pack:
            yield keep

    @blocking
    def unpack(self, places: Iterable[tuple[int, int]]) -> None:
        # A copy that is missing is reported when `undo` needs it.
        with suppress(FileNotFoundError), (self.folder / "pack").open("rb") as pack:
            for offset, size in places:
                self.add(io.BytesIO(os.pread(pack.fileno(), size, offset)))

    @blocking
    def is_sound(self, id: str) -> bool:
        found = entry_of(self.path(id))
        return found is not None and found.id == id

    @blocking
    def flush(self, id: str) -> None:
        """Sync a copy to the disk. That must be done before its original is replaced."""
        with self.path(id).open("rb") as file:
            os.fsync(file.fileno())

    @blocking
    def keep_only(self, ids: Collection[str]) -> None:
        for file in self.folder.iterdir():
            if file.name not in ids:
                file.unlink()
