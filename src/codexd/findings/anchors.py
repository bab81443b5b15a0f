"""Placing a quote in a text, and finding the place again after the text has changed. It is pure.

Code is compared without what a formatter changes: white space, quotation marks, commas,
semicolons and round brackets. A real change to just those leaves a finding in place until a
review calls it fixed, which is the safe side.
"""

import bisect
import difflib
import fnmatch
import glob
import itertools
import re
import zlib
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from codexd.masking.secrets import MASK
from codexd.worktree import source

_GUTTER = re.compile(r"^\s*(\d+\+?|-)\|", re.MULTILINE)
_DIFF_MARK = re.compile(r"^[+-](?=\s)", re.MULTILINE)
_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001)))).replace("\n", "")
_FORMATTING = str.maketrans("", "", _SPACES + "'\"`,;()\\")
_ELLIPSIS = re.compile(r"\[\.\.\.\]|\.{3,}|…")
_COMMENT = re.compile(r"\s+(#|//).*")
_MAX_COPIES = 1000
_LONGEST_OMISSION = 2000
_NEIGHBOUR = 200
_DISTINCTIVE = 12
_TELLING_NEIGHBOUR = 8
_NEARBY = 8
_ALIKE = 0.8

_Span = tuple[int, int]
"""The indexes of a first and a last line, among those that have any code."""


class Anchor(Struct, frozen=True):
    """Whole lines of code, with the line above and the line below."""

    line: int
    line_end: int
    code: str
    above: str
    below: str
    copies: int
    exact: int = 0
    """A checksum of the lines with their punctuation."""
    words: str = ""
    """The longest line starts with these, by which a search finds it in another file."""
    shared: int = 1
    """How many of its two neighbours another copy of the code has."""


def has_neighbours(anchor: Anchor, place: Anchor) -> bool:
    """Whether a place has both of an anchor's neighbours, or one that is more than a brace."""
    pairs = (anchor.above, place.above), (anchor.below, place.below)
    kept = [old for old, new in pairs if old == new]
    return len(kept) == len(pairs) or any(len(line) >= _TELLING_NEIGHBOUR for line in kept)


def squeeze(text: str) -> str:
    return "".join(text.split())


def bare_lines(text: str) -> list[str]:
    """The lines, each without its formatting."""
    return source.lines(text.translate(_FORMATTING))


def bare(text: str) -> str:
    return "".join(bare_lines(text))


def words_of(text: str) -> str:
    return " ".join(re.findall(r"\w+", max(text.split("\n"), key=len)[:500], re.ASCII)[:8])


def without_gutter(quote: str) -> str:
    """Strip the line numbers that a model sometimes copies with a quote."""
    return _GUTTER.sub("", quote)


def indent_of(line: str) -> int:
    return len(line) - len(line.lstrip())


class CodeIndex:
    def __init__(self, text: str) -> None:
        self._source = source.lines(text)
        filled = [(number, line) for number, line in enumerate(bare_lines(text), 1) if line]
        self._numbers = [number for number, _ in filled]
        self._lines = [line for _, line in filled]
        self._starts = [0, *itertools.accumulate(map(len, self._lines))]
        self._all = "".join(self._lines)

    def place(self, quote: str, near: int) -> Anchor | None:
        """Where a quote is, perhaps with parts left out. Of several places, the nearest wins."""
        plain = without_gutter(quote)
        for spelling in dict.fromkeys((quote, plain, _DIFF_MARK.sub("", plain))):
            wanted, pieces = bare(spelling), [p for p in map(bare, _ELLIPSIS.split(spelling)) if p]
            if spans := list(self._spans([wanted], near)) or list(self._spans(pieces, near)):
                best = min(
                    spans, key=lambda s: (self._distance(s, near), self._code(s) != wanted, s)
                )
                return self._anchor(best)
        return None

    def guess(self, quote: str, near: int) -> Anchor | None:
        """Where a quote is that was not copied faithfully: by one of its lines, or by likeness."""
        lines = [_COMMENT.sub("", line) for line in without_gutter(quote).split("\n")[:20]]
        lines = sorted((n for n in lines if len(bare(n)) >= _DISTINCTIVE), key=len, reverse=True)
        if anchor := next(filter(None, (self.place(line, near) for line in lines)), None):
            return anchor
        middle = bisect.bisect_left(self._numbers, near)
        nearby = range(max(middle - _NEARBY, 0), min(middle + _NEARBY, len(self._lines)))
        alike = {self._lines[index][:500]: index for index in nearby}
        wanted = bare(lines[0])[:500] if lines else ""
        close = difflib.get_close_matches(wanted, alike, n=1, cutoff=_ALIKE)
        return self._anchor((alike[close[0]], alike[close[0]])) if close else None

    def at(self, line: int, line_end: int = 0) -> Anchor | None:
        """The code on these lines. If they have none, it is the next line that has, or the last."""
        first = min(bisect.bisect_left(self._numbers, line), len(self._numbers) - 1)
        last = max(bisect.bisect_right(self._numbers, line_end) - 1, first)
        return self._anchor((first, last)) if self._numbers else None

    def follow(self, anchor: Anchor, *, beyond_doubt: bool = False) -> Anchor | None:
        """Where the same code is now, or None if it was changed.

        To be `beyond_doubt`, code as short as `return None` also needs one of its neighbours.
        """
        places = [
            (self._neighbours(anchor, at), self._span(at, len(anchor.code)))
            for at in self._offsets(anchor.code, anchor.line)
        ]
        whole = [place for place in places if self._code(place[1]) == anchor.code]
        # A formatter may have joined the lines to their neighbours.
        joined = [place for place in places if place[0] == 2 and (anchor.above or anchor.below)]
        if not (whole or joined):
            return None
        neighbours, best = max(
            whole + joined, key=lambda p: (p[0], -self._distance(p[1], anchor.line), -p[1][0])
        )
        # With a copy fewer, what is left may be another copy than the one that was fixed.
        if len(whole) < min(anchor.copies, _MAX_COPIES) and neighbours <= min(anchor.shared, 1):
            return None
        if beyond_doubt and not neighbours and len(anchor.code) < 2 * _DISTINCTIVE:
            return None
        return self._anchor(best)

    def follow_masked(self, anchor: Anchor) -> Anchor | None:
        """Find the same code where more of it is masked, as once its password is in `.env`."""
        height = anchor.line_end - anchor.line
        masked = [number for number, line in enumerate(self._source, 1) if MASK in line]
        for number in sorted(masked, key=lambda number: abs(number - anchor.line))[:_NEARBY]:
            for first in range(max(number - height, 1), number + 1):
                span = (
                    bisect.bisect_left(self._numbers, first),
                    bisect.bisect_right(self._numbers, first + height) - 1,
                )
                pieces = self._code(span).split(MASK)
                # In `fnmatch` each star takes linear time.
                if fnmatch.fnmatchcase(anchor.code, "*".join(map(glob.escape, pieces))):
                    return self._anchor(span) if any(pieces) else None
        return None

    def follow_edited(self, anchor: Anchor, quote: str) -> Anchor | None:
        """Where the lines are if they were edited, but kept both the quote and their neighbours."""
        found = self.place(quote, anchor.line) if anchor.copies == 1 else None
        return (
            found if found and (found.above, found.below) == (anchor.above, anchor.below) else None
        )

    def _offsets(self, wanted: str, near: int) -> Iterator[int]:
        """Where some code starts. Of very many copies, it gives those on either side of a line."""
        after = before = self._starts[bisect.bisect_left(self._numbers, near)]
        for _ in range(_MAX_COPIES if wanted else 0):
            if (after := self._all.find(wanted, after)) < 0:
                break
            yield after
            after += 1
        for _ in range(_MAX_COPIES if wanted else 0):
            if (before := self._all.rfind(wanted, 0, before + len(wanted) - 1)) < 0:
                break
            yield before

    def _spans(self, pieces: list[str], near: int) -> Iterator[_Span]:
        """The places that have these pieces in order, and not far apart."""
        for start in self._offsets(pieces[0], near) if pieces else ():
            end = start + len(pieces[0])
            for piece in pieces[1:]:
                found = self._all.find(piece, end, end + _LONGEST_OMISSION + len(piece))
                if found < 0:
                    break
                end = found + len(piece)
            else:
                yield self._span(start, end - start)

    def _span(self, offset: int, length: int) -> _Span:
        first, last = (bisect.bisect(self._starts, at) - 1 for at in (offset, offset + length - 1))
        return first, last

    def _neighbours(self, anchor: Anchor, start: int) -> int:
        end = start + len(anchor.code)
        above = self._all.endswith(anchor.above, 0, start) if anchor.above else start == 0
        below = self._all.startswith(anchor.below, end) if anchor.below else end == len(self._all)
        return above + below

    def _code(self, span: _Span) -> str:
        return self._all[self._starts[span[0]] : self._starts[span[1] + 1]]

    def _distance(self, span: _Span, line: int) -> int:
        return abs(self._numbers[span[0]] - line)

    def _anchor(self, span: _Span) -> Anchor:
        code, first, last = self._code(span), self._numbers[span[0]], self._numbers[span[1]]
        above = "".join(self._lines[max(span[0] - 1, 0) : span[0]])[-_NEIGHBOUR:]
        below = "".join(self._lines[span[1] + 1 : span[1] + 2])[:_NEIGHBOUR]
        copies = [s for s in self._spans([code], first) if s != span and self._code(s) == code]
        written = "\n".join(self._source[first - 1 : last])
        exact = zlib.crc32(squeeze(written).encode())
        anchor = Anchor(first, last, code, above, below, len(copies) + 1, exact, words_of(written))
        shared = (self._neighbours(anchor, self._starts[copy[0]]) for copy in copies)
        return replace(anchor, shared=max(shared, default=0))
