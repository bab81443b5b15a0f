"""Codex's side of one round: a turn for each share of the target, tried twice at most."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import anyio
import msgspec
from msgspec import Struct

from codexd.codex.failures import Failure
from codexd.codex.request import Progress, TurnRequest
from codexd.codex.service import Codex
from codexd.jobs.debate import placing, table
from codexd.jobs.debate.record import DebateRecord, Share
from codexd.jobs.target import Target
from codexd.protocol.debate import CATEGORIES, STANCES, Assessment, Position, Row, stance_named
from codexd.protocol.findings import SEVERITIES, parse_severity
from codexd.protocol.rpc import CodexdError
from codexd.protocol.text import shorten
from codexd.review import answers, prompts, requests
from codexd.review.answers import STRING, Reported, array, choice
from codexd.review.requests import Part

# `Codex.run` and `ask_for` try again themselves after the other kinds that are worth it.
_TRIED_ONCE = ("error", "too_large", "stalled")

_FINDINGS = array(answers.finding_schema(category=choice(CATEGORIES)))
_ASSESSMENT = answers.record(**dict.fromkeys(Assessment.__struct_fields__, STRING))
_POSITION = answers.record(
    id=STRING, position=choice(STANCES), severity=choice(SEVERITIES), evidence=STRING
)
OPENING_SCHEMA = answers.record(findings=_FINDINGS, assessment=_ASSESSMENT)
REBUTTAL_SCHEMA = answers.record(
    positions=array(_POSITION), findings=_FINDINGS, assessment=_ASSESSMENT
)


class _Position(Struct):
    id: str = ""
    position: str = ""
    severity: str | None = None
    evidence: str | None = None


class _Opening(Struct):
    findings: list[Reported]
    assessment: Assessment | None = None


class _Rebuttal(Struct):
    positions: list[_Position] = []
    findings: list[Reported] = []
    assessment: Assessment | None = None


class _Try:
    """One try at a turn. The next one resumes it if it stalled."""

    def __init__(self, earlier: "_Try | None" = None) -> None:
        self.earlier = earlier
        self.progress = Progress(on_retry=self._on_retry)
        self.failure: Failure | None = None
        self.halved = False

    def _on_retry(self, cause: Failure, delay: float) -> None:
        self.halved |= cause.kind == "too_large"

    @property
    def stalled_thread(self) -> str | None:
        """The thread to go on in. One that held only half of the request will not do."""
        earlier = self.earlier
        if earlier and earlier.failure and earlier.failure.kind == "stalled" and not earlier.halved:
            return earlier.progress.thread
        return None

    @property
    def thread_lost(self) -> bool:
        """The earlier try could not open its thread, or found it full."""
        earlier = self.earlier
        if not (earlier and earlier.failure):
            return False
        return not earlier.progress.thread or earlier.failure.kind == "too_large"


_Turn = Callable[[Share, Sequence[Part], _Try], Awaitable[None]]


class Turns:
    def __init__(
        self, codex: Codex, ask: TurnRequest, target: Target, record: DebateRecord
    ) -> None:
        self._codex, self._target, self._record = codex, target, record
        self._ask = replace(ask, restart_stalled=False)

    async def play(self, save: Callable[[], None]) -> None:
        """Every share gets its turn, and is saved, before a failure is raised."""
        turn = self._open if self._record.round == 1 else self._rebut
        shares = self._record.shares

        async def take(index: int) -> None:
            await self._twice(turn, shares[index], self._target.requests[index])
            save()

        await requests.for_each([i for i, share in enumerate(shares) if share.owed], take)

    async def _twice(self, turn: _Turn, share: Share, parts: Sequence[Part]) -> None:
        record, attempt = self._record, _Try()
        while share.owed:
            progress = attempt.progress
            try:
                await turn(share, parts, attempt)
                share.owed, share.thread = False, progress.thread
            except Failure as failure:
                if attempt.earlier or failure.kind not in _TRIED_ONCE:
                    raise
                attempt.failure, attempt = failure, _Try(attempt)
            finally:
                record.usage += progress.usage
                record.model = progress.model or record.model
                record.no_shell = progress.no_shell or record.no_shell

    async def _open(self, share: Share, parts: Sequence[Part], attempt: _Try) -> None:
        """Is given the lead and the files, and nothing of the agent's."""
        ask = replace(self._ask, prompt=self._record.lead, schema=OPENING_SCHEMA)
        if thread := attempt.stalled_thread:
            ask = replace(ask, prompt=prompts.text("debate-resume"), resume=thread)
            said = [await requests.ask_for(self._codex, ask, attempt.progress, _Opening)]
        else:
            said = await requests.review(self._codex, ask, parts, attempt.progress, _Opening)
        found, target = [item for answer in said for item in answer.findings], self._target
        if not await anyio.to_thread.run_sync(placing.is_about_target, target, parts, found):
            raise Failure("error", "Codex answered about some other revision than the target.")
        share.sealed = await anyio.to_thread.run_sync(placing.points, target, parts, found, "codex")
        share.assessment = placing.assessment(said[0].assessment)

    async def _rebut(self, share: Share, parts: Sequence[Part], attempt: _Try) -> None:
        record, rows = self._record, self._record.disputes_for(share)
        if thread := attempt.stalled_thread:
            pieces = [prompts.text("debate-resume")]
        elif attempt.thread_lost:
            share.seen = set()
            pieces = [record.lead, *(part.block() for part in parts), self._briefing(share, rows)]
        else:
            thread, pieces = share.thread, [self._briefing(share, rows)]
        ask = replace(self._ask, prompt="\n".join(pieces), schema=REBUTTAL_SCHEMA, resume=thread)
        said = await requests.ask_for(self._codex, ask, attempt.progress, _Rebuttal)
        raised = await anyio.to_thread.run_sync(
            placing.points, self._target, parts, said.findings, "codex"
        )
        for position in said.positions:
            # What cannot be understood is silence, which leaves its point open.
            with suppress(CodexdError, ValueError):
                table.take(record.points, "codex", _understood(position), record.round)
        table.add(record.points, raised, record.round)
        share.seen |= {id for row in rows for id in row.ids}
        share.assessment = placing.assessment(said.assessment) or share.assessment

    def _briefing(self, share: Share, disputes: Sequence[Row]) -> str:
        record = self._record
        closed = [
            f"{' '.join(row.ids)} ({row.standing}): {row.findings[0].title}"
            for row in table.rows(record.points)
            if not row.disputed
        ]
        told = [_told(row, share.seen, record.round) for row in disputes]
        blocks = {"settled": closed, "disputes": [msgspec.json.encode(t).decode() for t in told]}
        fenced = [prompts.fence(tag, "\n".join(lines)) for tag, lines in blocks.items() if lines]
        heading = f"Round {record.round} of at most {record.max_rounds}."
        return "\n".join([heading, *fenced, prompts.text("debate-rebuttal")])


def _told(row: Row, seen: set[str], round: int) -> dict[str, object]:
    """A dispute, less what the thread has been told before."""
    findings: list[dict[str, object]] = []
    for point in row.findings:
        told: dict[str, object] = {"id": point.id, "title": point.title}
        if point.id not in seen:
            told |= {"file": point.file, "line": point.line, "category": point.category}
            told |= {"quote": point.quote, "body": shorten(point.body, placing.MAX_PROSE)}
        told["remarks"] = [
            {"by": remark.side, "position": remark.position, "evidence": remark.evidence}
            for remark in point.remarks
            if remark.round == round or point.id not in seen
        ]
        findings.append(told)
    return {"class": row.standing, "agent": row.agent, "codex": row.codex, "findings": findings}


def _understood(said: _Position) -> Position:
    if not (stance := stance_named(said.position)):
        raise ValueError(said.position)
    return Position(
        id=said.id,
        position=stance,
        severity=parse_severity(said.severity) if said.severity else None,
        evidence=answers.clean(said.evidence or "", placing.MAX_PROSE),
    )
