"""Keeps debates, and has the job runner run Codex's rounds.

A round is sealed work, with no log and no event, so there is one way to a debate: through `view`.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import msgspec
from msgspec.structs import replace

from codexd.codex.caller import Caller
from codexd.codex.service import Codex
from codexd.findings.ledger import Ledger
from codexd.jobs import review
from codexd.jobs import target as targets
from codexd.jobs.debate import conclusion, frozen, points, subject, view
from codexd.jobs.debate.record import DebateRecord, Share
from codexd.jobs.debate.turns import Turns
from codexd.jobs.runner import Runner
from codexd.jobs.workspace import Workspace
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
from codexd.review import answers, packing
from codexd.review.pipeline import Briefing
from codexd.store import CannotWrite, Store, Table, new_id
from codexd.store.texts import Texts
from codexd.worktree import source
from codexd.worktree.snapshots import Snapshots

MAX_RUNNING = 20
_ROUND_SECONDS = 60 * 60
_DUE = "debate-due:"
"""Marks the debates with a round to run, so that a starting daemon need not read them all."""


class Debates:
    def __init__(
        self,
        store: Store,
        codex: Codex,
        runner: Runner,
        snapshots: Snapshots,
        texts: Texts,
        ledger: Ledger,
    ) -> None:
        self._store, self._codex, self._rounds = store, codex, runner.sealed
        self._snapshots, self._texts, self._ledger = snapshots, texts, ledger
        self._table = Table(store, "debates", DebateRecord)
        self._running: dict[str, DebateRecord] = {}
        self._parked: dict[str, DebateRecord] = {}
        """The debates that wait for credentials. They lose nothing if the daemon exits."""

    def recover(self) -> None:
        self._codex.callers.on_new.append(self._unpark)
        for id in self._store.facts(_DUE, bool):
            if record := self._table.get(id):
                self._parked[id] = record
            else:
                with suppress(*CannotWrite):
                    self._store.remember(_DUE + id, None)

    def _unpark(self) -> None:
        for record in [record for record in self._parked.values() if record.codex_due]:
            self._launch(record)

    async def start(self, caller: Caller, place: Workspace, request: StartDebate) -> str:
        if len(self._running) >= MAX_RUNNING:
            message = f"Codex is busy with {MAX_RUNNING} debates, which is the limit. Stop some."
            raise CodexdError(Code.LIMIT, message)
        caller.binary()
        record = await in_thread(self._prepare, caller, place, request)
        await self._commit(record)
        return record.id

    @blocking
    def _prepare(self, caller: Caller, place: Workspace, request: StartDebate) -> DebateRecord:
        target, about = subject.pin(self._snapshots, place, request)
        requests = targets.prepare(target.raw, self._texts, place.defaults.max_file_bytes)
        about.notes += [f"{note}." for note in target.files.notes]
        record = DebateRecord(
            id=f"debate-{new_id(4)}",
            project=str(place.root),
            created=time.time(),
            subject=about,
            max_rounds=request.rounds,
            account=caller.account,
            settings=place.settings(request, about.effort, _ROUND_SECONDS),
            instructions=review.instructions(
                request.kind, "debate-rules", adversarial=request.adversarial
            ),
            lead=subject.lead(target, requests, request),
            shares=[
                Share([change.path for change in packing.changes_in(parts)]) for parts in requests
            ],
            snapshot=frozen.freeze(requests),
            tree=target.files.tree.id,
            variables=dict(place.variables),
        )
        if not about.new:
            target.files.store.objects.keep(record.id, [record.tree])
        return record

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
        fit = replace(
            request, positions=positions, assessment=points.assessment(request.assessment)
        )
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
        await self._rounds.cancel(id)

    async def wait(self, id: str, seconds: float | None) -> None:
        """Wait for Codex's round. A sealed debate returns at once, to give no sign of Codex."""
        if not self._get(id).sealed:
            await self._rounds.wait(id, seconds)

    async def show(self, id: str) -> Debate:
        await self._conclude(id)  # The last daemon may have ended just before it did this.
        warnings = await in_thread(subject.drift, self._get(id))
        record = self._get(id)
        return view.debate(record, self._state(record), warnings)

    def latest(self, project: str | None, limit: int) -> list[Listed]:
        newest = "SELECT id FROM debates WHERE project = coalesce(?, project) ORDER BY created DESC"
        records = (
            self._get(id) for (id,) in self._store.query(f"{newest} LIMIT ?", project, limit)
        )
        return [view.listed(record, self._state(record)) for record in records]

    def _state(self, record: DebateRecord) -> DebateState:
        parked = record.state == "awaiting_codex" and record.id in self._parked
        return "awaiting_client" if parked else record.state

    def _get(self, id: str) -> DebateRecord:
        if record := self._running.get(id) or self._parked.get(id) or self._table.get(id):
            return record
        message = f"There is no debate {id[:100]}. `codexd debate list` lists them."
        raise CodexdError(Code.NOT_FOUND, message)

    async def _points_of(self, id: str, claims: Sequence[Claim]) -> list[Point]:
        record = self._get(id)
        if not claims:
            return []
        target = await in_thread(frozen.thaw, record, self._snapshots)
        return await in_thread(points.of_agent, claims, target.changes, target.files)

    def _save(self, record: DebateRecord) -> None:
        with self._store.transaction():
            self._table.put(record)
            self._store.remember(_DUE + record.id, record.codex_due or None)

    async def _commit(self, record: DebateRecord) -> None:
        self._save(record)
        self._launch(record)
        await self._conclude(record.id)

    async def _conclude(self, id: str) -> None:
        if conclusion.is_due(record := self._get(id)):
            round = record.round
            target = await in_thread(frozen.thaw, record, self._snapshots)
            ledger_ids = await conclusion.enter(record, target, self._ledger)
            record = self._get(id)
            for point in record.points:
                point.ledger_id = ledger_ids.get(point.id, point.ledger_id)
            record.entered_round = round
            self._save(record)

    def _launch(self, record: DebateRecord) -> None:
        self._parked.pop(record.id, None)
        if not record.codex_due or record.id in self._running:
            return
        if caller := self._codex.callers.find(record.account):
            self._running[record.id] = record
            what, seconds = f"round {record.round}", record.settings.timeout_ms / 1000
            self._rounds.start(
                record.id,
                what,
                partial(self._play, record, caller),
                seconds,
                partial(self._end_round, record),
            )
        else:
            self._parked[record.id] = record

    async def _play(self, record: DebateRecord, caller: Caller) -> None:
        """Play Codex's round. If the daemon stops first, the next one takes it up."""
        target = await in_thread(frozen.thaw, record, self._snapshots)
        briefing = Briefing(
            caller=caller,
            settings=record.settings,
            files=target.files,
            rules=target.rules,
            instructions=record.instructions,
            lead=record.lead,
        )

        def save() -> None:
            # The last answer is stored together with the end of the round.
            if record.codex_due:
                self._save(record)

        await Turns(self._codex, self._ledger, briefing, record).play(target.requests, save)

    async def _end_round(self, record: DebateRecord, error: str | None) -> None:
        del self._running[record.id]
        record.failure = error
        record.close_round()
        self._parked[record.id] = record  # If it cannot be stored, it can still be shown.
        with suppress(*CannotWrite):
            await self._commit(record)


def _digest(request: Submit | Reply) -> str:
    return source.digest(msgspec.json.encode(request).decode())
