"""Starting each batch of the queue once it is due and nothing holds it back."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass

import anyio
import structlog
from anyio.abc import TaskGroup

from codexd.background import debounce, reading
from codexd.background.batch import BatchReviewer
from codexd.background.journal import Journal
from codexd.background.pauses import Pauses
from codexd.background.queue import EVERYTHING, Queue, QueuedChange, Selection
from codexd.background.shell import ShellEdits
from codexd.codex import pause as rules
from codexd.codex.caller import Account, Caller
from codexd.codex.failures import Failure
from codexd.codex.service import Codex
from codexd.offload import in_thread
from codexd.project import marker, settings
from codexd.project.marker import Project
from codexd.protocol.status import Pause
from codexd.scope.scope import Scope
from codexd.store import CannotWrite

# Waits are cut to this, since the event loop's clock stands still while a laptop sleeps.
_TICK = 2.0
_AFTER_A_CRASH = 30.0
# The hook that changed the queue has its answer by then.
_AFTER_A_HOOK = 0.001

log = structlog.get_logger()


@dataclass
class Scheduler:
    _tasks: TaskGroup
    _queue: Queue
    _codex: Codex
    _reviewer: BatchReviewer
    _pauses: Pauses
    _shell: ShellEdits
    _journal: Journal

    def __post_init__(self) -> None:
        self._batches: list[list[QueuedChange]] = []
        """The changes in flight. One that left its batch early may be in a second meanwhile."""
        self._rechecking: set[str] = set()
        self._warmed_for: set[str] = set()
        self._next_release = 0.0
        self.accepting = True
        self._lacking_credentials: set[str] = set()
        self._codex.callers.on_new.append(self._credentials_arrived)

    @property
    def busy(self) -> bool:
        return bool(self._batches)

    async def run(self) -> None:
        changed = self._queue.changed
        while True:
            seen = changed.count
            try:
                seconds = await self._step()
            except Exception:  # The disk may be full. The queue is intact, so try again.
                log.exception("scheduling_failed")
                seconds, seen = _TICK, changed.count
            await changed.wait_after(seen, seconds)
            await anyio.sleep(_AFTER_A_HOOK)

    def release_soon(self) -> None:
        """Look at the waiting changes at once, since something may have ended their wait."""
        self._next_release = 0
        self._queue.changed.fire()

    def _credentials_arrived(self) -> None:
        """Release the changes that lacked a key. Its hook may be about to wait for them."""
        changes = filter(None, map(self._queue.get, self._lacking_credentials))
        waiting = [change for change in changes if change.state == "waiting"]
        served = [change for change in waiting if self._codex.callers.find(change.origin.account)]
        self._lacking_credentials = {c.id for c in waiting} - {c.id for c in served}
        with suppress(*CannotWrite):
            self._queue.set_state(served, "settling")
        self.release_soon()

    async def _step(self) -> float:
        """Start what can start. Returns how long nothing more will."""
        queue = self._queue
        # These were left by a daemon that was killed, or by a batch that could not write its end.
        in_flight = {change.id for batch in self._batches for change in batch}
        for slot in queue.slots(EVERYTHING, ["running"]):
            if slot.id not in in_flight and (change := queue.get(slot.id)):
                queue.put_back(change, "settling")
        paused = self._pauses.automatic()
        watching = bool(paused or queue.count(EVERYTHING, ["waiting"]))
        if watching and time.monotonic() >= self._next_release:
            self._next_release = time.monotonic() + _TICK / 2
            await self._release(paused)
        if not (times := debounce.due_times(queue.slots(EVERYTHING, ["settling"]))):
            return _TICK if watching else math.inf
        if (now := time.time()) >= min(times.values()) and self.accepting:
            await self._dispatch(times, now)
        elif not self._codex.pool.size:
            await self._warm_up()
        upcoming = min((due for due in times.values() if due > now), default=math.inf)
        return min(upcoming - time.time(), _TICK)

    async def _release(self, paused: dict[str, str]) -> None:
        for root, home in paused.items():
            if project := await in_thread(marker.reopen, root, {}):
                pause = self._pauses.update(project, home)
                if pause and home not in self._rechecking:
                    self._rechecking.add(home)
                    self._tasks.start_soon(self._recheck, home, project)
            else:
                self._pauses.forget(root)
        for root, session, id in self._queue.groups(["waiting"]):
            if change := self._queue.get(id):
                project = await in_thread(marker.reopen, root, change.origin.variables)
                if not project or self._admit(project, change):
                    waiting = self._queue.changes(Selection(root), ["waiting"])
                    self._queue.set_state((c for c in waiting if c.session == session), "settling")

    async def _warm_up(self) -> None:
        """Start Codex during the debounce, so that the end of a turn does not wait for it."""
        groups = self._queue.groups(["settling"])
        fresh = [id for _, _, id in groups if id not in self._warmed_for]
        self._warmed_for = {id for _, _, id in groups}
        if fresh and self.accepting and (change := self._queue.get(fresh[0])):
            project = await in_thread(marker.reopen, change.project, change.origin.variables)
            if project and (caller := self._admit(project, change)):
                scope = Scope(project.root, project.variables)
                if await in_thread(reading.is_likely_to_be_sent, scope, change):
                    self._codex.warm_up(caller)
                    self._shell.take_snapshot(project)  # The review's own then has little to add.

    async def _dispatch(self, times: dict[debounce.Slot, float], now: float) -> None:
        queue = self._queue
        while slots := debounce.next_batch(self._unlocked(times), now):
            root, lead = slots[0].project, queue.get(slots[0].id)
            # A command that ended before the change came due may have added to it.
            is_early = self._shell.is_unaccounted(project=root, before=times[slots[0]])
            # More batches than the pool can run would miss later edits.
            if is_early or self._running_in(root) >= settings.load({}).settings.background_turns:
                times = {slot: due for slot, due in times.items() if slot.project != root}
                continue
            taken = {slot.id for slot in slots}
            times = {slot: due for slot, due in times.items() if slot.id not in taken}
            project = await in_thread(marker.find, root, lead.origin.variables if lead else {})
            batch = [c for slot in slots if (c := queue.get(slot.id)) and c.state == "settling"]
            # A file that was moved while its review runs waits to see how that ends.
            running = queue.paths(root, "running")
            batch = [c for c in batch if c.old_path not in running and c.pin == batch[0].pin]
            if not (batch and self.accepting):
                continue
            if not project or project.key != root or project.off:
                self._give_up(batch, project if project and project.key == root else None)
            elif caller := self._admit(project, batch[0]):
                queue.set_state(batch, "running")
                self._batches.append(batch)
                self._tasks.start_soon(self._review, project, caller, batch)
            else:
                queue.set_state(batch, "waiting")
                if not self._codex.callers.find(batch[0].origin.account):
                    self._lacking_credentials.update(change.id for change in batch)

    def _unlocked(self, times: dict[debounce.Slot, float]) -> dict[debounce.Slot, float]:
        """Leave out the changes whose file or turn is under review.

        A turn's reviews run one by one, so that each is told what the last one found.
        """
        running = self._queue.slots(EVERYTHING, ["running"])
        files = {(slot.project, slot.path) for slot in running}
        held = [*running, *(slot for slot in times if (slot.project, slot.path) in files)]
        turns = {(slot.project, slot.session) for slot in held if slot.in_turn}
        return {
            slot: due
            for slot, due in times.items()
            if (slot.project, slot.path) not in files and (slot.project, slot.session) not in turns
        }

    def _give_up(self, batch: list[QueuedChange], project: Project | None) -> None:
        """Drop the changes of a project that is gone. If it is only off, they are kept."""
        for change in batch:
            if project:
                reason = f"off: {project.off}"
                self._journal.skipped(project, change.path, change.origin.tool, reason)
                change.outage = True
                self._queue.set_state([change], "failed")
            else:
                log.info("change_dropped", project=change.project, reason="the project is gone")
                self._queue.finish(change, None)

    def _running_in(self, project: str) -> int:
        return sum(batch[0].project == project for batch in self._batches)

    def _admit(self, project: Project, change: QueuedChange) -> Caller | None:
        """Whose Codex to run a change on, or None if it must wait."""
        caller = self._codex.callers.find(change.origin.account)
        if not caller:
            return None
        home = caller.account.home
        pause = self._pauses.update(project, home)
        if pause and (self._running_in(project.key) or not self._may_probe(project, home, pause)):
            return None
        return caller

    def _may_probe(self, project: Project, home: str, pause: Pause) -> bool:
        if pause.kind == "quota":
            return self._codex.accounts.may_probe(home, project.settings, background=True)
        return pause.kind == "failures" and rules.probe_due(pause, time.time())

    async def _recheck(self, home: str, project: Project) -> None:
        try:
            if caller := self._codex.callers.find(Account(home, frozenset(), "")):
                await self._codex.logins.recheck(caller, project.settings, background=True)
        except Failure as failure:
            log.warning("account_check_failed", error=str(failure))
        except Exception:
            log.exception("account_check_failed")
        self._rechecking.discard(home)

    async def _review(self, project: Project, caller: Caller, batch: list[QueuedChange]) -> None:
        try:
            await self._reviewer.run(project, caller, batch)
        except Exception:
            log.exception("review_crashed", project=project.key)
            # It keeps its slot a while, so that a fault that repeats costs no run of requests.
            await anyio.sleep(_AFTER_A_CRASH)
        finally:
            self._batches.remove(batch)
            self.release_soon()
