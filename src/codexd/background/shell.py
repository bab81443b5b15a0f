"""Edits that no hook reports. They are found by comparing snapshots, outside the hook."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import anyio
import structlog
from anyio.abc import TaskGroup

from codexd.background import intake
from codexd.background.authors import NOBODY, Author
from codexd.background.claims import Burst, Claims
from codexd.background.commands import Window
from codexd.background.intake import Located
from codexd.background.journal import Journal
from codexd.background.queue import LastText, Queue, Selection
from codexd.findings.ledger import Ledger
from codexd.offload import in_thread
from codexd.project import marker
from codexd.project.marker import Project
from codexd.scope import files
from codexd.scope.scope import Scope
from codexd.store import CannotWrite, Store
from codexd.store.texts import Texts
from codexd.worktree import history, stamps
from codexd.worktree.git import Git, GitError
from codexd.worktree.history import Bookmark
from codexd.worktree.snapshots import Snapshot, Snapshots
from codexd.worktree.tracker import Tracker
from codexd.worktree.tree import Tree

_MAX_OPEN = 16
_UNACCOUNTED = "command:"
_PAUSES_FOR_GIT = 0, 0.1, 0.3, 1
_RETRY_SECONDS = 2.0

log = structlog.get_logger()


@dataclass
class _Followed:
    project: Project
    since: float
    """The earliest that a command can have begun. A first snapshot ignores older changes."""
    tracker: Tracker | None = None
    base: Tree | None = None
    """The latest snapshot before which every command is accounted for."""
    bookmark: Bookmark | None = None
    """How the repository stood at `base`."""
    windows: list[Window] = field(default_factory=list)
    """The commands and saves that wait for a scan."""
    burst: Burst = field(default_factory=Burst)
    wanted: bool = False
    scanning: bool = False
    stuck: bool = False
    """The disk takes no writes, so nobody should wait for the next scan."""


@dataclass
class ShellEdits:
    _store: Store
    _tasks: TaskGroup
    _snapshots: Snapshots
    _texts: Texts
    _queue: Queue
    _claims: Claims
    _ledger: Ledger
    _journal: Journal
    _followed: dict[str, _Followed] = field(default_factory=dict)

    async def recover(self) -> None:
        """Take up the commands that the last daemon had not accounted for."""
        for id, window in self._store.facts(_UNACCOUNTED, Window).items():
            if project := await in_thread(marker.reopen, window.project, window.origin.variables):
                self.command_ran(project, window)
            else:
                with suppress(*CannotWrite):
                    self._store.remember(_UNACCOUNTED + id, None)

    def take_snapshot(self, project: Project) -> None:
        self._scan_soon(project, stamps.file_clock())

    def command_ran(self, project: Project, window: Window) -> None:
        self._scan_soon(project, window.start).windows.append(window)
        with suppress(*CannotWrite):
            self._store.remember(_UNACCOUNTED + window.id, window)

    async def files_saved(self, project: Project, window: Window) -> int:
        """Account for what a watcher saw. Returns how many files were over the cap."""
        followed = self._scan_soon(project, window.start)
        followed.windows.append(window)
        await self._queue.changed.until(lambda: window not in followed.windows or followed.stuck)
        return window.over_the_cap

    async def text_before_commands(self, place: Located, author: Author) -> str | None:
        """Give a file's text before its author's unscanned commands, which an edit covers too."""
        followed = self._followed.get(place.project.key)
        own = [w for w in followed.windows if w.origin.author == author] if followed else []
        if not (followed and own) or place.refusal:
            return None
        base = followed.base  # The scan may end meanwhile, with this very edit in its snapshot.
        # What git has brought in is nobody's edit, so the host's own account is then the best.
        git = Git.of_user(place.project.root, place.project.variables)
        with suppress(GitError):
            if await in_thread(history.has_brought_in_text, git, followed.bookmark, own[0].start):
                return None
        last = self._queue.last_text(place.project.key, place.path)
        if last and last.reported > (followed.tracker.state.taken if followed.tracker else 0):
            return await in_thread(self._texts.get, last.text)
        with suppress(GitError):
            if base:
                return await in_thread(base.text, place.path) or ""
        file, env = place.project.root / place.path, place.project.variables
        return None if base else await in_thread(intake.committed_text, file, env) or None

    def make_due(self, author: Author) -> None:
        """End the debounce of whatever this author's commands turn out to have written."""
        for window in self._windows():
            window.urgent |= window.origin.author == author

    def is_unaccounted(
        self, *, project: str | None = None, session: str | None = None, before: float = math.inf
    ) -> bool:
        """Whether a command ended `before` some time, and what it changed is not known yet."""
        return any(
            project in (None, w.project)
            and session in (None, w.origin.author.session)
            and w.end <= before
            for w in self._windows()
        )

    def is_scanning_in(self, project: str) -> bool:
        """Whether a scan of the project is under way or wanted."""
        followed = self._followed.get(project)
        return bool(followed and followed.scanning and not followed.stuck)

    @property
    def is_scanning(self) -> bool:
        return any(map(self.is_scanning_in, self._followed))

    def _windows(self) -> list[Window]:
        moving = (followed for followed in self._followed.values() if not followed.stuck)
        return [window for followed in moving for window in followed.windows]

    def follow(self, project: Project, since: float) -> _Followed:
        """Note that a command may run from this time on, so that a first snapshot allows for it."""
        followed = self._followed.pop(project.key, None) or _Followed(project, since)
        idle = [key for key, other in self._followed.items() if not other.scanning]
        if len(self._followed) >= _MAX_OPEN and idle:
            del self._followed[idle[0]]  # Its tracker is on disk.
        self._followed[project.key] = followed
        followed.project, followed.since = project, min(followed.since, since)
        return followed

    def _scan_soon(self, project: Project, since: float) -> _Followed:
        followed = self.follow(project, since)
        followed.wanted = True
        if not followed.scanning:
            followed.scanning = True
            self._tasks.start_soon(self._keep_scanning, followed)
        return followed

    async def _keep_scanning(self, followed: _Followed) -> None:
        has_failed = False
        while followed.wanted:
            followed.wanted, windows = False, list(followed.windows)
            try:
                await self._scan(followed, windows)
            except Exception as error:
                if await self._waits_for_room(followed):
                    continue
                # The cause may have passed just now, as a full disk does.
                if not has_failed:
                    followed.wanted = has_failed = True
                    continue
                if (project := followed.project).root.is_dir():
                    log.error("scan_failed", project=project.key, exc_info=error)
                    self._warn_once(
                        project, f"edits made through the shell cannot be seen: {error}"
                    )
            followed.stuck = has_failed = False
            del followed.windows[: len(windows)]
            with suppress(*CannotWrite):
                for window in windows:
                    self._store.remember(_UNACCOUNTED + window.id, None)
            self._queue.changed.fire()
        followed.scanning = False
        self._queue.changed.fire()

    async def _waits_for_room(self, followed: _Followed) -> bool:
        """Wait before another try, if it was a full disk that stopped the scan."""
        if not (followed.project.root.is_dir() and await in_thread(self._texts.is_out_of_room)):
            return False
        followed.stuck = followed.wanted = True
        self._queue.changed.fire()
        await anyio.sleep(_RETRY_SECONDS)
        return True

    def _warn_once(self, project: Project, problem: str) -> None:
        with suppress(*CannotWrite):
            self._journal.warn(project, problem, once=True)

    async def _scan(self, followed: _Followed, windows: list[Window]) -> None:
        project = followed.project
        scope = Scope(project.root, project.variables)
        if not (tracker := followed.tracker):
            store = await in_thread(self._snapshots.of, scope.git)
            tracker = followed.tracker = await in_thread(Tracker, store)
            followed.base = store.tree(tracker.state.tree) if tracker.state.tree else None
            followed.bookmark = tracker.state.bookmarks.get("")
        if any(window.origin.author == NOBODY for window in windows):
            await in_thread(tracker.wait_for_git)
        snapshot = await self._snapshot(followed, tracker, scope)
        for prefix, reason in snapshot.broken.items():
            self._warn_once(project, f"edits in {prefix} are not reviewed ({reason})")
        for window in windows:
            if window.origin.author == NOBODY:
                window.end = time.time()  # A watcher answers for all that the scan saw.
            await self._claims.enter(project, scope, tracker, window, followed.burst)
            if window.urgent:
                self._queue.make_due(Selection(author=window.origin.author))
        await self._ledger.follow_moves(found := files.of_snapshot(scope, tracker.store, snapshot))
        for note in found.cut_short:
            self._warn_once(project, note)
        # This comes last. The snapshot may hold an edit whose hook is on its way, and while the
        # windows wait, that edit would be compared with the base and found unchanged.
        if len(windows) == len(followed.windows):
            followed.base, followed.bookmark = snapshot.tree, tracker.state.bookmarks.get("")

    async def _snapshot(self, followed: _Followed, tracker: Tracker, scope: Scope) -> Snapshot:
        """Scan the project. Another command may be moving HEAD, and gets a moment to finish."""

        def texts_of(reported: Sequence[LastText]) -> dict[str, str]:
            visible = (last for last in reported if not scope.private(last.path))
            found = {last.path: self._texts.get(last.text) for last in visible}
            return {path: text for path, text in found.items() if text is not None}

        pauses = list(_PAUSES_FOR_GIT)
        while True:
            reported = self._queue.reported_since(followed.project.key, tracker.state.taken)
            texts = await in_thread(texts_of, reported)
            since = followed.since
            if snapshot := await in_thread(tracker.scan, scope, texts, since, insist=not pauses):
                return snapshot
            await anyio.sleep(pauses.pop(0))
