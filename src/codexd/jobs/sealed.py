"""Work of which nothing may be seen, such as a debate's round. It has no record, log or event."""

import math
from collections.abc import Awaitable, Callable

import anyio
from anyio.abc import TaskGroup

from codexd.jobs.attempt import attempt, log_crash
from codexd.pulse import Pulse


class SealedRuns:
    def __init__(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        self._scopes: dict[str, anyio.CancelScope] = {}
        self._ended = Pulse()

    @property
    def busy(self) -> bool:
        return bool(self._scopes)

    def start(
        self,
        id: str,
        what: str,
        work: Callable[[], Awaitable[None]],
        seconds: float,
        on_end: Callable[[str | None], Awaitable[None]],
    ) -> None:
        """Run the work, then call `on_end` with any error, unless the daemon stops first."""

        async def run() -> None:
            too_slow = f"Codex did not finish {what} in {seconds:g} s."
            state, error = await attempt(work, scope, seconds, too_slow, sealed=True)
            try:
                await on_end(error if state == "failed" else None)
            except Exception as crash:
                log_crash(crash, sealed=True)
            finally:
                if self._scopes.get(id) is scope:  # `on_end` may have started the next run.
                    del self._scopes[id]
                self._ended.fire()

        scope = self._scopes[id] = anyio.CancelScope()
        self._tasks.start_soon(run)

    async def wait(self, id: str, seconds: float | None = None) -> None:
        await self._ended.until(
            lambda: id not in self._scopes, math.inf if seconds is None else seconds
        )

    async def cancel(self, id: str) -> None:
        if id in self._scopes:
            self._scopes[id].cancel()
        await self.wait(id)
