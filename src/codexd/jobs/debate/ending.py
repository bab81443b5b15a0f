"""Decides when a debate ends. Only the table counts here, and neither side's verdict does."""

from collections.abc import Sequence

from codexd.protocol.debate import Outcome, Round, Row
from codexd.protocol.findings import reaches


def summarise(rows: Sequence[Row], number: int) -> Round:
    authors = [point.author for row in rows for point in row.findings if not point.withdrawn]
    disputed = [row for row in rows if row.disputed]
    return Round(
        number=number,
        agent_findings=authors.count("agent"),
        codex_findings=authors.count("codex"),
        agreed=sum(row.agreed is not None for row in rows),
        disputes={" ".join(row.ids): row.disputed for row in rows if row.disputed},
        new_evidence=any(_has_new_evidence(row, number) for row in disputed),
    )


def _has_new_evidence(row: Row, number: int) -> bool:
    said = [(point.round, point.body) for point in row.findings]
    said += [(remark.round, remark.evidence) for p in row.findings for remark in p.remarks]
    earlier = {"", *(_gist(text) for round, text in said if round < number)}
    return any(_gist(text) not in earlier for round, text in said if round == number)


def _gist(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def outcome(rounds: Sequence[Round], max_rounds: int) -> Outcome | None:
    """Decide how the last round ends the debate, or None if the debate goes on."""
    if max_rounds == 1:
        return "compared"
    last = rounds[-1]
    if not any(reaches(severity, "med") for severity in last.disputes.values()):
        if not last.disputes:
            return "full_consensus"
        return "partial_consensus" if len(last.disputes) <= 2 else "minor_points_open"
    if len(rounds) > 1 and last.disputes == rounds[-2].disputes and not last.new_evidence:
        return "stalemate"
    return "stalemate" if last.number >= max_rounds else None
