"""Following a finding's code into another file, and not into a file that only looks like it."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from codexd.findings.anchors import has_neighbours
from codexd.findings.evidence import Versions
from codexd.findings.tracking import TrackedFinding
from codexd.offload import blocking, heavy
from codexd.project.files import ProjectFiles

_MAX_CANDIDATES = 300
_PATTERNS_AT_ONCE = 100
_SAME_FILE = 0.5
CUT_SHORT = (
    "The search for code that has moved reached its limit, so a finding that "
    "`codexd findings --status absent` lists may still be here, in another file"
)


class _Holder(NamedTuple):
    """A file that has a finding's code. `likeness` is how much it is like the finding's own."""

    likeness: float
    has_neighbours: bool


@blocking
def twins(files: ProjectFiles, findings: Sequence[TrackedFinding]) -> list[list[str]]:
    """For each finding, the other files that have the same code."""
    holders = _holders(findings, _candidates(files, findings)[0])
    return [
        [path for path in held if path not in f.paths]
        for f, held in zip(findings, holders, strict=True)
    ]


@blocking
def new_homes(
    files: ProjectFiles, lost: Sequence[TrackedFinding], among: Sequence[str] = ()
) -> dict[str, str]:
    """The file that each finding's code has moved to, by id. `among` narrows the search."""
    homes, prefix = {}, files.checkout.prefix
    texts, is_cut = _candidates(files, lost, among)
    for finding, holders in zip(lost, _holders(lost, texts), strict=True):
        fresh = {
            path: held.likeness
            for path, held in holders.items()
            if path not in (*finding.paths, *finding.twins)
            # The same line alone may have been written anew, and then needs a review of its own.
            and (held.has_neighbours or held.likeness >= _SAME_FILE)
        }
        if not fresh:
            continue
        name = os.path.basename(finding.file)
        best = max(sorted(fresh), key=lambda path: (fresh[path], os.path.basename(path) == name))
        # If twins have gone too, the files that appeared may be just those, under new names.
        inside = [twin[len(prefix) :] for twin in finding.twins if twin.startswith(prefix)]
        moved_twins = len(inside) - len(files.tree.entries(inside))
        is_its_file = fresh[best] == 1 and os.path.basename(best) == name
        if len(fresh) > moved_twins or is_its_file:
            homes[finding.id] = best
    if is_cut and len(homes) < len(lost):
        files.cut_short.add(CUT_SHORT)
    return homes


def _candidates(
    files: ProjectFiles, findings: Sequence[TrackedFinding], among: Sequence[str] = ()
) -> tuple[dict[str, str], bool]:
    """The files that have a finding's words in a row, and whether there were too many to read."""
    wanted = sorted({anchor.words for f in findings for anchor in f.anchors[:1] if anchor.words})
    paths: set[str] = set()
    for start in range(0, len(wanted), _PATTERNS_AT_ONCE):
        rows = (
            re.sub(" ", "[^A-Za-z0-9_]+", words)
            for words in wanted[start : start + _PATTERNS_AT_ONCE]
        )
        paths.update(files.tree.grep("-l", "-E", "-e", "|".join(rows), paths=among))
    # Code that is this common can only be told apart by the name of its file.
    if is_cut := len(paths) > _MAX_CANDIDATES:
        names = {os.path.basename(finding.file) for finding in findings}
        paths = {path for path in paths if os.path.basename(path) in names}
    prefix = files.checkout.prefix
    if len(findings) == 1:
        paths -= {path.removeprefix(prefix) for path in findings[0].paths}
    return {prefix + path: text for path, text in files.texts(paths).items()}, is_cut


@heavy
def _holders(
    findings: Sequence[TrackedFinding], texts: Mapping[str, str]
) -> list[dict[str, _Holder]]:
    """For each finding, the files that have its code."""
    files, found = Versions(texts), []
    for finding in findings:
        sketch, holders = set(finding.sketch), {}
        for anchor in finding.anchors[:1]:
            for path in texts:
                if place := files.index(path).follow(anchor, beyond_doubt=True):
                    other = set(files.sketch(path))
                    likeness = len(sketch & other) / max(len(sketch | other), 1)
                    holders[path] = _Holder(likeness, has_neighbours(anchor, place))
        found.append(holders)
    return found
