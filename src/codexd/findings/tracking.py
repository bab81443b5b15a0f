"""A finding as the ledger keeps it, and its status in any version of the files. It is pure.

A finding belongs to its code. It is open wherever that code is and no fix is in force, fixed where
a reviewer's fix is, and otherwise absent. Paths here are relative to the top of a checkout.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from codexd.changes import traits
from codexd.findings.anchors import Anchor
from codexd.findings.evidence import Evidence, Versions
from codexd.offload import heavy
from codexd.protocol.findings import Finding, FindingStatus
from codexd.worktree import source

_NO_TEXT = source.digest("")
_WHOLE_FILE = Anchor(1, 1, "", "", "", 0)


class Fix(Struct, frozen=True):
    """Where a reviewer's word that a finding is fixed holds.

    If its own code stayed, it holds where the `evidence` is. Otherwise it holds where the
    `replacement` is, or where its file has the digest `text`.
    """

    at: float
    reason: str
    evidence: list[Evidence] | None = None
    replacement: Anchor | None = None
    text: str = ""


class ReviewerRuling(Struct, frozen=True, array_like=True):
    """A review's word on a finding: fixed, or not. `edits` has the keys of what it read."""

    at: float
    is_fixed: bool
    branch: str | None
    edits: list[str]


class TrackedFinding(Finding, kw_only=True):
    """A finding as it is stored. Its own `status` is `open` or `dismissed`."""

    repository: str
    paths: list[str]
    """The files that its code has been in, the latest first. Branches may differ."""
    anchors: list[Anchor]
    """The ways in which its code has read, the latest first."""
    titles: list[str] = []
    """The titles that it had before a reviewer reworded it."""
    origin: str = ""
    """The digest of its file before the change that brought the problem in."""
    cause: list[Evidence] = []
    """The change that broke its lines, if those were not changed themselves."""
    fixes: list[Fix] = []
    rulings: list[ReviewerRuling] = []
    """A check that relies on one of these reviews takes the finding on. The latest is last."""
    commit: str | None = None
    """The commit that was checked out when it was last raised."""
    tree: str = ""
    """The snapshot in which it was last raised."""
    disputed: bool = False
    """Whether Codex has ruled on it, one way or the other."""
    survived: int = 0
    """How many reviews of its file have left it open."""

    @property
    def files(self) -> set[str]:
        """The files that its status depends on."""
        fixed = (file for fix in self.fixes for file in fix.evidence or ())
        shared = [self.shared] if self.shared else []
        found = {*self.paths, *shared, *(file.path for file in (*self.cause, *fixed))}
        return found | {path.removesuffix(traits.SUFFIX) for path in found}

    def moved_to(self, path: str) -> "TrackedFinding":
        return replace(self, file=path, paths=list(dict.fromkeys([path, *self.paths])))


class Presence(NamedTuple):
    """How a finding stands in some files. If `edited`, only its quote is left of its code."""

    status: FindingStatus
    path: str
    anchor: Anchor | None = None
    stale: bool = False
    fix: Fix | None = None
    edited: bool = False
    presumed: bool = False
    """Whether it was fixed somewhere and its code is gone, but that fix is not to be seen here."""


@heavy
def find_all(findings: Sequence[TrackedFinding], texts: Mapping[str, str]) -> list[Presence]:
    files = Versions(texts)
    return [find(finding, files) for finding in findings]


def find(finding: TrackedFinding, files: Versions) -> Presence:
    """Work out a finding's status in one version of the files."""
    absent = Presence("absent", _own_path(finding, files))
    is_dismissed = finding.status == "dismissed" or finding.shared in files.texts
    # An agent's word lapses with the code, so that a reviewer can still call it fixed.
    if is_dismissed and (finding.dismissed_by != "agent" or follow(finding, files)):
        return (follow(finding, files) or absent)._replace(status="dismissed")
    if finding.shared and not finding.rulings:  # Only the team's dismissal has told of it.
        return absent
    here = (not _cause_is_undone(finding, files) and follow(finding, files)) or absent
    fixes = [fix for fix in finding.fixes if not here.anchor or is_in_force(fix, finding, files)]
    if not fixes:
        return here
    seen = [fix for fix in fixes if here.anchor or _is_seen(fix, finding, files)]
    return here._replace(status="fixed", fix=(seen or fixes)[-1], stale=False, presumed=not seen)


def _is_seen(fix: Fix, finding: TrackedFinding, files: Versions) -> bool:
    if fix.text == files.digest(own := _own_path(finding, files)):
        return True
    if fix.replacement:
        return bool(files.index(own).follow(fix.replacement, beyond_doubt=True))
    return is_in_force(fix, finding, files)


def is_in_force(fix: Fix, finding: TrackedFinding, files: Versions) -> bool:
    """Whether a fix that left the finding's own code as it was is in these files."""
    evidence = evidence_here(fix, finding, files)
    is_here = files.share_in_force(evidence) > 0.5 and not files.has_undone(evidence)
    return fix.evidence is not None and is_here


def evidence_here(fix: Fix, finding: TrackedFinding, files: Versions) -> list[Evidence]:
    """Give a fix's evidence under the name that the finding's file has in these files."""
    own = _own_path(finding, files)
    return [
        replace(file, path=own) if file.path in finding.paths else file
        for file in fix.evidence or ()
    ]


def _own_path(finding: TrackedFinding, files: Versions) -> str:
    return next((path for path in finding.paths if files.texts.get(path)), finding.file)


def _cause_is_undone(finding: TrackedFinding, files: Versions) -> bool:
    # A file that is missing may only have been renamed.
    if any(file.path not in files.texts and file.before != _NO_TEXT for file in finding.cause):
        return False
    return files.share_in_force(finding.cause) == 0


def follow(finding: TrackedFinding, files: Versions) -> Presence | None:
    """Find a finding's own code, whatever has become of its cause or its fixes."""
    if not finding.anchors:  # It is about a link, or a file that is empty or was deleted.
        return Presence("open", _own_path(finding, files), _WHOLE_FILE)
    for path in finding.paths:
        if path not in files.texts or (not finding.cause and files.digest(path) == finding.origin):
            continue
        # A common line such as `return None` must not bring back a fix, or take on a dismissal.
        index, is_closed = files.index(path), bool(finding.fixes or finding.reason)
        for anchor in finding.anchors:
            if found := index.follow(anchor, beyond_doubt=is_closed):
                return Presence("open", path, found, stale=anchor.exact not in (0, found.exact))
        if not finding.fixes and (found := index.follow_masked(finding.anchors[0])):
            return Presence("open", path, found)
        is_quoted = finding.anchored and not finding.fixes
        if is_quoted and (found := index.follow_edited(finding.anchors[0], finding.quote)):
            return Presence("open", path, found, stale=True, edited=True)
    return None


def shown(finding: TrackedFinding, here: Presence) -> Finding:
    """The finding as it stands in one version of the files."""
    view = finding.public()
    view.file, view.status, view.stale = here.path, here.status, here.stale
    if here.anchor:
        view.line, view.line_end = here.anchor.line, here.anchor.line_end
    if here.status == "dismissed":
        return replace(view, dismissed_by=view.dismissed_by or "user")
    if here.status != "absent" or finding.shared or finding.dismissed_by:
        view.reason, view.closed = (here.fix.reason, here.fix.at) if here.fix else (None, None)
    view.dismissed_by = None
    return view
