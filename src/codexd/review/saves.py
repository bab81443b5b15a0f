"""What was saved in a watched project, and what each file held before. Git's doing is left out."""

import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from codexd.project import watcher
from codexd.project.marker import Project
from codexd.review.tree import MAX_FILES_AT_ONCE, Snapshot, Tree
from codexd.worktree import git

BREAK_SECONDS = 5
_LOCK_PATIENCE = 30


class Save(NamedTuple):
    path: Path
    before: str | None


class Run:
    """Files changed with no break between them. Too many are a tool's work, such as a formatter."""

    def __init__(self) -> None:
        self._paths: set[Path] = set()
        self._last = 0.0

    def admits(self, paths: Collection[Path], now: float) -> bool:
        if now - self._last > BREAK_SECONDS:
            self._paths.clear()
        # Saving the same file again does not prolong a run, so it cannot be shut out for good.
        if not self._paths.issuperset(paths):
            self._paths.update(paths)
            self._last = now
        return len(self._paths) <= MAX_FILES_AT_ONCE


class Saves:
    """A snapshot for the project, and one for each repository within it."""

    def __init__(self, project: Project, folders: set[Path]) -> None:
        self._trees: dict[Path, Tree] = {}
        self.scan(project, folders)

    def scan(self, project: Project, folders: set[Path]) -> list[Save]:
        """Looks at the repositories that `folders` are in. Files that are gone are left out."""
        found = [
            save
            for top in {_top(project, folder) for folder in folders}
            for save in self._scan(project, top)
            if _top(project, save.path.parent) == top
            and watcher.is_wanted(project, str(save.path.relative_to(project.root)))
        ]
        return sorted(save for save in found if save.path.exists())

    def _scan(self, project: Project, top: Path) -> list[Save]:
        _wait_for_git(top)
        ignore = project.ignore if top == project.root else ""
        if top not in self._trees:
            self._trees[top] = Tree(top, Snapshot.as_of(time.time()))
        return [Save(top / seen.path, seen.before) for seen in self._trees[top].scan({}, ignore)]


def _top(project: Project, folder: Path) -> Path:
    repository = git.repository_of(folder)
    return repository.top if repository and project.root in repository.top.parents else project.root


def _wait_for_git(top: Path) -> None:
    """Half way through a checkout, its files look like edits. An old lock was left by a crash."""
    if repository := git.repository_of(top):
        lock = repository.folder / "index.lock"
        with suppress(OSError):
            while 0 <= time.time() - lock.stat().st_mtime < _LOCK_PATIENCE:
                time.sleep(0.2)
