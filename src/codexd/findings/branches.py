"""How findings stand in versions that are not checked out: a branch's base, or other branches."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from codexd.findings import tracking
from codexd.findings.tracking import TrackedFinding
from codexd.offload import blocking
from codexd.project.files import ProjectFiles, mask
from codexd.protocol.findings import Finding
from codexd.worktree.git import Git
from codexd.worktree.tree import blob_texts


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
    asked = [replace(f, status="open") if f.dismissed_by == "agent" else f for f in findings]
    now, before = (
        tracking.find_all(asked, {prefix + path: text for path, text in texts.items()})
        for texts in (files.texts(paths), then)
    )
    return [
        tracking.shown(finding, here._replace(status=finding.status))
        for finding, here, there in zip(findings, now, before, strict=True)
        if here.status == "open" and there.status != "open"
    ]


@blocking
def _open_in(
    git: Git, revisions: Sequence[str], findings: Sequence[TrackedFinding]
) -> dict[str, set[str]]:
    """The ids that are open in each revision. `git` runs at the top of the checkout."""
    paths = {path for finding in findings for path in finding.files}
    found = git.objects(f"{revision}:{path}" for revision in revisions for path in paths)
    blobs = {name: id for name, (id, _, _) in found.items()}
    texts = blob_texts(git, ((name, id) for name, id in blobs.items()))
    masked = {id: mask(text) for id, text in texts.items()}
    result: dict[str, set[str]] = {}
    # Most branches have the same version of a file, which is then checked once.
    known: dict[tuple[str | None, ...], bool] = {}
    for revision in revisions:
        ids = {path: blobs.get(f"{revision}:{path}") for path in paths}
        keys = {f.id: (f.id, *(ids[path] for path in sorted(f.files))) for f in findings}
        unknown = [finding for finding in findings if keys[finding.id] not in known]
        files = {p: masked[id] for f in unknown for p in f.files if (id := ids[p]) in masked and id}
        for finding, here in zip(unknown, tracking.find_all(unknown, files), strict=True):
            known[keys[finding.id]] = here.status == "open"
        result[revision] = {id for id, key in keys.items() if known[key]}
    return result


@blocking
def open_elsewhere(git: Git, findings: Sequence[TrackedFinding]) -> dict[str, int]:
    """How many of these findings are open on each other local branch that has any."""
    refs = git.text("for-each-ref", "--format=%(HEAD)%(refname)", "refs/heads").split("\n")
    others = [ref.strip() for ref in refs if ref and not ref.startswith("*")]
    found = _open_in(git, others, findings)
    return {ref.removeprefix("refs/heads/"): len(ids) for ref, ids in found.items() if ids}
