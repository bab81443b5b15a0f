"""The map: where the names that a change touches are defined and used, beyond what is shown."""

import heapq
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from codexd.offload import heavy
from codexd.project.change import FileChange
from codexd.project.words import FirstMentions
from codexd.review import places, subjects, syntax
from codexd.review.packing import Part, changes_in
from codexd.review.places import Hit, Place
from codexd.review.subjects import ChangedFile, ChangedName

_WORDS_A_SEARCH = 40
_LEAST_BYTES, _BYTES_A_LINE, _MOST_BYTES = 200, 150, 4000
_ORPHANS_BYTES = 2000
_ORPHANS_A_NAME = 30
_LEAST_SCORE = 0.02
_SAME_PLACE = 10
"""Whoever reads a line also sees those this close to it."""
_CUT = "These names are on too many lines to search them all, so other uses may be missing."


class Lookup(Protocol):
    """The files in scope, as they are after the change."""

    def lines_with(self, words: Sequence[str]) -> Iterable[tuple[str, int, str]]:
        """Path, number and text of each line that has one of `words`, whole and in that case.

        The text is not masked, so it may rank a place but must never be sent.
        """


@heavy
def describe(parts: Sequence[Part], files: Lookup, quotes: Sequence[str] = ()) -> str:
    """The map, or "" if there is nothing to point at. `quotes` are those of earlier findings.

    Each row is `path: name 12* 40, other 7`, where `*` marks a definition.
    """
    changes = changes_in(parts)
    changed = {change.path: ChangedFile(change) for change in changes}
    for part in parts:
        changed[part.change.path].add_view(part.view)
    wanted = subjects.find(list(changed.values()), quotes)
    hits, is_cut = _search(subjects.worth_searching(wanted), files)
    found = [place for s in wanted for place in places.of(s, hits.get(s.name), changed)]

    orphans = [place for place in found if place.is_orphan]
    listed = _choose(_spread(orphans), _ORPHANS_BYTES, apart=0)
    first = _rows(listed)
    if listed:
        some = f" ({len(listed)} of at least {len(orphans)})" if len(listed) < len(orphans) else ""
        first.insert(0, f"Removed, but still used{some}:")

    unseen = [
        place
        for place in found
        if not place.is_orphan
        and not (place.path in changed and place.line - 1 in changed[place.path].shown)
    ]
    budget = min(_budget(changes), _MOST_BYTES - sum(map(len, first)))
    rest = _rows(_choose(places.pooled(unseen), budget, _SAME_PLACE))
    rows = [*first, "Other names:", *rest] if first and rest else first + rest
    return "\n".join(rows + [_CUT] * is_cut)


def _budget(changes: Sequence[FileChange]) -> int:
    """The map grows with the change, so that a small edit stays a small request."""
    hunks = (hunk for change in changes for hunk in change.hunks)
    lines = sum(hunk.old_end - hunk.old_start + hunk.new_end - hunk.new_start for hunk in hunks)
    return _LEAST_BYTES + _BYTES_A_LINE * lines


def _search(wanted: Sequence[ChangedName], files: Lookup) -> tuple[dict[str, list[Hit]], bool]:
    """One search, or two if removed names would crowd out the others, and whether one was cut."""
    searches = 2 if sum(subject.is_removed for subject in wanted) > _WORDS_A_SEARCH // 2 else 1
    names = [subject.name for subject in wanted[: searches * _WORDS_A_SEARCH]]
    hits: dict[str, list[Hit]] = {name: [] for name in names}
    is_cut = False
    for start in range(0, len(names), _WORDS_A_SEARCH):
        words = names[start : start + _WORDS_A_SEARCH]
        choices = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
        pattern = re.compile(rf"(?<!\w)(?:{choices})(?!\w)")
        lines = files.lines_with(words)
        is_cut |= isinstance(lines, FirstMentions)
        for path, line, text in lines:
            hit = Hit(path, line, text[: syntax.LONG_LINE])
            for name in set(pattern.findall(hit.text)):
                hits[name].append(hit)
    return hits, is_cut


def _spread(orphans: Iterable[Place]) -> Iterator[Place]:
    """Each file's first use of a name ranks before any second one, so that many files are named."""
    in_file: Counter[tuple[str, str]] = Counter()
    by_name: defaultdict[str, list[Place]] = defaultdict(list)
    for place in orphans:
        in_file[place.path, place.name] += 1
        bonus = _LEAST_SCORE + 100 / in_file[place.path, place.name]
        by_name[place.name].append(place._replace(score=place.score + bonus))
    for users in by_name.values():
        yield from heapq.nlargest(_ORPHANS_A_NAME, users)


def _choose(candidates: Iterable[Place], budget: int, apart: int) -> list[Place]:
    """The best places that fit. A use within `apart` lines of a better place is left out."""
    chosen: list[Place] = []
    lines: defaultdict[str, list[int]] = defaultdict(list)
    named: set[tuple[str, str]] = set()
    worthy = (place for place in candidates if place.score >= _LEAST_SCORE)
    for place in sorted(worthy, key=lambda p: (-p.score, p.path, p.line, p.name)):
        cost = len(str(place.line)) + 1 + place.is_definition
        cost += 0 if lines[place.path] else len(place.path.encode()) + 1
        cost += 0 if (place.path, place.name) in named else len(place.name) + 2
        reach = min(apart, 1) if place.is_definition else apart
        if cost <= budget and all(abs(place.line - line) >= reach for line in lines[place.path]):
            budget -= cost
            chosen.append(place)
            lines[place.path].append(place.line)
            named.add((place.path, place.name))
    return chosen


def _rows(chosen: Iterable[Place]) -> list[str]:
    """A row for each file, since paths are the bulk of a map. The best come first."""
    files: defaultdict[str, dict[str, list[Place]]] = defaultdict(dict)
    for place in chosen:
        files[place.path].setdefault(place.name, []).append(place)
    return [
        f"{path if path.isprintable() else json.dumps(path)}: "
        + ", ".join(f"{name} {_numbers(found)}" for name, found in names.items())
        for path, names in files.items()
    ]


def _numbers(found: Iterable[Place]) -> str:
    in_order = sorted(found, key=lambda place: place.line)
    return " ".join(f"{place.line}{'*' * place.is_definition}" for place in in_order)
