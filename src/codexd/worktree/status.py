"""What differs from the checked-out commit, as git itself sees it."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from codexd.worktree import jj
from codexd.worktree.git import Git, Repository

_STATUS = (
    "status --porcelain=v2 -z --branch --no-ahead-behind --untracked-files=all --no-renames"
    " --ignore-submodules=dirty"  # To look inside one, git would run that one's filters.
)
_SUBMODULE, _ABSENT = "160000", "000000"
_FIELDS_BEFORE_PATH = {"1": 8, "u": 10}


class Uncommitted(NamedTuple):
    """What differs from HEAD in a folder. Paths are relative to that folder."""

    head: str | None
    branch: str | None
    present: list[str]
    deleted: list[str]
    repositories: list[str]
    """The submodules that have moved, and other repositories that lie within this one."""
    unmerged: list[str]
    filters: Collection[str] = ()
    """The names of the filters that the repository is set up with, other than LFS."""


def of_repository(git: Git, repository: Repository) -> Uncommitted:
    not_jj = [":(top,exclude).jj"] * repository.is_jj
    git = git.without_filters()
    rows = git.fields(*_STATUS.split(), "--", ".", *not_jj)
    inside = "" if git.folder == repository.top else f"{git.folder.relative_to(repository.top)}/"
    headers = dict(row[2:].partition(" ")[::2] for row in rows if row.startswith("# "))
    modes, unmerged, skip = {}, [], len(inside)
    for row in rows:
        if row.startswith("? "):
            modes[row[2 + skip :].removesuffix("/")] = _SUBMODULE if row.endswith("/") else ""
        elif count := _FIELDS_BEFORE_PATH.get(row[0]):
            words = row.split(" ", count)
            modes[words[-1][skip:]] = words[5 if row[0] == "1" else 6]
            unmerged += [words[-1][skip:]] * (row[0] == "u")
    deleted = [path for path, mode in modes.items() if mode == _ABSENT]
    if deleted and jj.is_workspace(repository.top):
        with suppress(jj.JjError):  # Without jj, more is reviewed.
            wanted = jj.checked_out(repository.top, [inside + path for path in deleted])
            deleted = [path[skip:] for path in wanted]
    head, branch = headers["branch.oid"], headers["branch.head"]
    return Uncommitted(
        None if head == "(initial)" else head,
        None if branch == "(detached)" or repository.is_jj else branch,
        [path for path, mode in modes.items() if mode not in (_SUBMODULE, _ABSENT)],
        deleted,
        [path for path, mode in modes.items() if mode == _SUBMODULE],
        unmerged,
        {key.removeprefix("filter.").rpartition(".")[0] for key in git.config} - {"lfs"},
    )


def of_folder(git: Git, pruned: Sequence[str]) -> Uncommitted:
    """List a folder that is in no repository. `git` has an empty one, so ignore files hold."""
    excludes = (f"--exclude={pattern}" for pattern in pruned)
    listed = git.fields("ls-files", "-z", "--others", "--exclude-standard", *excludes)
    files = [path for path in listed if not path.endswith("/")]
    return Uncommitted(None, None, files, [], [p[:-1] for p in listed if p.endswith("/")], [])


def submodules(git: Git, commit: str) -> list[str]:
    rows = git.fields("ls-tree", "-r", "-d", "-z", commit)
    return [row.partition("\t")[2] for row in rows if row.startswith(_SUBMODULE)]
