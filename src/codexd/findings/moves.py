"""Following a finding's code into another file: one that git says it is, or that has gained it."""

from collections.abc import Iterable, Mapping, Sequence

from codexd.findings.anchors import has_neighbours
from codexd.findings.evidence import Versions
from codexd.findings.tracking import TrackedFinding
from codexd.offload import blocking, heavy
from codexd.scope.files import ProjectFiles

_MAX_FILES = 500


@blocking
def between(old: ProjectFiles, new: ProjectFiles, lost: Sequence[TrackedFinding]) -> dict[str, str]:
    """The file that each finding has moved to from one snapshot to another, by id.

    A finding that is not found stays absent, and a check puts it to a reviewer.
    """
    prefix, changes = new.checkout.prefix, new.tree.differences_from(old.tree)
    renamed = {prefix + c.old_path: prefix + c.path for c in changes if c.moved_from}
    homes = {f.id: renamed[path] for f in lost for path in f.paths if path in renamed}
    changed = {prefix + change.path for change in changes}
    if rest := [f for f in lost if f.id not in homes and not changed.isdisjoint(f.paths)]:
        written = [change.path for change in changes if change.new and change.new != change.old]
        before, after = (
            {prefix + path: text for path, text in side.texts(written[:_MAX_FILES]).items()}
            for side in (old, new)
        )
        homes |= _new_homes(rest, before, after)
    return homes


@heavy
def _new_homes(
    lost: Sequence[TrackedFinding], before: Mapping[str, str], after: Mapping[str, str]
) -> dict[str, str]:
    old, new = Versions(before), Versions(after)
    return {finding.id: home for finding in lost if (home := new_home(finding, old, new, after))}


def new_home(
    finding: TrackedFinding, before: Versions, after: Versions, paths: Iterable[str]
) -> str | None:
    """The file that has gained a finding's code, with a line that stood next to it."""
    for anchor in finding.anchors[:1]:
        words = anchor.words.split()
        for path in paths:
            if path in finding.paths or not all(word in after.texts[path] for word in words):
                continue
            place = after.index(path).follow(anchor, beyond_doubt=True)
            earlier = before.index(path).follow(anchor, beyond_doubt=True)
            if place and has_neighbours(anchor, place) and not earlier:
                return path
    return None
