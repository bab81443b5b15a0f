"""Telling whether a change is in force in some version of the files. It is pure."""

import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from codexd.findings.anchors import CodeIndex, bare_lines, indent_of, squeeze
from codexd.offload import kept_if_large
from codexd.worktree import diff, source

_SAMPLE = 100
_SIGNS_OF_A_PLACE = 5

_index_of = kept_if_large(CodeIndex)

Sign = Literal["line", "pair", "exact line", "exact pair"]
"""What a checksum is of. A formatter changes only the exact ones, and a move only the pairs."""


class ChangedPlace(Struct, frozen=True, array_like=True):
    """The exact pairs that one hunk broke up, and the exact lines that it added."""

    broken: list[int]
    added: list[int]


class Evidence(Struct, frozen=True):
    """Checksums of what a change added to one file, and of what it removed."""

    path: str
    before: str
    """The digest of the whole file before the change."""
    added: list[int]
    removed: list[int]
    sign: Sign = "line"
    places: list[ChangedPlace] = []
    core: list[int] = []
    """A fix needs every one of these lines."""


class Versions:
    """Masked texts by path, with what is worked out from each, once. A missing file has none."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self.texts = texts
        self._indexes: dict[str, CodeIndex] = {}
        self._digests: dict[str, str] = {}
        self._checksums: dict[tuple[str, Sign, bool], set[int]] = {}

    def index(self, path: str) -> CodeIndex:
        if path not in self._indexes:
            self._indexes[path] = _index_of(self.texts.get(path, ""))
        return self._indexes[path]

    def digest(self, path: str) -> str:
        if path not in self._digests:
            self._digests[path] = source.digest(self.texts.get(path, ""))
        return self._digests[path]

    def checksums(self, path: str, sign: Sign, *, repeats: bool = True) -> set[int]:
        """Checksum a file's lines or pairs. With `repeats`, each further copy gets its own."""
        if (key := (path, sign, repeats)) not in self._checksums:
            pieces = _pieces(self.texts.get(path, ""), sign)
            self._checksums[key] = set(_numbered(pieces if repeats else set(pieces)))
        return self._checksums[key]

    def share_in_force(self, evidence: Sequence[Evidence]) -> float:
        """How much of a change these files have, from 0 to 1."""
        votes: list[bool] = []
        for file in evidence:
            here = self.checksums(file.path, file.sign)
            signs = [sign in here for sign in file.added]
            signs += [sign not in here for sign in file.removed]
            votes += signs or [self.digest(file.path) != file.before]
        return sum(votes) / len(votes) if votes else 1

    def part_in_force(self, evidence: Sequence[Evidence]) -> list[Evidence]:
        """Cut a change down to the lines that these files still have, or still lack."""
        parts = []
        for file in evidence:
            here = self.checksums(file.path, file.sign)
            added, removed = sorted(here & {*file.added}), sorted({*file.removed} - here)
            if added or removed:
                core = sorted(self.checksums(file.path, "line") & {*file.core})
                parts.append(replace(file, added=added, removed=removed, places=[], core=core))
        return parts

    def has_undone(self, evidence: Sequence[Evidence]) -> bool:
        """Whether a line of a fix's core is gone, or any place that it touched is as before."""
        if any(not self.checksums(file.path, "line").issuperset(file.core) for file in evidence):
            return True
        return any(
            self.checksums(file.path, "exact line").isdisjoint(place.added)
            and 2 * len(self.checksums(file.path, "exact pair") & {*place.broken})
            > len(place.broken)
            for file in evidence
            for place in file.places
        )


def between(before: Versions, after: Versions, paths: Iterable[str]) -> list[Evidence]:
    return [_difference(before, after, path, "line") for path in paths]


def of_fix(
    before: Versions, after: Versions, paths: Collection[str], fault: tuple[str, int]
) -> list[Evidence]:
    """Take the evidence of a change that fixed the fault at some path and line.

    Nobody says which of the changed places is the fix, so each is also noted on its own. The lines
    added nearest to the fault are its core, or all that were added if its own file is unchanged.
    """
    signs: tuple[Sign, ...] = "line", "pair", "exact line"
    found = []
    for path in paths:
        tries = (_difference(before, after, path, sign) for sign in signs)
        file = next((f for f in tries if f.added or f.removed), None)
        file = file or Evidence(path, before.digest(path), [], [])
        core = file.added if file.sign == "line" and fault[0] not in paths else []
        core = _added_near(before, after, *fault) if path == fault[0] else core
        found.append(replace(file, places=list(_places(before, after, path)), core=core))
    return found


def _added_near(before: Versions, after: Versions, path: str, line: int) -> list[int]:
    old, new = (bare_lines(side.texts.get(path, "")) for side in (before, after))
    hunks = [(h.new_start, h.new_end) for h in diff.hunks(old, new) if h.new_start < h.new_end]
    away = [max(start - line, line - 1 - end, 0) for start, end in hunks]
    nearest = (h for h, lines in zip(hunks, away, strict=True) if lines == min(away))
    added = {text for start, end in nearest for text in new[start:end] if text}
    return sorted(_numbered(added))[:_SAMPLE]


def continued(earlier: Sequence[Evidence], later: Sequence[Evidence]) -> list[Evidence]:
    """Join two changes, of which the second rewrote lines that the first had added."""
    passing = {line for file in earlier for line in file.added}
    lasting = (replace(f, removed=[n for n in f.removed if n not in passing]) for f in later)
    return [*earlier, *(file for file in lasting if file.added or file.removed)]


def _difference(before: Versions, after: Versions, path: str, sign: Sign) -> Evidence:
    old, new = (side.checksums(path, sign, repeats=False) for side in (before, after))
    if old == new:  # A count of copies is a weak sign, and so only serves if there is no other.
        old, new = (side.checksums(path, sign) for side in (before, after))
    added, removed = sorted(new - old)[:_SAMPLE], sorted(old - new)[:_SAMPLE]
    return Evidence(path, before.digest(path), added, removed, sign)


def _places(before: Versions, after: Versions, path: str) -> Iterator[ChangedPlace]:
    old, new = (_pieces(side.texts.get(path, ""), "exact pair") for side in (before, after))
    lines = _pieces(after.texts.get(path, ""), "exact line")
    # Of equal lines or pairs, only the last one's checksum tells that their number has changed.
    last_pair, last_line = (dict(zip(p, _numbered(p), strict=True)) for p in (old, lines))
    kept, had = after.checksums(path, "exact pair"), before.checksums(path, "exact line")
    for hunk in diff.hunks(old, new)[:_SAMPLE]:
        broken = {last_pair[pair] for pair in old[hunk.old_start : hunk.old_end]} - kept
        added = {last_line[line] for line in lines[hunk.new_start : hunk.new_end]} - had
        if broken:
            yield ChangedPlace(*(sorted(signs)[:_SIGNS_OF_A_PLACE] for signs in (broken, added)))


def _pieces(text: str, sign: Sign) -> list[str]:
    """The lines that are not blank, or each with the one above it and the step in indentation."""
    written = source.lines(text)
    lines = map(squeeze, written) if sign.startswith("exact") else bare_lines(text)
    if sign.endswith("line"):
        return [line for line in lines if line]
    rows = ((n, indent_of(w)) for n, w in zip(lines, written, strict=False) if n)
    return [
        f"{upper}\n{(inner > outer) - (inner < outer)}\n{lower}"
        for (upper, outer), (lower, inner) in pairwise([("", 0), *rows, ("", 0)])
    ]


def _numbered(pieces: Collection[str]) -> Iterator[int]:
    copies: Counter[str] = Counter()
    for piece in pieces:
        yield zlib.crc32(piece.encode(), copies[piece])
        copies[piece] += 1
