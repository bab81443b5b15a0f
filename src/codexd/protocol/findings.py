"""Findings, and the one scale that their severities use."""

from typing import Literal, get_args

from msgspec import Struct

Severity = Literal["critical", "high", "med", "low"]
Threshold = Literal["critical", "high", "med", "low", "off"]
FindingStatus = Literal["open", "fixed", "dismissed"]

SEVERITIES: tuple[Severity, ...] = get_args(Severity)
_SPELLINGS: dict[str, Severity] = {
    **{name: name for name in SEVERITIES},
    **{f"p{rank}": name for rank, name in enumerate(SEVERITIES)},
    "medium": "med",
}


def parse_severity(text: str) -> Severity:
    try:
        return _SPELLINGS[text.strip().lower()]
    except KeyError:
        raise ValueError(f"{text!r} is not a severity: use critical, high, med or low") from None


def rank(severity: Severity) -> int:
    """0 is the worst."""
    return SEVERITIES.index(severity)


def reaches(severity: Severity, threshold: Threshold) -> bool:
    return threshold != "off" and rank(severity) <= rank(threshold)


class Problem(Struct, kw_only=True):
    """What a reviewer reported, placed by its quote. `file` is relative to the project."""

    file: str
    line: int
    line_end: int
    severity: Severity
    title: str
    body: str
    recommendation: str
    quote: str
    anchored: bool = True


class Finding(Problem, kw_only=True):
    """A problem in the ledger. It is `stale` while its code has changed but is not reviewed."""

    id: str
    project: str
    created: float
    status: FindingStatus = "open"
    stale: bool = False
    reason: str | None = None
    closed: float | None = None

    def public(self) -> "Finding":
        """Without the fields that a subclass adds."""
        return Finding(**{name: getattr(self, name) for name in Finding.__struct_fields__})
