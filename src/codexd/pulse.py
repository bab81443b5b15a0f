"""Waiting for a condition that other tasks change."""

import math
from collections.abc import Callable

import anyio


class Pulse:
    """Wakes everyone who is waiting, each time it fires."""

    def __init__(self) -> None:
        self._event: anyio.Event | None = None
        self.count = 0
        """How often it has fired, so a waiter can tell what it missed while it was busy."""

    def fire(self) -> None:
        self.count += 1
        if self._event:
            self._event.set()
            self._event = None

    async def wait(self, seconds: float = math.inf) -> None:
        self._event = self._event or anyio.Event()
        with anyio.move_on_after(seconds):
            await self._event.wait()

    async def until(self, condition: Callable[[], object], seconds: float = math.inf) -> None:
        with anyio.move_on_after(seconds):
            while not condition():
                await self.wait()

    async def wait_after(self, count: int, seconds: float = math.inf) -> None:
        """Wait until it has fired again since it stood at `count`."""
        await self.until(lambda: self.count != count, seconds)
