"""The scorecard and the merge recommendation, from agreed findings only."""

from collections.abc import Sequence
from typing import NamedTuple

from codexd.jobs.debate.table import worst
from codexd.protocol.debate import CATEGORIES, Category, Grade, Recommendation, Row, Score
from codexd.protocol.findings import Severity, Threshold, reaches

Scored = tuple[Category, Severity]

_MUST_PASS_FROM: dict[Category, Threshold] = {
    "bug": "low",
    "security": "low",
    "edge-case": "high",
    "performance": "critical",
}
_GRADES: dict[Severity | None, Grade] = {"critical": "fail", "high": "fail", "med": "concern"}


class Ruling(NamedTuple):
    result: Recommendation
    reason: str


def must_pass(category: Category, severity: Severity) -> bool:
    return reaches(severity, _MUST_PASS_FROM.get(category, "off"))


def rule(agreed: Sequence[Scored]) -> Ruling:
    severities = [severity for category, severity in agreed if must_pass(category, severity)]
    high = sum(reaches(severity, "high") for severity in severities)
    if ("bug", "critical") in agreed or ("security", "critical") in agreed:
        return Ruling("REJECT", "A critical bug or security finding is agreed.")
    if high >= 3:
        return Ruling("REJECT", "Three or more must-pass findings at high or above are agreed.")
    if high:
        return Ruling("REVISE", "A must-pass finding at high or above is agreed.")
    if severities.count("med") >= 3:
        return Ruling("REVISE", "Three or more must-pass findings at med are agreed.")
    return Ruling("MERGE", "No agreed finding stands in the way.")


def recommend(rows: Sequence[Row], gaps: Sequence[str] = ()) -> Ruling:
    """Rule on the table. `gaps` in the review can withhold MERGE, and never soften a result."""
    ruling, gaps = rule(_scored(rows)), list(gaps)
    if waiting := unanswered(rows):
        gaps.append(f"Must-pass findings have no answer from the other side: {', '.join(waiting)}.")
    # The author must not pass a grave finding merely by denying it.
    held = [
        row.ids[-1]
        for row in rows
        if row.codex and row.codex == row.disputed and row.ids[0] not in waiting
        if reaches(row.codex, "high") and must_pass(row.category, row.codex)
    ]
    if held:
        gaps.append(f"Codex still holds these at high or above, so you decide: {', '.join(held)}.")
    return Ruling("INCOMPLETE", " ".join(gaps)) if gaps and ruling.result == "MERGE" else ruling


def unanswered(rows: Sequence[Row]) -> list[str]:
    return [
        row.ids[0]
        for row in rows
        if row.standing in ("agent_only", "codex_only")
        and row.disputed
        and must_pass(row.category, row.disputed)
    ]


def if_confirmed(rows: Sequence[Row], confirmed: Sequence[Row]) -> Recommendation:
    """Work out the result if each of these disputes went to the side that rates it worse."""
    return rule(_scored(rows, {row.ids[0] for row in confirmed})).result


def scorecard(rows: Sequence[Row]) -> list[Score]:
    scores, agreed = [], _scored(rows)
    for category in CATEGORIES:
        severities = [severity for found, severity in agreed if found == category]
        gravest = worst(severities)
        scores.append(Score(category, _GRADES.get(gravest, "pass"), len(severities), gravest))
    return scores


def _scored(rows: Sequence[Row], confirmed: set[str] | None = None) -> list[Scored]:
    return [
        (row.category, severity)
        for row in rows
        if (severity := row.disputed if row.ids[0] in (confirmed or ()) else row.agreed)
    ]
