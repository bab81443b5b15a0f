"""Whether a reported problem is one that the ledger already has. Pure."""

import re
from collections.abc import Sequence

from codexd.protocol.findings import Finding, Problem, rank
from codexd.review.anchors import squeeze
from codexd.review.answers import Placed

_ALIKE = 0.6


def match(reported: Sequence[Placed], known: Sequence[Finding]) -> dict[int, str]:
    """The id that each report continues, by its index. No finding is continued twice."""
    scored = (
        (score, index, finding.id)
        for index, placed in enumerate(reported)
        for finding in known
        if (score := _score(placed, finding))
    )
    matched: dict[int, str] = {}
    taken: set[str] = set()
    for _, index, id in sorted(scored, reverse=True):
        if index not in matched and id not in taken:
            matched[index] = id
            taken.add(id)
    return matched


def _score(placed: Placed, known: Finding) -> float:
    new = placed.problem
    if placed.repeats == known.id:
        return 10
    if new.anchored and known.anchored and not known.stale:
        if new.line > known.line_end or new.line_end < known.line:
            return 0
    elif not (new.quote and squeeze(new.quote) == squeeze(known.quote)):
        # The code is not the same, so only the wording can tell.
        likeness = _likeness(new, known)
        return likeness if likeness >= _ALIKE and (known.stale or not known.anchored) else 0
    likeness = _likeness(new, known)
    # A worse problem in other words is a second problem on the same line, not a rewording.
    if rank(new.severity) < rank(known.severity) and likeness < _ALIKE:
        return 0
    return 2 + likeness


def _likeness(one: Problem, other: Problem) -> float:
    ours, theirs = (set(re.findall(r"\w+", problem.title.lower())) for problem in (one, other))
    return len(ours & theirs) / max(len(ours | theirs), 1)
