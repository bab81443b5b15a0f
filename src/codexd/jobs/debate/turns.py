"""Codex's side of one round: a review of each share of the target."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import msgspec

from codexd.codex.request import Progress
from codexd.jobs.context import Services
from codexd.jobs.debate import points, table
from codexd.jobs.debate.answers import Opening, Rebuttal, StatedPosition
from codexd.jobs.debate.record import DebateRecord, Share
from codexd.protocol.debate import Position, Row, stance_named
from codexd.protocol.findings import parse_severity
from codexd.protocol.rpc import CodexdError
from codexd.protocol.text import shorten
from codexd.review import answers, packing, prompts
from codexd.review.packing import Part
from codexd.review.pipeline import Briefing, FollowUp, for_each, review


@dataclass
class Turns:
    _services: Services
    _briefing: Briefing
    _record: DebateRecord

    async def play(self, requests: Sequence[Sequence[Part]], save: Callable[[], None]) -> None:
        """Give each share that is owed a turn, and save them all before a failure is raised."""
        record = self._record
        turn = self._open if record.round == 1 else self._rebut

        async def take(index: int) -> None:
            share, progress = record.shares[index], Progress(on_lookup=record.lookups.append)
            try:
                await turn(share, requests[index], progress)
                share.owed, share.thread = False, progress.thread
            finally:
                record.usage += progress.usage
                record.model = progress.model or record.model
            save()

        await for_each([index for index, share in enumerate(record.shares) if share.owed], take)

    async def _open(self, share: Share, parts: Sequence[Part], progress: Progress) -> None:
        """Ask for Codex's first review, which is shown nothing of the agent's."""
        briefing = replace(self._briefing, answer=Opening)
        known = await self._services.ledger.entries.to_tell(
            briefing.files, packing.changes_in(parts)
        )
        outcome = await review(self._services.codex, briefing, parts, progress, known)
        share.sealed = points.of(outcome.findings, outcome.reports, "codex")
        ids = {finding.id for finding in known}
        for point, finding in zip(share.sealed, outcome.findings, strict=True):
            point.ledger_id = finding.id if finding.id in ids else None
        first = outcome.answers[0]
        share.assessment = points.assessment(
            first.assessment if isinstance(first, Opening) else None
        )

    async def _rebut(self, share: Share, parts: Sequence[Part], progress: Progress) -> None:
        record, rows = self._record, self._record.disputes_for(share)
        follow_up = FollowUp(
            share.thread, self._disputes(rows, share.seen), self._disputes(rows, ())
        )
        outcome = await review(
            self._services.codex,
            replace(self._briefing, answer=Rebuttal),
            parts,
            progress,
            (),
            follow_up,
        )
        [said] = outcome.answers
        assert isinstance(said, Rebuttal)
        for position in said.positions:
            # What cannot be understood is silence, which leaves its point open.
            with suppress(CodexdError, ValueError):
                table.take(record.points, "codex", _understood(position), record.round)
        table.add(
            record.points, points.of(outcome.findings, outcome.reports, "codex"), record.round
        )
        earlier = share.seen if progress.thread == share.thread else set()
        share.seen = earlier | {id for row in rows for id in row.ids}
        share.assessment = points.assessment(said.assessment) or share.assessment

    def _disputes(self, disputes: Sequence[Row], seen: Collection[str]) -> str:
        record = self._record
        closed = [
            f"{' '.join(row.ids)} ({row.standing}): {row.findings[0].title}"
            for row in table.rows(record.points)
            if not row.disputed
        ]
        told = [_told(row, seen, record.round) for row in disputes]
        blocks = {"settled": closed, "disputes": [msgspec.json.encode(t).decode() for t in told]}
        fenced = [prompts.fence(tag, "\n".join(lines)) for tag, lines in blocks.items() if lines]
        heading = f"Round {record.round} of at most {record.max_rounds}."
        return "\n".join([heading, *fenced, prompts.text("debate-rebuttal")])


def _told(row: Row, seen: Collection[str], round: int) -> dict[str, object]:
    """Describe a dispute, leaving out what the thread has been told before."""
    findings: list[dict[str, object]] = []
    for point in row.findings:
        told: dict[str, object] = {"id": point.id, "title": point.title}
        if point.id not in seen:
            told |= {"file": point.file, "line": point.line, "category": point.category}
            told |= {"quote": point.quote, "body": shorten(point.body, points.MAX_PROSE)}
        told["remarks"] = [
            {"by": remark.side, "position": remark.position, "evidence": remark.evidence}
            for remark in point.remarks
            if remark.round == round or point.id not in seen
        ]
        findings.append(told)
    return {"class": row.standing, "agent": row.agent, "codex": row.codex, "findings": findings}


def _understood(said: StatedPosition) -> Position:
    if not (stance := stance_named(said.position)):
        raise ValueError(said.position)
    return Position(
        id=said.id,
        position=stance,
        severity=parse_severity(said.severity) if said.severity else None,
        evidence=answers.clean(said.evidence or "", points.MAX_PROSE),
    )
