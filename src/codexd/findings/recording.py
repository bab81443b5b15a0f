"""What a reviewer's answer makes of the known findings. It is pure.

The reviewer's word decides. A report continues the finding whose id it gives, and a finding is
fixed only if it is listed in `fixed`.
"""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from msgspec.structs import asdict, replace

from codexd.changes import traits
from codexd.changes.change import FileChange
from codexd.findings import evidence, tracking
from codexd.findings.anchors import Anchor, bare
from codexd.findings.evidence import Evidence
from codexd.findings.relations import Edits
from codexd.findings.reviewed import Known, Reviewed
from codexd.findings.tracking import Fix, Presence, ReviewerRuling, TrackedFinding
from codexd.offload import heavy
from codexd.protocol.findings import Finding, rank

T = TypeVar("T")

_KEPT_VERSIONS = 8
_KEPT_RULINGS = 30
_MAX_EDITS = 300
_KEPT_LINES_OF_A_FIX = 5
_SAME_PLACE = 5
_FIXED = "a later review found it fixed"
_REWORDED = ("line", "line_end", "title", "body", "recommendation", "quote", "anchored")


@dataclass(frozen=True, kw_only=True)
class Said:
    """A reviewer's answer. Only a finding that it was `told` of can be fixed or named by id."""

    findings: Sequence[Finding] = ()
    fixed: Collection[str] = ()
    told: Collection[str] = ()
    rests_on: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The keys of the edits with which the answer holds, by ledger path."""
    fixed_by: Mapping[str, Sequence[FileChange]] = field(default_factory=dict)
    """What changed since each finding was raised, if that is more than the review showed."""


class Update(NamedTuple):
    """A finding to store. A new one has no id yet."""

    finding: TrackedFinding
    view: Finding
    raised: bool = False
    """The reviewer reported it, or the change brought its code back."""
    brought_in: bool = False
    """Whether the finding was not open before the change."""


@heavy
def apply(findings: Sequence[TrackedFinding], files: Reviewed, said: Said) -> list[Update]:
    """Update the findings that a review touches. Its reports come first, in their order."""
    known = {finding.id: files.known(finding) for finding in findings}
    dismissed = [k for k in known.values() if k.after.status == "dismissed"]
    updates: list[Update | None] = []
    for new in said.findings:
        same = (id for id, old in known.items() if repeats(new, old.finding, old.after))
        id = new.id if new.id in said.told and new.id in known else next(same, "")
        if id and _is_elsewhere(new, known[id]):
            id = ""
        updates.append(_raise(new, known.pop(id, None), files, said))
    repeated = {new.id for new in said.findings}
    for id, old in known.items():
        update = None
        if id in said.told and old.after.status != "dismissed":
            meant = [k for k in dismissed if id in said.fixed or k.finding.id in repeated]
            update = _dismissed_as(old, meant if not files.changes else [])
            update = update or (_fix(old, files, said) if id in said.fixed else None)
        updates.append(update or _left_standing(old, files, said))
    return [update for update in updates if update]


def repeats(new: Finding, old: TrackedFinding, here: Presence) -> bool:
    """Whether a report is a known finding word for word, on the same code."""
    titles = {title.casefold() for title in (old.title, *old.titles)}
    if new.file != here.path or new.title.casefold() not in titles:
        return False
    return (
        overlaps(new, here) if new.anchored and here.anchor else bare(new.quote) == bare(old.quote)
    )


def overlaps(finding: Finding, here: Presence) -> bool:
    place = here.anchor if finding.file == here.path else None
    return bool(place and place.line <= finding.line_end and finding.line <= place.line_end)


def _is_elsewhere(new: Finding, old: Known) -> bool:
    """Whether a report is outside the place that a dismissal covers."""
    if old.after.status != "dismissed" or not new.anchored:
        return False
    if new.file != old.after.path:
        return True
    if not old.after.anchor:  # Its own lines are gone, so only the reviewer can say.
        return new.id != old.finding.id
    near = replace(new, line=new.line - _SAME_PLACE, line_end=new.line_end + _SAME_PLACE)
    return not overlaps(near, old.after)


def _raise(new: Finding, old: Known | None, files: Reviewed, said: Said) -> Update:
    anchor = files.after.index(new.file).at(new.line, new.line_end)
    here = Presence("open", new.file, anchor)
    if not old:
        finding = _ruled(_first_seen(new, anchor, files), files, said, is_fixed=False)
        return Update(finding, tracking.shown(finding, here), raised=True, brought_in=True)
    finding = _anchored(old.finding, new.file, anchor)
    finding.severity = min(finding.severity, new.severity, key=rank)
    if old.after.status == "dismissed":
        view = tracking.shown(finding, here._replace(status="dismissed"))
        return Update(_ruled(finding, files, said, is_fixed=False), view, raised=True)
    is_back = old.before.status != "open"
    finding.titles = _first_and_latest(list(dict.fromkeys([finding.title, *finding.titles])))
    finding = replace(finding, **{name: getattr(new, name) for name in _REWORDED})
    finding.unfinished |= new.unfinished and is_back
    finding.survived = 0 if is_back else finding.survived + 1
    finding = _kept_open(finding, files)
    if is_back or old.is_in_doubt or not files.changes:
        finding = _ruled(finding, files, said, is_fixed=False)
    return Update(finding, tracking.shown(finding, here), raised=True, brought_in=is_back)


def _first_seen(new: Finding, anchor: Anchor | None, files: Reviewed) -> TrackedFinding:
    finding = TrackedFinding(
        **asdict(replace(new, id="")),
        repository="",
        paths=[new.file],
        anchors=[*filter(None, [anchor])],
    )
    change = files.changed.get(new.file)
    if change and anchor and _touches(change, anchor):
        # A line that was only moved or reformatted may have been at fault before, too.
        is_new = not files.before.index(new.file).follow(anchor)
        finding.origin = files.before.digest(new.file) if is_new else ""
    else:
        # A file that changed in no line is taken for the sole cause of what is found in it.
        own = [] if change else files.changed.keys() & {new.file + traits.SUFFIX}
        finding.cause = evidence.between(files.before, files.after, own or files.changed)
    return finding


def _kept_open(finding: TrackedFinding, files: Reviewed) -> TrackedFinding:
    """Drop whatever would close a finding in these files, where it has just been left standing."""
    fixes = [fix for fix in finding.fixes if not tracking.is_in_force(fix, finding, files.after)]
    finding = replace(finding, fixes=fixes)
    if tracking.find(finding, files.after).status != "open":
        # If the change rewrote what caused it, the new lines become part of the cause.
        rewritten = {file.path for file in finding.cause} & files.changed.keys()
        later = evidence.between(files.before, files.after, sorted(rewritten))
        finding.cause = evidence.continued(finding.cause, later)
    if tracking.find(finding, files.after).status != "open":
        finding.origin, finding.cause = "", []
    return finding


def _left_standing(old: Known, files: Reviewed, said: Said) -> Update | None:
    """Update a finding of which the reviewer said nothing. Silence fixes nothing."""
    finding, here = old.finding, old.after
    was_asked = finding.id in said.told and (old.is_in_doubt or not files.changes)
    is_back = here.status == "open" and old.before.status != "open"
    if was_asked and not here.anchor and finding.cause and tracking.follow(finding, files.after):
        finding = _kept_open(finding, files)  # It has outlived what was taken for its cause.
        here = tracking.find(finding, files.after)
    if (old.is_in_doubt or was_asked or is_back) and here.status != "dismissed":
        finding = _ruled(finding, files, said, is_fixed=False)
    elif (
        here.status == "fixed" or not here.anchor or files.changed.keys().isdisjoint(finding.files)
    ):
        return None
    finding = _anchored(finding, here.path, here.anchor)
    finding.survived = 0 if is_back else finding.survived + 1
    if here.presumed:
        here = Presence("absent", here.path)
    return Update(finding, tracking.shown(finding, here._replace(stale=False)), is_back, is_back)


def _dismissed_as(old: Known, dismissed: Sequence[Known]) -> Update | None:
    """Close a finding that the reviewer takes for one which the team has dismissed on its lines."""
    view = tracking.shown(old.finding, old.after)
    for same in (k.finding for k in dismissed if k.finding.shared and overlaps(view, k.after)):
        finding = replace(old.finding, shared=same.shared, reason=same.reason)
        return Update(finding, tracking.shown(finding, old.after._replace(status="dismissed")))
    return None


def _fix(old: Known, files: Reviewed, said: Said) -> Update | None:
    """Record where the reviewer's word holds. If nothing has changed, nothing was fixed."""
    finding, here = old.finding, old.after
    if here.status != "open" or here.edited:
        text = files.after.digest(here.path)
        fix = Fix(time.time(), _FIXED, replacement=_replacement(old, files), text=text)
    elif proof := _proof(old, said.fixed_by.get(finding.id, files.changes), files):
        fix = Fix(time.time(), _FIXED, proof)
    else:
        return None
    if old.is_replaced and finding.cause and tracking.follow(finding, files.after):
        fix = replace(fix, evidence=_proof(old, files.changes, files))  # Its own code has stayed.
    finding = replace(finding, fixes=[*finding.fixes[-_KEPT_VERSIONS:], fix])
    finding = _ruled(finding, files, said, is_fixed=True)
    return Update(finding, tracking.shown(finding, here._replace(status="fixed", fix=fix)))


def _ruled(
    finding: TrackedFinding, files: Reviewed, said: Said, *, is_fixed: bool
) -> TrackedFinding:
    """Note a review's word on a finding, with the edits that it rests on."""
    # Only a cause can be in any file of a change. Files that were read whole are no change.
    is_narrow = is_fixed or not (finding.cause and any(change.before for change in files.changes))
    own = (
        [key for path in finding.files for key in said.rests_on.get(path, ())] if is_narrow else []
    )
    keys = own or [key for keys in said.rests_on.values() for key in keys][:_MAX_EDITS]
    rulings = [*finding.rulings, ReviewerRuling(time.time(), is_fixed, files.branch, keys)]
    return replace(finding, rulings=rulings[:1] + rulings[1:][-_KEPT_RULINGS:])


def _proof(old: Known, changes: Sequence[FileChange], files: Reviewed) -> list[Evidence]:
    """The lines that a fix consists of, with what is left of an earlier fix that it has altered."""
    finding, fixing = old.finding, Reviewed(changes, {})
    text = files.after.texts.get(finding.file, "")
    related = [change.path for change in changes if Edits([change]).bear_on(finding, text)]
    paths = [path for path in related if path in files.changed] or related or fixing.changed
    earlier = tracking.evidence_here(old.before.fix, finding, files.after) if old.before.fix else []
    place = old.after.anchor or old.before.anchor
    fault = old.after.path, place.line if place else finding.line
    proof = evidence.of_fix(fixing.before, fixing.after, paths, fault)
    return proof + files.after.part_in_force(earlier)


def _replacement(old: Known, files: Reviewed) -> Anchor | None:
    """What stands where the finding's code stood. For a removal, that is the lines around it."""
    place, change = old.before.anchor, files.changed.get(old.before.path)
    if not (place and change):
        return None
    for hunk in change.hunks:
        if hunk.old_start < place.line_end and place.line <= hunk.old_end:
            index = files.after.index(change.path)
            if hunk.new_start == hunk.new_end:
                return index.at(hunk.new_start, hunk.new_start + 1)
            last = min(hunk.new_end, hunk.new_start + _KEPT_LINES_OF_A_FIX)
            return index.at(hunk.new_start + 1, last)
    return None


def _touches(change: FileChange, anchor: Anchor) -> bool:
    return any(
        h.new_start < anchor.line_end and anchor.line <= h.new_end > h.new_start
        for h in change.hunks
    )


def _anchored(finding: TrackedFinding, path: str, anchor: Anchor | None) -> TrackedFinding:
    """Give a finding its present place. It keeps earlier ones, which other branches may have."""
    anchors = finding.anchors
    if anchor and anchor.code:
        place = anchor.code, anchor.above, anchor.below
        others = (a for a in anchors if (a.code, a.above, a.below) != place)
        anchors = _first_and_latest([anchor, *others])
    lines = (anchor.line, anchor.line_end) if anchor else (finding.line, finding.line_end)
    return replace(finding.moved_to(path), anchors=anchors, line=lines[0], line_end=lines[1])


def _first_and_latest(versions: list[T]) -> list[T]:
    return versions[: _KEPT_VERSIONS - 1] + versions[_KEPT_VERSIONS - 1 :][-1:]
