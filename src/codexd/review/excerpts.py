"""Which lines of a changed file the reviewer needs: those changed, and what explains them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from codexd.project.change import FileChange
from codexd.review import syntax
from codexd.review.outline import Outline
from codexd.worktree import source

_WHOLE_FILE_BYTES = 4096
_FEW_LINES = 12
"""A file this short goes whole even when only its imports changed."""
_EXPLAINED_HUNKS = 2000
"""A change of more hunks is mechanical. The rest of them get only their own statements."""
_WHOLE_FUNCTION = 90
_WHOLE_BLOCK = 30
_IN_FUNCTION = 20
_NEARBY = 10
_PROSE_BYTES_A_SIDE, _PROSE_BYTES = 1200, 24_000
"""Prose has long lines, so what is shown around its changes is measured in bytes."""
_REACH = 120
"""How far from a change a long function is searched for the same names."""
_RARE = 8
"""A name on more lines than this, in one function, says little about any of them."""
_COMMENT_LINES = 12
_STATEMENT_BYTES, _DECLARATIONS_BYTES = 400, 1200
_USES_BYTES_A_LINE, _USES_BYTES = 200, 3000


def choose(change: FileChange, file: Outline, also: Sequence[int] = ()) -> list[int]:
    """The indexes of the lines to show, in order. `file` is the outline of `change.after`."""
    count = len(file.lines)
    if count <= _FEW_LINES and len(change.after) <= _WHOLE_FILE_BYTES:
        return list(range(count))
    old = source.lines(change.before)
    excerpt = _Excerpt(file, len(change.hunks) + len(also))
    for hunk in change.hunks[:_EXPLAINED_HUNKS]:
        excerpt.add_change(range(hunk.new_start, hunk.new_end), old[hunk.old_start : hunk.old_end])
    for hunk in change.hunks[_EXPLAINED_HUNKS:]:
        excerpt.add_lines(range(hunk.new_start - 1, hunk.new_end + 1))
    for number in also:
        if 1 <= number <= count:
            excerpt.add_change(range(number - 1, number), [file.lines[number - 1]])
    if len(change.after) <= _WHOLE_FILE_BYTES and not (change.hunks and excerpt.only_imports):
        excerpt.add_lines(range(count))
    return excerpt.finish()


class _Excerpt:
    def __init__(self, file: Outline, changes: int) -> None:
        self.only_imports = True
        self._prose_bytes = min(_PROSE_BYTES_A_SIDE, _PROSE_BYTES // max(2 * changes, 1))
        self._file = file
        self._shown = bytearray(len(file.lines))
        self._changed = bytearray(len(file.lines))
        self._within_reach = bytearray(len(file.lines))
        self._names: set[str] = set()
        self._differing: set[str] = set()
        self._changed_lines = 0
        self._long_functions: defaultdict[int, set[str]] = defaultdict(set)
        self._headed: set[int] = set()

    def add_lines(self, lines: range) -> None:
        _mark(self._shown, lines)

    def add_change(self, added: range, removed: list[str]) -> None:
        file, last = self._file, len(self._shown) - 1
        # A removal lies between two lines, and may belong to either.
        edges = added or range(max(added.start - 1, 0), min(added.start, last) + 1)
        self.add_lines(added)
        _mark(self._changed, edges)
        filled = [index for index in added if file.lines[index].strip()]
        gone = [line for line in removed if line.strip()]
        among_imports = any(file.is_import(index) for index in (edges[0], edges[-1]))
        if all(map(file.is_import, filled)) and all(
            syntax.is_import(line) or (among_imports and not set("=(") & set(line)) for line in gone
        ):
            self.add_lines(edges)
            for index in max(edges.start - 1, 0), min(edges.stop, last):
                self._shown[index] |= file.is_import(index)
            return
        self.only_imports = False
        self._changed_lines += max(len(filled), len(gone))
        now = {word for index in filled for word in file.words(index)}
        then = set(syntax.WORD.findall(syntax.code_of("\n".join(gone), file.language)))
        names = now | (then - syntax.KEYWORDS)
        self._names |= names
        self._differing |= now ^ then
        self._differing.update(filter(None, map(file.defines, filled)))
        if file.language is syntax.PROSE:
            self._add_openers(edges[0])
            self._add_prose(range(added.start - 1, max(added.start - 1 - _IN_FUNCTION, -1), -1))
            self._add_prose(range(added.stop, min(added.stop + _IN_FUNCTION, last + 1)))
            return
        self.add_lines(range(added.start - _NEARBY, added.stop + _NEARBY))
        for index in {filled[0], filled[-1]} if filled else {edges[0], edges[-1]}:
            if (function := self._add_surroundings(index)) is not None:
                self._long_functions[function] |= names

    def finish(self) -> list[int]:
        for function, names in self._long_functions.items():
            self._add_related(function, names)
        self._add_namesakes()
        file, shown = self._file, self._shown
        for index in [index for index, is_shown in enumerate(shown) if is_shown]:
            statement = file.statement(index)
            if file.code[index] or file.code[statement.start] or len(statement) <= _COMMENT_LINES:
                self.add_lines(statement)
        licence = file.licence()
        if not any(self._changed[: licence.stop]):
            shown[: licence.stop] = bytes(len(licence))
        # A gap of one short line costs as much as the line.
        for index in range(1, len(shown) - 1):
            if shown[index - 1] and shown[index + 1] and len(file.lines[index].strip()) < 4:
                shown[index] = 1
        return [index for index, is_shown in enumerate(shown) if is_shown]

    def _add_prose(self, outwards: range) -> None:
        room = self._prose_bytes
        for index in outwards:
            if (room := room - min(len(self._file.lines[index]), syntax.LONG_LINE) - 6) < 0:
                return
            self._shown[index] = 1

    def _add_surroundings(self, index: int) -> int | None:
        """Show the function around a line, or some of it. Return it if it was too long."""
        file = self._file
        self._add_openers(index)
        functions = file.functions(index)
        if whole := self._largest(functions, _WHOLE_FUNCTION):
            self.add_lines(whole)
            if len(preamble := file.preamble(whole.start)) <= _COMMENT_LINES:
                self.add_lines(preamble)
            functions = [first for first in functions if first < whole.start]
        elif block := self._largest(file.openers(index), _WHOLE_BLOCK):
            self.add_lines(block)
        if functions and not whole:
            body = file.block(functions[0])
            start, stop = index - _IN_FUNCTION, index + _IN_FUNCTION + 1
            self.add_lines(range(max(start, body.start), min(stop, body.stop)))
        elif not whole and self._is_script(index):
            self.add_lines(range(index - _IN_FUNCTION, index + _IN_FUNCTION + 1))
        if functions:
            _mark(self._within_reach, range(index - _REACH, index + _REACH + 1))
        return functions[-1] if functions else None

    def _is_script(self, index: int) -> bool:
        """Whether a line outside any function runs, or reads, in sequence with its neighbours."""
        file = self._file
        if file.language.name in ("shell", "other"):
            return True
        if file.language.name not in ("python", "javascript", "ruby", "perl", "php"):
            return False
        return bool(file.code[index]) and not any(map(file.defines, file.openers(index)))

    def _largest(self, openers: Iterable[int], limit: int) -> range | None:
        blocks = [block for block in map(self._file.block, openers) if len(block) <= limit]
        return blocks[-1] if blocks else None

    def _add_openers(self, index: int) -> None:
        for opener in self._file.openers(index):
            if opener in self._headed:
                break
            self._headed.add(opener)
            self._shown[opener] = 1

    def _add_related(self, function: int, names: set[str]) -> None:
        """Show where else a long function sets or reads the names on its changed lines."""
        file = self._file
        lines = [index for index in file.block(function) if self._within_reach[index]]
        shared = {index: names.intersection(file.words(index)) for index in lines}
        counts = Counter(name for found in shared.values() for name in found)
        for index, found in shared.items():
            if any(counts[name] <= _RARE for name in found):
                self._add_openers(index)

    def _add_namesakes(self) -> None:
        """Show the imports and constants that the change uses, then the uses of its rare names."""
        file = self._file
        declarations: list[int] = []
        uses: defaultdict[str, list[int]] = defaultdict(list)
        has_one = re.compile("|".join(self._names) if len(self._names) <= _RARE else "").search
        for index, line in enumerate(file.lines if self._names else ()):
            if self._shown[index] or not (file.code[index] and has_one(line)):
                continue
            words = syntax.WORD.findall(line[: syntax.LONG_LINE])
            if self._names.isdisjoint(words):
                continue
            if self._declares(index, words):
                declarations.append(index)
            elif not file.is_import(index):
                for name in self._names.intersection(words):
                    uses[name].append(index)
        self._add_statements(declarations, _DECLARATIONS_BYTES)
        rare = [name for name, at in uses.items() if len(at) <= _RARE and syntax.is_compound(name)]
        rare.sort(key=lambda name: (name not in self._differing, len(uses[name]), name))
        lines = (index for name in rare for index in uses[name])
        self._add_statements(lines, min(_USES_BYTES_A_LINE * self._changed_lines, _USES_BYTES))

    def _declares(self, index: int, words: list[str]) -> bool:
        file = self._file
        if file.is_import(index):
            bound = file.code[index].rpartition("import ")[2].rpartition("::")[2]
            # Go names a package by the end of its path, which is a string.
            return not self._names.isdisjoint(syntax.WORD.findall(bound) or words[-1:])
        is_value = len(file.block(index)) == 1 or len(file.statement(index)) > 1
        name = file.defines(index) if is_value and not file.function_name(index) else None
        return name in self._names and (file.is_global(index) or syntax.is_compound(name or ""))

    def _add_statements(self, indexes: Iterable[int], budget: int) -> None:
        """Show the short ones that fit, each under the first line of its function or type."""
        file = self._file
        for index in indexes:
            lines = {*file.statement(index)}
            holder = next(iter(file.functions(index)), file.parent(index))
            lines.update(() if holder is None else file.statement(holder))
            size = sum(len(file.lines[at]) + 8 for at in lines if not self._shown[at])
            if size <= min(_STATEMENT_BYTES, budget):
                budget -= size
                for at in lines:
                    self._shown[at] = 1


def _mark(marks: bytearray, lines: range) -> None:
    start, stop = max(lines.start, 0), min(lines.stop, len(marks))
    marks[start:stop] = b"\1" * (stop - start)
