"""Reading a git tree: its files, their texts, and how it differs from another."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from codexd.worktree import source
from codexd.worktree.git import Git, GitError

FOLDER, EXECUTABLE, LINK, SUBMODULE = "040000", "100755", "120000", "160000"
MAX_RENAMES = 2000
_PATHS_AT_ONCE = 500
_BYTES_AT_ONCE = 8 * 1024 * 1024


class TreeEntry(NamedTuple):
    path: str
    mode: str
    id: str
    size: int


class Difference(NamedTuple):
    """A file that differs between two trees. An id is "" on the side that lacks the file."""

    path: str
    old: str
    new: str
    old_path: str
    mode: str = ""
    only_mode: bool = False

    @property
    def moved_from(self) -> str:
        return "" if self.old_path == self.path else self.old_path

    def unpaired(self) -> list["Difference"]:
        """Split a move into a deletion and a new file."""
        if not self.moved_from:
            return [self]
        deleted = self._replace(path=self.old_path, new="")
        return [deleted, self._replace(old="", old_path=self.path)]


def differences(git: Git, old: str, new: str, *options: str) -> list[Difference]:
    rows = iter(git.fields("diff-tree", "-r", "-z", "--no-renames", *options, old, new, "--"))
    found = []
    for row in rows:
        old_mode, new_mode, *ids, status = row[1:].split()
        old_id, new_id = (id if id.strip("0") else "" for id in ids)
        old_path = next(rows)
        path = next(rows) if status.startswith("R") else old_path
        mode, only_mode = new_mode if new_id else old_mode, (old_path, old_id) == (path, new_id)
        found.append(Difference(path, old_id, new_id, old_path, mode, only_mode))
    return found


@dataclass(frozen=True, eq=False)
class Tree:
    """A folder's files at one moment. Its store keeps them for as long as this object lives."""

    git: Git
    id: str

    def differences_from(self, old: "Tree") -> list[Difference]:
        """The files that differ. One that was moved is paired with its old name."""
        if old.id == self.id:
            return []
        try:
            return differences(self.git, old.id, self.id, "-M", f"-l{MAX_RENAMES}")
        except GitError:
            # A partial clone may lack the contents by which a move with edits is recognised.
            return differences(self.git, old.id, self.id, "-M100%")

    def entries(self, paths: Iterable[str]) -> dict[str, TreeEntry]:
        wanted, found = sorted(set(paths)), dict[str, TreeEntry]()
        for start in range(0, len(wanted), _PATHS_AT_ONCE):
            # Without -t, git leaves out a folder if a path below it is wanted too.
            listed = self._list("-t", "--", *wanted[start : start + _PATHS_AT_ONCE])
            found |= {entry.path: entry for entry in listed}
        return {path: found[path] for path in wanted if path in found}

    def children(self, folder: str) -> list[TreeEntry]:
        return self._list("--", *([f"{folder}/"] if folder else []))

    def paths(self, folder: str = "") -> list[str]:
        """Every file under a folder."""
        options = "-r", "-z", "--name-only", self.id, "--"
        return self.git.fields("ls-tree", *options, *([folder] if folder else []))

    def _list(self, *options: str) -> list[TreeEntry]:
        entries = []
        for row in self.git.fields("ls-tree", "-z", "-l", self.id, *options):
            about, _, path = row.partition("\t")
            mode, _, id, size = about.split()
            entries.append(TreeEntry(path, mode, id, int(size) if size.isdecimal() else 0))
        return entries

    def texts(self, paths: Iterable[str]) -> Iterator[tuple[str, str | source.NotText]]:
        """Each file's text, or why it has none. Folders and absent paths are left out."""
        files = [entry for entry in self.entries(paths).values() if entry.mode != FOLDER]
        return read_entries(self.git, files)

    def text(self, path: str) -> str | None:
        found = dict(self.texts([path])).get(path)
        return found if isinstance(found, str) else None

    def files_with(self, words: Iterable[str], *, any_case: bool, seconds: int) -> Iterator[str]:
        """The files that may hold one of these plain words. Git cannot tell for those in UTF-16."""
        pattern = "|".join([*words, *(f"^{os.fsdecode(mark)}" for mark in source.UTF_16_MARKS)])
        return self.grep("-l", "-a", "-E", *["-i"] * any_case, "-e", pattern, seconds=seconds)

    def grep_words(
        self, words: Iterable[str], *options: str, paths: Sequence[str] = ()
    ) -> Iterator[str]:
        """Search for whole words, taken literally."""
        # Git takes fifty times as long over forty patterns as over one that has them all.
        choices = "|".join(re.sub(r"([][.*+?^$(){}|\\])", r"\\\1", word) for word in words)
        return self.grep(*options, "-w", "-E", "-e", choices, paths=paths)

    def grep(self, *options: str, paths: Sequence[str] = (), seconds: int = 0) -> Iterator[str]:
        """Yield the rows of `git grep -z`, for as long as the caller reads them."""
        command = "grep", "-I", "-z", *options, self.id, "--", *paths
        with self.git.stream(*command, ok=(0, 1), seconds=seconds) as output:
            rows = _fields(output.fileno()) if "-l" in options else output
            yield from (row[len(self.id) + 1 :].decode(errors="replace") for row in rows)


def _fields(pipe: int) -> Iterator[bytes]:
    """Yield each field as soon as it is written, so that a reader who has enough can stop git."""
    rest = b""
    while chunk := os.read(pipe, 65536):
        *fields, rest = (rest + chunk).split(b"\0")
        yield from fields


def read_entries(
    git: Git, files: Iterable[TreeEntry]
) -> Iterator[tuple[str, str | source.NotText]]:
    """Each file's text, or why it has none. Only a few megabytes are held at a time."""
    batch: list[TreeEntry] = []
    size = 0
    for entry in files:
        if entry.mode in (LINK, SUBMODULE):
            reason = source.A_LINK if entry.mode == LINK else source.A_SUBMODULE
            yield entry.path, source.NotText(reason)
        elif entry.size > source.MAX_FILE_BYTES:
            yield entry.path, source.NotText(source.TOO_LARGE)
        else:
            batch.append(entry)
            if (size := size + entry.size) > _BYTES_AT_ONCE:
                yield from _decoded(git, batch)
                batch, size = [], 0
    yield from _decoded(git, batch)


def _decoded(git: Git, files: list[TreeEntry]) -> Iterator[tuple[str, str | source.NotText]]:
    contents = dict(git.contents(entry.id for entry in files))
    for entry in files:
        try:
            if entry.id not in contents:
                raise source.NotText("unreadable: this clone does not have its content")
            yield entry.path, source.decode(entry.path, contents[entry.id])
        except source.NotText as reason:
            yield entry.path, reason


def read_blobs(git: Git, blobs: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str, str]]:
    """Add its text to each pair of a path and a blob's name. One that has none is left out."""
    pairs = {f"{name}\0{path}": (path, name) for path, name in blobs if name}
    found = git.objects(name for _, name in pairs.values())
    entries = (
        TreeEntry(key, "", found[name][0], found[name][2])
        for key, (_, name) in pairs.items()
        if name in found and found[name][1] == "blob"
    )
    return ((*pairs[key], t) for key, t in read_entries(git, entries) if isinstance(t, str))


def blob_texts(git: Git, blobs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Read blobs as `read_blobs` does, and give their texts by name."""
    return {name: text for _, name, text in read_blobs(git, blobs)}
