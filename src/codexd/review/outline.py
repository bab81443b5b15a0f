"""A file's statements and blocks, told from brackets and indentation in linear time."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from codexd.offload import kept_if_large
from codexd.review import syntax
from codexd.worktree import source

_LONG_STATEMENT = 60
"""A statement of more lines is a table, and each of its items stands alone."""

_FEW_NAMES = 40
_BRACKET = re.compile(r"[()\[\]{}]")
_OPENS_DATA = re.compile(r"(?:[=(,\[?]|::|\w:|\b(?:return|import|export|const|let|type))\s*$")
_GROUP = re.compile(r"\s*(?:import|const|var|type) \($")
_IMPORT_LIST = re.compile(r"(?:from \S+ )?import (?:type )?[({]")
_ENDS_OPEN = ("\\", ",", "=", "&&", "||", " +", " -", " |", " &", " ?", ".", " and", " or")
_STARTS_LATE = re.compile(r"\.[A-Za-z_]|&&|\|\||\?|[:+|] |\{$|(?:where|throws)\b")
_CLOSES = re.compile(r"[)\]{}]|(?:end|fi|done|esac|where)\b")
_OUT_OF_LINE = re.compile(r"\s*#|\s*(?!default)\w+:$")
_ANONYMOUS = re.compile(r"\b(?:function|func|fn)\b|=>\s*[{(]?$|(?:\||->) \{$")
_DECORATES = ("@", "#[")
_UNREAD = range(0)


class Outline:
    """The structure of one file. Lines are counted from 0, and ranges are half open.

    Most changes touch little of a file, so a top-level definition is read when it is asked about.
    """

    def __init__(self, path: str, text: str) -> None:
        self.language = syntax.language_of(path)
        self.lines = source.lines(text)
        self._text = text
        self._is_prose = self.language is syntax.PROSE
        self._function_names: dict[int, str | None] = {}
        self._places: dict[str, list[int]] = {}
        self._definitions: dict[str, int | None] = {}
        self._statements = [_UNREAD] * len(self.lines)
        self._parents: dict[int, int | None] = {}
        self._ends: dict[int, int] = {}

    @cached_property
    def code(self) -> list[str]:
        """The lines without their comments and strings."""
        code = syntax.code_of(self._text, self.language).split("\n")[: len(self.lines)]
        return [line[: syntax.LONG_LINE].rstrip() for line in code]

    def places(self, name: str) -> list[int]:
        """The lines that have a word. A few words are found sooner one by one than all at once."""
        if name not in self._places and len(self._places) < _FEW_NAMES:
            likely = [index for index, line in enumerate(self.lines) if name in line]
            self._places[name] = [at for at in likely if name in _words(self.lines[at])]
        return self._places[name] if name in self._places else self._every_word[name]

    @cached_property
    def _every_word(self) -> defaultdict[str, list[int]]:
        found = defaultdict(list)
        for index, line in enumerate(self.lines):
            for word in _words(line):
                found[word].append(index)
        return found

    def words(self, index: int) -> set[str]:
        return _words(self.code[index]) - syntax.KEYWORDS

    def statement(self, index: int) -> range:
        """The lines that cannot be understood apart from this one."""
        if self._statements[index] is _UNREAD:
            section = self._section(index % len(self.lines))
            self._read_statements(section)
            self._read_nesting(section)
        return self._statements[index]

    def block(self, index: int) -> range:
        """A line, and what is indented under it."""
        self.statement(index)
        return range(index, self._ends.get(index, index + 1))

    def parent(self, index: int) -> int | None:
        self.statement(index)
        return self._parents.get(index)

    def openers(self, index: int) -> Iterator[int]:
        """The line itself, then the first line of each block around it, from the inside out."""
        at: int | None = index
        # The bound keeps the time linear however deep the indentation goes.
        for _ in range(24):
            if at is None:
                return
            yield at
            at = self.parent(at)

    def function_name(self, index: int) -> str | None:
        if self._is_prose or not self.code[index]:
            return None
        if index not in self._function_names:
            name = syntax.function_name(self.code[index], self.language)
            is_c = name and self.language.name == "c"
            is_prototype = is_c and self.code[self.statement(index)[-1]].endswith(";")
            self._function_names[index] = None if is_prototype else name
        return self._function_names[index]

    def functions(self, index: int) -> list[int]:
        """The first lines of the functions around a line, from the inside out."""
        return [
            at
            for at in self.openers(index)
            if len(self.block(at)) > 1
            and (self.function_name(at) or _ANONYMOUS.search(self.code[at]))
        ]

    def defines(self, index: int) -> str | None:
        """The name that a line defines, unless it is local to a function."""
        code = self.code[index]
        if self._is_prose or not code:
            return None
        name = self.function_name(index) or syntax.type_name(code)
        value = None if name else syntax.value_name(code) or self._field_name(index)
        if value and self.statement(index).start == index:
            is_local = code[0] != "#" and self.functions(index)
            name = None if is_local or value in syntax.KEYWORDS else value
        return None if not name or self.is_import(index) else name

    def offers(self, index: int) -> str | None:
        """The name that a line defines for other files to use."""
        name, parent = self.defines(index), self.parent(index)
        return None if name and parent is not None and self.functions(parent) else name

    def is_global(self, index: int) -> bool:
        """Whether what a line defines is reached by its bare name, with no `self.` before it."""
        return self.parent(index) is None or self.language.name not in ("python", "javascript")

    def spelling(self, index: int) -> str:
        """How other code uses what a line defines, such as `.name(` for a method."""
        dot = "" if self.is_global(index) else "#" if "#" in self.code[index] else "."
        return f"{dot}{self.defines(index)}{'(' * bool(self.function_name(index))}"

    def definition(self, name: str) -> int | None:
        if name not in self._definitions:
            found = (index for index in self.places(name) if self.defines(index) == name)
            self._definitions[name] = next(found, None)
        return self._definitions[name]

    def knows(self, name: str) -> bool:
        """Whether the file defines or imports a bare name, so that it is no local or built-in."""
        if (index := self.definition(name)) is not None:
            return self.is_global(index)
        return any(map(self.is_import, self.places(name)[:3]))

    def is_import(self, index: int) -> bool:
        if self._is_prose or not self.code[index]:
            return False
        parent = self.parent(index)
        if parent is not None and _IMPORT_LIST.fullmatch(self.code[parent]):
            return True
        return syntax.is_import(self.code[self.statement(index).start])

    def preamble(self, index: int) -> range:
        """The decorators and the comment right above a line."""
        start = index
        while start and index - start < _LONG_STATEMENT and self.lines[start - 1].strip():
            above = self.statement(start - 1).start
            if self.code[above] and not self.code[above].lstrip().startswith(_DECORATES):
                break
            start = above
        return range(start, index)

    def _field_name(self, index: int) -> str | None:
        name = syntax.field_name(self.code[index], self.language)
        if name and (parent := self.parent(index)) is not None:
            return name if syntax.type_name(self.code[parent]) else None
        return name if self.language.name == "c" else None

    def _section(self, index: int) -> range:
        """The lines around this one whose statements and blocks depend on no others."""
        count = len(self.lines)
        start = next(filter(self._starts_section, range(index, 0, -1)), 0)
        return range(start, next(filter(self._starts_section, range(index + 1, count)), count))

    def _starts_section(self, index: int) -> bool:
        code = self.code[index]
        if self._is_prose or not code[:1].isalpha():
            return False
        previous = next(filter(None, map(self.code.__getitem__, range(index - 1, -1, -1))), "")
        is_open = previous.endswith((",", "(", "[", "{")) or self._joins(previous, code, code)
        return not (is_open or _CLOSES.match(code) or _OUT_OF_LINE.match(code))

    def _read_statements(self, section: range) -> None:
        def add(start: int, ends: Iterable[int], depth: int) -> None:
            for end in ends:
                lines, start = range(start, end), end
                if len(lines) <= _LONG_STATEMENT:
                    self._statements[lines.start : end] = [lines] * len(lines)
                else:
                    starts = self._item_starts(lines) if depth < 3 else lines
                    add(lines.start, [*starts, end], depth + 1)

        paragraphs = (i for i in section if not (self.code[i][:1].isalpha() and self.code[i - 1]))
        starts = paragraphs if self._is_prose else self._starts(section)
        add(section.start, [*starts, section.stop], 0)

    def _item_starts(self, table: range) -> Iterator[int]:
        indents = {at: _indent(self.code[at]) for at in table[1:-1] if self.code[at]}
        least = min(indents.values(), default=0)
        for at, indent in indents.items():
            if indent == least and not _CLOSES.match(self.code[at].lstrip()):
                yield at

    def _starts(self, section: range) -> Iterator[int]:
        """The lines at which a statement, a comment or a blank line between them begins."""
        # For each open bracket: whether it holds an expression, and not statements.
        brackets: list[bool] = []
        previous, in_comment = "", False
        is_python, is_data = self.language.name == "python", self.language.name == "data"
        for index, code in enumerate(self.code[section.start : section.stop], section.start):
            # A bracket that was misread must not swallow the rest of the file.
            if code[:1].isalpha() and not previous.endswith((",", "(", "[", "{")):
                brackets.clear()
            bare = code.lstrip()
            is_comment = not bare and bool(self.lines[index].strip())
            continues = (brackets and brackets[-1]) or (is_comment and in_comment)
            if is_data or not (continues or self._joins(previous, code, bare)):
                yield index
            in_comment = is_comment
            if not bare:
                continue
            for match in _BRACKET.finditer(code):
                if match[0] in ")]}":
                    del brackets[-1:]
                elif match[0] == "{":
                    lead = code[max(match.start() - 10, 0) : match.start()]
                    is_case = bare.startswith(("case ", "default:"))
                    brackets.append(is_python or (bool(_OPENS_DATA.search(lead)) and not is_case))
                else:
                    brackets.append(not _GROUP.match(code))
            previous = code

    def _joins(self, previous: str, code: str, bare: str) -> bool:
        if previous.endswith(_ENDS_OPEN):
            # The arms of a match and the members of an enum end in commas too.
            return not (self.language.name == "rust" and previous.endswith(","))
        if code.startswith('"') and previous.endswith('"'):
            return True
        if _STARTS_LATE.match(bare):
            return not previous.endswith((";", "{"))
        return (
            self.language.semicolons
            and (previous[-1:].isalnum() or previous.endswith("*"))
            and bare[:1].isalpha()
            and not previous.lstrip().startswith(("#", "@"))
        )

    def _read_nesting(self, section: range) -> None:
        """Note for each line the line that opens its block, and where its own block ends."""
        if self._is_prose:
            return
        stack: list[tuple[int, int]] = []
        last = section.start - 1
        has_labels = self.language.name in ("c", "go")
        for index, code in enumerate(self.code[section.start : section.stop], section.start):
            # Strings, labels and the preprocessor ignore the indentation around them.
            if not code or code[0] == '"':
                continue
            if has_labels and _OUT_OF_LINE.match(self.code[self.statement(index).start]):
                continue
            bare = code.lstrip()
            indent = _indent(code)
            closes = bool(_CLOSES.match(bare)) and not (bare[0] == "}" and "else" in bare)
            while stack and stack[-1][0] >= indent + closes:
                self._ends[stack.pop()[1]] = last + 1
            for line in range(last + 1, index + 1) if stack else ():
                self._parents[line] = stack[-1][1]
            if not closes:
                stack.append((indent, index))
            last = index
        for _, opener in stack:
            self._ends[opener] = last + 1


of = kept_if_large(Outline)


def _indent(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip())].expandtabs())


def _words(line: str) -> set[str]:
    return set(syntax.WORD.findall(line, 0, syntax.LONG_LINE))
