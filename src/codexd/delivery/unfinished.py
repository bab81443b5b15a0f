"""Holding back the findings that only say that an agent's work is half done."""

import math
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from codexd.background.authors import Author
from codexd.background.queue import UNFINISHED, Queue, Selection
from codexd.background.shell import ShellEdits
from codexd.delivery.sessions import Sessions
from codexd.findings.ledger import Ledger
from codexd.store import CannotWrite, Store

_FACT = "unfinished:"
# A turn that was interrupted, or whose host was killed, ends with no event.
_POLL_SECONDS = 30


class UnfinishedFindings:
    def __init__(
        self, store: Store, ledger: Ledger, queue: Queue, shell: ShellEdits, sessions: Sessions
    ) -> None:
        self._store, self._ledger, self._queue = store, ledger, queue
        self._shell, self._sessions = shell, sessions
        self._held = store.facts(_FACT, list[Author])

    def hold(self, id: str, authors: Sequence[Author]) -> None:
        self._held[id] = list({*self._held.get(id, ()), *authors})
        self._store.remember(_FACT + id, self._held[id])

    async def release(self) -> None:
        """Release the findings whose turn has ended, once its later edits have been reviewed."""
        ready = [id for id, authors in self._held.items() if all(map(self._is_done, authors))]
        if not ready:
            return
        with suppress(*CannotWrite):
            released = [replace(f, unfinished=False) for f in self._ledger.tables.some(ready)]
            with self._store.transaction():
                self._ledger.tables.put(*released)
                for id in ready:
                    self._store.remember(_FACT + id, None)
            self._held = {id: authors for id, authors in self._held.items() if id not in ready}
            await self._ledger.sightings.refresh_everywhere(released)

    async def run(self) -> None:
        changed = self._queue.changed
        while True:
            seen = changed.count
            await self.release()
            await changed.wait_after(seen, _POLL_SECONDS if self._held else math.inf)

    def _is_done(self, author: Author) -> bool:
        return not (
            self._sessions.is_in_turn(author)
            or self._shell.is_unaccounted(session=author.session)
            or self._queue.count(Selection(session=author.session), UNFINISHED)
        )
