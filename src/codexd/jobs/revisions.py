"""Turns what a user names, such as a base or a range, into the two commits that it means."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

from codexd.jobs.workspace import Workspace
from codexd.offload import blocking
from codexd.project import marker, settings
from codexd.protocol.jobs import StartCheck
from codexd.protocol.rpc import Code, CodexdError
from codexd.review import answers
from codexd.worktree import jj
from codexd.worktree.git import Git, GitError, repository_of
from codexd.worktree.tree import SUBMODULE, TreeEntry, read_entries

USUAL_BASES = ("origin/main", "origin/master", "main", "master", "origin/trunk", "origin/develop")
# What such a branch holds has landed. Any other may be a mere copy of the branch under review.
_RELEASES = re.compile(
    r"[^/]+/(minor|major|(releases?|stable|maint(enance)?|support)([-/].*)?"
    r"|v?\d+(\.[\dx]+)+(-\w+)?|v\d+)"
)
# Work may be merged into these only to try it, so one is a base only for a branch that tracks it.
_TRIALS = re.compile(r"[^/]+/(development|dev|next|staging|beta|canary)")
MAX_COMMITS = 200
_MESSAGES_CHARACTERS = 8000


class Span(NamedTuple):
    """Two commits to compare. No `old` means from nothing, and no `new` up to the work tree."""

    label: str
    old: str | None
    new: str | None
    base: str | None = None
    """For a check, the branch that it is compared with."""

    @property
    def commits(self) -> str:
        return f"{self.old}..{self.new}" if self.old else f"{self.new}"


@blocking
def of_check(place: Workspace, request: StartCheck) -> tuple[Span, settings.Loaded]:
    """Choose what a check covers, and the settings that judge it, which are the base's."""
    git, tip = place.git, request.commit or "HEAD"
    if not repository_of(place.root):
        raise CodexdError(Code.INVALID_PARAMS, f"{place.root} is not in a git repository.")
    if not (request.commit or request.base or git.commit_of("HEAD")):
        return Span("uncommitted work", None, None), _settings_by(place, None, tip)
    settings_by = cache(partial(_settings_by, place, tip=tip))
    default = request.base or default_base(git)
    base = request.base or _configured_base(git, settings_by(default).settings.base)
    if request.pushed_over:
        span = of_push(git, tip, request.pushed_over, base := base or default)
    else:
        base = base or _nearest_base(git, tip)
        span = of_branch(git, base, tip) if request.commit else of_work_tree(git, base)
    return span._replace(base=base), settings_by(base)


@blocking
def base_of_branch(place: Workspace) -> str:
    """Choose the present branch's base as a check does: the setting's, or else the nearest."""
    chosen = _settings_by(place, default_base(place.git), "HEAD").settings.base
    return _configured_base(place.git, chosen) or _nearest_base(place.git, "HEAD")


def _configured_base(git: Git, base: str | None) -> str | None:
    """Find the setting's branch. A fresh clone has `develop` only as `origin/develop`."""
    if base and git.commit_of(f"refs/remotes/origin/{base}"):
        return f"origin/{base}"
    if base and not _commit_of(git, base):
        message = f"The setting `base` names {base}, which is not here. Fetch it, or give --base."
        raise CodexdError(Code.INVALID_PARAMS, message)
    return base


def _settings_by(place: Workspace, base: str | None, tip: str) -> settings.Loaded:
    """Load the settings with the base's version of the team's file, which no branch rewrites."""
    git, project = place.git, marker.find(place.folder, place.variables)
    commit = base and resolve(git, base)
    team = _file_at(git, commit, marker.TEAM_CONTEXT, base) if commit else settings.NO_FILE
    own = None
    # Git overwrites an ignored file, so a branch that commits the user's own has replaced it.
    path = os.path.relpath(project.root / marker.MARKER, place.root) if project else "../"
    if commit and not path.startswith("../"):
        brought = _file_at(git, resolve(git, tip), path, tip).text
        if brought and brought != (accepted := _file_at(git, commit, path, base).text):
            own = accepted
    return marker.settings_with(place.folder, place.variables, team, own)


def _file_at(git: Git, commit: str, path: str, revision: str | None) -> settings.SettingsFile:
    """Read a committed file of settings. It is empty if the commit has none."""
    try:
        ids = [row.split()[2] for row in git.fields("ls-tree", "-z", commit, "--", path)]
        is_here = len(found := git.objects(ids)) == len(ids)
    except GitError:
        is_here = False
    if not is_here:
        raise _not_fetched(f"{path} of {commit[:12]}", f"git grep -c . {commit[:12]} -- {path}")
    name = f"{revision}:{path}"
    entries = (TreeEntry(path, "", id, size) for id, _, size in found.values())
    if isinstance(text := dict(read_entries(git, entries)).get(path, ""), str):
        return settings.SettingsFile(name, text)
    return settings.SettingsFile.unusable(name, text)


def _with_its_files(git: Git, span: Span) -> Span:
    """Refuse a span whose files a partial clone lacks, since they would read as empty."""
    promisors = "config", "--get-regexp", r"^(remote\..*\.promisor|extensions\.partialclone)$"
    if not (span.old and span.new and git.text(*promisors, ok=(0, 1))):
        return span
    with suppress(GitError):
        rows = git.fields("diff-tree", "-r", "-z", "--no-renames", span.old, span.new)[::2]
        sides = (zip(row[1:].split()[:2], row.split()[2:4], strict=True) for row in rows)
        ids = {id for side in sides for mode, id in side if mode not in (SUBMODULE, "000000")}
        if len(git.objects(ids)) == len(ids):
            return span
    command = f"git diff --shortstat {span.old[:12]} {span.new[:12]}"
    raise _not_fetched(f"files that {span.label} changes", command)


def _not_fetched(what: str, command: str) -> CodexdError:
    message = f"This partial clone lacks {what}, and codexd fetches nothing. Run: {command}"
    return CodexdError(Code.UNAVAILABLE, message)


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
    return _with_its_files(git, Span(f"commit {revision}", parent, commit))


def of_range(git: Git, text: str) -> Span:
    """Read `A..B` or `A...B`. Both mean the commits that B has and A lacks."""
    start, _, end = text.replace("...", "..", 1).partition("..")
    new = resolve(git, end or "HEAD")
    return _with_its_files(git, Span(text, _fork(git, start or "HEAD", new), new))


def of_branch(git: Git, base: str, tip: str = "HEAD") -> Span:
    new = resolve(git, tip)
    fork = _latest(git, _fork(git, base, new), new, _copies_of(git, base))
    return _with_its_files(git, Span(f"{base}...{new[:12] if tip == new else tip}", fork, new))


def of_work_tree(git: Git, base: str) -> Span:
    """Span the branch and its uncommitted work, less what an unfinished merge brings in."""
    label, fork, *_ = of_branch(git, base)
    if fork and (merging := git.commit_of("MERGE_HEAD")):
        fork = _latest(git, fork, merging, [base, *_copies_of(git, base)])
    return Span(f"{label} and uncommitted work", fork, None)


def _copies_of(git: Git, base: str) -> list[str | None]:
    """Name the remote copies of a base. They may be ahead of it, with other people's work."""
    return [_remote_of(git, base), f"refs/remotes/upstream/{base.removeprefix('origin/')}"]


def _latest(git: Git, fork: str, tip: str, others: Iterable[str | None]) -> str:
    """Move `fork` forward to the last commit that `tip` shares with any of `others`."""
    for other in others:
        commit = other and git.commit_of(other)
        later = commit and git.merge_base(commit, tip)
        if later and later != fork and git.merge_base(fork, later) == fork:
            fork = later
    return fork


def _nearest_base(git: Git, tip: str) -> str:
    """Choose the default base, or a long-lived one such as `origin/develop` that is nearer."""
    base, commit = required_base(git), resolve(git, tip)
    name = git.text(
        "rev-parse", "--verify", "-q", "--abbrev-ref", "--end-of-options", tip, ok=(0, 1)
    )
    tracked = git.text("for-each-ref", "--format=%(upstream:short)", f"refs/heads/{name}")
    # A commit that is on no branch, as in CI, may be the very tip of one that is under review.
    releases = _releases_under(git, base, commit) if name not in ("", "HEAD") else []
    for other in ("origin/develop", *releases, *filter(_TRIALS.fullmatch, [tracked])):
        if name in (other, other.partition("/")[2], base) or not git.commit_of(other):
            continue
        fork = _fork_if_any(git, base, commit)
        if fork and _latest(git, fork, commit, [other]) != fork:
            base = other
    return base


def _releases_under(git: Git, base: str, commit: str) -> list[str]:
    """List the remotes' release branches that have the first commit since the base."""
    remote = git.text("for-each-ref", "--format=%(refname:lstrip=2)", "refs/remotes").split()
    refs = [f"refs/remotes/{name}" for name in remote if _RELEASES.fullmatch(name)]
    own = refs and git.text("rev-list", "--first-parent", commit, f"^{resolve(git, base)}").split()
    listing = "for-each-ref", "--format=%(refname:lstrip=2)"
    return git.text(*listing, f"--contains={own[-1]}", *refs).split() if own else []


def _remote_of(git: Git, base: str) -> str | None:
    """Name the remote's copy of the base, if the base is a local branch that has one."""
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
    base = base and (_remote_of(git, base) or base)
    if old and (shared := git.merge_base(old, new)):
        # After a rebase, or a merge of the base, the difference would have other people's commits.
        forks = [base and _fork_if_any(git, base, end) for end in (old, new)]
        is_the_base = forks[1] == new and git.commit_of(f"refs/heads/{base}")
        if is_the_base or (shared == old and forks[0] == forks[1]):
            return _with_its_files(git, Span(f"{shared[:12]}..{new[:12]}", shared, new))
    base = base or required_base(git)
    if not (git.merge_base(resolve(git, base), new) or _is_shallow(git)):
        return Span(f"all of {new[:12]}", None, new)
    fork = _latest(git, _fork(git, base, new), new, _copies_of(git, base))
    if fork == new and not old:
        message = "The remote has no branch to compare with. `codexd review .` reviews every file."
        raise CodexdError(Code.UNAVAILABLE, message)
    start = _latest(git, fork, new, _pushed_parents(git, new, old, base.partition("/")[0]))
    label = f"{base}...{new[:12]}" if start == fork else f"{start[:12]}..{new[:12]}"
    return _with_its_files(git, Span(label, start, new))


def _pushed_parents(git: Git, new: str, old: str | None, remote: str) -> list[str]:
    """List the commits of the remote's other branches, such as `develop`, that a push builds on."""
    tips = git.text("for-each-ref", "--format=%(objectname)", f"refs/remotes/{remote}/").split()
    others = "".join(f"^{tip}\n" for tip in tips if tip != old)
    rows = git.text("rev-list", "--boundary", "--stdin", new, stdin=others.encode()).split()
    return [row[1:] for row in rows if row.startswith("-")]


def _fork_if_any(git: Git, base: str, tip: str) -> str | None:
    fork = git.merge_base(resolve(git, base), tip)
    return fork and _latest(git, fork, tip, _copies_of(git, base))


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
    """Find the remote's default branch, or else the first usual name that exists."""
    remotes = sorted(git.text("remote").split(), key=lambda name: name != "origin")
    heads = [git.symbolic(f"refs/remotes/{remote}/HEAD") for remote in remotes or ["origin"]]
    guesses = [f"{remote}/{name}" for remote in remotes for name in ("main", "master")]
    names = [*heads, *USUAL_BASES[:2], *guesses, *USUAL_BASES[2:]]
    return next((name for name in names if name and _commit_of(git, name)), None)


@blocking
def messages(
    git: Git, span: Span, width: int = _MESSAGES_CHARACTERS, paths: Iterable[str] = ()
) -> str:
    """Read the commit messages, latest first, which say what the change is meant to do.

    With `paths`, only the commits that touch one of them count.
    """
    if not span.new:
        return ""
    options = "-z", f"--max-count={MAX_COMMITS + 1}", "--format=commit %h%n%B"
    literal = (f":(literal){path}" for path in paths)
    found = git.fields("log", *options, span.commits, "--", *literal)
    rest = ["[Older commits are left out.]"] * (len(found) > MAX_COMMITS)
    return answers.clean("\n".join(found[:MAX_COMMITS] + rest), width)
