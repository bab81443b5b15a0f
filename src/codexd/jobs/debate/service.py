"""Keeps debates, and runs Codex's rounds.

A debate is no job: it has no log and sends no event, so there is one way to it, through `view`.
"""

import math
import time
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import anyio
import msgspec
import structlog
from anyio.abc import TaskGroup
from msgspec.structs import replace

from codexd.codex.caller import Caller
from codexd.codex.failures import Failure
from codexd.codex.request import Access, TurnRequest
from codexd.codex.service import Codex
from codexd.jobs.debate import placing, subject, view
from codexd.jobs.debate.record import DebateRecord, Share
from codexd.jobs.debate.turns import Turns
from codexd.jobs.workspace import Workspace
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
from codexd.review import answers, masked, requests
from codexd.store import Store, Table, new_id
from codexd.worktree import source

MAX_RUNNING = 20
_ROUND_SECONDS = 60 * 60
_DUE = "debate-due:"
"""Marks the debates with a round to run, so that a starting daemon need not read them all."""
log = structlog.get_logger()


@dataclass
class _Round:
    record: DebateRecord
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)


class Debates:
    def __init__(self, store: Store, codex: Codex, tasks: TaskGroup) -> None:
        self._store, self._codex, self._tasks = store, codex, tasks
        self._table = Table(store, "debates", DebateRecord)
        self._running: dict[str, _Round] = {}
        self._parked: dict[str, DebateRecord] = {}
        """Those whose round lacks credentials. They lose nothing if the daemon exits."""
        self._changed = Pulse()

    @property
    def busy(self) -> bool:
        return bool(self._running)

    def recover(self) -> None:
        self._codex.callers.on_new.append(self._unpark)
        for id in self._store.facts(_DUE, bool):
            if record := self._table.get(id):
                self._parked[id] = record
            else:
                self._store.remember(_DUE + id, None)

    def _unpark(self) -> None:
        for record in [record for record in self._parked.values() if record.codex_due]:
            self._launch(record)

    async def start(self, caller: Caller, place: Workspace, request: StartDebate) -> str:
        if len(self._running) >= MAX_RUNNING:
            message = f"Codex is busy with {MAX_RUNNING} debates, which is the limit. Stop some."
            raise CodexdError(Code.LIMIT, message)
        caller.binary()
        target, about = await anyio.to_thread.run_sync(subject.pin, place, request)
        masked.update(self._store, place.root, target.masked)
        record = DebateRecord(
            id=f"debate-{new_id(4)}",
            project=str(place.root),
            created=time.time(),
            subject=about,
            max_rounds=request.rounds,
            folder=str(place.project.root if place.project else place.root),
            account=caller.account,
            settings=place.settings(request, about.effort, _ROUND_SECONDS),
            instructions=subject.instructions(request),
            lead=await anyio.to_thread.run_sync(subject.lead, target, request),
            shares=[Share([c.path for c in requests.changes_in(p)]) for p in target.requests],
            snapshot=await anyio.to_thread.run_sync(subject.freeze, target),
        )
        self._commit(record)
        return record.id

    async def submit(self, request: Submit) -> None:
        raised = await self._placed(request.id, request.findings)
        record = self._get(request.id)
        record.submit(_digest(request), raised, placing.assessment(request.assessment))
        self._commit(record)

    async def reply(self, request: Reply) -> None:
        raised = await self._placed(request.id, request.findings)
        positions = [
            replace(position, evidence=answers.clean(position.evidence, placing.MAX_PROSE))
            for position in request.positions
        ]
        fit = replace(
            request, positions=positions, assessment=placing.assessment(request.assessment)
        )
        record = self._get(request.id)
        record.reply(_digest(request), fit, raised)
        self._commit(record)

    def match(self, id: str, matches: dict[str, list[str]]) -> None:
        record = self._get(id)
        record.match(matches)
        self._commit(record)

    async def stop(self, id: str) -> None:
        record = self._get(id)
        record.stop()
        self._commit(record)
        if round := self._running.get(id):
            round.scope.cancel()
        await self._changed.until(lambda: id not in self._running)

    async def wait(self, id: str, seconds: float | None) -> None:
        """Before the agent has submitted there is nothing to wait for, and no sign of Codex."""
        if not self._get(id).sealed:
            await self._changed.until(
                lambda: id not in self._running, math.inf if seconds is None else seconds
            )

    async def show(self, id: str) -> Debate:
        warnings = await anyio.to_thread.run_sync(subject.drift, self._get(id))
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
        round = self._running.get(id)
        if record := round.record if round else self._parked.get(id) or self._table.get(id):
            return record
        message = f"There is no debate {id[:100]}. `codexd debate list` lists them."
        raise CodexdError(Code.NOT_FOUND, message)

    async def _placed(self, id: str, claims: Sequence[Claim]) -> list[Point]:
        record = self._get(id)
        if not claims:
            return []
        return await anyio.to_thread.run_sync(
            lambda: placing.of_agent(subject.thaw(record), claims)
        )

    def _save(self, record: DebateRecord) -> None:
        with self._store.transaction():
            self._table.put(record)
            self._store.remember(_DUE + record.id, record.codex_due or None)

    def _commit(self, record: DebateRecord) -> None:
        self._save(record)
        self._launch(record)

    def _launch(self, record: DebateRecord) -> None:
        self._parked.pop(record.id, None)
        if not record.codex_due or record.id in self._running:
            return
        if caller := self._codex.callers.find(record.account):
            round = self._running[record.id] = _Round(record)
            self._tasks.start_soon(self._run, round, caller)
        else:
            self._parked[record.id] = record

    async def _run(self, round: _Round, caller: Caller) -> None:
        """If the daemon stops first, the round stays due and the next one takes it up."""
        record = round.record
        seconds = record.settings.timeout_ms / 1000
        try:
            with round.scope, anyio.fail_after(seconds):
                await self._play(record, caller)
        except TimeoutError:
            record.failure = f"Codex did not finish round {record.round} in {seconds:g} s."
        except (Failure, CodexdError) as failure:
            record.failure = answers.clean(str(failure), 1000) or "Codex failed."
        except Exception as crash:
            _log_crash("debate_crashed", record, crash)
            record.failure = answers.clean(f"codexd could not run the round: {crash!r}", 1000)
        del self._running[record.id]
        try:
            record.close_round()
            self._save(record)
        except Exception as crash:
            _log_crash("debate_not_stored", record, crash)
            self._parked[record.id] = record  # so that the answer is still there to be shown
        self._changed.fire()

    async def _play(self, record: DebateRecord, caller: Caller) -> None:
        target, root = await anyio.to_thread.run_sync(subject.thaw, record), Path(record.project)
        ask = TurnRequest(
            caller=caller,
            root=root,
            settings=record.settings,
            instructions=record.instructions,
            access=Access(hidden=masked.update(self._store, root)),
            keep=True,
        )

        def save() -> None:
            # The last answer is stored together with the end of the round.
            if record.codex_due:
                self._save(record)

        await Turns(self._codex, ask, target, record).play(save)


def _digest(request: Submit | Reply) -> str:
    return source.digest(msgspec.json.encode(request).decode())


def _log_crash(event: str, record: DebateRecord, crash: BaseException) -> None:
    """Without the exception's message, which could quote a sealed finding."""
    while isinstance(crash, BaseExceptionGroup):
        crash = crash.exceptions[0]
    frames = "".join(traceback.format_tb(crash.__traceback__))
    log.error(event, debate=record.id, exception=f"Traceback:\n{frames}{type(crash).__name__}")
