"""Which findings a branch has to answer for. It is pure.

A check takes on the findings of every review that it relies on, and of the branch's other reviews.
Each is open, or settled by a reviewer or a person, or else unconfirmed.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from codexd.findings import recording, reviewed, tracking
from codexd.findings.evidence import Versions
from codexd.findings.tracking import Presence, ReviewerRuling, TrackedFinding
from codexd.offload import heavy
from codexd.protocol.findings import Finding


@dataclass(frozen=True)
class Lineage:
    """The reviews that lead from a base to a branch. Edits are given by their keys."""

    changed: Collection[str]
    relied_on: Collection[str]
    in_base: Collection[str]
    """The edits that lead up to the base."""
    branch: str | None
    since: float = 0
    """When the base was committed, if it is an earlier state of the branch itself."""

    def has_all_of(self, ruling: ReviewerRuling) -> bool:
        """Whether the branch, or its base, has every edit that a ruling rests on."""
        return all(key in self.relied_on or key in self.in_base for key in ruling.edits)

    def relies_on(self, ruling: ReviewerRuling) -> bool:
        """Whether the branch has any edit that a ruling read or, for a fix, all of them."""
        has_any = any(key in self.relied_on for key in ruling.edits)
        return bool(ruling.edits) and self.has_all_of(ruling) if ruling.is_fixed else has_any

    def rulings_on(self, finding: TrackedFinding) -> list[ReviewerRuling]:
        """The words on a finding that concern this branch, the latest last."""
        is_changed = any(path in self.changed for path in finding.files)
        return [r for r in finding.rulings if self.relies_on(r) or (is_changed and self._is_own(r))]

    def _is_own(self, ruling: ReviewerRuling) -> bool:
        is_landed = ruling.at < self.since or any(key in self.in_base for key in ruling.edits)
        return ruling.branch == self.branch and not is_landed


@dataclass
class BranchFindings:
    open: list[Finding] = field(default_factory=list)
    dismissed_by_agent: list[Finding] = field(default_factory=list)
    """The findings that would be open, but for an agent's own word."""
    unconfirmed: list[Finding] = field(default_factory=list)
    """The findings whose code has changed or gone, with no reviewer's word that they are fixed."""
    to_ask: list[Finding] = field(default_factory=list)
    """A reviewer could settle these. Some are open, and may be undone or dismissed by the team."""


@heavy
def judge(
    findings: Sequence[TrackedFinding],
    texts: Mapping[str, str],
    base: Mapping[str, str],
    lineage: Lineage,
) -> BranchFindings:
    now, then, standing = Versions(texts), Versions(base), BranchFindings()
    shared = [(f, tracking.find(f, now)) for f in findings if f.shared in texts]
    for stored in findings:
        by_agent = stored.dismissed_by == "agent"
        finding = replace(stored, status="open", shared=None) if by_agent else stored
        here, rulings = tracking.find(finding, now), lineage.rulings_on(finding)
        if tracking.follow(finding, now) and not tracking.follow(finding, then):
            rulings = rulings or finding.rulings[:1]  # The branch wrote it, under whatever name.
        is_open = here.status == "open" and not _is_inherited(finding, rulings, now, then)
        if is_open and by_agent:
            standing.dismissed_by_agent.append(tracking.shown(stored, tracking.find(stored, now)))
        elif is_open:
            standing.open.append(view := tracking.shown(finding, here))
            last = max((ruling.at for ruling in finding.rulings), default=0)
            is_undone = finding.cause and rulings and not lineage.has_all_of(rulings[-1])
            if is_undone or any(recording.overlaps(view, p) for f, p in shared if f.created > last):
                standing.to_ask.append(view)
        elif _is_unconfirmed(here, rulings, lineage):
            standing.unconfirmed.append(tracking.shown(finding, Presence("absent", here.path)))
            place = tracking.follow(finding, now) or here._replace(
                anchor=now.index(here.path).guess(finding.quote, finding.line)
            )
            standing.to_ask.append(reviewed.in_doubt(finding, place))
    return standing


def _is_unconfirmed(here: Presence, rulings: Sequence[ReviewerRuling], lineage: Lineage) -> bool:
    if not (rulings and (here.status == "absent" or here.presumed)):
        return False
    return not (rulings[-1].is_fixed and lineage.relies_on(rulings[-1]))


def _is_inherited(
    finding: TrackedFinding, rulings: Sequence[ReviewerRuling], now: Versions, then: Versions
) -> bool:
    """Whether the base has an open finding too, with its cause, and no review of ours raised it."""
    if rulings or tracking.find(finding, then).status != "open":
        return False
    return then.share_in_force(finding.cause) >= now.share_in_force(finding.cause)
