"""Searching a snapshot by regular expression. Only masked text is ever matched.

Git first narrows the files down by plain words that any match must have. Such a word is in the
real text whenever it is in the masked one, so the result says nothing about what a mask hides.
"""

import re
from collections.abc import Callable, Sequence
from re import _parser  # type: ignore[attr-defined]
from typing import Any, NamedTuple

from pathspec import GitIgnoreSpec

from codexd.masking import secrets
from codexd.worktree import source
from codexd.worktree.tree import Tree

_WIDTH = 240
AROUND = 8
_MAX_SPELLINGS = 1000
_CHOICE = re.compile(r"\{([^{}]*)\}")


class MatchingLine(NamedTuple):
    path: str
    line: int
    rows: dict[int, str]
    """The line and those around it, by their numbers."""


def is_quick(pattern: str) -> bool:
    """Whether a pattern has no repeat and no group, and so takes linear time."""
    return not re.search(r"[*+?{(]", re.sub(r"\\.", "", pattern))


def required_words(pattern: str) -> list[str]:
    """Words of which every match has one. The list is empty if none are known."""
    return _words(_parser.parse(pattern))


def _words(steps: Any) -> list[str]:
    choices, run = [], ""
    value: Any
    for operation, value in [*steps, (None, None)]:
        if operation is _parser.LITERAL and re.fullmatch(r"\w", chr(value), re.ASCII):
            run += chr(value)
            continue
        if run.lower() not in secrets.MASK:
            choices.append([run])
        run = ""
        if operation is _parser.SUBPATTERN:
            choices.append(_words(value[-1]))
        elif operation is _parser.BRANCH:
            branches = [_words(branch) for branch in value[1]]
            choices.append([word for words in branches for word in words] if all(branches) else [])
        elif operation in (_parser.MAX_REPEAT, _parser.MIN_REPEAT) and value[0]:
            choices.append(_words(value[2]))
    return max(choices, key=lambda words: min(map(len, words), default=0), default=[])


def matcher(globs: Sequence[str]) -> Callable[[str], bool]:
    """A test of paths. Each glob is read as a line of `.gitignore` that may also have `{a,b}`."""
    spellings = list(globs)
    while any(choices := [_CHOICE.search(glob) for glob in spellings]):
        spellings = [
            glob.replace(choice[0], one, 1) if choice else glob
            for glob, choice in zip(spellings, choices, strict=True)
            for one in (choice[1].split(",") if choice else [""])
        ]
        if len(spellings) > _MAX_SPELLINGS:
            raise ValueError("it has too many choices")
    # Each further `*` multiplies the time that a failing match takes.
    if any(spelling.replace("**", "*").count("*") > 5 for spelling in spellings):
        raise ValueError("it has more than five stars")
    return GitIgnoreSpec.from_lines(spellings).match_file


def matches(tree: Tree, paths: Sequence[str], pattern: str, most: int) -> list[MatchingLine]:
    """The first matching lines of these files."""
    compiled, found = re.compile(pattern), []
    for path, text in tree.texts(paths):
        lines = source.lines(secrets.mask(text)) if isinstance(text, str) else []
        for index, line in enumerate(lines):
            if match := compiled.search(line):
                near = range(max(index - AROUND, 0), min(index + AROUND + 1, len(lines)))
                rows = {at + 1: _piece(lines[at], match.start() * (at == index)) for at in near}
                found.append(MatchingLine(path, index + 1, rows))
                if len(found) >= most:
                    return found
    return found


def _piece(line: str, at: int) -> str:
    """Cut a long line down to what is around one place in it, and mark each cut."""
    start = max(at - _WIDTH // 3, 0) if len(line) > _WIDTH else 0
    return "... " * bool(start) + line[start:][:_WIDTH] + " ..." * (start + _WIDTH < len(line))
