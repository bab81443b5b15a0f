"""Noticing that a project's files change, with no watch on a folder that is out of scope."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path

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


class Watcher:
    """Watches a project's folders, from the moment that it is made until `ticks` ends.

    Paths are strings within, which is several times quicker in a large tree.
    """

    def __init__(self, project: Project) -> None:
        self.project = project
        self._root = project.key
        self._tree: dict[str, set[str]] = {}
        """Each watched folder, with those in it that are watched."""
        with self._within_limits():
            self._notifier = notifications.notifier({self._root, str(project.folder)})
            try:
                self._notifier.add(str(project.folder))
                self._walk({self._root})
            except BaseException:
                self._notifier.close()
                raise

    @property
    def folders(self) -> set[Path]:
        return set(map(Path, self._tree))

    def ticks(self) -> Iterator[set[Path]]:
        """Yield the folders in which something has changed, a few times a second.

        It yields every folder at first, and whenever it cannot tell which have changed.
        """
        with closing(self._notifier), self._within_limits():
            yield self.folders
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
        """Gather events until it is quiet, so that a save in several steps is seen whole."""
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
            if parent not in touched and self._is_wanted(self._relative(path)):
                touched.add(parent)
        # Files may have come into a new folder before it was watched.
        return touched | self._walk(outdated)

    def _is_wanted(self, path: str) -> bool:
        rules = self.project.ignore, self.project.include, self.project.root
        return not (patterns.is_scratch(path) or patterns.excluded(path, *rules))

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
        tracked = cache(_tracked_folders)
        level = [top for top in tops if os.path.isdir(top) and not os.path.islink(top)]
        while level:
            wanted = self._in_scope(level, tracked)
            found.update(wanted)
            level = [child for folder in wanted for child in self._enter(folder)]
        for folder in earlier - found:
            self._notifier.remove(folder)
        return found

    def _forget(self, tops: Iterable[str]) -> set[str]:
        """Take folders out of the tree, with all below them. Their watches stay."""
        forgotten, pending = set(), list(tops)
        while pending:
            if (path := pending.pop()) in self._tree:
                forgotten.add(path)
                pending += self._tree.pop(path)
                self._tree.get(os.path.dirname(path), set()).discard(path)
        return forgotten

    def _in_scope(self, folders: list[str], tracked: Callable[[git.Git], set[str]]) -> list[str]:
        if folders == [self._root]:
            return folders
        wanted = {
            path: folder
            for folder in folders
            if (path := self._relative(folder)).isprintable()
            and not patterns.excluded(f"{path}/", self.project.ignore, root=self.project.root)
            and os.access(folder, os.R_OK | os.X_OK)
        }
        # Without --no-index, git reads the whole index for each path, to see whether it is tracked.
        command = "check-ignore", "--no-index", "-z", "--stdin"
        users_git = git.Git.of_user(self.project.root, self.project.variables)
        for inner, names in users_git.by_repository(wanted):
            # If git cannot tell, a watch too many does less harm than a change that is not seen.
            with suppress(git.GitError):
                for name in inner.fields(*command, stdin="\0".join(names).encode(), ok=(0, 1)):
                    if name[2:] not in tracked(inner):
                        del wanted[names[name]]
        return list(wanted.values())

    def _enter(self, folder: str) -> list[str]:
        """Watch a folder, and only then list its folders, so that a new one cannot be missed."""
        self._notifier.add(folder)
        self._tree.get(os.path.dirname(folder), set()).add(folder)
        self._tree[folder] = set()
        with suppress(OSError), os.scandir(folder) as entries:
            return [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
        return []


def _tracked_folders(repository: git.Git) -> set[str]:
    """List the folders that hold tracked files, and the files, since a submodule looks like one."""
    parents = found = set(repository.fields("ls-files", "-z"))
    while parents := {path.rpartition("/")[0] for path in parents} - found:
        found |= parents
    return found
