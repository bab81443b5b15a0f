"""The debounce timers and inflight locks: starts a batch when it is due and allowed."""

import math
import time
from collections import Counter
from typing import TYPE_CHECKING

import anyio
import structlog
from anyio.abc import TaskGroup

from codexd.background import debounce
from codexd.background.batch import Batch
from codexd.background.queue import Change
from codexd.codex import pause as rules
from codexd.codex.caller import Account, Caller
from codexd.codex.failures import Failure
from codexd.project import marker, settings
from codexd.project.marker import Project

if TYPE_CHECKING:
    from codexd.background.service import Pair

# Waits are cut to this, since the event loop's clock stands still while a laptop sleeps.
_TICK = 2.0
_MAX_FAILURES = 3
_AFTER_A_CRASH = 30.0
log = structlog.get_logger()


class Scheduler:
    def __init__(self, pair: "Pair", tasks: TaskGroup) -> None:
        self._pair, self._changes, self._tasks = pair, pair.changes, tasks
        self._running: Counter[str] = Counter()
        self._in_flight: set[str] = set()
        self._checking_login: set[str] = set()
        self._next_release = 0.0
        self.accepting = True
        pair.codex.callers.on_new.append(self.release_soon)

    @property
    def busy(self) -> bool:
        return bool(self._in_flight)

    async def run(self) -> None:
        while True:
            try:
                seconds = self._step(time.time())
            except Exception:  # a full disk, say: the queue is intact, so try again
                log.exception("scheduling_failed")
                seconds = _TICK
            await self._pair.changed.wait(seconds)

    def release_soon(self) -> None:
        """Something may have ended a hold."""
        self._next_release = 0
        self._pair.changed.fire()

    def retry_failed(self, project: str, *, only_outages: bool = False) -> None:
        for change in self._changes.where("project = ? AND state = 'failed'", project):
            if change.failures < _MAX_FAILURES and (change.outage or not only_outages):
                self._changes.set_state(change, "held")

    def _step(self, now: float) -> float:
        """Start what can start. Returns how long nothing more will."""
        changes = self._changes
        # Left by a daemon that was killed, or by a batch that could not write its end.
        for slot in changes.slots("state = 'running'"):
            if slot.id not in self._in_flight and (change := changes.get(slot.id)):
                changes.put_back(change, "waiting")
        paused = self._pair.pauses.automatic()
        watching = bool(paused or changes.count("state = 'held'"))
        if watching and time.monotonic() >= self._next_release:
            self._next_release = time.monotonic() + _TICK / 2
            self._release(paused)
        due = changes.next_due()
        if due is not None and due <= now and self.accepting:
            self._dispatch(now)
            due = min(
                (s.due for s in changes.slots("state = 'waiting' AND due > ?", now)),
                default=now + _TICK,
            )
        if due is None and not watching:
            return math.inf
        return _TICK if due is None or due <= now else min(due - now, _TICK)

    def _release(self, paused: dict[str, str]) -> None:
        for root, home in paused.items():
            if project := marker.reopen(root, {}):
                pause = self._pair.pauses.sync(project, home)
                if pause and pause.kind == "login" and home not in self._checking_login:
                    self._checking_login.add(home)
                    self._tasks.start_soon(self._check_login, home)
            else:
                self._pair.pauses.forget(root)
        for slot in self._changes.slots("state = 'held' GROUP BY project, session"):
            [change] = self._changes.where("id = ?", slot.id)
            project = marker.reopen(slot.project, change.origin.variables)
            if not project or self._admit(project, change):
                group = "state = 'held' AND project = ? AND session = ?"
                self._move(self._changes.where(group, slot.project, slot.session), held=False)

    def _dispatch(self, now: float) -> None:
        locked = {(slot.project, slot.path) for slot in self._changes.slots("state = 'running'")}
        waiting = [
            s for s in self._changes.slots("state = 'waiting'") if (s.project, s.path) not in locked
        ]
        while slots := debounce.next_batch(waiting, now):
            root = slots[0].project
            if self._pair.shell.is_unaccounted(project=root) or self._running[root] >= self._most:
                waiting = [slot for slot in waiting if slot.project != root]
                continue
            waiting = [slot for slot in waiting if slot not in slots]
            batch = [change for slot in slots if (change := self._changes.get(slot.id))]
            project = marker.find(root, batch[0].origin.variables)
            if not project or project.key != root or project.off:
                self._give_up(batch, project if project and project.key == root else None)
            elif caller := self._admit(project, batch[0]):
                self._start(project, caller, batch)
            else:
                self._move(batch, held=True)

    def _give_up(self, batch: list[Change], project: Project | None) -> None:
        """In a project that is only off for now, the change keeps its baseline."""
        for change in batch:
            if project:
                self._pair.journal.skipped(
                    project, change.path, change.origin.tool, f"off: {project.off}"
                )
                change.outage = True
                self._changes.set_state(change, "failed")
            else:
                log.info("change_dropped", project=change.project, reason="the project is gone")
                self._changes.finish(change, None)
        self._pair.changed.fire()

    @property
    def _most(self) -> int:
        """Batches beyond what the pool can run would only miss later edits."""
        return settings.load({}).settings.background_turns

    def _move(self, changes: list[Change], *, held: bool) -> None:
        with self._pair.store.transaction():
            for change in changes:
                self._changes.set_state(change, "held" if held else "waiting")
        self._pair.changed.fire()

    def _admit(self, project: Project, change: Change) -> Caller | None:
        """Whose Codex to run a change on, or None if it must wait."""
        caller = self._pair.codex.callers.find(change.origin.account)
        if not caller:
            return None
        pause = self._pair.pauses.sync(project, caller.account.home)
        probing = pause and pause.kind == "failures" and rules.probe_due(pause, time.time())
        if pause and not (probing and not self._running[project.key]):
            return None
        return caller

    async def _check_login(self, home: str) -> None:
        try:
            if caller := self._pair.codex.callers.find(Account(home, frozenset(), "")):
                await self._pair.codex.recheck_login(caller)
        except Failure as failure:
            log.warning("login_check_failed", error=str(failure))
        except Exception:
            log.exception("login_check_failed")
        self._checking_login.discard(home)

    def _start(self, project: Project, caller: Caller, batch: list[Change]) -> None:
        with self._pair.store.transaction():
            for change in batch:
                self._changes.set_state(change, "running")
        self._running[project.key] += 1
        self._in_flight.update(change.id for change in batch)
        self._tasks.start_soon(self._review, project, caller, batch)

    async def _review(self, project: Project, caller: Caller, batch: list[Change]) -> None:
        try:
            await Batch(self._pair, project, caller, batch).run()
        except Exception:
            log.exception("review_crashed", project=project.key)
            # Locked a while longer, so that a store that takes no writes costs no run of requests.
            await anyio.sleep(_AFTER_A_CRASH)
        finally:
            self._running[project.key] -= 1
            self._in_flight.difference_update(change.id for change in batch)
            self.release_soon()
