"""A finding as the ledger keeps it, and its status in any version of the files. It is pure.

A finding belongs to its code. It is open wherever that code is and no fix is in force, fixed where
a reviewed fix is, and otherwise absent. Paths here are relative to the top of a checkout.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from codexd.findings.anchors import Anchor, has_neighbours, is_common
from codexd.findings.evidence import Evidence, Versions
from codexd.offload import heavy
from codexd.protocol.findings import Finding, FindingStatus
from codexd.worktree import source

_NO_TEXT = source.digest("")


class Fix(Struct, frozen=True):
    """A review's word that a finding is mended. With no `evidence`, its own code was replaced."""

    at: float
    reason: str
    evidence: list[Evidence] | None = None
    replacement: Anchor | None = None


class TrackedFinding(Finding, kw_only=True):
    """Its own `status` is `open` or `dismissed`. The rest depends on the files."""

    repository: str
    paths: list[str]
    """Its code has been in these files, the latest first. Branches may differ."""
    anchors: list[Anchor]
    """Its code has read in these ways, the latest first."""
    origin: str = ""
    """This is the digest of its file before the change that brought the problem in."""
    cause: list[Evidence] = []
    """If its own lines were not changed, this is the change that broke them."""
    fixes: list[Fix] = []
    was_there: bool = False
    """The change only indented, moved or punctuated its code, so the code alone does not tell."""
    lead_ups: list[int] = []
    """It is known to be a fault after the lines that have these checksums, the latest first."""
    commit: str | None = None
    """This was checked out when it was last raised."""
    tree: str = ""
    """This is the snapshot in which it was last raised."""
    twins: list[str] = []
    """These other files had the same code then, and are not where it moves to."""
    sketch: list[int] = []
    disputed: bool = False
    """Codex has ruled on it, one way or the other."""
    survived: int = 0
    """It was still open after this many reviews of its file."""

    @property
    def files(self) -> set[str]:
        """Its status depends on these."""
        fixed = (file for fix in self.fixes for file in fix.evidence or ())
        return {*self.paths, *(file.path for file in (*self.cause, *fixed))}

    def moved_to(self, path: str) -> "TrackedFinding":
        return replace(self, file=path, paths=list(dict.fromkeys([path, *self.paths])))


class Presence(NamedTuple):
    """`anchor` is None where the finding's code is not. If `edited`, only its quote is left."""

    status: FindingStatus
    path: str
    anchor: Anchor | None = None
    stale: bool = False
    fix: Fix | None = None
    edited: bool = False
    presumed: bool = False
    """It is taken for fixed only because its code is gone. No reviewed fix is to be seen here."""
    has_twin: bool = False
    """It is dismissed, and the file has a line like its own, which the dismissal must not cover."""


@heavy
def find_all(findings: Sequence[TrackedFinding], texts: Mapping[str, str]) -> list[Presence]:
    files = Versions(texts)
    return [find(finding, files) for finding in findings]


def find(finding: TrackedFinding, files: Versions) -> Presence:
    here = None if _cause_is_undone(finding, files) else _follow(finding, files)
    here = here or Presence(
        "absent", next((p for p in finding.paths if p in files.texts), finding.file)
    )
    if finding.status == "dismissed":
        if _has_only_a_twin(finding, here, files):
            return Presence("dismissed", here.path, has_twin=True)
        return here._replace(status="dismissed")
    fixes = [fix for fix in finding.fixes if not here.anchor or is_in_force(fix, finding, files)]
    if not fixes:
        return here
    presumed = not (here.anchor or any(_is_seen(fix, finding, files) for fix in fixes))
    return here._replace(status="fixed", fix=fixes[-1], stale=False, presumed=presumed)


def _has_only_a_twin(finding: TrackedFinding, here: Presence, files: Versions) -> bool:
    """Code that is short, or that the file had twice, is only known by the lines around it."""
    if not any(is_common(anchor) or anchor.copies > 1 for anchor in finding.anchors[:1]):
        return False
    if here.anchor:
        return not any(has_neighbours(anchor, here.anchor) for anchor in finding.anchors)
    return files.index(here.path).place(finding.quote, finding.line) is not None


def _is_seen(fix: Fix, finding: TrackedFinding, files: Versions) -> bool:
    if fix.replacement:
        return any(files.index(path).follow(fix.replacement) for path in finding.paths)
    return fix.evidence is None or is_in_force(fix, finding, files)


def is_in_force(fix: Fix, finding: TrackedFinding, files: Versions) -> bool:
    """Whether a fix that left the finding's own code as it was is in these files."""
    if fix.evidence is None:
        return False
    # The finding's file may have another name here than it had at the time of the fix.
    own = next((path for path in finding.paths if path in files.texts), finding.file)
    evidence = [
        replace(file, path=own)
        if file.path in finding.paths and file.path not in files.texts
        else file
        for file in fix.evidence
    ]
    return files.share_in_force(evidence) > 0.5 and not files.has_undone(evidence)


def _cause_is_undone(finding: TrackedFinding, files: Versions) -> bool:
    # A file that is missing may only have been renamed.
    if any(file.path not in files.texts and file.before != _NO_TEXT for file in finding.cause):
        return False
    return files.share_in_force(finding.cause) == 0


def _follow(finding: TrackedFinding, files: Versions) -> Presence | None:
    for path in finding.paths:
        if path not in files.texts or (not finding.cause and files.digest(path) == finding.origin):
            continue
        index = files.index(path)
        for anchor in finding.anchors:
            if found := index.follow(anchor, beyond_doubt=bool(finding.fixes)):
                return Presence("open", path, found, stale=anchor.exact not in (0, found.exact))
        if finding.anchors and finding.anchored and not finding.fixes:
            if found := index.follow_edited(finding.anchors[0], finding.quote):
                return Presence("open", path, found, stale=True, edited=True)
        elif not finding.anchors:  # It is about a file that has no code, or that was deleted.
            return Presence("open", path, _WHOLE_FILE)
    if finding.cause and not finding.anchors:
        return Presence("open", finding.file, _WHOLE_FILE)
    return None


_WHOLE_FILE = Anchor(1, 1, "", "", "", 0)


def shown(finding: TrackedFinding, here: Presence) -> Finding:
    """The finding as it stands in one version of the files."""
    view = finding.public()
    view.file, view.status, view.stale = here.path, here.status, here.stale
    if here.anchor:
        view.line, view.line_end = here.anchor.line, here.anchor.line_end
    if here.fix:
        view.reason, view.closed = here.fix.reason, here.fix.at
    elif here.status == "open":
        view.reason = view.closed = None
    return view
