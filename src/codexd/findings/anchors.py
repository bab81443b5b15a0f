"""Placing a quote in a text, and finding the place again after the text has changed."""

import bisect
import itertools
import re
from collections.abc import Iterator

from msgspec import Struct

from codexd.worktree import source

_GUTTER = re.compile(r"^\s*(\d+\+?|-)\|", re.MULTILINE)
_MAX_COPIES = 2000


class Anchor(Struct, frozen=True):
    """Whole lines and their neighbours, without white space, so that formatting moves nothing."""

    line: int
    line_end: int
    code: str
    above: str
    below: str
    copies: int


def squeeze(text: str) -> str:
    return "".join(text.split())


def without_gutter(quote: str) -> str:
    """A model sometimes copies the line numbers that it was shown."""
    return _GUTTER.sub("", quote)


class CodeIndex:
    def __init__(self, text: str) -> None:
        numbered = enumerate(map(squeeze, source.lines(text)), 1)
        filled = [(number, line) for number, line in numbered if line]
        self._numbers = [number for number, _ in filled]
        self._lines = [line for _, line in filled]
        self._starts = [0, *itertools.accumulate(map(len, self._lines))]
        self._all = "".join(self._lines)

    def place(self, quote: str, near: int) -> Anchor | None:
        """Where a quote is. Of several places, the nearest wins."""
        for wanted in dict.fromkeys((squeeze(quote), squeeze(without_gutter(quote)))):
            if spans := list(self._spans(wanted)):
                best = min(spans, key=lambda s: (self._distance(s, near), self._code(s) != wanted))
                return self._anchor(best)
        return None

    def at(self, line: int) -> Anchor | None:
        """The first line with any text from `line` on, or the last of all."""
        index = min(bisect.bisect_left(self._numbers, line), len(self._numbers) - 1)
        return self._anchor((index, index)) if self._numbers else None

    def follow(self, anchor: Anchor) -> Anchor | None:
        """Where the same lines are now, or None if they were changed."""
        spans = self._copies(anchor.code)

        def neighbours(span: tuple[int, int]) -> int:
            above, below = self._around(span)
            return (above == anchor.above) + (below == anchor.below)

        if not spans:
            return None
        best = min(spans, key=lambda s: (-neighbours(s), self._distance(s, anchor.line)))
        # With a copy fewer, what is left may be a twin of the lines that were mended.
        if len(spans) < anchor.copies and neighbours(best) < 2:
            return None
        return self._anchor(best)

    def _spans(self, wanted: str) -> Iterator[tuple[int, int]]:
        offset = -1
        for _ in range(_MAX_COPIES if wanted else 0):
            if (offset := self._all.find(wanted, offset + 1)) < 0:
                return
            first = bisect.bisect(self._starts, offset) - 1
            yield first, bisect.bisect(self._starts, offset + len(wanted) - 1) - 1

    def _copies(self, code: str) -> list[tuple[int, int]]:
        return [span for span in self._spans(code) if self._code(span) == code]

    def _code(self, span: tuple[int, int]) -> str:
        return self._all[self._starts[span[0]] : self._starts[span[1] + 1]]

    def _distance(self, span: tuple[int, int], line: int) -> int:
        return abs(self._numbers[span[0]] - line)

    def _around(self, span: tuple[int, int]) -> tuple[str, str]:
        above, below = (
            self._lines[max(span[0] - 1, 0) : span[0]],
            self._lines[span[1] + 1 : span[1] + 2],
        )
        return "".join(above)[:200], "".join(below)[:200]

    def _anchor(self, span: tuple[int, int]) -> Anchor:
        code = self._code(span)
        first, last = self._numbers[span[0]], self._numbers[span[1]]
        return Anchor(first, last, code, *self._around(span), len(self._copies(code)))
