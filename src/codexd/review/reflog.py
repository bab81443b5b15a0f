"""What git itself did to a work tree between two looks at it."""

from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from codexd.project import git, source

_COMMITS = (b"commit:", b"commit (amend)", b"commit (initial)")
_UNFINISHED = ("MERGE_HEAD", "REBASE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")
_STASHES = 5


class Move(NamedTuple):
    """HEAD went from one commit to another: by committing, or by a checkout, pull or reset."""

    old: str | None
    new: str
    committed: bool


class Bookmark(Struct):
    """How things stood at the last look. Before the first, moves count from `since`."""

    since: float
    read_to: int | None = None
    head: str | None = None
    unfinished: list[bytes | None] = []


class Reflog:
    def __init__(self, root: Path, bookmark: Bookmark) -> None:
        self._root, self._mark = root, bookmark

    def moves(self, repository: git.Repository) -> list[Move]:
        """HEAD's moves since the last call, with each run of the same kind as one."""
        log, previous, first = (
            repository.folder / "logs/HEAD",
            self._mark.head,
            self._mark.read_to is None,
        )
        entries = self._new_entries(log)
        moves: list[Move] = []
        for old, new, committed in entries:
            if moves and moves[-1].committed == committed:
                moves[-1] = moves[-1]._replace(new=new)
            else:
                moves.append(Move(old, new, committed))
        if moves or (previous and self._mark.read_to):
            self._mark.head = moves[-1].new if moves else previous
            return moves
        self._mark.head = git.commit_of(self._root, "HEAD")
        if first or not self._mark.head or self._mark.head == previous:
            return []
        # This repository keeps no log of HEAD, so a step to a child is taken for a commit.
        return [
            Move(
                previous,
                self._mark.head,
                git.commit_of(self._root, f"{self._mark.head}^") == previous,
            )
        ]

    def _new_entries(self, log: Path) -> list[Move]:
        start, self._mark.read_to = self._mark.read_to, 0
        if not log.is_file():
            return []
        with log.open("rb") as file:
            status = log.stat()
            if (start is None and status.st_ctime < self._mark.since) or (
                start or 0
            ) > status.st_size:
                self._mark.read_to, self._mark.head = (
                    status.st_size,
                    None,
                )  # nothing new, or it was pruned
                return []
            file.seek(start or 0)
            lines = file.read().split(b"\n")
            self._mark.read_to = file.tell() - len(lines.pop())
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


def stashes(repository: git.Repository) -> list[str]:
    entries = (source.read_bytes(repository.common / "logs/refs/stash") or b"").splitlines()
    return [entry.split()[1].decode() for entry in entries[-_STASHES:]]
