"""The bounded pool: who runs next, and on which worker."""

import math
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import anyio
import structlog
from anyio.abc import TaskGroup

from codexd.codex.caller import Caller
from codexd.codex.failures import Failure
from codexd.codex.worker import OnLimits, Worker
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


class Pool:
    def __init__(self, tasks: TaskGroup, on_limits: OnLimits) -> None:
        self._tasks, self._on_limits = tasks, on_limits
        self._workers: list[Worker] = []
        self._queue: list[_Waiter] = []
        self._running: dict[_Waiter, Worker] = {}
        self._last_turn: dict[Path, float] = {}
        self._changed = Pulse()

    @property
    def size(self) -> int:
        return len(self._workers)

    @asynccontextmanager
    async def worker(self, caller: Caller, project: Path, lane: Lane) -> AsyncIterator[Worker]:
        """Wait for a slot, and hold it on a worker that is ready."""
        request = _Waiter(project, lane, caller.account.home, caller.stamp())
        self._queue.append(request)
        try:
            await self._changed.until(lambda: self._next() is request)
            writes_in = project if lane == "writing" else None
            worker = self._shared(request) or self.start(caller, request.stamp, writes_in)
        finally:
            self._queue.remove(request)
            self._changed.fire()
        self._running[request], self._last_turn[project] = worker, anyio.current_time()
        worker.served += 1
        if writes_in or worker.served >= TURNS_PER_WORKER:
            worker.retire()
        try:
            await worker.ready()
            yield worker
        finally:
            del self._running[request]
            worker.idle_since = anyio.current_time()
            self._changed.fire()

    def start(self, caller: Caller, stamp: str, writes_in: Path | None = None) -> Worker:
        """Add a worker to the pool, whatever its bound."""
        self._workers.append(worker := Worker(caller, stamp, writes_in, self._on_limits))
        self._tasks.start_soon(self._supervise, worker)
        return worker

    def _next(self) -> _Waiter | None:
        """Choose who runs next: work that someone waits on, then the longest-waiting project."""
        limits = settings.load({}).settings
        if len(self._running) >= limits.max_turns:
            return None
        busy = Counter(request.lane for request in self._running)
        is_full = {
            # Background reviews and jobs that write can both run long, so they share the limit.
            "background": busy["background"] + busy["writing"] >= limits.background_turns,
            "writing": busy["writing"] >= max(1, min(limits.max_turns, limits.max_workers) - 1),
        }
        allowed = [request for request in self._queue if not is_full.get(request.lane)]
        allowed.sort(key=lambda r: (r.lane == "background", self._last_turn.get(r.project, -1)))
        for request in allowed:
            if self._shared(request):
                return request
            # Codex processes that start together fight over the databases in their home.
            if any(w.home == request.home and w.is_starting for w in self._workers):
                continue
            if self.size < limits.max_workers:
                return request
            if idle := [w for w in self._workers if w not in self._running.values()]:
                min(idle, key=lambda worker: worker.idle_since).end()
                return None
        return None

    def _shared(self, request: _Waiter) -> Worker | None:
        usable = (w for w in self._workers if w.stamp == request.stamp and not w.death)
        return None if request.lane == "writing" else next(usable, None)

    async def _supervise(self, worker: Worker) -> None:
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._end_when_idle, worker)
                await worker.serve()
                tasks.cancel_scope.cancel()
        except Exception as error:  # A fault in one worker or its clean-up must not end the daemon.
            log.exception("worker_failed")
            worker.end(Failure("crashed", f"codexd lost its Codex worker: {error!r}"))
        finally:
            self._workers.remove(worker)
            if not self._workers:
                self._last_turn.clear()
            self._changed.fire()

    async def _end_when_idle(self, worker: Worker) -> None:
        await worker.changed.until(lambda: not worker.is_starting)
        self._changed.fire()  # The next worker of its home may start.
        while True:
            linger = settings.load({}).settings.worker_idle_ms / 1000 if worker.stamp else 0
            is_busy = worker in self._running.values()
            left = math.inf if is_busy else worker.idle_since + linger - anyio.current_time()
            if left <= 0:
                worker.end()
                return
            await self._changed.wait(left)
