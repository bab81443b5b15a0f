"""Searching a snapshot by regular expression. Only masked text is ever matched.

Git first narrows the files down by plain words that any match must have. Such a word is in the
real text whenever it is in the masked one, so the result says nothing about what a mask hides.
"""

import re
from collections.abc import Sequence
from re import _parser  # type: ignore[attr-defined]
from typing import Any, NamedTuple

from codexd.project import secrets
from codexd.worktree import source
from codexd.worktree.tree import Tree

_WIDTH = 240


class MatchingLine(NamedTuple):
    path: str
    line: int
    text: str


def is_quick(pattern: str) -> bool:
    """With no repeat and no group, a pattern takes time in proportion to the text."""
    return not re.search(r"[*+?{(]", re.sub(r"\\.", "", pattern))


def required_words(pattern: str) -> list[str]:
    """Every match has one of these. The list is empty if no such words are known."""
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


def matches(tree: Tree, paths: Sequence[str], pattern: str, most: int) -> list[MatchingLine]:
    """The first matching lines of these files."""
    compiled, found = re.compile(pattern), []
    for path, text in tree.texts(paths):
        for number, line in enumerate(
            source.lines(secrets.mask(text)) if isinstance(text, str) else (), 1
        ):
            if match := compiled.search(line):
                start = max(match.start() - _WIDTH // 3, 0) if len(line) > _WIDTH else 0
                found.append(MatchingLine(path, number, line[start : start + _WIDTH].strip()))
                if len(found) >= most:
                    return found
    return found
