"""Which findings are open on the branches that are not checked out."""

from collections.abc import Sequence

from codexd.changes import traits
from codexd.findings import tracking
from codexd.findings.tracking import TrackedFinding
from codexd.offload import blocking
from codexd.scope.files import mask
from codexd.worktree.git import Git
from codexd.worktree.tree import Tree, blob_texts


@blocking
def open_on_others(git: Git, findings: Sequence[TrackedFinding]) -> dict[str, list[str]]:
    """The ids that are open on each other local branch. `git` runs at the top of the checkout."""
    refs = git.text("for-each-ref", "--format=%(HEAD)%(refname)", "refs/heads").split("\n")
    revisions = [ref.strip() for ref in refs if ref and not ref.startswith("*")]
    paths = {path for finding in findings for path in finding.files}
    found = git.objects(f"{revision}:{path}" for revision in revisions for path in paths)
    blobs = {name: id for name, (id, _, _) in found.items()}
    texts = blob_texts(git, blobs.items())
    masked = {id: mask(text) for id, text in texts.items()}
    result: dict[str, list[str]] = {}
    # Most branches have the same version of a file, which is then checked once.
    known: dict[tuple[str | None, ...], bool] = {}
    for revision in revisions:
        ids = {path: blobs.get(f"{revision}:{path}") for path in paths}
        of_traits = traits.in_tree(Tree(git, revision), paths)
        ids, masked = ids | of_traits, masked | {text: text for text in of_traits.values()}
        keys = {f.id: (f.id, *(ids[path] for path in sorted(f.files))) for f in findings}
        unknown = [finding for finding in findings if keys[finding.id] not in known]
        files = {p: masked[id] for f in unknown for p in f.files if (id := ids[p]) in masked and id}
        for finding, here in zip(unknown, tracking.find_all(unknown, files), strict=True):
            known[keys[finding.id]] = here.status == "open"
        if there := sorted(id for id, key in keys.items() if known[key]):
            result[revision.removeprefix("refs/heads/")] = there
    return result
