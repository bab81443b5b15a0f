"""What git itself did to a work tree between two looks at it."""

import os
from pathlib import Path
from typing import BinaryIO, NamedTuple

from msgspec import Struct

from codexd.worktree import git, source

_COMMITS = (b"commit:", b"commit (amend)", b"commit (initial)")
_UNFINISHED = ("MERGE_HEAD", "REBASE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")
_STASHES = 5
_TAIL = 1000


class Move(NamedTuple):
    """HEAD went from one commit to another: by committing, or by a checkout, pull or reset."""

    old: str | None
    new: str
    committed: bool


class Bookmark(Struct):
    """How things stood at the last look. Before the first, moves count from `since`."""

    since: float
    read_to: int | None = None
    tail: bytes = b""
    """What the log held up to there, by which it is known again."""
    head: str | None = None
    unfinished: list[bytes | None] = []


class Reflog:
    def __init__(self, root: Path, bookmark: Bookmark) -> None:
        self._root, self._mark = root, bookmark

    def moves(self, repository: git.Repository) -> list[Move]:
        """HEAD's moves since the last call, with each run of the same kind as one."""
        mark = self._mark
        previous, first = mark.head, mark.read_to is None
        moves: list[Move] = []
        for old, new, committed in self._new_entries(repository.folder / "logs/HEAD"):
            if moves and moves[-1].committed == committed:
                moves[-1] = moves[-1]._replace(new=new)
            else:
                moves.append(Move(old, new, committed))
        if moves:
            mark.head = moves[-1].new
        if mark.head and mark.read_to:
            return moves
        head = mark.head = git.commit_of(self._root, "HEAD")
        if first or not head or head == previous:
            return []
        # There is no log of HEAD to go by, so a step to a child is taken for a commit.
        return [Move(previous, head, git.commit_of(self._root, f"{head}^") == previous)]

    def _new_entries(self, log: Path) -> list[Move]:
        mark = self._mark
        start, mark.read_to = mark.read_to, 0
        if not log.is_file():
            return []
        with log.open("rb") as file:
            status = log.stat()
            is_old = start is None and status.st_ctime < mark.since
            if is_old or (start and _before(file, start) != mark.tail):  # pruned, or cloned anew
                mark.read_to, mark.head, lines = status.st_size, None, []
            else:
                file.seek(start or 0)
                lines = file.read().split(b"\n")
                mark.read_to = file.tell() - len(lines.pop())
            mark.tail = _before(file, mark.read_to)
        entries = []
        for line in lines:
            fields, _, message = line.partition(b"\t")
            match fields.decode(errors="replace").split():
                case [old, new, *_, when, _] if when.isdecimal() and new.strip("0"):
                    if start is not None or int(when) + 1 > self._mark.since:
                        entries.append(
                            Move(old if old.strip("0") else None, new, message.startswith(_COMMITS))
                        )
        return entries

    def merged(self, repository: git.Repository) -> set[str]:
        """The files of a merge, rebase or pick that has stopped half way since the last call."""
        previous = self._mark.unfinished
        self._mark.unfinished = [
            source.read_bytes(repository.folder / name) for name in _UNFINISHED
        ]
        if self._mark.unfinished == previous or not any(self._mark.unfinished):
            return set()
        return set(
            git.names(self._root, *"diff-index --cached --name-only --relative -z HEAD".split())
        )


def _before(file: BinaryIO, offset: int) -> bytes:
    return os.pread(file.fileno(), min(offset, _TAIL), max(offset - _TAIL, 0))


def stashes(repository: git.Repository) -> list[str]:
    entries = (source.read_bytes(repository.common / "logs/refs/stash") or b"").splitlines()
    return [entry.split()[1].decode() for entry in entries[-_STASHES:]]
