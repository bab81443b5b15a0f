"""Decides which findings of the two sides are the same problem, and records that on both."""

import re
from collections.abc import Sequence

from codexd.protocol.debate import Point
from codexd.protocol.findings import rank

_NEARBY = 3


def propose(points: Sequence[Point], new: Sequence[Point]) -> None:
    """Match one side's new findings with the other side's, by category and place.

    A wrong match is a false agreement. So findings that merely lie near each other must also share
    a word of their titles, and so must a finding's second match.
    """
    pairs = [
        (gap, ours, theirs)
        for ours in new
        for theirs in points
        if theirs.author != ours.author
        and theirs.category == ours.category
        and not theirs.withdrawn
        and theirs.answer != "dispute"
        and (gap := _gap(ours, theirs)) is not None
    ]
    pairs.sort(key=lambda pair: (pair[0], -_shared_words(pair[1], pair[2])))
    # They are matched one to one first, so that two problems on one line stay two.
    for gap, ours, theirs in pairs:
        if not (ours.matches or theirs.matches) and (
            _shared_words(ours, theirs) or _coincide(ours, theirs, gap)
        ):
            _link(ours, theirs)
    for gap, ours, theirs in pairs:
        if not gap and _shared_words(ours, theirs) and not (ours.matches and theirs.matches):
            _link(ours, theirs)


def assign(points: Sequence[Point], point: Point, counterparts: Sequence[Point]) -> None:
    """Give a finding exactly these matches."""
    for other in points:
        other.matches = [id for id in other.matches if id != point.id]
    point.matches = []
    for other in counterparts:
        _link(point, other)


def groups(points: Sequence[Point]) -> list[list[Point]]:
    """Group the findings that matches connect. A withdrawn finding stands alone."""
    by_id = {point.id: point for point in points}
    found, seen = [], set()
    for first in points:
        if first.id in seen:
            continue
        seen.add(first.id)
        group = [first]
        for member in group:
            for id in () if member.withdrawn else member.matches:
                if id not in seen and not by_id[id].withdrawn:
                    seen.add(id)
                    group.append(by_id[id])
        found.append(sorted(group, key=lambda point: (point.author, len(point.id), point.id)))
    return found


def _link(one: Point, other: Point) -> None:
    if other.id not in one.matches:
        one.matches.append(other.id)
        other.matches.append(one.id)


def _coincide(one: Point, other: Point, gap: int) -> bool:
    """Whether two findings overlap, and start on the same line or have similar severities.

    A small remark on a whole function is not the grave problem on one of its lines.
    """
    return not gap and (
        one.line == other.line or abs(rank(one.severity) - rank(other.severity)) < 2
    )


def _gap(one: Point, other: Point) -> int | None:
    """Count the lines between two findings. Returns None if they are far apart.

    A finding with no line counts as nearby, and never as overlapping.
    """
    if one.file != other.file:
        return None
    if not (one.line and other.line):
        return _NEARBY
    gap = max(one.line - other.line_end, other.line - one.line_end, 0)
    return gap if gap <= _NEARBY else None


def _shared_words(one: Point, other: Point) -> int:
    first, second = (set(re.findall(r"\w{4,}", point.title.lower())) for point in (one, other))
    return len(first & second)
