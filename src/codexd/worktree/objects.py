"""A private git repository that holds one folder's snapshots, and borrows the user's objects."""

import hashlib
import os
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

from codexd import paths
from codexd.worktree.git import Git, GitError

_COLLECT_AT_PACKS = 50
_COLLECT_AT_BYTES = 32 * 1024 * 1024
_KEPT_SECONDS = 30 * 24 * 3600
_CONFIG = {
    "core.compression": "1",
    "core.fsync": "none",
    "core.attributesFile": os.devnull,
    "core.ignoreCase": "false",  # Or a tree would keep the old spelling of a renamed folder.
    "core.protectNTFS": "false",  # Nothing is ever checked out, so any name will do.
    "fastimport.unpackLimit": "0",
    "pack.threads": "1",
}


class ObjectStore:
    """Stores and collects git objects. One thread may write at a time, and any number read."""

    def __init__(self, folder: Path, algorithm: str) -> None:
        self.folder, self.algorithm = folder, algorithm
        private = {"GIT_DIR": ".", "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        self.git = Git(folder, private | {"GIT_LITERAL_PATHSPECS": "1"}, _CONFIG)
        self.empty_tree = hashlib.new(algorithm, b"tree 0\0").hexdigest()
        self._packs = folder / "objects/pack"
        self._collected_bytes, self._is_checked = 0, False

    def prepare(self, borrowed: Iterable[Path]) -> bool:
        """Let the store read these object folders. Returns whether it had to be made first."""
        if is_new := not (self._packs.exists() and (self.folder / "HEAD").exists()):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            for lock in self.folder.glob("*.lock"):  # An earlier attempt was killed.
                lock.unlink()
            self.git.run("init", "--bare", "--template=", f"--object-format={self.algorithm}")
        if not self._is_checked:
            self._drop_spoilt_packs()
        alternates = self.folder / "objects/info/alternates"
        known = alternates.read_bytes().splitlines() if alternates.exists() else []
        wanted = [
            path for path in dict.fromkeys([*known, *map(bytes, borrowed)]) if os.path.isdir(path)
        ]
        if wanted != known:
            paths.write(alternates, b"".join(path + b"\n" for path in wanted))
        os.utime(self.folder)  # Its age tells when it is no longer in use.
        return is_new

    def _drop_spoilt_packs(self) -> None:
        """Delete the packs that a power cut left short. A whole one ends in its name's hash."""
        for pack in self._packs.glob("pack-*.pack"):
            name = bytes.fromhex(pack.stem.removeprefix("pack-"))
            with pack.open("rb") as file:
                file.seek(max(pack.stat().st_size - len(name), 0))
                is_whole = file.read() == name
            for part in () if is_whole else self._packs.glob(f"{pack.stem}.*"):
                part.unlink()
        self._is_checked = True

    def blob_id(self, data: bytes) -> str:
        return hashlib.new(self.algorithm, b"blob %d\0" % len(data) + data).hexdigest()

    def add_blobs(self, blobs: Iterable[bytes]) -> None:
        self._import(b"blob\ndata %d\n%b\n" % (len(data), data) for data in blobs)

    def add_tree(self, changes: Iterable[bytes]) -> str:
        """Build a tree from the lines that `put`, `put_data` and `remove` give."""

        def commands() -> Iterable[bytes]:
            yield b"commit refs/new\nmark :1\ncommitter codexd <> 0 +0000\ndata 0\n\n"
            yield from changes
            yield b'\nls :1 ""\nreset refs/new\n'

        answer = self._import(commands()).split()
        return self.empty_tree if answer[0] == b"missing" else answer[2].decode()

    def _import(self, commands: Iterable[bytes]) -> bytes:
        with tempfile.TemporaryFile(dir=self.folder) as stream:
            stream.writelines(commands)
            if not stream.tell():
                return b""
            stream.seek(0)
            # Seeking a delta between one file and the next would take half the time, in vain.
            return self.git.run("fast-import", "--quiet", "--depth=0", stdin=stream)

    def keep(self, name: str, ids: Iterable[str]) -> None:
        """Have these objects outlive the daemon, for a month or until the name is used again."""
        paths.write_private(self.folder / "kept" / name, " ".join(ids).encode())

    @property
    def needs_collecting(self) -> bool:
        sizes = [pack.stat().st_size for pack in self._packs.glob("*.pack")]
        grown = sum(sizes) - 2 * self._collected_bytes
        return len(sizes) > _COLLECT_AT_PACKS or grown > _COLLECT_AT_BYTES

    def collect(self, in_use: Iterable[str]) -> bool:
        """Drop every object that is neither kept by name nor part of a tree `in_use`.

        Returns whether those were all whole. If the disk is full, it fails and drops nothing.
        """
        roots = set(in_use)
        for file in self.folder.glob("kept/*"):
            if file.stat().st_mtime < time.time() - _KEPT_SECONDS:
                file.unlink()
            else:
                roots.update(file.read_text().split())
        old = [*self._packs.iterdir(), *self.folder.glob("fast_import_crash_*")]
        usable = list(found := self.git.objects(roots))
        try:
            name = self._pack(usable)
        except GitError:
            # If the user's git has pruned what a tree borrowed, that tree is of no use any more.
            usable = [id for id in usable if found[id][1] == "blob" or self._is_whole(id)]
            name = self._pack(usable)
        for file in old:
            if name not in file.name:
                file.unlink()
        self._collected_bytes = sum(pack.stat().st_size for pack in self._packs.glob("*.pack"))
        return len(usable) == len(roots)

    def _pack(self, roots: Iterable[str]) -> str:
        options = "--revs --local --quiet --window=0 --missing=allow-any".split()
        listing = "".join(f"{id}\n" for id in roots).encode()
        return self.git.text("pack-objects", *options, str(self._packs / "pack"), stdin=listing)

    def _is_whole(self, tree: str) -> bool:
        try:
            self.git.run("ls-tree", "-r", "-d", tree)
        except GitError:
            return False
        return True


def put(mode: str, id: str, path: str) -> bytes:
    return b"M %b %b %b\n" % (mode.encode(), id.encode(), _quoted(path))


def put_data(mode: str, data: bytes, path: str) -> bytes:
    return b"%bdata %d\n%b\n" % (put(mode, "inline", path), len(data), data)


def remove(path: str) -> bytes:
    return b"D %b\n" % _quoted(path)


def _quoted(path: str) -> bytes:
    escaped = path.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'.encode()
