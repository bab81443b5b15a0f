"""What a review is told of the known findings, and what its answer makes of them. It is pure."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

from msgspec.structs import asdict, replace

from codexd.findings import evidence, formatting, matching, tracking
from codexd.findings.anchors import Anchor
from codexd.findings.evidence import Evidence, Versions
from codexd.findings.relations import Edits
from codexd.findings.tracking import Fix, Presence, TrackedFinding
from codexd.offload import heavy
from codexd.project.change import FileChange
from codexd.protocol.findings import Finding, rank

T = TypeVar("T")

MAX_TOLD = 100
MAX_TOLD_OF_OTHER_FILES = 20
_KEPT_ANCHORS = 8
_KEPT_LINES_OF_A_FIX = 5


@dataclass(frozen=True)
class Reviewed:
    """The files around a review. `others` has the unchanged ones that findings depend on."""

    changes: Sequence[FileChange]
    others: Mapping[str, str]

    @property
    def text_size(self) -> int:
        return max(
            [*(c.text_size for c in self.changes), *map(len, self.others.values())], default=0
        )

    @cached_property
    def before(self) -> Versions:
        return Versions({**self.others, **{c.path: c.before for c in self.changes}})

    @cached_property
    def after(self) -> Versions:
        return Versions({**self.others, **{c.path: c.after for c in self.changes}})

    @cached_property
    def changed(self) -> dict[str, FileChange]:
        return {change.path: change for change in self.changes}

    @cached_property
    def _edits(self) -> Edits:
        return Edits(self.changes)

    def bear_on(self, finding: TrackedFinding) -> bool:
        return self._edits.bear_on(finding, self.after.texts.get(finding.file, ""))

    def renamed(self, finding: TrackedFinding) -> TrackedFinding:
        moved = [
            c.path
            for c in self.changes
            if c.old_path in finding.paths and c.path not in finding.paths
        ]
        return finding.moved_to(moved[0]) if moved else finding


class Update(NamedTuple):
    """A finding to store. A new one has no id yet."""

    finding: TrackedFinding
    view: Finding
    raised: bool = False
    """The reviewer reported it, or the change brought its code back."""
    brought_in: bool = False
    """It was not open before the change."""


class _Known(NamedTuple):
    finding: TrackedFinding
    before: Presence
    after: Presence

    @property
    def is_replaced(self) -> bool:
        old, new = self.before.anchor, self.after.anchor
        if self.before.status != "open" or not old:
            return False
        return not new or (self.after.edited and new.code != old.code)

    @property
    def view(self) -> Finding:
        if self.is_replaced:
            return replace(tracking.shown(self.finding, self.before), stale=True)
        return tracking.shown(self.finding, self.after)

    @property
    def candidate(self) -> Finding:
        """As `matching` wants it, `stale` only if its place is not known."""
        here = self.before if self.is_replaced and not self.after.anchor else self.after
        return replace(tracking.shown(self.finding, here), stale=not self.after.anchor)


def _known(findings: Sequence[TrackedFinding], files: Reviewed) -> list[_Known]:
    renamed = map(files.renamed, findings)
    return [
        _Known(f, tracking.find(f, files.before), tracking.find(f, files.after)) for f in renamed
    ]


@heavy
def to_tell(findings: Sequence[TrackedFinding], files: Reviewed) -> list[Finding]:
    """What is open or dismissed in the changed files, and what they may have mended elsewhere."""
    own, elsewhere = [], []
    for known in _known(findings, files):
        view = known.view
        if known.after.has_twin:
            continue
        if view.file in files.changed and view.status in ("open", "dismissed"):
            own.append(view)
        elif view.status == "open" and files.bear_on(known.finding):
            elsewhere.append(view)
    for some in own, elsewhere:
        some.sort(key=lambda f: (f.status != "open", not f.stale, rank(f.severity), -f.created))
    return own[:MAX_TOLD] + elsewhere[:MAX_TOLD_OF_OTHER_FILES]


@heavy
def apply(
    findings: Sequence[TrackedFinding],
    files: Reviewed,
    reported: Sequence[Finding],
    fixed: Collection[str],
    told: Collection[str],
    mended_by: Mapping[str, Sequence[FileChange]],
) -> list[Update]:
    """The findings that a review touches. Only one that the reviewer was `told` of can be fixed.

    `mended_by` has, by id, what changed since a finding was raised, if that is not just `files`.
    """
    known = {k.finding.id: k for k in _known(findings, files)}
    candidates = [
        k.candidate
        for k in known.values()
        if (k.after.anchor or k.is_replaced or k.finding.status == "dismissed")
        and not k.after.has_twin
    ]
    matched = matching.match(reported, candidates)
    updates = [
        _raise(new, known.pop(matched.get(index, ""), None), files)
        for index, new in enumerate(reported)
    ]
    for old in known.values():
        finding, here, was_told = old.finding, old.after, old.finding.id in told
        if old.is_replaced and was_told:
            reason = (
                "a later review found it fixed"
                if finding.id in fixed
                else "its code was replaced, and the review did not raise it again"
            )
            updates.append(
                _fix(old, Fix(time.time(), reason, replacement=_replacement(old, files)))
            )
        elif (
            here.status == "open"
            and was_told
            and finding.id in fixed
            and (proof := _proof(finding, mended_by.get(finding.id, files.changes), files))
        ):
            updates.append(_fix(old, Fix(time.time(), "a later review found it fixed", proof)))
        elif here.anchor and here.status != "fixed":
            is_back = here.status == "open" and old.before.status != "open"
            if is_back or files.changed.keys() & {here.path, *(c.path for c in finding.cause)}:
                kept = _anchored(finding, here.path, here.anchor)
                if _lead_up(old.before, files.before) in finding.lead_ups:
                    kept = _known_in(kept, here, files.after)
                kept.survived = 0 if is_back else finding.survived + 1
                view = tracking.shown(kept, here._replace(stale=False))
                updates.append(Update(kept, view, raised=is_back, brought_in=is_back))
    return updates


def _proof(
    finding: TrackedFinding, changes: Sequence[FileChange], files: Reviewed
) -> list[Evidence]:
    """The fix holds only where these lines are. If nothing has changed, nothing was fixed."""
    mending, text = Reviewed(changes, {}), files.after.texts.get(finding.file, "")
    related = [change.path for change in changes if Edits([change]).bear_on(finding, text)]
    shown = [path for path in related if path in files.changed]
    paths = shown or related or mending.changed
    return evidence.of_fix(mending.before, mending.after, paths)


def _lead_up(place: Presence, files: Versions) -> int | None:
    return files.index(place.path).lead_up(place.anchor) if place.anchor else None


def _known_in(finding: TrackedFinding, place: Presence, files: Versions) -> TrackedFinding:
    if (lead_up := _lead_up(place, files)) is None:
        return finding
    known = list(dict.fromkeys([lead_up, *finding.lead_ups]))
    return replace(finding, lead_ups=_first_and_latest(known))


def _replacement(old: _Known, files: Reviewed) -> Anchor | None:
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


def _fix(old: _Known, fix: Fix) -> Update:
    finding = replace(old.finding, fixes=[*old.finding.fixes[-_KEPT_ANCHORS:], fix])
    return Update(finding, tracking.shown(finding, old.after._replace(status="fixed", fix=fix)))


def _raise(new: Finding, old: _Known | None, files: Reviewed) -> Update:
    anchor, change = (
        files.after.index(new.file).at(new.line, new.line_end),
        files.changed.get(new.file),
    )
    if old and old.finding.status == "dismissed":
        finding = _anchored(old.finding, new.file, anchor)
        return Update(
            finding, tracking.shown(finding, Presence("dismissed", new.file, anchor)), raised=True
        )
    is_new = not old or old.before.status != "open"
    if old:
        said = {name: getattr(new, name) for name in _REWORDED}
        finding = _anchored(replace(old.finding, **said), new.file, anchor)
        finding.fixes = [
            fix for fix in finding.fixes if not tracking.is_in_force(fix, finding, files.after)
        ]
        finding.survived = 0 if is_new else finding.survived + 1
        # If the change rewrote what caused it, the new lines become part of the cause.
        if not is_new and tracking.find(finding, files.after).status != "open":
            rewritten = {file.path for file in finding.cause} & files.changed.keys()
            later = evidence.between(files.before, files.after, sorted(rewritten))
            finding.cause = evidence.continued(finding.cause, later)
        # What was just reported is open here, whatever became of its first cause.
        if tracking.find(finding, files.after).status != "open":
            finding.origin, finding.cause = "", []
    else:
        anchors = [anchor] if anchor else []
        finding = TrackedFinding(
            **asdict(replace(new, id="")), repository="", paths=[new.file], anchors=anchors
        )
        finding.sketch = files.after.sketch(new.file)
        finding.origin = files.before.digest(new.file) if change else ""
        if not (change and anchor and _touches(change, anchor)):
            finding.cause = evidence.between(files.before, files.after, files.changed)
        elif earlier := files.before.index(new.file).follow(anchor):
            finding.was_there = True
            # A formatter may have brought an old fault to light, which its undoing would not mend.
            if formatting.is_reformatted(change, earlier, anchor):
                finding.origin = ""
    here = Presence("open", new.file, anchor)
    finding = _known_in(finding, here, files.after)
    return Update(finding, tracking.shown(finding, here), raised=True, brought_in=is_new)


_REWORDED = ("line", "line_end", "severity", "title", "body", "recommendation", "quote", "anchored")


def _touches(change: FileChange, anchor: Anchor) -> bool:
    return any(
        h.new_start < anchor.line_end and anchor.line <= h.new_end > h.new_start
        for h in change.hunks
    )


def _anchored(finding: TrackedFinding, path: str, anchor: Anchor | None) -> TrackedFinding:
    """It keeps its earlier places too, since other branches may still have those."""
    anchors = finding.anchors
    if anchor and anchor.code:
        others = (
            a
            for a in anchors
            if (a.code, a.above, a.below) != (anchor.code, anchor.above, anchor.below)
        )
        anchors = _first_and_latest([anchor, *others])
    lines = (anchor.line, anchor.line_end) if anchor else (finding.line, finding.line_end)
    return replace(finding.moved_to(path), anchors=anchors, line=lines[0], line_end=lines[1])


def _first_and_latest(versions: list[T]) -> list[T]:
    return versions[: _KEPT_ANCHORS - 1] + versions[_KEPT_ANCHORS - 1 :][-1:]
