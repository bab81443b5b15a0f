"""What git brought into a work tree between two snapshots: existing commits, and stashes."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from codexd.worktree import source
from codexd.worktree.git import Git, repository_of

_LATEST_TIPS = 50
_LIKELY_STASHES = 5

GitStep = tuple[str | None, str]
"""The difference between two commits. With no first one, it is all of the second."""


class Bookmark(Struct):
    """How a repository stood at a snapshot."""

    head: str | None = None
    tips: list[str] = []
    """The latest commits of its branches. Older ones are known by their dates."""
    stashes: list[str] = []


class _Commit(NamedTuple):
    parents: list[str]
    authored: int
    subject: str


class History(NamedTuple):
    """How HEAD got from one bookmark to the next."""

    earlier: Bookmark
    now: Bookmark
    made: dict[str, _Commit]
    """The commits that lead up to HEAD, and had neither existed before nor been fetched."""

    @property
    def bases(self) -> list[str]:
        """The existing commits that HEAD is, or was built on."""
        parents = (parent for commit in self.made.values() for parent in commit.parents)
        found = (id for id in (self.now.head, *parents) if id and id not in self.made)
        return list(dict.fromkeys(found))


def bookmark(git: Git, head: str | None) -> Bookmark:
    if not head:
        return Bookmark()
    latest = "--sort=-committerdate", f"--count={_LATEST_TIPS}", "--format=%(objectname)"
    tips = git.text("for-each-ref", *latest, "refs/heads", "refs/remotes")
    stashes = git.text("rev-list", "--ignore-missing", "--walk-reflogs", "refs/stash", "--")
    return Bookmark(head, list(dict.fromkeys(tips.split())), stashes.split())


def since(git: Git, earlier: Bookmark | None, head: str | None, time: float) -> History:
    """What has happened since a bookmark was made at `time`. With none, nothing has."""
    now = bookmark(git, head)
    earlier = earlier or now
    if not head or head == earlier.head:
        return History(earlier, now, {})
    existing = filter(None, (earlier.head, *earlier.tips, *_fetched(git)))
    return History(earlier, now, _log(git, [head, *(f"^{id}" for id in existing)], int(time)))


def has_brought_in_text(git: Git, earlier: Bookmark | None, time: float) -> bool:
    """Whether git itself has changed files since then, as a switch, a pull or a stash does."""
    past = since(git, earlier, git.commit_of("HEAD"), time)
    return past.earlier.stashes != past.now.stashes or bool({*past.bases} - {past.earlier.head})


def stopped_at(git: Git) -> dict[str, str]:
    """The commit at which a merge, a rebase or a pick has stopped for a conflict, by its name."""
    found = git.objects(["MERGE_HEAD", "REBASE_HEAD", "CHERRY_PICK_HEAD"])
    return {name: id for name, (id, _, _) in found.items()}


def steps(git: Git, history: History, stopped: dict[str, str]) -> list[GitStep]:
    """The changes that git may have applied to the files, the likeliest first."""
    earlier, now = history.earlier, history.now
    found: list[GitStep] = []
    for base in filter(None, (*history.bases, stopped.get("MERGE_HEAD"))):
        if base != earlier.head:  # It was merged in, or else checked out.
            found += (
                (earlier.head and git.merge_base(earlier.head, base), base),
                (earlier.head, base),
            )
    picked = [id for name, id in stopped.items() if name != "MERGE_HEAD"] + _originals(git, history)
    found += [(f"{id}^", id) for id in picked]
    found += [(stash, f"{stash}^") for stash in now.stashes if stash not in earlier.stashes]
    popped = [stash for stash in earlier.stashes if stash not in now.stashes]
    for stash in popped + earlier.stashes[:_LIKELY_STASHES]:
        found += (f"{stash}^", stash), (None, f"{stash}^3")  # The third parent has untracked files.
    existing = git.objects(name for step in found for name in step if name)
    return [step for step in dict.fromkeys(found) if all(n in existing for n in step if n)]


def _originals(git: Git, history: History) -> list[str]:
    """The existing commits that a rebase or a pick has copied, oldest first."""
    copies = {(commit.authored, commit.subject) for commit in history.made.values()}
    tips = history.earlier.tips  # Given none, git would list HEAD's own commits.
    older = _log(git, tips, min(copies)[0]) if copies and tips else {}
    return [id for id, c in reversed(older.items()) if (c.authored, c.subject) in copies]


def _fetched(git: Git) -> list[str]:
    """The tips of the last fetch, apart from commits that were made here and then pushed."""
    repository = repository_of(git.folder)
    listing = repository and source.read_bytes(repository.folder / "FETCH_HEAD")
    tips = [row.partition(b"\t")[0].decode() for row in (listing or b"").splitlines()]
    own = "--walk-reflogs", "--grep-reflog=^commit", f"--max-count={_LATEST_TIPS}", "HEAD", "--"
    committed = git.text("rev-list", *own) if tips else ""
    return [tip for tip in tips if tip not in committed]


def _log(git: Git, revisions: Iterable[str], since: int) -> dict[str, _Commit]:
    options = "-z", "--format=%H%n%P%n%at%n%s", f"--since=@{since}", "--ignore-missing", "--stdin"
    rows = git.fields("log", *options, stdin="\n".join(revisions).encode())
    return {
        id: _Commit(parents.split(), int(authored or 0), subject)
        for id, parents, authored, subject in (row.split("\n", 3) for row in rows)
    }
