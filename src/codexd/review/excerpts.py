"""Which lines of a changed file the reviewer needs: those changed, and what explains them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from codexd.review import syntax
from codexd.review.change import FileChange
from codexd.review.outline import Outline
from codexd.worktree import source

_WHOLE_FILE_BYTES = 1200
_FEW_LINES = 12
"""A file this short goes whole even when only its imports changed."""
_WHOLE_FUNCTION = 70
_WHOLE_BLOCK = 30
_IN_FUNCTION = 15
_NEARBY = 3
_REACH = 120
"""How far from a change a long function is searched for the same names."""
_RARE = 8
"""A name on more lines than this, in one function, says little about any of them."""
_COMMENT_LINES = 12
_DECLARATION_BYTES, _ALL_DECLARATIONS_BYTES = 300, 1200


def choose(change: FileChange, file: Outline, also: Sequence[int] = ()) -> list[int]:
    """The indexes of the lines to show, in order. `file` is the outline of `change.after`."""
    count = len(file.lines)
    old = source.lines(change.before)
    excerpt = _Excerpt(file)
    for hunk in change.hunks if count else ():
        excerpt.add_change(range(hunk.new_start, hunk.new_end), old[hunk.old_start : hunk.old_end])
    for number in also:
        if 1 <= number <= count:
            excerpt.add_change(range(number - 1, number), [file.lines[number - 1]])
    is_small = len(change.after) <= _WHOLE_FILE_BYTES
    if is_small and (count <= _FEW_LINES or not excerpt.only_imports):
        return list(range(count))
    return excerpt.finish()


class _Excerpt:
    def __init__(self, file: Outline) -> None:
        self.only_imports = True
        self._file = file
        self._shown = bytearray(len(file.lines))
        self._within_reach = bytearray(len(file.lines))
        self._names: set[str] = set()
        self._long_functions: defaultdict[int, set[str]] = defaultdict(set)
        self._headed: set[int] = set()

    def add_change(self, added: range, removed: list[str]) -> None:
        file, last = self._file, len(self._shown) - 1
        # A removal lies between two lines, and may belong to either.
        edges = added or range(max(added.start - 1, 0), min(added.start, last) + 1)
        self._show(added)
        filled = [index for index in added if file.lines[index].strip()]
        gone = [line for line in removed if line.strip()]
        among_imports = any(file.is_import(index) for index in (edges[0], edges[-1]))
        if all(map(file.is_import, filled)) and all(
            syntax.is_import(line) or (among_imports and not set("=(") & set(line)) for line in gone
        ):
            self._show(edges)
            return
        self.only_imports = False
        names = {word for index in filled for word in file.words(index)}
        names.update(word for line in gone for word in syntax.WORD.findall(line))
        names -= syntax.KEYWORDS
        self._names |= names
        self._show(range(added.start - _NEARBY, added.stop + _NEARBY))
        functions = set()
        for index in {filled[0], filled[-1]} if filled else {edges[0], edges[-1]}:
            functions.add(self._add_surroundings(index))
        for function in functions:
            if function is not None:
                self._long_functions[function] |= names

    def finish(self) -> list[int]:
        for function, names in self._long_functions.items():
            self._add_related(function, names)
        self._add_declarations()
        file, shown = self._file, self._shown
        for index in [index for index, is_shown in enumerate(shown) if is_shown]:
            statement = file.statement(index)
            if file.code[index] or file.code[statement.start] or len(statement) <= _COMMENT_LINES:
                self._show(statement)
        # A gap of one short line costs as much as the line.
        for index in range(1, len(shown) - 1):
            if shown[index - 1] and shown[index + 1] and len(file.lines[index].strip()) < 4:
                shown[index] = 1
        return [index for index, is_shown in enumerate(shown) if is_shown]

    def _show(self, lines: range) -> None:
        _mark(self._shown, lines)

    def _add_surroundings(self, index: int) -> int | None:
        """Show the function around a line, or some of it. Return it if it was too long."""
        file = self._file
        self._add_openers(index)
        functions = file.functions(index)
        if whole := self._largest(functions, _WHOLE_FUNCTION):
            self._show(whole)
            if len(preamble := file.preamble(whole.start)) <= _COMMENT_LINES:
                self._show(preamble)
            functions = [first for first in functions if first < whole.start]
        elif block := self._largest(file.openers(index), _WHOLE_BLOCK):
            self._show(block)
        if functions and not whole:
            body = file.block(functions[0])
            start, stop = index - _IN_FUNCTION, index + _IN_FUNCTION + 1
            self._show(range(max(start, body.start), min(stop, body.stop)))
        elif not whole and self._is_script(index):
            self._show(range(index - _IN_FUNCTION, index + _IN_FUNCTION + 1))
        if functions:
            _mark(self._within_reach, range(index - _REACH, index + _REACH + 1))
        return functions[-1] if functions else None

    def _is_script(self, index: int) -> bool:
        """Whether a line outside any function runs, or reads, in sequence with its neighbours."""
        file = self._file
        if file.language.name in ("shell", "prose", "other"):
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

    def _add_declarations(self) -> None:
        """Show the imports and constants that the changed lines use."""
        file, left = self._file, _ALL_DECLARATIONS_BYTES
        for index, line in enumerate(file.lines if self._names else ()):
            if self._shown[index] or not file.code[index]:
                continue
            if self._names.isdisjoint(words := syntax.WORD.findall(line[: syntax.LONG_LINE])):
                continue
            if file.is_import(index):
                # Go names a package by the end of its path.
                bound = file.code[index].rpartition("import ")[2].rpartition("::")[2]
                is_used = not self._names.isdisjoint(syntax.WORD.findall(bound) or words[-1:])
            else:
                is_value = len(file.block(index)) == 1 or len(file.statement(index)) > 1
                is_used = is_value and file.defines(index) in self._names
                is_used = is_used and not file.function_name(index)
            statement = file.statement(index)
            size = sum(len(file.lines[at]) + 5 for at in statement) if is_used else 0
            if is_used and size <= min(_DECLARATION_BYTES, left):
                self._show(statement)
                self._add_openers(index)
                left -= size


def _mark(marks: bytearray, lines: range) -> None:
    start, stop = max(lines.start, 0), min(lines.stop, len(marks))
    marks[start:stop] = b"\1" * (stop - start)
