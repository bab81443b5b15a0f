"""Noticing that a project's files change, with no watch on a folder that is out of scope."""

import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from codexd.project import marker
from codexd.project.marker import Project
from codexd.protocol.rpc import Code, CodexdError
from codexd.scope import patterns
from codexd.watch import notifications
from codexd.watch.notifications import EventsLost, FileEvent
from codexd.worktree import git

_LONGEST_BURST_SECONDS = 2
_GIT_RULES = (".gitignore", ".git")
_PROJECT_RULES = ("ignore", "include", "context.md")
# Swap, backup and lock files, and the first half of an atomic save.
_SCRATCH = re.compile(
    r".*(~|\.sw[a-p]|\.swx|\.kate-swp|\.bck|\.crswap|\.tmp(\.[\d.a-f]+)?|___jb_\w+___)"
    r"|#.*#|\.#.*|4913|\.goutputstream-.*|\.DS_Store"
)


def is_scratch(path: str) -> bool:
    return bool(_SCRATCH.fullmatch(os.path.basename(path)))


def is_wanted(project: Project, path: str) -> bool:
    return not (
        is_scratch(path) or patterns.excluded(path, project.ignore, project.include, project.root)
    )


class _Folder(NamedTuple):
    repository: str | None
    """The top of the repository that its entries belong to."""
    children: set[str]


class Watcher:
    """It watches from the moment that it is made, until `ticks` ends.

    Paths are strings within, which is several times quicker in a large tree.
    """

    def __init__(self, project: Project) -> None:
        self.project = project
        self.folders: set[Path] = set()
        self._root = project.key
        self._tree: dict[str, _Folder] = {}
        with self._within_limits():
            self._notifier = notifications.notifier({self._root, str(project.folder)})
            try:
                self._notifier.add(str(project.folder))
                self._walk({self._root})
            except BaseException:
                self._notifier.close()
                raise

    def ticks(self) -> Iterator[set[Path]]:
        """The folders in which something has changed, a few times a second: mostly none.

        It gives every folder at first, and whenever it cannot tell which have changed.
        """
        with closing(self._notifier), self._within_limits():
            yield set(self.folders)
            while True:
                try:
                    touched = self._follow(self._burst())
                except EventsLost:
                    self._reopen()
                    touched = self._walk({self._root})
                yield set(map(Path, touched))

    @contextmanager
    def _within_limits(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise CodexdError(
                Code.LIMIT,
                f"The folders of {self._root} cannot all be watched: {error}. List some in "
                f"{marker.FOLDER}/ignore, or raise the system's limit on watches.",
            ) from None

    def _burst(self) -> set[FileEvent]:
        """What happens until it is quiet, so that a save in several steps is seen whole."""
        burst: set[FileEvent] = set()
        deadline = time.monotonic() + _LONGEST_BURST_SECONDS
        while time.monotonic() < deadline and (more := self._notifier.read()):
            burst |= more
        return burst

    def _follow(self, burst: set[FileEvent]) -> set[str]:
        """Keep the watches in step. Returns the folders in which something has changed."""
        touched, outdated = set(), set()
        settings = str(self.project.folder)
        own = {self._root, settings, *(f"{settings}/{name}" for name in _PROJECT_RULES)}
        has_new_scope = any(path in own for path, _ in burst) and self._reopen()
        if has_new_scope or FileEvent(self._root, came_or_went=True) in burst:
            outdated.add(self._root)
        for path, came_or_went in burst:
            parent, name = os.path.split(path)
            if parent not in self._tree:
                continue
            if name in _GIT_RULES and (came_or_went or name != ".git"):
                outdated.add(parent)
            elif came_or_went if path in self._tree else os.path.isdir(path):
                outdated.add(path)
            if parent not in touched and is_wanted(self.project, self._relative(path)):
                touched.add(parent)
        # Files may have come into a new folder before it was watched.
        return touched | self._walk(outdated)

    def _reopen(self) -> bool:
        """Read the project's rules afresh. Returns whether its scope has changed."""
        old, new = self.project, marker.reopen(self._root, os.environ)
        if not new:
            message = f"Reviews are no longer on in {self._root}. `codexd status` says why."
            raise CodexdError(Code.PROJECT_OFF, message)
        self.project = new
        self._notifier.add(str(new.folder))
        return (old.ignore, old.include) != (new.ignore, new.include)

    def _relative(self, path: str) -> str:
        return path[len(self._root) + 1 :]

    def _walk(self, tops: set[str]) -> set[str]:
        """Watch what is in scope at and below `tops`, and nothing else there. Returns the former.

        It goes a level at a time, so that git is asked once a level.
        """
        tops = {top for top in tops if tops.isdisjoint(map(str, Path(top).parents))}
        earlier, found = self._forget(tops), set()
        ignores = _Ignores(git.Git.of_user(self.project.root, self.project.variables))
        level = [top for top in tops if os.path.isdir(top) and not os.path.islink(top)]
        while level:
            wanted = self._in_scope(level, ignores)
            found.update(wanted)
            level = [child for folder in wanted for child in self._enter(folder)]
        for folder in earlier - found:
            self._notifier.remove(folder)
        self.folders.difference_update(map(Path, earlier - found))
        self.folders.update(map(Path, found - earlier))
        return found

    def _forget(self, tops: Iterable[str]) -> set[str]:
        """Take folders out of the tree, with all below them. Their watches stay."""
        forgotten, pending = set(), list(tops)
        while pending:
            if folder := self._tree.pop(path := pending.pop(), None):
                forgotten.add(path)
                pending += folder.children
                if parent := self._tree.get(os.path.dirname(path)):
                    parent.children.discard(path)
        return forgotten

    def _in_scope(self, folders: list[str], ignores: "_Ignores") -> list[str]:
        if folders == [self._root]:
            return folders
        by_repository: dict[str | None, list[str]] = {}
        for folder in folders:
            path = self._relative(folder)
            if (
                path.isprintable()
                and not patterns.excluded(f"{path}/", self.project.ignore, root=self.project.root)
                and os.access(folder, os.R_OK | os.X_OK)
            ):
                repository = self._tree[os.path.dirname(folder)].repository
                by_repository.setdefault(repository, []).append(folder)
        return [
            folder
            for repository, group in by_repository.items()
            for folder in (ignores.without_ignored(repository, group) if repository else group)
        ]

    def _enter(self, folder: str) -> list[str]:
        """Watch a folder, and only then list its folders, so that a new one cannot be missed."""
        self._notifier.add(folder)
        if folder == self._root:
            outer = git.repository_of(self.project.root)
            repository = str(outer.top) if outer else None
        else:
            parent = self._tree[os.path.dirname(folder)]
            parent.children.add(folder)
            repository = parent.repository
        below = []
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.name == ".git":
                    repository = folder
                elif entry.is_dir(follow_symlinks=False):
                    below.append(entry.path)
        self._tree[folder] = _Folder(repository, set())
        return below


class _Ignores:
    """Git's ignore rules, for one walk.

    Left to itself, `check-ignore` reads through the whole index for each path, to see whether it
    is tracked. So it is told not to, and the index is listed once, if anything is ignored.
    """

    def __init__(self, users_git: git.Git) -> None:
        self._git = users_git
        self._tracked: dict[str, set[str]] = {}

    def without_ignored(self, top: str, folders: list[str]) -> list[str]:
        paths = {f".{folder[len(top) :]}": folder for folder in folders}
        command = "check-ignore", "--no-index", "-z", "--stdin"
        # If git cannot tell, a watch too many does less harm than a change that is not seen.
        with suppress(git.GitError):
            for path in self._git.at(Path(top)).fields(
                *command, stdin="\0".join(paths).encode(), ok=(0, 1)
            ):
                if path[2:] not in self._tracked_folders(top):
                    del paths[path]
        return list(paths.values())

    def _tracked_folders(self, top: str) -> set[str]:
        if top not in self._tracked:
            # A submodule is listed as a file is.
            found = set(self._git.at(Path(top)).fields("ls-files", "-z"))
            parents = found
            while parents := {path.rpartition("/")[0] for path in parents} - found:
                found |= parents
            self._tracked[top] = found
        return self._tracked[top]
