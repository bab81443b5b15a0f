"""Keeping a ledger with its repository when the folder is renamed, or cloned anew as in CI."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from codexd.findings.tables import FindingTables
from codexd.offload import blocking, in_thread
from codexd.project.marker import Checkout
from codexd.store import CannotWrite, Store
from codexd.worktree.git import Git, GitError, repository_of

_FACT = "ledger:"
_KEPT_COMMITS = 20


class _Signs(Struct):
    """What a repository is known by in another place: its commits, or else its folder's inode."""

    inode: int
    commits: list[str]


class Homes:
    def __init__(self, store: Store, tables: FindingTables) -> None:
        self._store, self._tables = store, tables
        self._signs = store.facts(_FACT, _Signs)
        self._ruled_out: set[tuple[str, str]] = set()

    def note(self, repository: str, commits: Iterable[str | None]) -> None:
        """Remember some commits of a repository that has a ledger."""
        known = self._signs.get(repository)
        latest = dict.fromkeys(filter(None, (*commits, *(known.commits if known else ()))))
        with suppress(*CannotWrite):
            inode = os.stat(repository).st_ino if os.path.isdir(repository) else 0
            if (signs := _Signs(inode, list(latest)[:_KEPT_COMMITS])) != known:
                self._signs[repository] = signs
                self._store.remember(_FACT + repository, signs)

    async def adopt(self, checkout: Checkout) -> None:
        """Give a repository with no ledger the one that it had in a folder that is gone."""
        new = checkout.repository
        if new in self._signs:
            return
        others = {old: s for old, s in self._signs.items() if (old, new) not in self._ruled_out}
        gone = {old: signs for old, signs in others.items() if not os.path.exists(old)}
        old = await in_thread(_earlier_home, checkout.top, gone) if gone else None
        if old and old in self._signs and new not in self._signs:
            with self._store.transaction():
                self._tables.move(old, checkout)
                self._store.remember(_FACT + old, None)
            self.note(new, self._signs.pop(old).commits)
        elif not old:
            self._ruled_out.update((old, new) for old in gone)


@blocking
def _earlier_home(top: Path, gone: Mapping[str, _Signs]) -> str | None:
    if not repository_of(top):
        inode = top.stat().st_ino if top.exists() else None
        return next((old for old, s in gone.items() if not s.commits and s.inode == inode), None)
    with suppress(GitError):
        here = Git(top).objects(commit for signs in gone.values() for commit in signs.commits)
        shared = {old: len(here.keys() & signs.commits) for old, signs in gone.items()}
        return max(shared, key=shared.__getitem__) if here else None
    return None
