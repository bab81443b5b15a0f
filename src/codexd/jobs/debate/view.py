"""Builds what a client sees of a debate. The seal is kept here, and only here."""

from collections.abc import Sequence
from copy import deepcopy

from msgspec.structs import asdict

from codexd.jobs.debate import scoring, table
from codexd.jobs.debate.record import DebateRecord
from codexd.protocol.debate import Assessment, Debate, DebateState, Listed, Side
from codexd.protocol.jobs import Omission
from codexd.protocol.text import count

_MISSING: dict[Side, str] = {
    "agent": "One reviewer is missing: the agent has not submitted its analysis.",
    "codex": "One reviewer is missing: Codex has not finished its round.",
}


def listed(record: DebateRecord, state: DebateState) -> Listed:
    return Listed(
        id=record.id,
        project=record.project,
        created=record.created,
        target=record.subject.target,
        state=state,
        round=record.round,
        outcome=record.outcome,
    )


def debate(record: DebateRecord, state: DebateState, warnings: Sequence[str]) -> Debate:
    shown = Debate(
        **asdict(record.subject) | asdict(listed(record, state)),
        max_rounds=record.max_rounds,
        sealed=record.sealed,
        may_go_on=record.may_go_on,
        partial=record.missing is not None,
        missing=record.missing,
        warnings=list(warnings),
    )
    if not record.sealed:
        _unseal(shown, record)
    gaps = [_MISSING[record.missing]] if record.missing else []
    if shown.unreviewed:
        gaps.append(f"{count(len(shown.unreviewed), 'file')} could not be reviewed.")
    if record.max_rounds == 1:
        shown.reason = " ".join(gaps) or None
    else:
        _score(shown, gaps)
    return shown


def _unseal(shown: Debate, record: DebateRecord) -> None:
    """Add what the seal hid. Even an error or a token count could give findings away."""
    shown.table, shown.rounds = table.rows(deepcopy(record.points)), list(record.rounds)
    shown.error, shown.model, shown.usage = record.failure, record.model, record.usage
    shown.lookups = list(record.lookups)
    if record.assessment:
        shown.assessments["agent"] = record.assessment
    if parts := [share.assessment for share in record.shares if share.assessment]:
        shown.assessments["codex"] = _joined(parts)
    if record.cannot_read:
        shown.notes = [*shown.notes, f"Codex could not read other files: {record.cannot_read}."]
    if record.round == 1 and not record.codex_due:
        files = dict.fromkeys(file for share in record.shares if share.owed for file in share.files)
        shown.unreviewed = shown.unreviewed + [Omission(f, "Codex did not finish") for f in files]


def _joined(parts: Sequence[Assessment]) -> Assessment:
    texts = {
        name: "\n".join(dict.fromkeys(filter(None, (getattr(part, name) for part in parts))))
        for name in Assessment.__struct_fields__
    }
    return Assessment(**texts)


def _score(shown: Debate, gaps: Sequence[str]) -> None:
    rows = shown.table
    shown.scorecard = scoring.scorecard(rows)
    shown.recommendation, shown.reason = scoring.recommend(rows, gaps)
    if disputes := [row for row in rows if row.disputed]:
        shown.if_all_confirmed = scoring.if_confirmed(rows, disputes)
    for row in disputes:
        row.if_confirmed = scoring.if_confirmed(rows, [row])
