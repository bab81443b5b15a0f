"""What the view knows, and which findings its filters let through."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from codexd.protocol.findings import Finding, FindingStatus, Severity, reaches, worst_first
from codexd.protocol.jobs import Job, ReviewResult
from codexd.protocol.status import Status
from codexd.protocol.triage import Branches

BROUGHT_IN = "new on this branch"
"""The branch filter for what this branch brought in. No real branch has spaces in its name."""


@dataclass
class ProjectCard:
    """What is known of one project. `check` is a text if the branch cannot be checked."""

    root: str
    status: Status
    findings: dict[str, Finding] | None = None
    newer: dict[str, Finding] = field(default_factory=dict)
    """The findings that have changed since the list was last asked for."""
    branches: Branches = field(default_factory=Branches)
    check: ReviewResult | str | None = None
    checked_at: float = 0
    problem: str = ""
    """Why its findings are missing or incomplete, if they are."""

    def has_fix(self, finding: Finding) -> bool:
        """Tell whether a fix for the finding waits to be applied."""
        return any(finding.id in work.to_fix for work in self.status.work_waiting)

    @property
    def name(self) -> str:
        return os.path.basename(self.root)


@dataclass
class Board:
    """All that the view shows: the project at `path`, or every project."""

    path: str
    everywhere: bool
    cards: dict[str, ProjectCard] = field(default_factory=dict)
    jobs: list[Job] = field(default_factory=list)
    loaded: bool = False
    trouble: str = ""
    """Why the board may be out of date, as when the daemon has stopped."""


@dataclass(frozen=True)
class Filters:
    """Which findings to list.

    `severity` is a floor. Another `branch` has its own open findings, whatever `status` is.
    """

    severity: Severity = "low"
    status: FindingStatus | None = "open"
    file: str = ""
    branch: str = ""
    search: str = ""

    def apply(self, cards: Iterable[ProjectCard]) -> list[Finding]:
        words = self.search.casefold().split()
        found = [
            finding
            for card in cards
            for finding in self._on_branch(card)
            if not finding.unfinished
            and reaches(finding.severity, self.severity)
            and (not self.file or _is_in(finding.file, self.file))
            and (not words or _mentions(finding, words))
        ]
        return sorted(found, key=worst_first)

    def _on_branch(self, card: ProjectCard) -> Iterable[Finding]:
        known = card.findings or {}
        if self.branch == BROUGHT_IN:
            new = card.check if isinstance(card.check, ReviewResult) else None
            listed = (*new.findings, *new.dismissed_by_agent) if new else ()
            found = (known[f.id] for f in listed if f.id in known)
            return (f for f in found if f.status == "open" or f.dismissed_by == "agent")
        if self.branch:
            return (known[id] for id in card.branches.elsewhere.get(self.branch, ()) if id in known)
        return (f for f in known.values() if self.status in (None, f.status))

    def describe(self) -> list[str]:
        if self.branch:
            which = self.branch if self.branch == BROUGHT_IN else f"open on {self.branch}, not here"
        else:
            which = self.status or "any status"
        parts = [
            which,
            f"{self.severity}+" * (self.severity != "low"),
            self.file and f"in {self.file}",
            self.search and f"/{self.search}",
        ]
        return list(filter(None, parts))


def _is_in(file: str, pattern: str) -> bool:
    return pattern in file or fnmatchcase(file, pattern)


def _mentions(finding: Finding, words: list[str]) -> bool:
    f = finding
    parts = f.id, f.file, f.title, f.body, f.recommendation, f.quote, f.reason or ""
    text = "\n".join(parts).casefold()
    return all(word in text for word in words)
