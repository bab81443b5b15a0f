"""Lets one turn go first after an idle spell, until the model answers it.

Two that both refreshed a single-use login token would log the user out, and one is enough to
learn of a spent quota.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from codexd.pulse import Pulse

_LONGEST = 10.0
AFTER_ASKING = 2.5
"""How long the others wait after the first request, since a model may think in silence."""


class HeadStart:
    """Holds back the other turns of one Codex home, whichever workers they run on."""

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
                self._until = anyio.current_time() + _LONGEST
            while not leads and (left := self._until - anyio.current_time()) > 0:
                await self._shortened.wait(left)
            yield
        finally:
            self._turns -= 1
            if leads:
                self.end()

    def end(self, within: float = 0) -> None:
        self._until = min(self._until, anyio.current_time() + within)
        self._shortened.fire()
