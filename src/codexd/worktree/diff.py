"""Line differences, and merging one edit into another text."""

import bisect
import difflib
from collections import Counter
from typing import NamedTuple

from codexd.offload import blocking, heavy

# difflib is quadratic or worse, so it only sees what is left between unique lines.
_SMALL = 10_000
_MAX_DEPTH = 8
# Past this much of it, what is left is shown as replaced whole, which hides nothing.
_DIFFLIB_BUDGET = 2_000_000


class Hunk(NamedTuple):
    """One run of changed lines: `old[old_start:old_end]` became `new[new_start:new_end]`."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


@blocking
def hunks(old: list[str], new: list[str]) -> list[Hunk]:
    """Find the lines that differ, by a patience diff: unique lines hold the sides in step."""
    found: list[Hunk] = []
    spans, budget = [(0, len(old), 0, len(new), 0)], _DIFFLIB_BUDGET
    while spans:
        a, a_end, b, b_end, depth = spans.pop()
        while a < a_end and b < b_end and old[a] == new[b]:
            a, b = a + 1, b + 1
        while a < a_end and b < b_end and old[a_end - 1] == new[b_end - 1]:
            a_end, b_end = a_end - 1, b_end - 1
        if a == a_end and b == b_end:
            continue
        left, right = old[a:a_end], new[b:b_end]
        if not (left and right) or len(left) == len(right) == 1:
            found.append(Hunk(a, a_end, b, b_end))
            continue
        small = len(left) * len(right) <= min(_SMALL, budget)
        if depth < _MAX_DEPTH and (pairs := _pairs(left, right, repeats=not small)):
            starts = [(a, b), *((a + i + 1, b + j + 1) for i, j in pairs)]
            ends = [*((a + i, b + j) for i, j in pairs), (a_end, b_end)]
            gaps = (gap for gap in zip(starts, ends, strict=True) if gap[0] != gap[1])
            spans += [(i, k, j, m, depth + 1) for (i, j), (k, m) in gaps]
        elif small:
            budget -= len(left) * len(right)
            steps = difflib.SequenceMatcher(None, left, right, autojunk=False).get_opcodes()
            found += [Hunk(a + i, a + k, b + j, b + m) for op, i, k, j, m in steps if op != "equal"]
        elif len(left) == len(right):
            differing = (i for i in range(len(left)) if left[i] != right[i])
            found += [Hunk(a + i, a + i + 1, b + i, b + i + 1) for i in differing]
        else:
            found.append(Hunk(a, a_end, b, b_end))
    return sorted(found)


def _pairs(old: list[str], new: list[str], *, repeats: bool) -> list[tuple[int, int]]:
    """The longest run, in order on both sides, of lines that each side has once.

    With `repeats`, and no such lines, those that each side has equally often are used instead.
    """
    in_old, in_new = Counter(old), Counter(new)
    alike = {line for line, times in in_old.items() if in_new[line] == times}
    chosen = {line for line in alike if in_old[line] == 1} or (alike if repeats else set())
    places: dict[str, list[int]] = {line: [] for line in chosen}
    for j in reversed(range(len(new))):
        if new[j] in chosen:
            places[new[j]].append(j)
    pairs = [(i, places[line].pop()) for i, line in enumerate(old) if line in chosen]
    tails: list[int] = []
    previous: list[int] = []
    for index, (_, j) in enumerate(pairs):
        length = bisect.bisect(tails, j, key=lambda tail: pairs[tail][1])
        previous.append(tails[length - 1] if length else -1)
        tails[length : length + 1] = [index]
    run, index = [], tails[-1] if tails else -1
    while index >= 0:
        run.append(pairs[index])
        index = previous[index]
    return run[::-1]


@heavy
def merge(text: str, before: str, after: str) -> str:
    """Apply the edit from `before` to `after` to `text`, except where `text` has its own."""
    if before == after:
        return text
    if text == before:
        return after
    base, ours, theirs = before.split("\n"), text.split("\n"), after.split("\n")
    own = hunks(base, ours)
    merged: list[str] = []
    index = shift = copied = 0
    for hunk in hunks(base, theirs):
        while index < len(own) and _precedes(own[index], hunk):
            shift = own[index].new_end - own[index].old_end
            index += 1
        if index < len(own) and not _precedes(hunk, own[index]):
            continue
        merged += ours[copied : hunk.old_start + shift] + theirs[hunk.new_start : hunk.new_end]
        copied = hunk.old_end + shift
    return "\n".join(merged + ours[copied:])


def _precedes(one: Hunk, other: Hunk) -> bool:
    return one.old_end <= other.old_start and one.old_start < other.old_start


def likeness(one: str, other: str) -> float:
    """The share of their distinct lines that two texts have in common."""
    ours, theirs = (set(text.split("\n")) - {""} for text in (one, other))
    return len(ours & theirs) / max(len(ours), len(theirs), 1)


def distance(one: str, other: str) -> int:
    """How many characters are in lines that only one of two texts has. It is quick to work out."""
    ours, theirs = Counter(one.split("\n")), Counter(other.split("\n"))
    return sum((len(line) + 1) * n for line, n in ((ours - theirs) + (theirs - ours)).items())
