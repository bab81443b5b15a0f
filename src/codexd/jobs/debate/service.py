"""Keeps debates, and runs Codex's rounds.

A round is no job. It has no log and no event, so there is one way to a debate: through `view`.
"""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import anyio
import msgspec
from anyio.abc import TaskGroup
from msgspec.structs import replace

from codexd.codex.caller import Caller
from codexd.jobs import review
from codexd.jobs.attempt import attempt, log_crash
from codexd.jobs.context import Context, Services
from codexd.jobs.debate import conclusion, kept, points, subject, view
from codexd.jobs.debate.record import DebateRecord, Share
from codexd.jobs.debate.turns import Turns
from codexd.offload import blocking, in_thread
from codexd.protocol.debate import (
    Claim,
    Debate,
    DebateState,
    Listed,
    Point,
    Reply,
    StartDebate,
    Submit,
)
from codexd.protocol.rpc import Code, CodexdError
from codexd.pulse import Pulse
from codexd.review import answers, packing
from codexd.review.pipeline import Briefing
from codexd.scope.files import ProjectFiles
from codexd.store import CannotWrite, Store, Table, new_id
from codexd.worktree import source

MAX_RUNNING = 20
_ROUND_SECONDS = 60 * 60


class Debates:
    def __init__(self, store: Store, tasks: TaskGroup, services: Services) -> None:
        self._store, self._tasks, self._services = store, tasks, services
        self._table = Table(store, "debates", DebateRecord)
        self._running: dict[str, DebateRecord] = {}
        self._unstored: dict[str, DebateRecord] = {}
        """The debates whose round ended while the disk was full. They can still be shown."""
        self.rounds: dict[str, anyio.CancelScope] = {}
        """Each round is here until its end has been stored and has entered the ledger."""
        self._ended = Pulse()
        services.codex.callers.on_new.append(self._take_up)

    def _take_up(self) -> None:
        """Start the rounds that an earlier daemon left, if their credentials are back."""
        for record in self._table.where("instr(data, ?)", b'"owed":true'):
            self._launch(self._get(record.id))

    async def start(self, context: Context, request: StartDebate) -> str:
        if len(self._running) >= MAX_RUNNING:
            message = f"Codex is busy with {MAX_RUNNING} debates, which is the limit. Stop some."
            raise CodexdError(Code.LIMIT, message)
        context.caller.binary()
        record = await in_thread(self._prepare, context, request)
        await self._commit(record)
        return record.id

    @blocking
    def _prepare(self, context: Context, request: StartDebate) -> DebateRecord:
        id, place = f"debate-{new_id(4)}", context.place
        target, about = subject.pin(context.snapshots, place, request)
        requests = review.prepare(context, target.raw)
        about.notes += [f"{note}." for note in target.files.notes]
        return DebateRecord(
            id=id,
            project=str(place.root),
            created=time.time(),
            subject=about,
            max_rounds=request.rounds,
            account=context.caller.account,
            settings=context.settings(about.effort, _ROUND_SECONDS),
            instructions=review.instructions(
                request.kind, "debate-rules", adversarial=request.adversarial
            ),
            lead=subject.lead(target, requests, request),
            shares=[
                Share([change.path for change in packing.changes_in(parts)]) for parts in requests
            ],
            shown=kept.keep(id, target.files, requests),
            tree=target.files.tree.id,
            variables=dict(place.variables),
        )

    async def submit(self, request: Submit) -> None:
        raised = await self._points_of(request.id, request.findings)
        record = self._get(request.id)
        record.submit(_digest(request), raised, points.assessment(request.assessment))
        await self._commit(record)

    async def reply(self, request: Reply) -> None:
        raised = await self._points_of(request.id, request.findings)
        positions = [
            replace(position, evidence=answers.clean(position.evidence, points.MAX_PROSE))
            for position in request.positions
        ]
        assessment = points.assessment(request.assessment)
        fit = replace(request, positions=positions, assessment=assessment)
        record = self._get(request.id)
        record.reply(_digest(request), fit, raised)
        await self._commit(record)

    async def match(self, id: str, matches: dict[str, list[str]]) -> None:
        record = self._get(id)
        record.match(matches)
        await self._commit(record)

    async def stop(self, id: str) -> None:
        record = self._get(id)
        record.stop()
        await self._commit(record)
        if id in self.rounds:
            self.rounds[id].cancel()
        await self._ended.until(lambda: id not in self.rounds)

    async def wait(self, id: str, seconds: float | None) -> None:
        """Wait for Codex's round. A sealed debate returns at once, to give no sign of Codex."""
        if not self._get(id).sealed:
            await self._ended.until(
                lambda: id not in self.rounds, math.inf if seconds is None else seconds
            )

    async def show(self, id: str) -> Debate:
        await self._conclude(id)  # The last daemon may have ended just before it did this.
        warnings = await in_thread(subject.drift, self._get(id), self._services.snapshots)
        record = self._get(id)
        return view.debate(record, self._state(record), warnings)

    def latest(self, project: str | None, limit: int) -> list[Listed]:
        newest = "SELECT id FROM debates WHERE project = coalesce(?, project) ORDER BY created DESC"
        records = (
            self._get(id) for (id,) in self._store.query(f"{newest} LIMIT ?", project, limit)
        )
        return [view.listed(record, self._state(record)) for record in records]

    def _state(self, record: DebateRecord) -> DebateState:
        is_stuck = record.state == "awaiting_codex" and record.id not in self._running
        return "awaiting_client" if is_stuck else record.state

    def _get(self, id: str) -> DebateRecord:
        if record := self._running.get(id) or self._unstored.get(id) or self._table.get(id):
            return record
        message = f"There is no debate {id[:100]}. `codexd debate list` lists them."
        raise CodexdError(Code.NOT_FOUND, message)

    async def _points_of(self, id: str, claims: Sequence[Claim]) -> list[Point]:
        record = self._get(id)
        if not claims:
            return []
        found, shown = await self._open(record)
        return await in_thread(points.of_agent, claims, shown.changes, found)

    async def _open(self, record: DebateRecord) -> tuple[ProjectFiles, kept.Shown]:
        found = await in_thread(kept.project_files, record, self._services.snapshots)
        return found, await in_thread(kept.shown, record, self._services.snapshots)

    async def _commit(self, record: DebateRecord) -> None:
        self._table.put(record)
        self._unstored.pop(record.id, None)
        self._launch(record)
        await self._conclude(record.id)

    async def _conclude(self, id: str) -> None:
        if conclusion.is_due(record := self._get(id)):
            round, (found, shown) = record.round, await self._open(record)
            ledger_ids = await conclusion.enter(record, found, shown, self._services.ledger)
            record = self._get(id)
            for point in record.points:
                point.ledger_id = ledger_ids.get(point.id, point.ledger_id)
            record.entered_round = round
            self._table.put(record)

    def _launch(self, record: DebateRecord) -> None:
        if not record.codex_due or record.id in self._running:
            return
        if caller := self._services.codex.callers.find(record.account):
            self._running[record.id], self.rounds[record.id] = record, anyio.CancelScope()
            self._tasks.start_soon(self._run_round, record, caller, self.rounds[record.id])

    async def _run_round(
        self, record: DebateRecord, caller: Caller, scope: anyio.CancelScope
    ) -> None:
        """Play Codex's round, and store its end. If the daemon stops, the next takes it up."""
        play, seconds = partial(self._play, record, caller), record.settings.timeout_ms / 1000
        too_slow = f"Codex did not finish round {record.round} in {seconds:g} s."
        state, error = await attempt(play, scope, seconds, too_slow)
        self._unstored[record.id] = self._running.pop(record.id)
        try:
            record.failure = error if state == "failed" else None
            record.close_round()
            with suppress(*CannotWrite):
                await self._commit(record)
        except Exception as crash:
            log_crash(crash)
        if self.rounds.get(record.id) is scope:  # The next round may have begun.
            del self.rounds[record.id]
        self._ended.fire()

    async def _play(self, record: DebateRecord, caller: Caller) -> None:
        found, shown = await self._open(record)
        if not shown.changes:
            raise CodexdError(Code.UNAVAILABLE, "Its files are kept only for a month. Start anew.")
        briefing = Briefing(
            caller=caller,
            settings=record.settings,
            files=found,
            rules=await in_thread(kept.rules, record, found),
            instructions=record.instructions,
            lead=record.lead,
        )

        def save() -> None:
            # The last answer is stored together with the end of the round.
            if record.codex_due:
                self._table.put(record)

        await Turns(self._services, briefing, record).play(shown.requests, save)


def _digest(request: Submit | Reply) -> str:
    return source.digest(msgspec.json.encode(request).decode())
