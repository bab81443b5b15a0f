"""After idleness one turn goes first, until the model answers.

Two that both refreshed a single-use login token would log the user out, and one is enough to
learn of a spent quota.
"""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from codexd.pulse import Pulse

SECONDS = 2.5
"""From the first turn's request, since a model may think for long before it says anything."""


class HeadStart:
    """Of one Codex home, whichever workers its turns run on."""

    def __init__(self) -> None:
        self._turns = 0
        self._until = 0.0
        self._shortened = Pulse()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        leads = not self._turns
        self._turns += 1
        try:
            if leads:
                self._until = math.inf
            while not leads and (left := self._until - anyio.current_time()) > 0:
                await self._shortened.wait(left)
            yield
        finally:
            self._turns -= 1
            if leads:
                self.end()

    def asked(self) -> None:
        self._end_within(SECONDS)

    def end(self) -> None:
        self._end_within(0)

    def _end_within(self, seconds: float) -> None:
        self._until = min(self._until, anyio.current_time() + seconds)
        self._shortened.fire()
