"""The map: where the names that a change touches are defined and used, beyond what is shown."""

import heapq
import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from os.path import commonprefix
from typing import Literal, NamedTuple, Protocol

from codexd.review import subjects, syntax
from codexd.review.change import FileChange
from codexd.review.subjects import ChangedFile, Subject

_MAX_WORDS = 40
_MAX_HITS = 200_000
_MAX_HITS_OF_NAME = 300
_MAX_USERS = 20
"""How many remaining users of one removed name are listed."""
_LEAST_BYTES, _BYTES_A_LINE, _MOST_BYTES = 900, 60, 4000
_LEAST_SCORE = 0.02
_SAME_PLACE = 10
"""Whoever reads a line also sees those this close to it."""

_TEST = re.compile(
    r"(?:^|[/_.-])(?:tests?|testing|specs?|examples?|samples|fixtures|bench\w*|docs?|vendor"
    r"|third_party|playground)[/_.-]|Tests?\.\w+$"
)
_COMMENT = re.compile(r"\s*(?://|/\*|\*(?:\s|/|$)|#(?!\s*(?:define|include|if|elif)|\[)|--\s)")
_ASSIGNS = re.compile(r"""["'\]]*\s*(?:(?:[-+|&:]|\|\|)?=(?![=>])|\+\+|--|: )""")

_Role = Literal["definition", "use", "assignment", "import"]


class Lookup(Protocol):
    """The files in scope, as they are after the change."""

    def lines_with(self, words: Sequence[str]) -> Iterable[tuple[str, int, str]]:
        """Path, number and text of each line that has one of `words`, whole and in that case.

        The text is not masked, so it may rank a place but must never be sent.
        """

    def text_of(self, path: str) -> str | None:
        """A file's masked text."""


class _Hit(NamedTuple):
    path: str
    line: int
    text: str


class _Place(NamedTuple):
    score: float
    path: str
    line: int
    name: str
    is_definition: bool
    is_orphan: bool
    """It uses a name that the change removed."""


def describe(changes: Sequence[FileChange], files: Lookup, quotes: Sequence[str] = ()) -> str:
    """The map, or "" if there is nothing to point at. `quotes` are those of earlier findings."""
    changed = {change.path: ChangedFile(change) for change in changes}
    wanted = subjects.find(list(changed.values()), quotes)
    elsewhere = _search(subjects.worth_searching(wanted, _MAX_WORDS), files)
    places = [
        place
        for subject in wanted
        for place in _places(subject, elsewhere.get(subject.name), changed)
    ]
    lines = sum(
        hunk.old_end - hunk.old_start + hunk.new_end - hunk.new_start
        for change in changes
        for hunk in change.hunks
    )
    budget = min(_LEAST_BYTES + _BYTES_A_LINE * lines, _MOST_BYTES)
    orphans = [place for place in places if place.is_orphan]
    users = _choose(_first_users(orphans), budget * 2 // 3, apart=0)
    first = _rows(users)
    if users:
        more = f" ({len(users)} places of {len(orphans)} or more)" * (len(users) < len(orphans))
        first.insert(0, f"Removed, but still used{more}:")
    others = [
        place
        for place in places
        if not place.is_orphan
        and not (place.path in changed and place.line - 1 in changed[place.path].shown)
    ]
    rest = _rows(_choose(_pooled(others), budget - sum(map(len, first)), _SAME_PLACE))
    return "\n".join(first + ["Other names:"] * bool(first and rest) + rest)


def _search(wanted: Sequence[Subject], files: Lookup) -> dict[str, list[_Hit]]:
    hits: dict[str, list[_Hit]] = {subject.name: [] for subject in wanted}
    if hits:
        longest_first = sorted(hits, key=len, reverse=True)
        pattern = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, longest_first))})(?!\w)")
        for path, line, text in islice(files.lines_with(list(hits)), _MAX_HITS):
            hit = _Hit(path, line, text[: syntax.LONG_LINE])
            for name in set(pattern.findall(hit.text)):
                hits[name].append(hit)
    return hits


def _places(
    subject: Subject, found: list[_Hit] | None, changed: dict[str, ChangedFile]
) -> Iterator[_Place]:
    """Score each line that has a name. `found` is None if other files were not searched."""
    homes = sorted(subject.homes)[:8]
    nearness = cache(lambda path: max(_nearness(home, path) for home in homes))
    hits = found or [
        _Hit(path, index + 1, changed[path].outline.lines[index][: syntax.LONG_LINE])
        for path in sorted(subject.homes)
        for index in changed[path].places.get(subject.name, ())
    ]
    crowding = max(len(hits) / _MAX_HITS_OF_NAME, 1)
    if crowding > 1:
        hits = heapq.nlargest(_MAX_HITS_OF_NAME, hits, key=lambda hit: nearness(hit.path))
    roles = [(hit, role) for hit in hits if (role := _role(subject, hit, changed))]
    definers = {hit.path for hit, role in roles if role == "definition"}
    is_gone = subject.is_removed and (
        subject.is_module or not (definers and (definers & changed.keys() or len(definers) > 1))
    )
    # Each role has one vote to share, so a name that is everywhere points at nothing much.
    totals: Counter[_Role] = Counter()
    for hit, role in roles:
        totals[role] += nearness(hit.path)
    in_file = Counter((hit.path, role) for hit, role in roles)
    for hit, role in roles:
        is_definition = role == "definition"
        weight = {
            "definition": subject.definition,
            "assignment": subject.assignment,
            "use": subject.use,
            "import": subject.use * subject.is_removed,
        }[role]
        has_its_own = hit.path in definers and hit.path not in subject.homes
        if has_its_own and subject.defined_in:
            weight *= 0.5
        rivals = max(totals[role], 0.3) * crowding
        score = weight * nearness(hit.path) / rivals ** (0.9 if is_definition else 0.6)
        score /= in_file[hit.path, role] ** 0.15
        if found is None and not subject.is_private and not subject.defined_in:
            score *= 0.5
        is_orphan = is_gone and not is_definition and not has_its_own and nearness(hit.path) > 0.02
        yield _Place(score, hit.path, hit.line, subject.name, is_definition, is_orphan)


def _nearness(home: str, path: str) -> float:
    """How likely a name in `path` is to mean the same as in `home`, and to matter."""
    if path == home:
        return 1
    ours, theirs = home.split("/")[:-1], path.split("/")[:-1]
    shared = len(commonprefix([ours, theirs]))
    nearness = 0.8 if ours == theirs else 0.3 + 0.4 * shared / max(len(ours), len(theirs))
    if _TEST.search(path) and not _TEST.search(home):
        nearness *= 0.25
    language, own = syntax.language_of(path), syntax.language_of(home)
    if language.name != own.name and own.name != "data":
        nearness *= 0.02 if language is syntax.PROSE else 0.1
    return nearness


def _role(subject: Subject, hit: _Hit, changed: dict[str, ChangedFile]) -> _Role | None:
    name, text, language = subject.name, hit.text, syntax.language_of(hit.path)
    if _COMMENT.match(text):
        return None
    file = changed.get(hit.path)
    outline = file.outline if file and hit.line <= len(file.outline.lines) else None
    if outline.is_import(hit.line - 1) if outline else syntax.is_import(text):
        return "import"
    if subject.is_module:
        as_module = rf"/{re.escape(name)}\b|(?<![\w.]){re.escape(name)}(?:\.\w|::)|mod \w+;"
        return "use" if re.search(as_module, text) else None
    code = outline.code[hit.line - 1] if outline else syntax.code_of(text, language)
    if name not in code and not re.search(rf"""["'`${{]{name}\b""", text):
        return None
    if outline:
        is_defined = outline.defines(hit.line - 1) == name
    else:
        is_defined = name in (syntax.function_name(code, language), syntax.type_name(code)) or (
            (not text[0].isspace() or name.isupper()) and syntax.value_name(code) == name
        )
    if is_defined:
        return "definition"
    return "assignment" if _ASSIGNS.match(text.partition(name)[2]) else "use"


def _first_users(orphans: Iterable[_Place]) -> Iterator[_Place]:
    """Each file's first use of a name ranks before any second one, so that many files are named."""
    in_file: Counter[tuple[str, str]] = Counter()
    by_name: defaultdict[str, list[_Place]] = defaultdict(list)
    for place in orphans:
        by_name[place.name].append(
            place._replace(
                score=place.score + _LEAST_SCORE + 10 / (1 + in_file[place.path, place.name])
            )
        )
        in_file[place.path, place.name] += 1
    for places in by_name.values():
        yield from heapq.nlargest(_MAX_USERS, places)


def _pooled(places: Sequence[_Place]) -> Iterator[_Place]:
    """A stretch of code that has several of the names matters more than one that has one."""
    stretches: defaultdict[tuple[str, int], dict[str, float]] = defaultdict(dict)
    for place in places:
        best = stretches[place.path, place.line // (2 * _SAME_PLACE)]
        best[place.name] = max(best.get(place.name, 0), place.score)
    for place in places:
        best = stretches[place.path, place.line // (2 * _SAME_PLACE)]
        support = math.fsum(best.values()) - best[place.name]
        yield place._replace(score=place.score + min(support / 2, 2 * place.score))


def _choose(places: Iterable[_Place], budget: int, apart: int) -> list[_Place]:
    """The best places that fit, none of them within `apart` lines of a better one."""
    chosen: list[_Place] = []
    lines: defaultdict[str, list[int]] = defaultdict(list)
    named: set[tuple[str, str]] = set()
    for place in sorted(places, key=lambda place: (-place.score, place.path, place.line)):
        if place.score < _LEAST_SCORE:
            break
        reach = min(apart, 1) if place.is_definition else apart
        if any(abs(place.line - line) < reach for line in lines[place.path]):
            continue
        cost = len(str(place.line)) + 1 + place.is_definition
        cost += 0 if lines[place.path] else len(place.path.encode()) + 1
        cost += 0 if (place.path, place.name) in named else len(place.name) + 2
        if cost <= budget:
            budget -= cost
            chosen.append(place)
            lines[place.path].append(place.line)
            named.add((place.path, place.name))
    return chosen


def _rows(places: Iterable[_Place]) -> list[str]:
    """A row for each file, since paths are the bulk of a map. The best come first."""
    files: defaultdict[str, defaultdict[str, list[_Place]]] = defaultdict(lambda: defaultdict(list))
    for place in places:
        files[place.path][place.name].append(place)
    rows = []
    for path, names in files.items():
        entries = (
            " ".join(
                [name, *(f"{p.line}{'*' * p.is_definition}" for p in sorted(found, key=_line))]
            )
            for name, found in names.items()
        )
        rows.append(f"{path if path.isprintable() else json.dumps(path)}: {', '.join(entries)}")
    return rows


def _line(place: _Place) -> int:
    return place.line
