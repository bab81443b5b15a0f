"""Edits made through the shell: a file belongs to whoever's command ran when it changed."""

import itertools
import time
from dataclasses import dataclass, field

import anyio
import structlog
from anyio.abc import TaskGroup
from msgspec import Struct

from codexd.background.commands import Window, file_clock
from codexd.background.intake import Intake
from codexd.background.journal import Journal
from codexd.background.queue import Changes
from codexd.delivery.mailbox import Mailbox
from codexd.delivery.sessions import Author
from codexd.findings.ledger import Ledger
from codexd.project import scope
from codexd.project.marker import Project
from codexd.pulse import Pulse
from codexd.review.tree import MAX_FILES_AT_ONCE, Held, Observed, Snapshot, Tree
from codexd.store import Store
from codexd.worktree import stamps
from codexd.worktree.stamps import Stamp

_MAX_LOGGED = 1000
_CLAIMABLE_FOR = 3600
_MAX_OBSERVED = 5000
_OBSERVED_CHARACTERS = 8_000_000
_MAX_TREES = 16
_KEPT = "snapshot:"

log = structlog.get_logger()


class _Known(Struct):
    """What is known of a project's files. A daemon that ends leaves it to the next."""

    snapshot: Snapshot
    observed: list[tuple[Observed, set[Author]]] = []
    """Kept, with who has claimed each, for commands that are still running."""
    edited: dict[str, Stamp | None] = {}


@dataclass
class _Watch:
    project: Project
    known: _Known
    windows: list[Window] = field(default_factory=list)
    """Waiting for a scan."""
    overtaken: dict[str, str] = field(default_factory=dict)
    """The text that an edit found, in files edited while a window was waiting."""
    wanted: bool = False
    scanning: bool = False
    sweep: bool = False

    def fit_to_store(self) -> _Known:
        """Without the text of any file that is out of scope."""
        project, known = self.project, self.known
        linked = scope.linked_secrets(project.root)

        def is_private(path: str) -> object:
            return path in linked or scope.excluded(path, project.ignore, project.include)

        known.snapshot.drop_texts(is_private)
        known.observed = [o for o in known.observed if not is_private(o[0].path)]
        return known


class Shell:
    def __init__(
        self,
        store: Store,
        tasks: TaskGroup,
        intake: Intake,
        changes: Changes,
        ledger: Ledger,
        journal: Journal,
        mailbox: Mailbox,
        changed: Pulse,
    ) -> None:
        self._tasks, self._intake, self._changes, self._ledger = tasks, intake, changes, ledger
        self._journal, self._mailbox, self._changed = journal, mailbox, changed
        self._store = store
        self._watches: dict[str, _Watch] = {}

    def keep(self) -> None:
        """As the daemon ends, or the next would take the user's own work for an agent's."""
        for key, watch in self._watches.items():
            if not watch.scanning:
                self._store.remember(_KEPT + key, watch.fit_to_store())

    def _watch(self, project: Project) -> _Watch | None:
        key = project.key
        if key not in self._watches and (known := self._store.fact(_KEPT + key, _Known)):
            self._store.remember(_KEPT + key, None)
            self._watches[key] = _Watch(project, known)
        return self._watches.get(key)

    def snapshot(self, project: Project) -> None:
        self._scan_soon(project, file_clock()).sweep = True

    def command_ran(self, project: Project, window: Window) -> None:
        self._scan_soon(project, window.start).windows.append(window)

    def edited(self, project: Project, path: str, before: str | None, author: Author) -> None:
        """An edit hook has accounted for the file as it is now."""
        if not (watch := self._watch(project)):
            return
        now = stamps.of(project.root / path)
        watch.known.edited[path] = now
        watch.known.observed = [
            o for o in watch.known.observed if (o[0].path, o[0].stamp) != (path, now)
        ]
        if before is not None and any(w.origin.author == author for w in watch.windows):
            watch.overtaken.setdefault(path, before)

    def hurry(self, author: Author) -> None:
        for window in self._windows():
            window.urgent |= window.origin.author == author

    def is_unaccounted(self, *, project: str | None = None, session: str | None = None) -> bool:
        """Whether a command has ended whose changes are not known yet."""
        if project:
            return project in self._watches and bool(self._watches[project].windows)
        return any(session in (None, w.origin.author.session) for w in self._windows())

    @property
    def is_scanning(self) -> bool:
        return any(watch.scanning for watch in self._watches.values())

    def _windows(self) -> list[Window]:
        return [window for watch in self._watches.values() for window in watch.windows]

    def _scan_soon(self, project: Project, since: float) -> _Watch:
        watch = self._watch(project) or _Watch(project, _Known(Snapshot.as_of(since)))
        self._watches.pop(project.key, None)
        self._watches[project.key] = watch  # the latest comes last
        if len(self._watches) > _MAX_TREES:
            idle = (key for key, other in self._watches.items() if not other.scanning)
            self._watches.pop(next((key for key in idle if key != project.key), ""), None)
        watch.project, watch.wanted = project, True
        if not watch.scanning:
            watch.scanning = True
            self._tasks.start_soon(self._keep_scanning, watch)
        return watch

    async def _keep_scanning(self, watch: _Watch) -> None:
        while watch.wanted:
            watch.wanted = False
            windows = list(watch.windows)
            try:
                await self._scan(watch, windows)
            except Exception as error:
                log.exception("scan_failed", project=watch.project.key)
                problem = f"edits made through the shell cannot be seen: {error}"
                if self._mailbox.notify(watch.project.key, problem, once=problem):
                    self._journal.write(watch.project, level="warning", reason=problem)
            del watch.windows[: len(windows)]
            self._changed.fire()
        watch.scanning = False

    async def _scan(self, watch: _Watch, windows: list[Window]) -> None:
        project = watch.project
        tree = Tree(project.root, watch.known.snapshot)
        edited = {
            path: Held(watch.known.edited.pop(path), self._changes.last_text(project.key, path))
            for path in watch.known.edited.keys() - watch.overtaken.keys()
        }
        found = await anyio.to_thread.run_sync(tree.scan_all, edited, project.ignore)
        for change in found:
            if change.path in watch.overtaken and change.before is not None:
                self._changes.rewind(
                    project.key, change.path, watch.overtaken[change.path], change.before
                )
            elif (
                change.path not in watch.known.edited
                or watch.known.edited[change.path] != change.stamp
            ):
                watch.known.observed.append((change, set()))
        if len(watch.windows) == len(windows):
            watch.overtaken.clear()
        for window in windows:
            await self._claim(watch, window)
        self._changes.unshelve(project)
        oldest = time.time() - _CLAIMABLE_FOR
        recent = [o for o in watch.known.observed if o[0].at > oldest][-_MAX_OBSERVED:]
        sizes = itertools.accumulate(len(o[0].before or "") for o in reversed(recent))
        watch.known.observed = recent[sum(size > _OBSERVED_CHARACTERS for size in sizes) :]
        if watch.sweep and len(watch.windows) == len(windows):
            watch.sweep = False
            self._ledger.sweep(project.key, self._changes.unreviewed(project.key))

    async def _claim(self, watch: _Watch, window: Window) -> None:
        project, origin = watch.project, window.origin
        claimed: dict[str, Observed] = {}
        for change, claimants in watch.known.observed:
            if window.start <= change.at <= window.end and origin.author not in claimants:
                claimants.add(origin.author)
                claimed.setdefault(change.path, change)
        queued = over = 0
        for number, change in enumerate(claimed.values()):
            # The file may lie in a project within this one.
            place = self._intake.locate(
                f"{project.key}/{change.path}", origin.tool, origin.variables
            )
            if not place or place[0].off:
                continue
            owner, path = place
            costs = change.stamp and not (
                change.moved or scope.excluded(path, owner.ignore, owner.include)
            )
            if costs and queued >= MAX_FILES_AT_ONCE:
                over += 1
                reason = f"over the cap of {MAX_FILES_AT_ONCE} files for one shell command"
                if number < _MAX_LOGGED:
                    self._journal.skipped(owner, path, origin.tool, reason)
            elif costs or number < _MAX_LOGGED:
                skipped = self._intake.edit(owner, path, change.before, origin)
                queued += bool(costs and not skipped)
            await anyio.lowlevel.checkpoint()
        if over:
            notice = (
                f"one shell command changed {queued + over:,} files. {queued} are reviewed, which "
                f"is the cap, and {over:,} are not; `codexd review` covers them all."
            )
            self._mailbox.notify(project.key, notice)
            self._journal.write(project, level="warning", reason=notice)
        if window.urgent:
            self._changes.hurry("instr(authors, ?)", origin.author.key)
