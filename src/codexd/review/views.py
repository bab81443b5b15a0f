"""What the reviewer is shown of a change: its lines, their function and the head of the file."""

import re
from collections.abc import Iterator

from codexd.review.change import FileChange
from codexd.worktree import diff, source

WHOLE_FILE_BYTES = 8 * 1024
_HEAD_LINES, _HEAD_BYTES = 30, 1200
_NEARBY = 3
_WITHOUT_FUNCTION = 15
_REACH = 120
"""How far a function is followed on either side of a change."""
_LONG_LINE = 500

_DEFINITION = re.compile(r"\b(def|defp|fn|func|function|fun|sub|proc)\b|=>\s*[{(]?\s*$")
_SIGNATURE = re.compile(r"[\w>*&\]]\s*\(")
_CONTROL = re.compile(
    r"\W*(if|else|elif|for|foreach|while|do|switch|match|case|try|catch|except|finally|with"
    r"|return|class|impl|struct|describe|namespace|module)\b"
)
_CONTINUES = re.compile(r"\s*([)\]{]|where\b)")
_CLOSES = re.compile(r"\s*([})\]]|end\b)")
_PREAMBLE = re.compile(r"\s*(@|#|//|/\*|\*|--)")
_DECLARES = re.compile(
    r"\s*(from|import|use|using|package|require|extern|#\s*(include|define)|const|let|var|export)\b"
    r"|[A-Z_][A-Z\d_]*\s*[:=]"
)


def render(change: FileChange, max_bytes: int, also: tuple[int, ...] = ()) -> list[str]:
    """The view, in parts of at most `max_bytes`. `also` are further line numbers to show."""
    parts: list[list[str]] = [[]]
    size = 0
    width = max(max_bytes // 4, 200)
    for row in _rows(change, also):
        # A line that no part could hold is folded, never cut.
        for start in range(0, len(row), width) if len(row) > width else (0,):
            piece = ("\\" if start else "") + row[start : start + width]
            length = len(piece.encode()) + 1
            if parts[-1] and size + length > max_bytes:
                parts.append([])
                size = 0
            parts[-1].append(piece)
            size += length
    return ["\n".join(part) for part in parts]


def _rows(change: FileChange, also: tuple[int, ...]) -> Iterator[str]:
    old, new = source.lines(change.before), source.lines(change.after)
    added = {i for hunk in change.hunks for i in range(hunk.new_start, hunk.new_end)}
    removed: dict[int, list[str]] = {}
    for hunk in change.hunks:
        removed.setdefault(hunk.new_start, []).extend(old[hunk.old_start : hunk.old_end])
    whole = len(change.after.encode()) <= WHOLE_FILE_BYTES
    shown = set(range(len(new))) if whole else _excerpts(new, change.hunks, also)
    expected = 0
    for index in sorted(shown | removed.keys()):
        if index != expected:
            yield "..."
        yield from (f"-|{line}" for line in removed.get(index, ()))
        if index < len(new):
            line = new[index]
            if index not in added and not whole and len(line) > _LONG_LINE:
                line = line[:_LONG_LINE] + " ..."
            yield f"{index + 1}{'+' if index in added else ''}|{line}"
        expected = index + 1
    if expected < len(new):
        yield "..."


def _excerpts(lines: list[str], hunks: list[diff.Hunk], also: tuple[int, ...]) -> set[int]:
    shown = set(range(_head(lines)))
    spans = [(hunk.new_start, hunk.new_end) for hunk in hunks] + [(n - 1, n) for n in also]
    indents = [len(line) - len(line.lstrip()) if line.strip() else None for line in lines]
    for start, end in spans:
        shown.update(range(start - _NEARBY, end + _NEARBY))
        # Lines removed from the end of a function leave the next one at `start`.
        for edge in {start, end - 1}:
            if 0 <= edge < len(lines):
                shown.update(_surroundings(lines, indents, edge))
    return {index for index in shown if 0 <= index < len(lines)}


def _head(lines: list[str]) -> int:
    """How many lines precede the first definition: the file's purpose, imports and constants."""
    size = 0
    for index, line in enumerate(lines[:_HEAD_LINES]):
        size += len(line) + 1
        defines = _DEFINITION.search(line[:_LONG_LINE]) or line.startswith(("class ", "impl "))
        if size > _HEAD_BYTES or (index and defines and not _DECLARES.match(line)):
            return index
    return _HEAD_LINES


def _surroundings(lines: list[str], indents: list[int | None], at: int) -> Iterator[int]:
    """The function around a line, and the lines that open what holds it. Indentation tells."""
    openers = _openers(lines, indents, at)
    yield from openers
    functions = [i for i in openers if _opens_function(lines[i][:_LONG_LINE], indents, i)]
    if not functions:
        yield from range(at - _WITHOUT_FUNCTION, at + _WITHOUT_FUNCTION + 1)
        return
    first = next((i for i in reversed(functions) if at - i <= _REACH), functions[0])
    depth, last = indents[first] or 0, at
    for index in range(max(at, first + 1), min(len(lines), at + _REACH)):
        indent = indents[index]
        if indent is None:
            continue
        if indent <= depth and not _CONTINUES.match(lines[index]):
            last = index if _CLOSES.match(lines[index]) else last
            break
        last = index
    while first and _PREAMBLE.match(lines[first - 1]) and at - first < _REACH:
        first -= 1
    yield from range(max(first, at - _REACH), last + 1)


def _openers(lines: list[str], indents: list[int | None], at: int) -> list[int]:
    """The line itself, then each line above it that is indented less than the last."""
    openers, depth = [], 1 << 30
    for index in range(at, max(-1, at - 10 * _REACH), -1):
        indent = indents[index]
        if indent is None or indent >= depth:
            continue
        if _CONTINUES.match(lines[index]) or _CLOSES.match(lines[index]):
            depth = indent + 1  # what this line belongs to opens at its own depth
        elif index == at or not _PREAMBLE.match(lines[index]):
            openers.append(index)
            depth = indent
            if not depth:
                break
    return openers


def _opens_function(line: str, indents: list[int | None], index: int) -> bool:
    following = [indent for indent in indents[index + 1 : index + 4] if indent is not None]
    if _CONTROL.match(line) or max(following[:2], default=0) <= (indents[index] or 0):
        return False
    is_call = "=" in line.partition("(")[0] or line.rstrip().endswith(";")
    return bool(_DEFINITION.search(line) or (_SIGNATURE.search(line) and not is_call))
