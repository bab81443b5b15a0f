"""A snapshot of a project's files, and what has changed since other than through git.

Only files that differ from the checked-out commit are held; git has the rest. Scans block, and
run in a thread.
"""

import re
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from codexd.project import marker, scope
from codexd.review import reflog
from codexd.worktree import diff, git, source, stamps
from codexd.worktree.stamps import Stamp

MAX_FILES_AT_ONCE = 32
"""More changed files than this in one go are the work of a tool, such as a formatter."""
_HELD_CHARACTERS = 16 * 1024 * 1024
_MAX_EXAMINED = 500
_MAX_NESTED = 20


class Held(NamedTuple):
    """`text` is None if the file was not read."""

    stamp: Stamp | None
    text: str | None


class Observed(NamedTuple):
    """A file changed at `at`. `before` is None if the earlier text is not known."""

    path: str
    at: float
    stamp: Stamp | None
    before: str | None
    moved: bool = False
    """It has a new name, and no other change."""


class Snapshot(Struct):
    """All that a tree knows, in a form that can be stored."""

    git: reflog.Bookmark
    scanned: float | None = None
    held: dict[str, Held] = {}
    stashes: list[str] = []
    nested: dict[str, "Snapshot"] = {}

    @classmethod
    def as_of(cls, since: float) -> "Snapshot":
        """The first scan takes what changed before `since` for the snapshot, and for no news."""
        return cls(reflog.Bookmark(since))

    def drop_texts(self, is_private: Callable[[str], object], prefix: str = "") -> None:
        for path, held in self.held.items():
            if is_private(prefix + path):
                self.held[path] = held._replace(text=None)
        for folder, inner in self.nested.items():
            inner.drop_texts(is_private, prefix + folder)


class Tree:
    def __init__(self, root: Path, snapshot: Snapshot, *, discards: bool = False) -> None:
        """With `discards`, dropping uncommitted work counts as a change, as a stash does."""
        self._root, self._last, self._discards = root, snapshot, discards
        self._reflog = reflog.Reflog(root, snapshot.git)

    def scan_all(self, edited: dict[str, Held], ignore: str = "") -> list[Observed]:
        """As `scan`, and in the submodules and other repositories within this one too."""
        found = self.scan(edited, ignore)
        for prefix, snapshot in self._last.nested.items():
            tree = Tree(self._root / prefix, snapshot, discards=self._discards)
            inside = {p[len(prefix) :]: held for p, held in edited.items() if p.startswith(prefix)}
            with suppress(git.GitError):  # a broken one must not hide the others
                found += [seen._replace(path=prefix + seen.path) for seen in tree.scan_all(inside)]
        return found

    def scan(self, edited: dict[str, Held], ignore: str = "") -> list[Observed]:
        """`edited` are files that an edit hook has accounted for since the last scan."""
        root, repository, began = self._root, git.repository_of(self._root), time.time()
        earlier = self._last.held | edited
        moves = self._reflog.moves(repository) if repository else []
        listed = git.dirty(root, repository) if repository else scope.walk(root, ignore)
        dirty = {path for path in listed if not path.endswith("/")}
        committed = {p for m in moves if m.committed for p in git.changed(root, m.old, m.new)}

        watched = dirty | committed | (earlier.keys() if self._discards else set())
        on_disk = {path: stamps.of(root / path) for path in watched}
        fresh = [p for p, now in on_disk.items() if p not in earlier or earlier[p].stamp != now]
        times = {
            path: self._changed_at(path, on_disk[path], moved_head=bool(moves)) for path in fresh
        }
        fresh.sort(key=times.__getitem__, reverse=True)
        room = _HELD_CHARACTERS - sum(len(held.text or "") for held in earlier.values())
        texts = _read(root, ignore, fresh, room)

        merged = self._reflog.merged(repository) if repository else set()
        news = [
            p
            for p in fresh
            if p not in merged and (self._last.scanned or times[p] >= self._last.git.since)
        ]
        examined = [path for path in news if texts[path] is not None][:_MAX_EXAMINED]
        start = moves[0].old if moves else self._last.git.head
        befores = self._befores(root, examined, earlier, texts, start, moves)
        if self._discards:  # a new empty file or a new mode counts too, but not a mere touch
            news = [
                p
                for p in news
                if p not in earlier or texts[p] is None or earlier[p].text != texts[p]
            ]
        else:
            news = [path for path in news if path not in befores or befores[path] != texts[path]]
            gone = {
                p: h.text for p, h in earlier.items() if p not in dirty and not stamps.of(root / p)
            }
            befores |= _renamed(
                befores, texts, gone | {p: befores[p] for p in befores if not on_disk[p]}
            )

        self._last.held = {
            p: Held(on_disk[p], texts[p]) if p in texts else earlier[p] for p in dirty
        }
        self._last.nested = {
            prefix: self._last.nested.get(prefix)
            or Snapshot.as_of(self._last.scanned or self._last.git.since)
            for prefix in (repositories(root, listed) if repository else ())
        }
        self._last.scanned, self._last.stashes = (
            began,
            reflog.stashes(repository) if repository else [],
        )
        return [
            Observed(
                p, times[p], on_disk[p], befores.get(p), p in befores and befores[p] == texts[p]
            )
            for p in news
        ]

    def _changed_at(self, path: str, now: Stamp | None, *, moved_head: bool) -> float:
        """For a file that was deleted, or came in a moved folder, only its folders can tell."""
        full = self._root / path
        if not now:
            return next((found.ctime for found in map(stamps.of, full.parents) if found), 0)
        if moved_head or path in self._last.held or now.ctime >= (self._last.scanned or 0):
            return now.ctime
        folders = filter(None, map(stamps.of, full.parents[: path.count("/")]))
        return max(found.ctime for found in (now, *folders))

    def _befores(
        self,
        root: Path,
        paths: list[str],
        earlier: dict[str, Held],
        texts: dict[str, str | None],
        start: str | None,
        moves: list[reflog.Move],
    ) -> dict[str, str]:
        """Each file as it would be if only git had touched it."""
        by_git = [(move.old, move.new) for move in moves if not move.committed]
        stashed = [(f"{s}^1", tip) for s in self._last.stashes for tip in (s, f"{s}^3")]
        revisions = {start, *(r for pair in by_git + stashed for r in pair)}
        blobs = source.committed(root, [(r, path) for r in revisions if r for path in paths])

        def at(revision: str | None, path: str) -> str:
            text = blobs.get((revision or "", path))
            return text if isinstance(text, str) else ""

        befores = {}
        for path in paths:
            held = earlier[path].text if path in earlier else None
            before = at(start, path) if held is None else held
            for old, new in by_git:
                before = diff.merge(before, at(old, path), at(new, path))
            popped = (
                diff.merge(before, at(a, path), at(b, path))
                for a, b in stashed
                if (b, path) in blobs
            )
            befores[path] = next((text for text in popped if text == texts[path]), before)
        return befores


def repositories(root: Path, listed: list[str]) -> list[str]:
    """Those directly within `root`. A linked worktree or a marked folder is another project."""
    declared = (source.read_bytes(root / ".gitmodules") or b"").decode(errors="replace")
    submodules = re.findall(r"^\s*path\s*=\s*(.*\S)", declared, re.MULTILINE)
    prefixes = {*(f"{path}/" for path in submodules), *(p for p in listed if p.endswith("/"))}
    return [
        prefix
        for prefix in sorted(prefixes)
        if root in (root / prefix).resolve().parents
        and (inner := git.repository_at(root / prefix))
        and not (inner.main_checkout or (root / prefix / marker.MARKER).exists())
    ][:_MAX_NESTED]


def _renamed(
    befores: dict[str, str], texts: dict[str, str | None], gone: Mapping[str, str | None]
) -> dict[str, str]:
    """For each new file that is one of those `gone`, what it held under its old name."""
    left = {path: text for path, text in gone.items() if text}
    exact, some = set(left.values()), dict(list(left.items())[:MAX_FILES_AT_ONCE])
    found = {}
    for path, before in befores.items():
        if not before and (text := texts[path]):
            if text in exact:
                found[path] = text
            elif old := diff.most_alike(text, some):
                found[path] = left[old]
    return found


def _read(root: Path, ignore: str, paths: Iterable[str], room: int) -> dict[str, str | None]:
    texts: dict[str, str | None] = {}
    for path in paths:
        texts[path] = None
        if room > 0 and not scope.excluded(path, ignore):
            try:
                texts[path] = text = source.read(root, path) or ""
            except source.NotText:
                continue
            room -= len(text)
    return texts
