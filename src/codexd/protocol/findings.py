"""Findings, and the one scale that their severities use."""

from collections.abc import Mapping
from typing import Literal, get_args

from msgspec import Struct

from codexd.protocol.text import file_name

Severity = Literal["critical", "high", "med", "low"]
Threshold = Literal["critical", "high", "med", "low", "off"]
FindingStatus = Literal["open", "absent", "fixed", "dismissed"]
Source = Literal["background", "review", "check", "debate"]
Dismisser = Literal["user", "agent", "codex"]

SEVERITIES: tuple[Severity, ...] = get_args(Severity)
SEVERITY_COLOURS = {"critical": "magenta", "high": "red", "med": "yellow", "low": "cyan"}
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
    """Number a severity, from 0 for the worst."""
    return SEVERITIES.index(severity)


def reaches(severity: Severity, threshold: Threshold) -> bool:
    return threshold != "off" and rank(severity) <= rank(threshold)


class Finding(Struct, kw_only=True):
    """A problem that a reviewer reported. `file` is relative to `project`.

    It is not `anchored` if its quote is not in the code, so that its line is the reviewer's guess.
    It is `stale` while its lines differ from what was reviewed. One that is in no ledger, as in a
    review of a plan, has no `id`.
    """

    file: str
    line: int
    line_end: int
    severity: Severity
    title: str
    body: str
    recommendation: str
    quote: str
    anchored: bool = True
    id: str = ""
    project: str = ""
    created: float = 0
    source: Source = "background"
    status: FindingStatus = "open"
    stale: bool = False
    reason: str | None = None
    closed: float | None = None
    dismissed_by: Dismisser | None = None
    """Who dismissed it: `codex` after a dispute, and `agent` if it has only the agent's word."""
    upheld: str | None = None
    """The reason that Codex gave when it upheld the finding in a dispute."""
    unfinished: bool = False
    """Whether it was raised in mid-turn, and only says that a matching edit is still to come."""
    shared: str | None = None
    """The file with the team's dismissal of it, given from the top of the checkout."""
    fix: str | None = None
    """The job whose fix for it waits for `apply`."""

    def public(self) -> "Finding":
        """Copy the finding without the fields that a subclass adds."""
        return Finding(**{name: getattr(self, name) for name in Finding.__struct_fields__})


def worst_first(finding: Finding) -> tuple[bool, int, str, int]:
    return finding.status != "open", rank(finding.severity), finding.file, finding.line


def doubt(anchored: bool) -> str:
    """Write the warning that follows a finding's place if its quote is not in the code."""
    return "" if anchored else " (the line is a guess)"


def place_of(finding: Finding) -> str:
    return f"{file_name(finding.file)}:{finding.line}{doubt(finding.anchored)}"


def details(finding: Finding) -> list[str]:
    """List a finding's explanation and its suggested fix, leaving out what is empty."""
    fix = finding.recommendation and f"Fix: {finding.recommendation}"
    return list(filter(None, (finding.body, fix)))


def is_in_place(finding: Finding) -> bool:
    """Whether a finding's lines still hold the code that Codex meant."""
    return finding.anchored and not finding.stale and finding.status not in ("fixed", "absent")


def tally(numbers: Mapping[str, int]) -> str:
    """Write a count for each severity, as in "2 high, 1 low"."""
    return ", ".join(f"{numbers[name]:,} {name}" for name in SEVERITIES if numbers.get(name))


def status_of(finding: Finding) -> str:
    """Put the status in words, and say so if a dismissal rests only on an agent's word."""
    if finding.dismissed_by != "agent":
        return finding.status.capitalize()
    return "Dismissed on the agent's own word" + ", though Codex upheld it" * bool(finding.upheld)
