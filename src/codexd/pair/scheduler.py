"""The debounce timers and inflight locks: starts a batch when it is due and allowed."""

import math
import time
from collections import Counter
from typing import TYPE_CHECKING

import anyio
import structlog
from anyio.abc import TaskGroup

from codexd.codex import pause as rules
from codexd.codex.caller import Caller
from codexd.codex.failures import Failure
from codexd.pair import debounce
from codexd.pair.batch import Batch
from codexd.pair.changes import Change
from codexd.project import marker
from codexd.project.marker import Project

if TYPE_CHECKING:
    from codexd.pair.service import Pair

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

    def retry_failed(self, project: str) -> None:
        for change in self._changes.where("project = ? AND state = 'failed'", project):
            if change.failures < _MAX_FAILURES:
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
                self._pair.pauses.current(project, home)
            else:
                self._pair.pauses.forget(root)
        for slot in self._changes.slots("state = 'held' GROUP BY project, session"):
            change = self._changes.get(slot.id)
            if change and self._admit(change) is not None:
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
            match self._admit(batch[0]):
                case None:
                    self._move(batch, held=True)
                case (project, caller):
                    self._start(project, caller, batch)
                case _:
                    for change in batch:
                        log.info(
                            "change_dropped", project=root, reason="the project is off or gone"
                        )
                        self._changes.finish(change, None)
                    self._pair.changed.fire()

    @property
    def _most(self) -> int:
        """Batches beyond what the pool can run would only miss later edits."""
        return max(1, self._pair.limits().max_turns - 1)

    def _move(self, changes: list[Change], *, held: bool) -> None:
        with self._pair.store.transaction():
            for change in changes:
                self._changes.set_state(change, "held" if held else "waiting")
        self._pair.changed.fire()

    def _admit(self, change: Change) -> tuple[Project, Caller] | bool | None:
        """What to run a change with; None if it must wait; False if its project is no more."""
        project = marker.reopen(change.project, change.origin.variables)
        if not project:
            return False
        caller = self._pair.codex.callers.find(change.origin.account)
        if not caller:
            return None
        pause = self._pair.pauses.current(project, caller.account.home)
        if pause and pause.kind == "login" and caller.account.home not in self._checking_login:
            self._checking_login.add(caller.account.home)
            self._tasks.start_soon(self._check_login, caller)
        probing = pause and pause.kind == "failures" and rules.probe_due(pause, time.time())
        if pause and not (probing and not self._running[project.key]):
            return None
        return project, caller

    async def _check_login(self, caller: Caller) -> None:
        try:
            await self._pair.codex.recheck_login(caller)
        except Failure as failure:
            log.warning("login_check_failed", error=str(failure))
        except Exception:
            log.exception("login_check_failed")
        self._checking_login.discard(caller.account.home)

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
