"""Noticing that a project's files change, with no watch on a folder that is out of scope."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import watchfiles
from watchfiles import Change

from codexd.project import marker, scope
from codexd.project.marker import Project
from codexd.protocol.rpc import Code, CodexdError
from codexd.worktree import git

_QUIET_MS = 250
_LONGEST_BURST_MS = 2000
_RULES = (".gitignore", ".git", "ignore", "include", "context.md")
# Swap, backup and lock files, and the first half of an atomic save.
_SCRATCH = re.compile(
    r".*(~|\.sw[a-p]|\.swx|\.kate-swp|\.bck|\.crswap|\.tmp(\.[\d.a-f]+)?|___jb_\w+___)"
    r"|#.*#|\.#.*|4913|\.goutputstream-.*|\.DS_Store"
)


def is_wanted(project: Project, path: str) -> bool:
    return not (
        _SCRATCH.fullmatch(os.path.basename(path))
        or scope.excluded(path, project.ignore, project.include)
    )


def folders(project: Project) -> set[Path]:
    """Those in scope. It goes a level at a time, so that git is asked once a level."""
    root, level, found = project.root, [""], {project.root}
    while level:
        below = []
        for parent in level:
            with suppress(OSError), os.scandir(root / parent) as entries:
                below += [parent + e.name for e in entries if e.is_dir(follow_symlinks=False)]
        below = [
            path
            for path in below
            if path.isprintable()
            and not scope.excluded(f"{path}/", project.ignore)
            and os.access(root / path, os.R_OK | os.X_OK)
        ]
        kept = set(below) - git.ignored(root, below).keys()
        found |= {root / path for path in kept}
        level = [f"{path}/" for path in kept]
    return found


class Watcher:
    def __init__(self, project: Project) -> None:
        self.project, self.folders = project, folders(project)

    def ticks(self) -> Iterator[set[Path]]:
        """The folders in which something has changed, a few times a second: mostly none."""
        while True:
            try:
                yield from self._until_folders_change()
            except (OSError, RuntimeError) as error:
                # A folder that has just gone ends the watch, and so does a name that is not UTF-8.
                if not (isinstance(error, FileNotFoundError) or "Unable to decode" in str(error)):
                    raise CodexdError(
                        Code.LIMIT,
                        f"{len(self.folders):,} folders cannot be watched: {error}. List some in "
                        f"{marker.FOLDER}/ignore, or raise the system's limit on watches.",
                    ) from None
                self._survey()

    def _until_folders_change(self) -> Iterator[set[Path]]:
        # Filters only drop events, so each folder is watched by itself.
        bursts = watchfiles.watch(
            *self.folders,
            self.project.folder,
            watch_filter=None,
            recursive=False,
            debounce=_LONGEST_BURST_MS,
            step=_QUIET_MS,
            rust_timeout=1,
            yield_on_timeout=True,
        )
        with closing(bursts):
            # Only now are the watches in place, and anything may have changed before.
            next(bursts)
            outdated = self._survey()
            yield self.folders
            while not outdated:
                changes = {(kind, Path(name)) for kind, name in next(bursts)}
                moved = {path for kind, path in changes if kind != Change.modified}
                if any(p.name in _RULES for _, p in changes) or any(map(self._is_folder, moved)):
                    # A folder that was removed and made again has lost its watch.
                    outdated = bool(moved & self.folders) | self._survey()
                yield {path.parent for _, path in changes if self._counts(path)}

    def _is_folder(self, path: Path) -> bool:
        return path in self.folders or os.path.isdir(path)

    def _counts(self, path: Path) -> bool:
        root = self.project.root
        return root in path.parents and is_wanted(self.project, str(path.relative_to(root)))

    def _survey(self) -> bool:
        """Read the rules and the folders afresh. Returns whether the folders differ."""
        project = marker.reopen(self.project.key, os.environ)
        if not project:
            message = f"Reviews are no longer on in {self.project.key}. `codexd status` says why."
            raise CodexdError(Code.PROJECT_OFF, message)
        earlier, self.project, self.folders = self.folders, project, folders(project)
        return earlier != self.folders
