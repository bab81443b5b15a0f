"""A snapshot of a project's files, and what has changed since other than through git.

Only files that differ from the checked-out commit are held; git has the rest. Scans block, and
run in a thread.
"""

import os
import re
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from codexd.project import git, marker, scope, source
from codexd.review import diff

_HELD_CHARACTERS = 16 * 1024 * 1024
_MAX_EXAMINED = 500
_STASHES = 5
_MAX_NESTED = 20


class Stamp(NamedTuple):
    ctime: float
    inode: int
    size: int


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


class _Move(NamedTuple):
    """HEAD went from one commit to another: by committing, or by a checkout, pull or reset."""

    old: str | None
    new: str
    committed: bool


def stamp(path: Path) -> Stamp | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return Stamp(status.st_ctime, status.st_ino, status.st_size)


class Tree:
    def __init__(self, root: Path, since: float, *, discards: bool = False) -> None:
        """With `discards`, dropping uncommitted work counts as a change, as a stash does."""
        self._root, self._discards = root, discards
        self._since: float | None = since
        """Until the first scan: what changed after this is news, and the rest is the snapshot."""
        self._head: str | None = None
        self._held: dict[str, Held] = {}
        self._stashes: list[str] = []
        self._nested: dict[str, Tree] = {}

    def scan_all(self, edited: dict[str, Held], ignore: str = "") -> list[Observed]:
        """As `scan`, and in the submodules and other repositories within this one too."""
        found = self.scan(edited, ignore)
        for prefix, tree in self._nested.items():
            inside = {p[len(prefix) :]: held for p, held in edited.items() if p.startswith(prefix)}
            found += [seen._replace(path=prefix + seen.path) for seen in tree.scan_all(inside)]
        return found

    def scan(self, edited: dict[str, Held], ignore: str = "") -> list[Observed]:
        """`edited` are files that an edit hook has accounted for since the last scan."""
        root, repository = self._root, git.repository_of(self._root)
        earlier = self._held | edited
        head = git.commit_of(root, "HEAD") if repository else None
        listed = git.dirty(root, repository) if repository else scope.walk(root, ignore)
        dirty = {path for path in listed if not path.endswith("/")}
        moves = self._moves(root, repository, head) if repository and head else []
        committed = {
            p for move in moves if move.committed for p in git.changed(root, move.old, move.new)
        }

        watched = dirty | committed | (earlier.keys() if self._discards else set())
        stamps = {path: stamp(root / path) for path in watched}
        fresh = [p for p, now in stamps.items() if p not in earlier or earlier[p].stamp != now]
        times = {path: _changed_at(root / path, stamps[path]) for path in fresh}
        fresh.sort(key=times.__getitem__, reverse=True)
        texts = _read(
            root, ignore, fresh, _HELD_CHARACTERS - sum(len(h.text or "") for h in earlier.values())
        )

        news = [path for path in fresh if times[path] >= (self._since or 0)]
        examined = [path for path in news if texts[path] is not None][:_MAX_EXAMINED]
        start = moves[0].old if moves else head
        befores = self._befores(root, examined, earlier, texts, start, moves)
        self._held = {p: Held(stamps[p], texts[p]) if p in texts else earlier[p] for p in dirty}
        since = time.time() if self._since is None else self._since
        self._nested = {
            prefix: self._nested.get(prefix) or Tree(root / prefix, since, discards=self._discards)
            for prefix in (_repositories(root, listed) if repository else ())
        }
        self._head, self._since = head, None
        self._stashes = _stashes(repository) if repository else []
        return [
            Observed(path, times[path], stamps[path], befores.get(path))
            for path in news
            if path not in befores or befores[path] != texts[path]
        ]

    def _moves(self, root: Path, repository: git.Repository, head: str) -> list[_Move]:
        """How HEAD got here since the last scan, with each run of the same kind as one move."""
        if self._since is None:
            if head == self._head:
                return []
        elif (log := stamp(repository.folder / "logs/HEAD")) and log.ctime < self._since:
            return []
        fields = git.names(
            root, "log", "-g", "-z", "-n200", "--date=unix", "--format=%H %gd %gs", "HEAD"
        )
        steps: list[tuple[str, bool]] = []
        old = self._head
        for commit, when, *subject in (field.split(" ", 2) for field in fields):
            if commit == self._head or int(when[6:-1]) < int(self._since or 0):
                old = commit
                break
            steps.append(
                (commit, "".join(subject).startswith(("commit:", "commit (a", "commit (i")))
            )
        moves: list[_Move] = []
        for commit, committed in reversed(steps or [(head, False)]):
            if moves and moves[-1].committed == committed:
                moves[-1] = moves[-1]._replace(new=commit)
            else:
                moves.append(_Move(moves[-1].new if moves else old, commit, committed))
        return moves

    def _befores(
        self,
        root: Path,
        paths: list[str],
        earlier: dict[str, Held],
        texts: dict[str, str | None],
        start: str | None,
        moves: list[_Move],
    ) -> dict[str, str]:
        """Each file as it would be if only git had touched it."""
        by_git = [(move.old, move.new) for move in moves if not move.committed]
        stashed = [(f"{s}^1", tip) for s in self._stashes for tip in (s, f"{s}^3")]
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
                before = diff.carry(before, at(old, path), at(new, path))
            popped = (
                diff.carry(before, at(a, path), at(b, path))
                for a, b in stashed
                if (b, path) in blobs
            )
            befores[path] = next((text for text in popped if text == texts[path]), before)
        return befores


def _repositories(root: Path, listed: list[str]) -> list[str]:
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


def _changed_at(path: Path, now: Stamp | None) -> float:
    """A deleted file's time is that of the nearest folder left."""
    found = now or next(filter(None, map(stamp, path.parents)), None)
    return found.ctime if found else 0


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


def _stashes(repository: git.Repository) -> list[str]:
    entries = (source.read_bytes(repository.common / "logs/refs/stash") or b"").splitlines()
    return [entry.split()[1].decode() for entry in entries[-_STASHES:]]
