"""How much a line that has one of a change's names would tell its reviewer."""

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from os.path import dirname, splitext
from typing import Literal, NamedTuple

from codexd.review import syntax
from codexd.review.subjects import ChangedFile, ChangedName

_MAX_HITS = 300
"""Of a more common name, only this many lines are read: those in the nearest files."""
_MAX_HOMES = 8
_STRETCH = 20
_FEW = 10

_ASIDE = re.compile(
    r"(?:^|[/_.-])(?:tests?|testing|specs?|examples?|samples|fixtures|bench\w*|docs?|vendor"
    r"|third_party|playground)[/_.-]|Tests?\.\w+$"
)
_COMMENT = re.compile(r"\s*(?://|/\*|\*(?:\s|/|$)|#(?!\s*(?:define|include|if|elif)|\[)|--\s)")
_ASSIGNS = re.compile(r"""["'\]]*\s*(?:(?:[-+|&:]|\|\|)?=(?![=>])|\+\+|--|: )""")

_Role = Literal["definition", "use", "assignment", "import"]


class Hit(NamedTuple):
    path: str
    line: int
    text: str


class Place(NamedTuple):
    score: float
    path: str
    line: int
    name: str
    is_definition: bool
    is_orphan: bool
    """It uses a name that the change removed."""


def of(
    subject: ChangedName, found: Sequence[Hit] | None, changed: Mapping[str, ChangedFile]
) -> Iterator[Place]:
    """Score each line that has a name. `found` is None if other files were not searched."""
    homes = sorted(subject.homes)
    is_plain = not (syntax.is_compound(subject.name) or subject.is_module)

    # Files of one kind in one folder are all equally near to any other.
    distinct = list({(dirname(home), splitext(home)[1]): home for home in homes}.values())

    @cache
    def nearness(path: str) -> float:
        nearest = [path] if path in subject.homes else distinct[:_MAX_HOMES]
        return max(_nearness(home, path, is_plain) for home in nearest)

    hits = found or [
        Hit(path, index + 1, changed[path].outline.lines[index][: syntax.LONG_LINE])
        for path in homes
        for index in changed[path].places(subject.name)
    ]
    crowding = max(len(hits) / _MAX_HITS, 1)
    if crowding > 1:
        hits = heapq.nlargest(_MAX_HITS, hits, key=lambda hit: nearness(hit.path))
    roles = [(hit, role) for hit in hits if (role := _role(subject, hit, changed))]
    definers = {hit.path for hit, role in roles if role == "definition"}
    # A name that moved, or that many files define, still has a meaning.
    lives_on = len(definers) > 1 or any(path in changed for path in definers)
    is_gone = subject.is_removed and (subject.is_module or not lives_on)
    weights = {
        "definition": subject.definition,
        "assignment": subject.assignment,
        "use": subject.use,
        "import": subject.imports,
    }
    # The lines of a role share its weight, so a name that is everywhere points at nothing much.
    totals: defaultdict[_Role, float] = defaultdict(float)
    for hit, role in roles:
        totals[role] += nearness(hit.path)
    in_file = Counter((hit.path, role) for hit, role in roles)
    languages = {syntax.language_of(home).name for home in homes}
    for hit, role in roles:
        is_definition = role == "definition"
        rivals = max(totals[role], 0.3) * crowding
        score = weights[role] * nearness(hit.path) / rivals ** (0.9 if is_definition else 0.6)
        score /= in_file[hit.path, role] ** 0.15
        has_its_own = hit.path in definers and hit.path not in subject.homes
        is_unsure = found is None and not subject.is_private
        if has_its_own if subject.defined_in else is_unsure:
            score /= 2
        language = syntax.language_of(hit.path)
        can_call = language.name in languages or not (is_plain or language is syntax.PROSE)
        # An everyday word on many lines is mostly somebody else's variable.
        is_telling = not is_plain or len(roles) <= _FEW or f"{subject.name}(" in hit.text
        is_orphan = is_gone and can_call and is_telling and not (is_definition or has_its_own)
        yield Place(score, hit.path, hit.line, subject.name, is_definition, is_orphan)


def pooled(places: Sequence[Place]) -> Iterator[Place]:
    """A stretch of code that has several of the names matters more than one that has one."""
    stretches: defaultdict[tuple[str, int], dict[str, float]] = defaultdict(dict)
    for place in places:
        best = stretches[place.path, place.line // _STRETCH]
        best[place.name] = max(best.get(place.name, 0), place.score)
    totals = {stretch: sum(best.values()) for stretch, best in stretches.items()}
    for place in places:
        stretch = place.path, place.line // _STRETCH
        support = totals[stretch] - stretches[stretch][place.name]
        yield place._replace(score=place.score + min(support / 2, 2 * place.score))


def _nearness(home: str, path: str, is_plain: bool) -> float:
    """How likely a name in `path` is to mean the same as in `home`, and to matter."""
    if path == home:
        return 1
    ours, theirs = home.split("/")[:-1], path.split("/")[:-1]
    shared = sum(ours[: depth + 1] == theirs[: depth + 1] for depth in range(len(ours)))
    nearness = 0.8 if ours == theirs else 0.3 + 0.4 * shared / max(len(ours), len(theirs))
    if is_plain:
        nearness *= nearness / 2
    if _ASIDE.search(path) and not _ASIDE.search(home):
        nearness /= 4
    language, own = syntax.language_of(path), syntax.language_of(home)
    if language.name != own.name and own.name != "data":
        nearness *= 0.02 if language is syntax.PROSE else 0.1
    return nearness


def _role(subject: ChangedName, hit: Hit, changed: Mapping[str, ChangedFile]) -> _Role | None:
    name, text, language = subject.name, hit.text, syntax.language_of(hit.path)
    if _COMMENT.match(text):
        return None
    file = changed.get(hit.path)
    outline = file.outline if file and hit.line <= len(file.outline.lines) else None
    if outline.is_import(hit.line - 1) if outline else syntax.is_import(text):
        return "import"
    if subject.is_module:
        word = re.escape(name)
        as_module = rf"/{word}\b|(?<![\w.]){word}(?:\.\w|::)|\b(?:mod|new|extends) {word}\b"
        return "use" if name[0].isupper() or re.search(as_module, text) else None
    code = outline.code[hit.line - 1] if outline else syntax.code_of(text, language)
    # In a string, only a key or an interpolation counts.
    if name not in code and not any(mark + name in text for mark in "\"'`${"):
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
