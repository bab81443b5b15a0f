"""The files before and after a review, and how the known findings stand in each. It is pure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from codexd.changes.change import FileChange
from codexd.findings import moves, tracking
from codexd.findings.evidence import Versions
from codexd.findings.tracking import Presence, TrackedFinding
from codexd.offload import heavy
from codexd.protocol.findings import Finding, rank

MAX_TOLD = 100
MAX_TOLD_OF_OTHER_FILES = 20


class Known(NamedTuple):
    """A known finding, as it stood before a change and after it."""

    finding: TrackedFinding
    before: Presence
    after: Presence

    @property
    def is_replaced(self) -> bool:
        """Whether the change took away the code of an open finding, or what caused it."""
        old, new = self.before.anchor, self.after.anchor
        if self.before.status == "fixed" or self.after.status == "dismissed" or not old:
            return False
        return not new or (self.after.edited and new.code != old.code)

    @property
    def lost_its_fix(self) -> bool:
        """Whether the change altered the lines that a fix consists of."""
        if not (fix := self.before.fix) or self.before.presumed:
            return False
        if fix.evidence is None:  # If the faulty code itself is back, there is no doubt.
            return bool(fix.replacement) and self.after.presumed
        return self.after.status == "open" or self.after.presumed

    @property
    def is_in_doubt(self) -> bool:
        return self.is_replaced or self.lost_its_fix


@dataclass(frozen=True)
class Reviewed:
    """The files around a review. `others` has the unchanged ones that findings depend on."""

    changes: Sequence[FileChange]
    others: Mapping[str, str]
    branch: str | None = None

    @property
    def text_size(self) -> int:
        sizes = [*(change.text_size for change in self.changes), *map(len, self.others.values())]
        return max(sizes, default=0)

    @cached_property
    def before(self) -> Versions:
        return Versions({**self.others, **{c.path: c.before for c in self.changes}})

    @cached_property
    def after(self) -> Versions:
        return Versions({**self.others, **{c.path: c.after for c in self.changes}})

    @cached_property
    def changed(self) -> dict[str, FileChange]:
        return {change.path: change for change in self.changes}

    def known(self, finding: TrackedFinding) -> Known:
        """Place a finding on both sides of the change, under any new name that its code has."""
        for change in self.changes:
            if change.old_path in finding.paths and change.path not in finding.paths:
                finding = finding.moved_to(change.path)
        before, after = (tracking.find(finding, side) for side in (self.before, self.after))
        if before.anchor and not after.anchor:
            home = moves.new_home(finding, self.before, self.after, self.changed)
            finding = finding.moved_to(home) if home else finding
            after = tracking.find(finding, self.after)
        return Known(finding, before, after)

    def awaits_a_word(self, known: Known) -> bool:
        """Whether a finding's code went on this branch, and no reviewer has called it fixed."""
        last = next((r for r in known.finding.rulings[::-1] if r.branch == self.branch), None)
        is_gone = known.after.status == "absent" or known.after.presumed
        return is_gone and bool(last and not last.is_fixed)


@heavy
def to_tell(findings: Sequence[TrackedFinding], files: Reviewed) -> list[Finding]:
    """Choose which of the related findings a reviewer is told. Those in doubt are `stale`."""
    own, dismissed, elsewhere = list[Finding](), list[Finding](), list[Finding]()
    for known in map(files.known, findings):
        finding, view = known.finding, tracking.shown(known.finding, known.after)
        is_touched = not files.changed.keys().isdisjoint(finding.files)
        if known.is_in_doubt or (is_touched and files.awaits_a_word(known)):
            place = known.after if known.after.anchor else known.before
            own.append(in_doubt(finding, place._replace(path=known.after.path)))
        elif view.status not in ("open", "dismissed"):
            continue
        elif is_touched or finding.unfinished:
            (own if view.status == "open" else dismissed).append(view)
        else:
            elsewhere.append(view)
    for some in own, dismissed, elsewhere:
        some.sort(key=lambda f: (not f.stale, not f.unfinished, rank(f.severity), -f.created))
    dismissed.sort(key=lambda finding: _distance(finding, files.changed.get(finding.file)))
    return own[:MAX_TOLD] + dismissed[:MAX_TOLD] + elsewhere[:MAX_TOLD_OF_OTHER_FILES]


def in_doubt(finding: TrackedFinding, place: Presence) -> Finding:
    """Show a finding as one that only a reviewer can settle."""
    return replace(tracking.shown(finding, Presence("open", place.path, place.anchor)), stale=True)


def _distance(finding: Finding, change: FileChange | None) -> int:
    hunks = change.hunks if change else []
    return min((abs(hunk.new_start - finding.line) for hunk in hunks), default=0)
