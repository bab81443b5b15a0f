"""How findings stand in versions that are not checked out: a branch's base, or other branches."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from codexd.findings import tracking
from codexd.findings.evidence import Versions
from codexd.findings.tracking import Presence, TrackedFinding
from codexd.offload import blocking, heavy
from codexd.project.files import ProjectFiles, mask
from codexd.protocol.findings import Finding
from codexd.worktree import source
from codexd.worktree.git import Git
from codexd.worktree.tree import blob_texts

_AROUND = 2


@blocking
def brought_in(
    findings: Sequence[TrackedFinding],
    files: ProjectFiles,
    base: ProjectFiles,
    renamed: Mapping[str, str],
) -> list[Finding]:
    prefix = files.checkout.prefix
    paths = {path[len(prefix) :] for f in findings for path in f.files if path.startswith(prefix)}
    then = base.texts({*paths, *(renamed[path] for path in paths if path in renamed)})
    then |= {new: then[old] for new, old in renamed.items() if old in then}
    now, before = (
        {prefix + path: text for path, text in texts.items()}
        for texts in (files.texts(paths), then)
    )
    return open_only_in(findings, now, before)


@heavy
def open_only_in(
    findings: Sequence[TrackedFinding], texts: Mapping[str, str], base: Mapping[str, str]
) -> list[Finding]:
    """The findings that are open in these texts, less those that the base is sure to have too."""
    now, then = Versions(texts), Versions(base)
    asked = [replace(f, status="open") if f.dismissed_by == "agent" else f for f in findings]
    return [
        tracking.shown(finding, here._replace(status=finding.status))
        for finding, other in zip(findings, asked, strict=True)
        if (here := tracking.find(other, now)).status == "open"
        and not _is_inherited(other, here, now, then)
    ]


def _is_inherited(finding: TrackedFinding, here: Presence, now: Versions, then: Versions) -> bool:
    """Its code being in the base is not enough, since the branch may be what broke that code."""
    there = tracking.find(finding, then)
    if there.status != "open":
        return False
    if finding.was_there:
        return _surroundings(here, now) == _surroundings(there, then)
    if not finding.cause:
        # The same line may be sound in the base, such as behind a check that the branch removed.
        assert here.anchor and there.anchor
        alike = now.index(here.path).lead_up(here.anchor), *finding.lead_ups
        return then.index(there.path).lead_up(there.anchor) in alike
    for file in finding.cause:
        # Lines that were only moved or indented leave no sign by which to know the change.
        if not (file.added or file.removed) and now.digest(file.path) != then.digest(file.path):
            return False
    ours, theirs = (side.share_in_force(finding.cause) for side in (now, then))
    return theirs >= ours


def _surroundings(place: Presence, files: Versions) -> list[str]:
    assert place.anchor
    first, last = max(place.anchor.line - 1 - _AROUND, 0), place.anchor.line_end + _AROUND
    return source.lines(files.texts.get(place.path, ""))[first:last]


@blocking
def others(git: Git) -> list[str]:
    """The full names of the local branches that are not checked out here."""
    refs = git.text("for-each-ref", "--format=%(HEAD)%(refname)", "refs/heads").split("\n")
    return [ref.strip() for ref in refs if ref and not ref.startswith("*")]


@blocking
def open_on(
    git: Git, revisions: Sequence[str], findings: Sequence[TrackedFinding]
) -> dict[str, list[str]]:
    """The ids that are open on each branch that has any. `git` runs at the top of the checkout."""
    paths = {path for finding in findings for path in finding.files}
    found = git.objects(f"{revision}:{path}" for revision in revisions for path in paths)
    blobs = {name: id for name, (id, _, _) in found.items()}
    texts = blob_texts(git, ((name, id) for name, id in blobs.items()))
    masked = {id: mask(text) for id, text in texts.items()}
    result: dict[str, list[str]] = {}
    # Most branches have the same version of a file, which is then checked once.
    known: dict[tuple[str | None, ...], bool] = {}
    for revision in revisions:
        ids = {path: blobs.get(f"{revision}:{path}") for path in paths}
        keys = {f.id: (f.id, *(ids[path] for path in sorted(f.files))) for f in findings}
        unknown = [finding for finding in findings if keys[finding.id] not in known]
        files = {p: masked[id] for f in unknown for p in f.files if (id := ids[p]) in masked and id}
        for finding, here in zip(unknown, tracking.find_all(unknown, files), strict=True):
            known[keys[finding.id]] = here.status == "open"
        if there := sorted(id for id, key in keys.items() if known[key]):
            result[revision.removeprefix("refs/heads/")] = there
    return result
