"""Which lines of a file the reviewer needs: those changed, and what explains them."""

import re
from collections.abc import Iterable, Iterator, Sequence

from codexd.changes.change import FileChange
from codexd.review import syntax
from codexd.review.outline import Outline
from codexd.worktree import source

_WHOLE_FILE_BYTES = 4096
_FEW_LINES = 12
"""A file this short goes whole even when only its imports changed."""
_EXPLAINED_HUNKS = 2000
"""A change of more hunks is mechanical. The rest of them get only their own statements."""
_WHOLE_FUNCTION, _WHOLE_BLOCK, _SHORT_BODY = 110, 50, 45
_AROUND, _NEARBY = 20, 3
"""How many lines are shown on each side of a change, if its function is not, and in any case."""
_PROSE_BYTES_A_SIDE, _PROSE_BYTES = 1200, 24_000
"""Prose has long lines, so what is shown around its changes is measured in bytes."""
_COMMENT_LINES, _HEADER_LINES = 12, 60
_STATEMENT_BYTES, _DECLARATIONS_BYTES = 400, 1500
_LEGAL = re.compile(r"copyright|licen[cs]e|warrant", re.I)


def choose(change: FileChange, file: Outline, also: Sequence[int] = ()) -> list[int]:
    """The indexes of the lines to show, in order. `file` is the outline of `change.after`."""
    count, is_small = len(file.lines), len(change.after) <= _WHOLE_FILE_BYTES
    if count <= _FEW_LINES and is_small:
        return list(range(count))
    old = source.lines(change.before)
    edits = [(range(n - 1, n), list[str]()) for n in also if 1 <= n <= count]
    edits += ((range(h.new_start, h.new_end), old[h.old_start : h.old_end]) for h in change.hunks)
    # A removal lies between two lines, and may belong to either.
    edges = [added or _near(file, added.start, 1, 0) for added, _ in edits]
    changed = {index for lines in edges for index in lines}
    shown, names, touched = set(changed), set[str](), list[int]()
    for (added, removed), lines in zip(edits[:_EXPLAINED_HUNKS], edges, strict=False):
        filled = [index for index in added if file.lines[index].strip()]
        if _only_imports(file, filled, removed, lines):
            shown.update(filter(file.is_import, _near(file, lines.start, 1, len(lines))))
            continue
        gone = syntax.code_of("\n".join(removed), file.language)
        names.update(syntax.WORD.findall(gone), *map(file.words, filled))
        shown.update(_near(file, lines.start, _NEARBY, len(lines) + _NEARBY - 1))
        touched += {(filled or lines)[0], (filled or lines)[-1]}
    if is_small and (touched or not edits):
        shown.update(range(count))
    elif file.language is syntax.PROSE:
        room = min(_PROSE_BYTES_A_SIDE, _PROSE_BYTES // max(2 * len(edits), 1))
        shown = changed.union(*(_prose(file, at, step, room) for at in touched for step in (-1, 1)))
    else:
        shown.update(*(_surroundings(file, index) for index in touched))
        shown.update(_declarations(file, names - syntax.KEYWORDS, touched, shown))
    return sorted(_tidied(file, shown, changed))


def body(file: Outline, index: int) -> set[int]:
    """The lines that explain one line of other code: its definition, or its function if short."""
    holders = [index] if file.defines(index) else file.functions(index)
    if whole := _largest(file, holders, _SHORT_BODY):
        return {*whole, *file.statement(whole.start)}
    if file.defines(index) or file.is_import(index):
        return set()
    near = _near(file, index, 2 * _NEARBY, 3 * _NEARBY)
    inside = (at for at in near if holders and at in file.block(holders[0]))
    return {*holders, *inside, *file.statement(index)}


def _near(file: Outline, index: int, above: int, below: int) -> range:
    return range(max(index - above, 0), min(index + below + 1, len(file.lines)))


def _largest(file: Outline, openers: Iterable[int], limit: int) -> range:
    blocks = [block for block in map(file.block, openers) if len(block) <= limit]
    return blocks[-1] if blocks else range(0)


def _only_imports(file: Outline, added: list[int], removed: list[str], edges: range) -> bool:
    among_imports = file.is_import(edges[0]) or file.is_import(edges[-1])
    return all(map(file.is_import, added)) and all(
        syntax.is_import(line) or (among_imports and not set("=(") & set(line))
        for line in filter(str.strip, removed)
    )


def _prose(file: Outline, index: int, step: int, room: int) -> Iterator[int]:
    for at in range(index + step, index + step * _AROUND, step):
        if 0 <= at < len(file.lines):
            room -= min(len(file.lines[at]), syntax.LONG_LINE) + 6
            yield from [at] * (room >= 0)


def _surroundings(file: Outline, index: int) -> Iterator[int]:
    """The function around a line, or else the blocks and lines that are nearest to it."""
    yield from file.openers(index)
    functions = file.functions(index)
    if whole := _largest(file, functions, _WHOLE_FUNCTION):
        preamble = file.preamble(whole.start)
        yield from (*whole, *(preamble if len(preamble) <= _COMMENT_LINES else ()))
        return
    yield from _largest(file, file.openers(index), _WHOLE_BLOCK)
    reach = _AROUND if functions or not any(map(file.defines, file.openers(index))) else _NEARBY
    near = _near(file, index, reach, reach)
    yield from (at for at in near if not functions or at in file.block(functions[0]))


def _declarations(file: Outline, names: set[str], touched: list[int], shown: set[int]) -> set[int]:
    """The short imports, constants and local assignments that give the names their values."""
    functions = {first for index in touched for first in file.functions(index)}
    found, budget = set[int](), _DECLARATIONS_BYTES
    for index in sorted({at for name in names for at in file.places(name)} - shown):
        if budget and file.code[index] and _declares(file, index, names, functions):
            lines = {*file.statement(index), *file.openers(index)} - shown - found
            size = sum(len(file.lines[at]) + 8 for at in lines)
            if size <= min(_STATEMENT_BYTES, budget):
                found, budget = found | lines, budget - size
    return found


def _declares(file: Outline, index: int, names: set[str], functions: set[int]) -> bool:
    if file.is_import(index):
        bound = file.code[index].rpartition("import ")[2].rpartition("::")[2]
        # Go names a package by the end of its path, which is a string.
        words = syntax.WORD.findall(bound) or syntax.WORD.findall(file.lines[index])[-1:]
        return not names.isdisjoint(words)
    if not functions.isdisjoint(file.openers(index)):
        # A long function sets such names as `result` all the time, which explains nothing.
        name = syntax.value_name(file.code[index]) or ""
        return name in names and len(file.places(name)) <= _AROUND
    is_value = len(file.block(index)) == 1 or len(file.statement(index)) > 1
    name = (is_value and not file.function_name(index) and file.defines(index)) or ""
    return name in names and (file.is_global(index) or syntax.is_compound(name))


def _tidied(file: Outline, shown: set[int], changed: set[int]) -> set[int]:
    """Complete each statement, and drop a licence that did not change."""
    for lines in set(map(file.statement, shown)):
        is_comment = not any(file.code[index] for index in lines)
        is_header = is_comment and lines.start < _HEADER_LINES and changed.isdisjoint(lines)
        if is_header and any(_LEGAL.search(file.lines[index]) for index in lines):
            shown.difference_update(lines)
        elif not is_comment or len(lines) <= _COMMENT_LINES:
            shown.update(lines)
    # A gap of one short line costs as much as the line.
    gaps = (at + 1 for at in shown if at + 2 in shown and len(file.lines[at + 1].strip()) < 4)
    return shown | set(gaps)
