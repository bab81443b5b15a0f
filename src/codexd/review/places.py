"""How much a line that has one of a change's names would tell its reviewer."""

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, get_args

from codexd.review import syntax
from codexd.review.outline import Outline
from codexd.review.subjects import ChangedName

_MAX_HITS, _MAX_HOMES = 300, 4
_TIED = 0.3
_HOME = 2
"""How near a changed file is to itself. No other file comes to 1."""
_FEW = 20
"""An everyday word on no more lines than this is likely to mean one thing."""

_ASIDE = re.compile(
    r"(?:^|[/_.-])(?:tests?|testing|specs?|examples?|samples|fixtures|bench\w*|docs?|vendor"
    r"|third_party|playground)[/_.-]|Tests?\.\w+$"
)
_COMMENT = re.compile(r"\s*(?:\*|--)\s")
_ASSIGNS = re.compile(r"""["'\]]*\s*(?:(?:[-+|&:]|\|\|)?=(?![=>])|\+\+|--|: )""")

Role = Literal["definition", "use", "assignment", "imports"]


class Hit(NamedTuple):
    """A line that has a name. It is judged alone, unless its file's outline is at hand."""

    path: str
    line: int
    text: str
    outline: Outline | None = None

    @classmethod
    def at(cls, path: str, outline: Outline, line: int) -> "Hit":
        return cls(path, line, outline.lines[line - 1][: syntax.LONG_LINE], outline)

    @property
    def code(self) -> str:
        """The line without its comments and the text of its strings."""
        if self.outline:
            return self.outline.code[self.line - 1]
        return syntax.code_of(self.text, syntax.language_of(self.path))


class Place(NamedTuple):
    score: float
    path: str
    line: int
    name: str
    is_definition: bool
    is_orphan: bool
    """Whether the line uses a name that the change removed."""


def ties(names: Iterable[ChangedName], hits: Mapping[str, Sequence[Hit]]) -> Mapping[str, float]:
    """How closely each file is tied to the change, going by the rare names that they share."""
    found = defaultdict[str, float](float)
    for paths in ({hit.path for hit in hits[s.name]} for s in names if not s.is_plain):
        for path in paths:
            found[path] += len(paths) ** -0.5
    return found


def of(subject: ChangedName, hits: Sequence[Hit], tied: Mapping[str, float]) -> Iterator[Place]:
    """Score the lines that are likely to mean the same by a name as the change does."""
    homes, crowding = sorted(subject.homes)[:_MAX_HOMES], max(len(hits) / _MAX_HITS, 1)
    near = {p: max(_nearness(home, p) for home in homes) for p in {hit.path for hit in hits}}
    near |= dict.fromkeys(subject.homes, _HOME)
    nearest = heapq.nlargest(_MAX_HITS, hits, key=lambda hit: near[hit.path])
    lines = [(hit, role) for hit in nearest if (role := role_of(subject, hit))]
    definers = {hit.path for hit, role in lines if role == "definition"}
    # A name that moved, or that many files define, still has a meaning.
    lives_on = len(definers) > 1 or any(h.outline and h.path in definers for h, _ in lines)
    is_gone = subject.is_removed and (subject.is_module or not lives_on)
    # A name that the project neither defines nor sets is a library's, and tells only if it is rare.
    is_known = definers or is_gone or subject.imports or any(r == "assignment" for _, r in lines)
    if not is_known and (subject.is_plain or len(hits) > _FEW):
        return
    is_own = subject.is_removed or not definers.isdisjoint(subject.homes)

    def is_telling(hit: Hit, role: Role) -> bool:
        if is_own and hit.path in definers - subject.homes:
            return False  # That file has its own.
        if not is_own and crowding > 1:
            return role == "definition" and len(definers) == 1
        # An everyday word mostly means something else in a file that has no other tie.
        is_clear = len(definers) <= 1 and len(hits) <= _FEW and (is_own or role == "definition")
        is_tied = hit.path in subject.homes or tied[hit.path] >= _TIED
        is_lost_call = is_gone and f"{subject.name}(" in subject.spellings
        return not subject.is_plain or is_clear or is_tied or is_lost_call

    lines = [(hit, role) for hit, role in lines if is_telling(hit, role)]
    # The lines of a role share its weight, so a name that is everywhere points at nothing much.
    totals = {role: sum(near[h.path] for h, r in lines if r == role) for role in get_args(Role)}
    in_file: Counter[str] = Counter()
    for hit, role in lines:
        in_file[hit.path] += 1
        rivals, is_definition = max(totals[role], 0.3) * crowding, role == "definition"
        score = getattr(subject, role) * near[hit.path]
        score /= rivals if is_definition else rivals**0.6 * in_file[hit.path] ** 0.3
        if hit.path not in subject.homes:
            score *= (0.7 + min(tied[hit.path], 2)) / max(len(definers) - 1, 1)
        is_orphan = is_gone and hit.path not in definers
        # Each file's first use of a removed name comes before any second, so many files are named.
        score += is_orphan * 100 / in_file[hit.path]
        yield Place(score, hit.path, hit.line, subject.name, is_definition, is_orphan)


def _nearness(home: str, path: str) -> float:
    """How likely a name in `path` is to mean the same as in `home`, and to matter."""
    ours, theirs = home.split("/")[:-1], path.split("/")[:-1]
    shared = sum(ours[: depth + 1] == theirs[: depth + 1] for depth in range(len(ours)))
    nearness = 0.8 if ours == theirs else 0.3 + 0.4 * shared / max(len(ours), len(theirs))
    if _ASIDE.search(path) and not _ASIDE.search(home):
        nearness /= 4
    if syntax.language_of(home).name not in ("data", syntax.language_of(path).name):
        nearness /= 10
    return nearness


def role_of(subject: ChangedName, hit: Hit) -> Role | None:
    """What a line does with a name. In a comment, in prose or amid a string it does nothing."""
    name, text, outline = subject.name, hit.text, hit.outline
    language, code = syntax.language_of(hit.path), hit.code
    if language is syntax.PROSE or not code.strip() or _COMMENT.match(text):
        return None
    if outline.is_import(hit.line - 1) if outline else syntax.is_import(text):
        return "imports"
    if subject.is_module:
        word = re.escape(name)
        as_module = rf"(?<![\w.]){word}(?:\.\w|::)|\b(?:mod|new|extends) {word}\b"
        is_named = re.search(as_module, code) or (name[0].isupper() and name in code)
        return "use" if is_named or re.search(rf"/{word}\b", text) else None
    # In a string, only a whole key or an interpolation counts.
    marks = f"${name}", "{" + name, *(f'"{name}"', f"'{name}'") * (not subject.is_plain)
    if name not in syntax.WORD.findall(code) and not any(mark in text for mark in marks):
        return None
    if outline:
        is_defined = outline.defines(hit.line - 1) == name
    else:
        is_defined = name in (syntax.function_name(code, language), syntax.type_name(code)) or (
            (not text[0].isspace() or name.isupper()) and syntax.value_name(code) == name
        )
    if is_defined:
        return "definition"
    if subject.is_plain and not any(spelling in text for spelling in subject.spellings):
        return None
    return "assignment" if _ASSIGNS.match(text.partition(name)[2]) else "use"
