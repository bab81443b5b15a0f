"""What git itself did to a work tree between two looks at it."""

from pathlib import Path
from typing import NamedTuple

from codexd.project import git, source

_COMMITS = (b"commit:", b"commit (amend)", b"commit (initial)")
_UNFINISHED = ("MERGE_HEAD", "REBASE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")
_STASHES = 5


class Move(NamedTuple):
    """HEAD went from one commit to another: by committing, or by a checkout, pull or reset."""

    old: str | None
    new: str
    committed: bool


class Reflog:
    def __init__(self, root: Path, since: float) -> None:
        self._root, self._since = root, since
        self._read_to: int | None = None
        self._unfinished: list[bytes | None] = []
        self.head: str | None = None

    def moves(self, repository: git.Repository) -> list[Move]:
        """HEAD's moves since the last call, with each run of the same kind as one."""
        log, previous, first = repository.folder / "logs/HEAD", self.head, self._read_to is None
        entries = self._new_entries(log)
        moves: list[Move] = []
        for old, new, committed in entries:
            if moves and moves[-1].committed == committed:
                moves[-1] = moves[-1]._replace(new=new)
            else:
                moves.append(Move(old, new, committed))
        if moves or (previous and self._read_to):
            self.head = moves[-1].new if moves else previous
            return moves
        self.head = git.commit_of(self._root, "HEAD")
        if first or not self.head or self.head == previous:
            return []
        # This repository keeps no log of HEAD, so a step to a child is taken for a commit.
        return [Move(previous, self.head, git.commit_of(self._root, f"{self.head}^") == previous)]

    def _new_entries(self, log: Path) -> list[Move]:
        start, self._read_to = self._read_to, 0
        if not log.is_file():
            return []
        with log.open("rb") as file:
            status = log.stat()
            if (start is None and status.st_ctime < self._since) or (start or 0) > status.st_size:
                self._read_to, self.head = status.st_size, None  # nothing new, or it was pruned
                return []
            file.seek(start or 0)
            lines = file.read().split(b"\n")
            self._read_to = file.tell() - len(lines.pop())
        entries = []
        for line in lines:
            fields, _, message = line.partition(b"\t")
            match fields.decode(errors="replace").split():
                case [old, new, *_, when, _] if when.isdecimal() and new.strip("0"):
                    if start is not None or int(when) + 1 > self._since:
                        entries.append(
                            Move(old if old.strip("0") else None, new, message.startswith(_COMMITS))
                        )
        return entries

    def merged(self, repository: git.Repository) -> set[str]:
        """The files of a merge, rebase or pick that has stopped half way since the last call."""
        previous = self._unfinished
        self._unfinished = [source.read_bytes(repository.folder / name) for name in _UNFINISHED]
        if self._unfinished == previous or not any(self._unfinished):
            return set()
        return set(
            git.names(self._root, *"diff-index --cached --name-only --relative -z HEAD".split())
        )


def stashes(repository: git.Repository) -> list[str]:
    entries = (source.read_bytes(repository.common / "logs/refs/stash") or b"").splitlines()
    return [entry.split()[1].decode() for entry in entries[-_STASHES:]]
