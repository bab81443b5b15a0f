"""The event stream. Publishing never waits: a subscriber reads at its own pace, or misses out."""

import itertools
import random
from collections import deque
from collections.abc import Awaitable, Callable

import anyio
import msgspec

from codexd.protocol.events import Event, Missed, Notification
from codexd.pulse import Pulse
from codexd.store import new_id

KEPT = 2000
_BATCH_SECONDS = 0.1


class EventStream:
    def __init__(self) -> None:
        self._epoch = new_id(4)
        self._count = 0
        self._recent: deque[tuple[str | None, bytes]] = deque(maxlen=KEPT)
        self._published = Pulse()

    @property
    def cursor(self) -> str:
        return f"{self._epoch}:{self._count}"

    def publish(self, event: Event) -> None:
        self._count += 1
        self._recent.append((event.project, _line(self.cursor, event)))
        self._published.fire()

    async def feed(
        self, send: Callable[[bytes], Awaitable[object]], cursor: str, project: str | None
    ) -> None:
        """Send everything after `cursor`, for as long as the caller lets it."""
        epoch, _, number = cursor.partition(":")
        known = epoch == self._epoch and number.isdecimal() and len(number) < 19
        position = min(int(number), self._count) if known else 0
        if not known:
            await send(_line(f"{self._epoch}:0", Missed(None, project=project)))
        while True:
            while position == self._count:
                await self._published.wait()
            # Spread out and batched, so that many subscribers do not hold up the next hook.
            await anyio.sleep(random.uniform(_BATCH_SECONDS / 2, _BATCH_SECONDS * 2))
            oldest, lines = self._count - len(self._recent), []
            if position < oldest:
                missed = Missed(oldest - position, project=project)
                lines.append(_line(f"{self._epoch}:{oldest}", missed))
            new = list(itertools.islice(reversed(self._recent), self._count - position))
            lines += [line for about, line in reversed(new) if project in (None, about)]
            position = self._count
            if lines:
                await send(b"".join(lines))


def _line(cursor: str, event: Event) -> bytes:
    return json_rpc_line(method="event", params=Notification(cursor, event))


def json_rpc_line(**fields: object) -> bytes:
    return msgspec.json.encode({"jsonrpc": "2.0", **fields}, enc_hook=str) + b"\n"
