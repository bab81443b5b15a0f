"""Telling a formatter's work from a fault that is made of the same characters. It is pure.

Anchors ignore brackets, commas and indentation, but a change to those can be the very fault.
"""

import re
from itertools import takewhile

from codexd.findings.anchors import Anchor, bare, squeeze
from codexd.project.change import FileChange
from codexd.worktree import source

_INDENTATION_MATTERS = re.compile(r"(\.(py[iwx]?|ipynb|ya?ml|hs|fs|nim|sass|mk)|Makefile)$")
_OPTIONAL = re.compile(r",(?=\s*[)\]}])|[;\\](?=\s*$)", re.MULTILINE)
_WRAPPED = re.compile(r"(=>?|\breturn|\bif|\bassert)\s*\(\n(.*)\n\s*\)(?=:?\s*$)", re.DOTALL)
_LONE_PARAMETER = re.compile(r"\((\w+)\)(?=\s*=>)")


def is_reformatted(change: FileChange, earlier: Anchor, anchor: Anchor) -> bool:
    """Whether the code at `earlier` was only laid out anew, and means at `anchor` what it did."""
    before, after = source.lines(change.before), source.lines(change.after)
    old, new = _lines_at(earlier, before), _lines_at(anchor, after)
    if earlier.code != anchor.code:  # A long line was split, and this is a piece of it.
        return _plain(new).rstrip(",") in _plain(old)
    has_moved = not (
        (earlier.above.endswith(anchor.above) or anchor.above.endswith(earlier.above))
        and (earlier.below.startswith(anchor.below) or anchor.below.startswith(earlier.below))
    )
    if old == new or has_moved or _plain(old) != _plain(new):
        return False
    # Where lines were split or joined, only the first is sure to begin a statement.
    compared = len(new) if len(old) == len(new) else 1
    return not _INDENTATION_MATTERS.search(change.path) or (
        _depths(before[: earlier.line - 1 + compared])[-compared:]
        == _depths(after[: anchor.line - 1 + compared])[-compared:]
    )


def _lines_at(anchor: Anchor, lines: list[str]) -> list[str]:
    """An anchor ends before a bracket that has a line to itself."""
    closing = takewhile(lambda line: line.strip() and not bare(line), lines[anchor.line_end :])
    return [*lines[anchor.line - 1 : anchor.line_end], *closing]


def _plain(lines: list[str]) -> str:
    text = _WRAPPED.sub(r"\1\2", _OPTIONAL.sub("", "\n".join(lines)))
    return squeeze(_LONE_PARAMETER.sub(r"\1", text)).replace("'", '"')


def _depths(lines: list[str]) -> list[int]:
    """How many blocks each line is in, however wide the indentation is."""
    widths: list[int] = []
    depths = []
    for line in lines:
        if code := line.lstrip():
            width = len(line) - len(code)
            widths = [*(outer for outer in widths if outer < width), width]
        depths.append(len(widths))
    return depths
