"""Everything that the daemon holds, wired together. Each part is given only what it uses."""

import os
import sys
import time
from functools import partial
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

import codexd
from codexd import paths
from codexd.background.batch import BatchReviewer
from codexd.background.claims import Claims
from codexd.background.intake import Intake
from codexd.background.journal import Journal
from codexd.background.outcomes import BatchOutcome
from codexd.background.pauses import Pauses
from codexd.background.queue import EVERYTHING, EXPECTED, UNFINISHED, Queue, Selection
from codexd.background.reading import ChangeReader
from codexd.background.scheduler import Scheduler
from codexd.background.shell import ShellEdits
from codexd.changes.coverage import Coverage
from codexd.codex.service import Codex
from codexd.daemon import upgrade
from codexd.daemon.events import EventStream
from codexd.delivery.activity import Activity
from codexd.delivery.hooks import Hooks
from codexd.delivery.mailbox import Mailbox
from codexd.delivery.sessions import Sessions
from codexd.delivery.turn_end import TurnEnd
from codexd.delivery.unfinished import UnfinishedFindings
from codexd.findings.ledger import Ledger
from codexd.jobs.chat import conversation
from codexd.jobs.context import Services
from codexd.jobs.debate.service import Debates
from codexd.jobs.runner import Runner
from codexd.jobs.work.service import Backups
from codexd.protocol.events import Event
from codexd.protocol.status import DaemonInfo
from codexd.pulse import Pulse
from codexd.review.memory import ReviewMemory
from codexd.review.reporting import Reporter
from codexd.store import Store
from codexd.store.texts import Texts
from codexd.worktree import source, stamps
from codexd.worktree.snapshots import Snapshots

_BACKGROUND_PATIENCE = 15 * 60
_ARRIVAL_SECONDS = 0.5


class App:
    def __init__(self, store: Store, tasks: TaskGroup) -> None:
        self.store, self._tasks = store, tasks
        self.events, publish = EventStream(), self._publish

        # Every kind of review shares these.
        self.texts = texts = Texts(paths.texts(), source.digest)
        upgrade.finish(store, texts)
        self.snapshots = snapshots = Snapshots(paths.snapshots())
        self.codex = codex = Codex(store, tasks)
        self.coverage = coverage = Coverage(store, texts)
        self.ledger = ledger = Ledger(store, coverage, publish)
        paid = ReviewMemory(store)
        reporter = Reporter(codex, ledger, paid)

        # An edit comes in.
        self.queue = queue = Queue(store, Pulse())
        self.journal = journal = Journal(store, publish)
        self.notices = notices = journal.notices
        self.pauses = pauses = Pauses(store, codex.accounts, journal, publish)
        self.intake = intake = Intake(store, queue, texts, pauses, journal, publish)
        claims = Claims(queue, texts, intake, journal)
        self.shell = shell = ShellEdits(
            store, tasks, snapshots, texts, queue, claims, ledger, journal
        )

        # Hooks report edits, and take findings.
        self.sessions = sessions = Sessions(store)
        unfinished = UnfinishedFindings(store, ledger, queue, shell, sessions)
        self.mailbox = mailbox = Mailbox(
            store, ledger, queue, sessions, notices, unfinished, publish
        )
        self.activity = activity = Activity(queue, intake, shell, snapshots, sessions)
        turn_end = TurnEnd(activity, queue, mailbox, sessions, notices)
        self.hooks = Hooks(
            codex.callers, sessions, mailbox, activity, turn_end, ledger, pauses, journal
        )

        # An edit is reviewed.
        outcome = partial(
            BatchOutcome, store, queue, ledger, codex.accounts, pauses, journal, mailbox, publish
        )
        reviewer = BatchReviewer(
            reporter, snapshots, queue, ChangeReader(queue, texts), ledger, paid, outcome, sessions
        )
        self.scheduler = Scheduler(tasks, queue, codex, reviewer, pauses, shell, journal)

        # Work is asked for by name.
        self.jobs = jobs = Runner(store, tasks, publish)
        self.services = services = Services(
            jobs, codex, snapshots, texts, coverage, ledger, reporter, paid, self._finish_background
        )
        self.backups = backups = Backups(services)
        self.debates = Debates(store, tasks, services)

        jobs.recover({"chat": conversation.work})
        tasks.start_soon(unfinished.run)
        tasks.start_soon(backups.recover_daily)
        self.heard = store.fact("hooks-heard", dict[str, float]) or {}
        """When each hook last ran."""
        self.arriving: set[object] = set()
        """The hooks that may bring an edit that is not in the queue yet."""
        self.connections = 0
        self.last_active = time.monotonic()
        self.stopping = anyio.Event()
        self.successor: str | None = None
        self._started = time.time()
        self._code = stamps.content_stamp(codexd.__file__)
        self._retiring = False

    def _publish(self, event: Event) -> None:
        self.store.after_commit(lambda: self.events.publish(event))

    async def edits_in(self) -> None:
        """Wait a moment for the edits that reached the daemon before this call."""
        earlier = set(self.arriving)
        await self.queue.changed.until(lambda: earlier.isdisjoint(self.arriving), _ARRIVAL_SECONDS)

    def arrived(self, hook: object) -> None:
        if hook in self.arriving:
            self.arriving.remove(hook)
            self.queue.changed.fire()

    async def flush(self, selection: Selection, seconds: float, *, only_due: bool = False) -> int:
        """End the debounce of some changes, and wait for their reviews. Returns how many are left.

        Edits that are made meanwhile are waited for too, unless `only_due`.
        """
        queue, deadline = self.queue, time.monotonic() + seconds
        await queue.changed.until(
            lambda: not self.shell.is_unaccounted(session=selection.session), seconds
        )
        queue.make_due(selection)
        is_coming = queue.has_due if only_due else partial(queue.count, states=EXPECTED)
        await queue.changed.until(lambda: not is_coming(selection), deadline - time.monotonic())
        return queue.count(selection, UNFINISHED)

    async def _finish_background(self, root: Path) -> None:
        await self.flush(Selection(under=str(root)), _BACKGROUND_PATIENCE, only_due=True)

    def info(self) -> DaemonInfo:
        return DaemonInfo(
            os.getpid(),
            str(paths.socket()),
            codexd.__version__,
            self._started,
            self.codex.pool.size,
        )

    @property
    def _has_requested_work(self) -> bool:
        """Whether work that was asked for by name is running, and not just waiting for a person."""
        return bool(self.debates.rounds) or any(not job.attention for job in self.jobs.running())

    @property
    def has_work(self) -> bool:
        return (
            bool(self.queue.count(EVERYTHING, UNFINISHED))
            or self.shell.is_unaccounted()
            or bool(self.jobs.running() or self.debates.rounds)
        )

    @property
    def is_quiet(self) -> bool:
        """Whether a restart would cut nothing short."""
        return not (self.scheduler.busy or self.shell.is_scanning or self._has_requested_work)

    def stop(self) -> None:
        self.successor = None
        self.stopping.set()

    def notice_upgrade(self) -> None:
        """Hand over to the code on disk if it is no longer the code that is running."""
        if stamps.content_stamp(codexd.__file__) not in ("", self._code):
            self.retire(sys.executable)

    def retire(self, successor: str | None) -> None:
        if not self._retiring:
            self._retiring = True
            self._tasks.start_soon(self._retire, successor)

    async def _retire(self, successor: str | None) -> None:
        while True:
            await anyio.sleep(0.05)
            # Reviews go on while a long job runs; after it, the queue is left to the successor.
            self.scheduler.accepting = self._has_requested_work
            if self.is_quiet:
                break
        self.successor = successor
        self.stopping.set()
