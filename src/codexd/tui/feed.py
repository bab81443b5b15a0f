"""Keeps the board current. An event says what to read again; nothing is polled."""

import asyncio
import contextvars
import time
from collections.abc import Awaitable, Callable
from pathlib import PurePath

import anyio.to_thread

from codexd import client
from codexd.client import ask
from codexd.protocol import api, events, jobs, triage
from codexd.protocol.events import Event
from codexd.protocol.rpc import Code, CodexdError, Empty
from codexd.tui.board import Board, ProjectCard

_GONE = "The daemon has stopped, so this may be out of date. r starts it."
_FIRST_SCREEN = 200
_JOBS = 1000
_QUICK_GAP = 0.1
_SLOW_GAP = 1.0


class _Chores:
    """Reads that are due. One that is asked for many times before its turn is made once."""

    def __init__(self, gap: float, rest: float = 0) -> None:
        """Between rounds, wait `gap` seconds plus `rest` times as long as the last one took."""
        self._gap, self._rest, self._wanted = gap, rest, asyncio.Event()
        self._due: dict[tuple[Callable[..., Awaitable[None]], tuple[str, ...]], None] = {}

    def add(self, read: Callable[..., Awaitable[None]], *args: str) -> None:
        self._due[read, args] = None
        self._wanted.set()

    async def run(self, done: Callable[[CodexdError | None], None]) -> None:
        while await self._wanted.wait():
            self._wanted.clear()
            began = time.monotonic()
            for chore in list(self._due):
                del self._due[chore]
                try:
                    await chore[0](*chore[1])
                except CodexdError as error:
                    done(error)
                else:
                    done(None)
            await asyncio.sleep(self._gap + self._rest * (time.monotonic() - began))


class Feed:
    """Reads from the daemon into the board, and calls `changed` after each change."""

    def __init__(self, board: Board, changed: Callable[[], None]) -> None:
        self._board, self._changed = board, changed
        # A check takes a snapshot, so it must neither hold up the list nor keep the daemon busy.
        self._quick, self._slow = _Chores(_QUICK_GAP), _Chores(_SLOW_GAP, rest=2)
        self._views = 0

    async def run(self) -> None:
        """Follow the daemon's events until cancelled. Raises if no daemon can be started."""
        loop, context = asyncio.get_running_loop(), contextvars.copy_context()

        def tell(event: Event | None) -> None:
            # Textual's timers find their app in the context, which the other thread lacks.
            loop.call_soon_threadsafe(self._hear, event, context=context)

        end = await anyio.to_thread.run_sync(client.follow, tell)
        try:
            self.reload()
            await asyncio.gather(self._quick.run(self._done), self._slow.run(self._done))
        finally:
            end()

    def reload(self) -> None:
        self._quick.add(self._read_everything)

    def look_again(self) -> None:
        """Have the daemon look for changes that no hook saw, by asking it for the status."""
        self._quick.add(self._read_projects)
        for root in self._board.cards:
            self._slow.add(self._read_branch, root)

    def show(self, path: str, *, everywhere: bool) -> None:
        board = self._board
        board.path, board.everywhere, board.loaded = path, everywhere, False
        board.cards, board.jobs = {}, []
        self._views += 1
        self.reload()
        self._changed()

    def _done(self, error: CodexdError | None) -> None:
        if error:
            self._board.trouble = _GONE if isinstance(error, client.Disconnected) else str(error)
        self._changed()

    def _hear(self, event: Event | None) -> None:
        board = self._board
        if event is None:
            return self._done(client.Disconnected())
        if isinstance(event, events.Missed) or board.trouble:
            return self.reload()
        if isinstance(event, events.FindingsHeard):
            return self._changed()
        about = event.project
        roots = [root for root in board.cards if not about or _overlap(root, about)]
        if not (roots or board.everywhere):
            return None
        self._quick.add(self._read_projects)
        if isinstance(event, events.JobChanged):
            self._quick.add(self.read_jobs)
        for root in roots:
            self._slow.add(self._read_branch, root)
            if isinstance(event, events.FindingChanged):
                self._take(board.cards[root], event)
        return None

    def _take(self, card: ProjectCard, event: events.FindingChanged) -> None:
        if event.project != card.root or card.findings is None:
            # Only the daemon can tell whether a folder within is part of the same checkout.
            self._quick.add(self._read_findings, card.root)
            return
        card.findings[event.finding.id] = card.newer[event.finding.id] = event.finding
        self._changed()

    async def _read_everything(self) -> None:
        await self._read_projects()
        self._board.trouble = ""
        for root in list(self._board.cards):
            await self._read_findings(root)
            self._slow.add(self._read_branch, root)
        await self.read_jobs()

    async def _read_projects(self) -> None:
        board, view = self._board, self._views
        if board.everywhere:
            found = {s.project: s for s in await ask(api.PROJECTS, Empty()) if s.project}
        else:
            status = await ask(api.STATUS, api.Where(path=board.path))
            found = {status.project or board.path: status}
        if view != self._views:
            return
        known, board.cards = board.cards, {}
        for root, status in found.items():
            board.cards[root] = card = known.get(root) or ProjectCard(root, status)
            card.status = status
            if board.loaded and root not in known:
                self.reload()
        board.loaded = True

    async def _read_findings(self, root: str) -> None:
        if not (card := self._board.cards.get(root)):
            return
        card.newer = {}
        try:
            if card.findings is None:  # The worst are on screen while a long list is on its way.
                first = await ask(api.FINDINGS, api.ListFindings(path=root, limit=_FIRST_SCREEN))
                card.findings = {finding.id: finding for finding in first}
                self._changed()
            everything = api.ListFindings(path=root, status=None, limit=triage.MAX_IDS)
            found = await ask(api.FINDINGS, everything)
        except CodexdError as error:
            if error.code != Code.PROJECT_OFF:
                raise
            card.findings, card.problem = {}, str(error)
            if not self._views and not self._board.everywhere:
                self.show(root, everywhere=True)
            return
        card.findings = {finding.id: finding for finding in found} | card.newer
        is_cut = len(found) == triage.MAX_IDS
        card.problem = f"Only the first {triage.MAX_IDS:,} findings are listed." * is_cut

    async def read_jobs(self) -> None:
        board, view = self._board, self._views
        wanted = jobs.ListJobs(path=None if board.everywhere else board.path, limit=_JOBS)
        found = await ask(jobs.LIST, wanted)
        if view == self._views:
            board.jobs = found

    async def _read_branch(self, root: str) -> None:
        if not (card := self._board.cards.get(root)):
            return
        began = time.time()
        try:
            card.branches = await ask(triage.BRANCHES, api.Where(path=root))
            card.check = await ask(jobs.CHECK_STATE, jobs.StartCheck(cwd=root))
        except client.Disconnected:
            raise
        except CodexdError as error:
            card.check = str(error)
        card.checked_at = began


def _overlap(one: str, other: str) -> bool:
    return PurePath(one).is_relative_to(other) or PurePath(other).is_relative_to(one)
