"""What git itself did to a work tree between two snapshots, as opposed to what somebody wrote."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct

from codexd.worktree import jj, stamps
from codexd.worktree.git import Git, repository_of

# These steps bring in text that was there before. Going on after a conflict brings in new text.
_BY_GIT = re.compile(
    r"(checkout|switch|reset|clone|pull|merge|rebase|cherry-pick|revert|branch)\b(?![^:]*\(continue\))",
    re.IGNORECASE,
)
# These steps may point a name at a commit that something else has made, and say nothing of that.
_ONLY_POINTS = re.compile(
    r"(checkout|switch|reset|branch)\b|merge .*: fast-forward|rebase \(start\)|update by push|$",
    re.IGNORECASE,
)
_UNFINISHED = ("MERGE_HEAD", "REBASE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")
_REMEMBERED_STEPS = 5
_USUAL_STEPS = 30


class Bookmark(Struct):
    """How a repository stood at a snapshot."""

    head: str | None = None
    steps: list[str] = []
    """The reflog's latest entries, by which that moment is found in it again."""
    stashes: list[str] = []
    unfinished: dict[str, str] = {}


class Move(NamedTuple):
    """The files went from one commit to another. If it was `written`, `new` was made here."""

    old: str | None
    new: str
    written: bool = False


class History(NamedTuple):
    bookmark: Bookmark
    start: str | None
    """This was checked out before the first move."""
    moves: list[Move]
    left: Sequence[str] = ()
    """jj has saved the working copy in these commits, and then gone elsewhere."""


class _Step(NamedTuple):
    commit: str
    at: int
    committed_at: int
    parents: list[str]
    message: str

    @property
    def name(self) -> str:
        return f"{self.commit} {self.at} {self.message[:60]}"


def since(git: Git, earlier: Bookmark | None, head: str | None, time: float) -> History:
    """What has happened since a bookmark was made at `time`, or just since `time`."""
    if not head:
        return History(Bookmark(), None, [])
    log = _reflog(git, f"--max-count={_USUAL_STEPS}")
    count = _count_new(git, log, earlier, time)
    if count == len(log) == _USUAL_STEPS:
        log = _reflog(git)
        count = _count_new(git, log, earlier, time)
    steps = log[:count][::-1]
    start = earlier.head if earlier else log[count].commit if count < len(log) else None
    if not steps and not earlier:
        start = head
    if (steps[-1].commit if steps else start) != head:  # Not every tool writes to the reflog.
        steps += _steps(git, "--max-count=1", head)
    named = {name: id for name, (id, _, _) in git.objects([*_UNFINISHED, "refs/stash"]).items()}
    has_stash = named.pop("refs/stash", None)
    # The last stash may have been popped since.
    listing = "rev-list", "--ignore-missing", "--walk-reflogs", "refs/stash", "--"
    stashes = git.text(*listing).split() if has_stash else []
    moves = _moves(git, start, steps, time)
    for name, commit in named.items():
        if earlier and earlier.unfinished.get(name) != commit:
            moves += _half_done(git, name, commit, head)
    names = [step.name for step in log[:_REMEMBERED_STEPS]]
    return History(Bookmark(head, names, stashes, named), start, moves, _left_by_jj(git, time))


def _left_by_jj(git: Git, time: float) -> list[str]:
    if (repository := repository_of(git.folder)) and jj.is_workspace(repository.top):
        with suppress(jj.JjError):
            return jj.left_since(repository.top, time)
    return []


def has_brought_in_text(git: Git, earlier: Bookmark | None, time: float) -> bool:
    """Whether git itself has changed files since then, as a switch, a pull or a stash does."""
    past = since(git, earlier, git.commit_of("HEAD"), time)
    has_stashed = bool(earlier and earlier.stashes != past.bookmark.stashes)
    return has_stashed or not all(move.written for move in past.moves)


def visited(git: Git, time: float) -> list[str]:
    """The commits that HEAD has moved to since `time`, latest first."""
    steps = _reflog(git, f"--since=@{int(time) - 1}")
    return list(dict.fromkeys(step.commit for step in steps))


def is_left_behind(git: Git, head: str | None, commit: str) -> bool:
    """Whether a commit is on some branch, but not on the one that is checked out."""
    if not head or commit == head or git.merge_base(commit, head) == commit:
        return False
    return bool(git.text("for-each-ref", "--count=1", f"--contains={commit}"))


def has_been_left(git: Git, commit: str, time: float) -> bool:
    """Whether a commit that was made since `time` has been left behind, if only for a while."""
    steps = _reflog(git, f"--since=@{int(time) - 1}")
    made = max((n for n, step in enumerate(steps) if step.commit == commit), default=0)
    heads = {step.commit for step in steps[:made] if step.message.startswith("checkout:")}
    return any(is_left_behind(git, head, commit) for head in heads)


def _reflog(git: Git, *options: str) -> list[_Step]:
    return _steps(git, "--walk-reflogs", *options, "HEAD")


def _steps(git: Git, *options: str) -> list[_Step]:
    steps = []
    for row in git.fields(
        "log", "-z", "--date=unix", "--format=%H%n%gd%n%ct%n%P%n%gs", *options, "--"
    ):
        commit, selector, committed_at, parents, message = row.split("\n", 4)
        at = int(selector[selector.index("{") + 1 : -1]) if selector else 0
        steps.append(_Step(commit, at, int(committed_at or 0), parents.split(), message))
    return steps


def _count_new(git: Git, log: list[_Step], earlier: Bookmark | None, time: float) -> int:
    if earlier and earlier.steps:
        names, size = [step.name for step in log], len(earlier.steps)
        for index in range(len(names)):
            if names[index : index + size] == earlier.steps:
                return index
    # The log's own times are whole seconds, which the time of its file can improve on.
    repository = repository_of(git.folder)
    file = repository and stamps.of(repository.folder / "logs/HEAD")
    if file and stamps.latest_time(file.ctime) < time:
        return 0
    return next((index for index, step in enumerate(log) if step.at + 1 <= time), len(log))


def _moves(git: Git, start: str | None, steps: list[_Step], time: float) -> list[Move]:
    """Each run of steps of one kind is one move, so that going away and coming back is nothing."""
    moves: list[Move] = []
    merged: list[Move] = []
    fresh = [step for step in steps if step.committed_at + 1 > time]
    pointed_at = {s.commit for s in fresh if _ONLY_POINTS.match(s.message) and s.commit != start}
    unexplained = _unexplained(git, pointed_at, start) if pointed_at else set()
    for step in steps:
        written = step.message.startswith("commit") or step.commit in unexplained
        if not written and step in fresh and not _BY_GIT.match(step.message):
            # Going back to a commit that is only a second old does not make it again.
            written = not start or git.merge_base(start, step.commit) != step.commit
        unexplained.discard(step.commit)
        if moves and moves[-1].written == written:
            moves[-1] = moves[-1]._replace(new=step.commit)
        else:
            moves.append(Move(moves[-1].new if moves else start, step.commit, written))
        if written:
            merged += [Move(git.merge_base(step.parents[0], p), p) for p in step.parents[1:]]
    return [move for move in moves + merged if move.old != move.new]


def _unexplained(git: Git, commits: set[str], start: str | None) -> set[str]:
    """Those that no step is known to have made or fetched. `git commit-tree` leaves no record."""
    rows = git.fields("log", "-z", "--walk-reflogs", "--all", "--format=%H %gs", "--")
    steps = [row.partition(" ") for row in rows]
    known = {id for id, _, message in steps if not _ONLY_POINTS.match(message)}
    # A clone logs nothing for the remote's branches, and a fetch by address names no branch.
    pushed = {id for id, _, message in steps if message == "update by push"}
    remote = git.text("for-each-ref", "--format=%(objectname)", "refs/remotes").split()
    known |= {*remote} - pushed
    listing = [*commits, *(f"^{name}" for name in (*known, "FETCH_HEAD", start) if name)]
    options = "--ignore-missing", "--stdin"
    return commits & {*git.text("rev-list", *options, stdin="\n".join(listing).encode()).split()}


def _half_done(git: Git, name: str, commit: str, head: str) -> list[Move]:
    """What a merge, a pick or a revert that stopped at a conflict has already brought in."""
    if name == "MERGE_HEAD":
        return [Move(git.merge_base(head, commit), commit)]
    parent = git.commit_of(f"{commit}^")
    if name == "REVERT_HEAD":
        return [Move(commit, parent)] if parent else []
    return [Move(parent, commit)]
