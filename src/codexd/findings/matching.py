"""Whether a reported problem is one that the ledger already has. It is pure."""

import re
from collections.abc import Sequence

from codexd.findings.anchors import spelt_out
from codexd.protocol.findings import Finding, rank

NEW = "new"
"""A report has this id if the reviewer said that it is none of the known findings."""

_ALIKE = 0.6
_RELATED = 0.15


def match(reported: Sequence[Finding], known: Sequence[Finding]) -> dict[int, str]:
    """The id that each report continues, by its index. No finding is continued twice."""
    scored = (
        (score, index, finding.id)
        for index, report in enumerate(reported)
        for finding in known
        if (score := _score(report, finding)) and not _is_about_its_twin(report, finding, known)
    )
    matched: dict[int, str] = {}
    taken: set[str] = set()
    for _, index, id in sorted(scored, reverse=True):
        if index not in matched and id not in taken:
            matched[index] = id
            taken.add(id)
    return matched


def _is_about_its_twin(report: Finding, gone: Finding, known: Sequence[Finding]) -> bool:
    """Of two equal lines one was mended, and the report is on the other, which has a finding."""
    return gone.stale and any(
        not other.stale
        and other.file == report.file
        and other.line <= report.line <= other.line_end
        and other.quote
        and spelt_out(other.quote, gone.quote) == spelt_out(gone.quote, other.quote)
        for other in known
    )


def _score(new: Finding, known: Finding) -> float:
    """Two different problems score 0. Taking them for one would silence the new one."""
    if new.id == known.id:
        return 10
    in_place = new.anchored and known.anchored and not known.stale
    if new.file != known.file or (
        in_place and (new.line > known.line_end or new.line_end < known.line)
    ):
        return 0
    titles = _likeness(new.title, known.title)
    quotes = spelt_out(new.quote, known.quote), spelt_out(known.quote, new.quote)
    shorter, longer = sorted(quotes, key=len)
    same_code = bool(shorter) and (shorter in longer if in_place else shorter == longer)
    if titles >= _ALIKE:
        # A title alone is a weak sign, which may neither overrule the reviewer nor dismiss.
        is_adrift = (known.stale or not known.anchored) and known.status != "dismissed"
        is_possible = same_code or in_place or (is_adrift and new.id != NEW)
        return titles + 2 * same_code if is_possible else 0
    if not same_code or rank(new.severity) < rank(known.severity):
        return 0
    wording = _likeness(f"{new.title} {new.body}", f"{known.title} {known.body}", shortest=4)
    return 0 if new.id == NEW and (wording < _RELATED or shorter != longer) else 1 + wording


def _likeness(one: str, other: str, shortest: int = 1) -> float:
    ours, theirs = (set(re.findall(rf"\w{{{shortest},}}", text.lower())) for text in (one, other))
    return len(ours & theirs) / max(len(ours | theirs), 1)
