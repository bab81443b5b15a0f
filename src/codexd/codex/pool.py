"""The bounded pool: who runs next, and on which worker."""

import itertools
import math
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import anyio
import structlog
from anyio.abc import TaskGroup

from codexd.codex import config_files, thread_config, wire
from codexd.codex.caller import Caller
from codexd.codex.failures import Failure
from codexd.codex.worker import Worker
from codexd.project import settings
from codexd.pulse import Pulse

Lane = Literal["background", "foreground", "writing"]

TURNS_PER_WORKER = 200
log = structlog.get_logger()


@dataclass(eq=False)
class _Waiter:
    project: Path
    lane: Lane
    home: str
    stamp: str


@dataclass(eq=False)
class _Member:
    worker: Worker
    home: str
    stamp: str | None
    """The stamp of the callers that it serves, or None once it takes no more turns."""
    active: int = 0
    served: int = 0
    idle_since: float = 0
    """When a turn last ended."""


class Pool:
    def __init__(
        self, tasks: TaskGroup, on_limits: Callable[[str, wire.RateLimitSnapshot], None]
    ) -> None:
        self._tasks, self._on_limits = tasks, on_limits
        self._members: list[_Member] = []
        self._queue: list[_Waiter] = []
        self._running: list[_Waiter] = []
        self._last_turn: dict[Path, int] = {}
        self._clock = itertools.count()
        self._changed = Pulse()

    @property
    def size(self) -> int:
        return len(self._members)

    @asynccontextmanager
    async def worker(self, caller: Caller, project: Path, lane: Lane) -> AsyncIterator[Worker]:
        """Wait for a slot, and hold it on a worker that is ready."""
        request = _Waiter(project, lane, caller.account.home, caller.stamp())
        self._queue.append(request)
        try:
            await self._changed.until(lambda: self._next() is request)
            member = self._shared(request) or self._start(request, caller)
        finally:
            self._queue.remove(request)
            self._changed.fire()
        self._running.append(request)
        self._last_turn[project] = next(self._clock)
        member.active += 1
        member.served += 1
        if lane == "writing" or member.served >= TURNS_PER_WORKER:
            member.stamp = None
        try:
            await member.worker.ready()
            yield member.worker
        finally:
            self._running.remove(request)
            member.active -= 1
            member.idle_since = anyio.current_time()
            self._changed.fire()

    def warm_up(self, caller: Caller) -> Worker | None:
        """Start a worker ahead of its first turn, if there is none at all."""
        if self._members:
            return None
        waiter = _Waiter(Path("/"), "background", caller.account.home, caller.stamp())
        member = self._start(waiter, caller)
        member.idle_since = anyio.current_time()
        return member.worker

    def retire(self, worker: Worker) -> None:
        """Give a worker no more turns. It ends once its running ones have."""
        for member in self._members:
            if member.worker is worker:
                member.stamp = None

    def _next(self) -> _Waiter | None:
        """Choose who runs next: work that someone waits on, then the longest-waiting project."""
        limits = settings.load({}).settings
        if len(self._running) >= limits.max_turns:
            return None
        busy = Counter(request.lane for request in self._running)
        most: dict[Lane, int] = {
            "foreground": limits.max_turns,
            "background": limits.background_turns,
            "writing": max(1, min(limits.max_turns, limits.max_workers) - 1),
        }
        # Background reviews and jobs that write can both run long, so they share the limit.
        spare = busy["background"] + busy["writing"] < most["background"]
        allowed = [
            r
            for r in self._queue
            if busy[r.lane] < most[r.lane] and (spare or r.lane != "background")
        ]
        allowed.sort(key=lambda r: (r.lane == "background", self._last_turn.get(r.project, -1)))
        for request in allowed:
            if self._shared(request):
                return request
            # Codex processes that start together fight over the databases in their home.
            if any(m.home == request.home and m.worker.is_starting for m in self._members):
                continue
            if len(self._members) < limits.max_workers:
                return request
            if idle := [member for member in self._members if not member.active]:
                min(idle, key=lambda member: member.idle_since).worker.end()
                return None
        return None

    def _shared(self, request: _Waiter) -> _Member | None:
        if request.lane == "writing":
            return None
        usable = (m for m in self._members if m.stamp == request.stamp and not m.worker.death)
        return next(usable, None)

    def _start(self, request: _Waiter, caller: Caller) -> _Member:
        writing = request.lane == "writing"
        login_file = config_files.login_stamp(request.home)
        worker = Worker(
            caller.binary(),
            (caller.whole_env if writing else caller.env) | thread_config.NO_GIT,
            request.project if writing else Path("/"),
            lambda snapshot: self._on_limits(caller.account.home, snapshot),
            caller.arguments(),
        )
        worker.login_file = login_file
        member = _Member(worker, request.home, request.stamp)
        self._members.append(member)
        self._tasks.start_soon(self._supervise, member)
        return member

    async def _supervise(self, member: _Member) -> None:
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._announce_start, member.worker)
                tasks.start_soon(self._end_when_idle, member)
                await member.worker.serve()
                tasks.cancel_scope.cancel()
        except Exception as error:  # A fault in one worker or its clean-up must not end the daemon.
            log.exception("worker_failed")
            member.worker.end(Failure("crashed", f"codexd lost its Codex worker: {error!r}"))
        finally:
            self._members.remove(member)
            if not self._members:
                self._last_turn.clear()
            self._changed.fire()

    async def _announce_start(self, worker: Worker) -> None:
        await worker.changed.until(lambda: not worker.is_starting)
        self._changed.fire()

    async def _end_when_idle(self, member: _Member) -> None:
        while True:
            linger = settings.load({}).settings.worker_idle_ms / 1000 if member.stamp else 0
            left = math.inf if member.active else member.idle_since + linger - anyio.current_time()
            if left <= 0:
                member.worker.end()
                return
            await self._changed.wait(left)
