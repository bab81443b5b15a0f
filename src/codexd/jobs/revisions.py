"""Turns what a user names, such as a base or a range, into the two commits that it means."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from codexd.offload import blocking
from codexd.protocol.rpc import Code, CodexdError
from codexd.review import answers
from codexd.worktree import jj
from codexd.worktree.git import Git, repository_of

USUAL_BASES = ("origin/main", "origin/master", "main", "master", "origin/trunk", "origin/develop")
MAX_COMMITS = 200
_MESSAGES_CHARACTERS = 8000


class Span(NamedTuple):
    """With no `old` it starts from nothing, and with no `new` it ends in the work tree."""

    label: str
    old: str | None
    new: str | None

    @property
    def commits(self) -> str:
        return f"{self.old}..{self.new}" if self.old else f"{self.new}"


@blocking
def resolve(git: Git, revision: str) -> str:
    if commit := _commit_of(git, revision):
        return commit
    hint = " Give a range by itself, as in `codexd review A..B`." if ".." in revision else ""
    cause = "There is no commit yet" if revision == "HEAD" else f"{revision} is not a commit"
    raise CodexdError(Code.INVALID_PARAMS, f"{cause} in {git.folder}.{hint}")


def _commit_of(git: Git, revision: str) -> str | None:
    repository = repository_of(git.folder)
    in_jj = repository and jj.is_workspace(repository.top)
    if in_jj and revision == "@":  # Git would take it for the parent.
        message = "In jj, @ is the working copy, which `codexd review` covers. Its parent is @-."
        raise CodexdError(Code.INVALID_PARAMS, message)
    if commit := git.commit_of(revision):
        return commit
    if repository and repository.is_jj:
        git.follow_jj(repository)
    if repository and in_jj:
        with suppress(jj.JjError):  # Only jj knows its bookmarks and its change ids.
            if len(commits := jj.commits(repository.top, revision)) == 1:
                return commits[0]
    return None


def of_commit(git: Git, revision: str) -> Span:
    commit = resolve(git, revision)
    parent = git.commit_of(f"{commit}^")
    header = git.run("cat-file", "commit", commit).partition(b"\n\n")[0]
    if not parent and b"\nparent " in header:
        message = "This shallow clone lacks the commit's parent. Run: git fetch --deepen=1"
        raise CodexdError(Code.UNAVAILABLE, message)
    return Span(f"commit {revision}", parent, commit)


def of_range(git: Git, text: str) -> Span:
    """`A..B` and `A...B` both mean the commits that B has and A has not."""
    start, _, end = text.replace("...", "..", 1).partition("..")
    new = resolve(git, end or "HEAD")
    return Span(text, _fork(git, start or "HEAD", new), new)


def of_branch(git: Git, base: str, tip: str = "HEAD") -> Span:
    new = resolve(git, tip)
    return Span(f"{base}...{tip}", _latest_fork(git, base, new, _fork(git, base, new)), new)


def of_work_tree(git: Git, base: str) -> Span:
    """The branch with its uncommitted work, less what an unfinished merge brings from the base."""
    label, fork, _ = of_branch(git, base)
    if fork and (merging := git.commit_of("MERGE_HEAD")):
        fork = _latest_fork(git, base, merging, fork, also=base)
    return Span(f"{label} and uncommitted work", fork, None)


def _latest_fork(git: Git, base: str, tip: str, fork: str, also: str | None = None) -> str:
    """A base that is behind its remote, or behind `upstream`, would bring in others' commits."""
    upstream = f"refs/remotes/upstream/{base.removeprefix('origin/')}"
    for copy in also, _remote_of(git, base), upstream:
        commit = copy and git.commit_of(copy)
        later = commit and git.merge_base(commit, tip)
        if later and later != fork and git.merge_base(fork, later) == fork:
            fork = later
    return fork


def _remote_of(git: Git, base: str) -> str | None:
    """If the base is a local branch, this is what the remote has of it."""
    if not git.commit_of(f"refs/heads/{base}"):
        return None
    upstream = git.text("for-each-ref", "--format=%(upstream)", f"refs/heads/{base}")
    ref = upstream or f"refs/remotes/origin/{base}"
    return ref.removeprefix("refs/remotes/") if git.commit_of(ref) else None


def of_push(git: Git, tip: str, over: str, base: str | None) -> Span:
    """Find what a push of `tip` adds, where the remote's branch is now at `over`."""
    new, old = resolve(git, tip), git.commit_of(over) if over.strip("0") else None
    if not (old or git.text("rev-list", "--max-count=1", new, "--not", "--remotes")):
        return Span("a name for commits that are pushed already", new, new)
    # What a local base has may not be pushed yet, so it cannot stand for the remote.
    base = base or default_base(git)
    base = base and (_remote_of(git, base) or base)
    if old and (shared := git.merge_base(old, new)):
        # After a rebase, or a merge of the base, the difference would have other people's commits.
        forks = [base and _fork_if_any(git, base, end) for end in (old, new)]
        is_the_base = forks[1] == new and git.commit_of(f"refs/heads/{base}")
        if is_the_base or (shared == old and forks[0] == forks[1]):
            return Span(f"{shared[:12]}..{new[:12]}", shared, new)
    base = base or required_base(git)
    if not (git.merge_base(resolve(git, base), new) or _is_shallow(git)):
        return Span(f"all of {new[:12]}", None, new)
    span = of_branch(git, base, new)
    if span.old == new and not old:
        message = "The remote has no branch to compare with. `codexd review .` reviews every file."
        raise CodexdError(Code.UNAVAILABLE, message)
    return span._replace(label=f"{base}...{new[:12]}")


def _fork_if_any(git: Git, base: str, tip: str) -> str | None:
    fork = git.merge_base(resolve(git, base), tip)
    return fork and _latest_fork(git, base, tip, fork)


def required_base(git: Git) -> str:
    if base := default_base(git):
        return base
    usual = ", ".join(USUAL_BASES)
    raise CodexdError(Code.INVALID_PARAMS, f"None of origin's HEAD, {usual} exists. Give --base.")


def _is_shallow(git: Git) -> bool:
    return git.text("rev-parse", "--is-shallow-repository") == "true"


def _fork(git: Git, base: str, tip: str) -> str:
    if fork := git.merge_base(resolve(git, base), tip):
        return fork
    if _is_shallow(git):
        message = f"This shallow clone does not reach back to where the branch left {base}."
        raise CodexdError(
            Code.UNAVAILABLE, f"{message} Run: git fetch --unshallow (or --deepen=100)"
        )
    raise CodexdError(Code.INVALID_PARAMS, f"{base} and the branch have no commit in common.")


@blocking
def default_base(git: Git) -> str | None:
    """Returns the remote's default branch, or else the first usual name that exists."""
    remotes = sorted(git.text("remote").split(), key=lambda name: name != "origin")
    heads = [git.symbolic(f"refs/remotes/{remote}/HEAD") for remote in remotes or ["origin"]]
    guesses = [f"{remote}/{name}" for remote in remotes for name in ("main", "master")]
    names = [*heads, *USUAL_BASES[:2], *guesses, *USUAL_BASES[2:]]
    return next((name for name in names if name and _commit_of(git, name)), None)


@blocking
def messages(
    git: Git, span: Span, width: int = _MESSAGES_CHARACTERS, paths: Iterable[str] = ()
) -> str:
    """The commit messages, latest first, which say what the change is meant to do.

    With `paths`, only the commits that touch one of them count.
    """
    if not span.new:
        return ""
    options = "-z", f"--max-count={MAX_COMMITS + 1}", "--format=commit %h%n%B"
    literal = (f":(literal){path}" for path in paths)
    found = git.fields("log", *options, span.commits, "--", *literal)
    rest = ["[Older commits are left out.]"] * (len(found) > MAX_COMMITS)
    return answers.clean("\n".join(found[:MAX_COMMITS] + rest), width)
