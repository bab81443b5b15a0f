"""The names that a change is about, and how much each place of theirs would tell a reviewer."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath

from codexd.project.change import FileChange
from codexd.review import syntax, views
from codexd.review.outline import Outline

_MAX_LINES = 2000
"""How many changed lines of a file are read for names. No map could hold more."""
_FEW_NAMES = 20
_FILES_WITH_CONTEXT = 16
"""In a change of more files, the names on unchanged lines would only be noise."""
_CONTEXT = 0.4
_HOP = 0.4
_MENTION = re.compile(r"(\.|->|::|[@$])?(?<!\w)([A-Za-z_]\w+)(\s*\(|!\()?")
_QUOTED_NAME = re.compile(r"""["'`$]\{?([A-Za-z]\w*(?:_|[a-z][A-Z])\w+)""")
_CONSTRUCTOR = re.compile(r"__\w+__|constructor|initialize|new")
_STANDS_FOR_FOLDER = ("__init__", "index", "mod")


@dataclass
class ChangedName:
    """The weights say how much each kind of line with this name would matter."""

    name: str
    definition: float = 0
    use: float = 0
    assignment: float = 0
    imports: float = 0
    homes: set[str] = field(default_factory=set)
    """The changed files that mention it."""
    defined_in: set[str] = field(default_factory=set)
    """Those of them that define it."""
    is_private: bool = False
    """Only the files in `homes` can mean it."""
    is_removed: bool = False
    is_module: bool = False


class ChangedFile:
    """A file after its change: what is shown of it, and where each word occurs."""

    def __init__(self, change: FileChange) -> None:
        self.change = change
        # If the view is split, the changed lines of its other parts need no pointing at either.
        self.shown = {at for hunk in change.hunks for at in range(hunk.new_start, hunk.new_end)}
        self.outline = Outline(change.path, change.after)
        self._places: dict[str, list[int]] = {}
        self._definitions: dict[str, int | None] = {}

    def add_view(self, view: str) -> None:
        self.shown |= {at for at in views.shown_in(view) if 0 <= at < len(self.outline.lines)}

    def places(self, name: str) -> list[int]:
        """A few names are found sooner one by one than by listing every word of the file."""
        if name not in self._places and len(self._places) >= _FEW_NAMES:
            return self._every_word.get(name, [])
        if name not in self._places:
            lines = self.outline.lines
            likely = [index for index, line in enumerate(lines) if name in line]
            self._places[name] = [index for index in likely if name in _words(lines[index])]
        return self._places[name]

    @cached_property
    def _every_word(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for index, line in enumerate(self.outline.lines):
            for word in set(_words(line)):
                found[word].append(index)
        return found

    def definition(self, name: str) -> int | None:
        if name not in self._definitions:
            places = self.places(name)[:_MAX_LINES]
            found = (index for index in places if self.outline.defines(index) == name)
            self._definitions[name] = next(found, None)
        return self._definitions[name]

    def is_global(self, name: str) -> bool:
        index = self.definition(name)
        return self.is_imported(name) if index is None else self.outline.is_global(index)

    def is_imported(self, name: str) -> bool:
        return any(map(self.outline.is_import, self.places(name)[:3]))


def _words(line: str) -> list[str]:
    return syntax.WORD.findall(line[: syntax.LONG_LINE])


def find(files: Sequence[ChangedFile], quotes: Sequence[str]) -> list[ChangedName]:
    subjects: dict[str, ChangedName] = {}
    for file in files:
        if file.outline.language is not syntax.PROSE:
            _Reader(file, subjects).read(quotes, with_context=len(files) <= _FILES_WITH_CONTEXT)
    return list(subjects.values())


class _Reader:
    """Adds one file's subjects to those of the whole change."""

    def __init__(self, file: ChangedFile, subjects: dict[str, ChangedName]) -> None:
        self._file, self._subjects = file, subjects
        self._path = file.change.path
        self._old, self._new = Outline(self._path, file.change.before), file.outline

    def read(self, quotes: Sequence[str], *, with_context: bool) -> None:
        change, old, new = self._file.change, self._old, self._new
        if not change.after:
            self._read_deleted()
            return
        hunks = change.hunks[:_MAX_LINES]
        removed = [i for hunk in hunks for i in range(hunk.old_start, hunk.old_end)][:_MAX_LINES]
        added = [i for hunk in hunks for i in range(hunk.new_start, hunk.new_end)][:_MAX_LINES]
        before = Counter(word for i in removed for word in syntax.WORD.findall(old.lines[i]))
        after = Counter(word for i in added for word in syntax.WORD.findall(new.lines[i]))
        differing = {word for word in before | after if before[word] != after[word]}
        for index in removed:
            self._read_removed(index, differing, after)
        for index in added:
            if not new.is_import(index):
                self._read_line(new.code[index], new.lines[index], 1, differing)
            if name := new.defines(index):
                self._note(name, definition=0.6, use=1.5 if name in before else 0.8, assignment=1)
        touched = {i for i in added if new.code[i]}
        touched.update(hunk.new_start - 1 for hunk in hunks if hunk.new_start == hunk.new_end != 0)
        for opener in sorted({opener for index in touched for opener in self._owners(index)}):
            self._read_owner(opener, 1)
        for index in (
            sorted(self._file.shown.difference(added))[:_MAX_LINES] if with_context else ()
        ):
            if not new.is_import(index):
                self._read_line(new.code[index], new.lines[index], _CONTEXT)
        for quote in quotes:
            if quote.strip() in change.before or quote.strip() in change.after:
                self._read_line(syntax.code_of(quote, new.language), quote, 1)

    def _read_deleted(self) -> None:
        path = PurePosixPath(self._path)
        stem = path.name.partition(".")[0]
        if name := path.parent.name if stem in _STANDS_FOR_FOLDER else stem:
            module = self._subjects.setdefault(name, ChangedName(name))
            module.homes.add(self._path)
            module.use = module.imports = 4
            module.is_removed = module.is_module = True
            module.is_private = False
        # Where every user has to import the module, its everyday words would only add noise.
        is_imported = self._old.language.name in ("python", "javascript", "rust")
        for index in range(min(len(self._old.lines), _MAX_LINES)):
            name = self._old.offers(index) or ""
            if syntax.is_compound(name) or not is_imported:
                self._note_removed(name, self._old.code[index])

    def _read_removed(self, index: int, differing: set[str], added: Container[str]) -> None:
        old, file = self._old, self._file
        if old.is_import(index):
            for word in differing.intersection(syntax.WORD.findall(old.lines[index])):
                if not file.is_imported(word) and file.definition(word) is None:
                    self._note_dropped_import(word)
            return
        self._read_line(old.code[index], old.lines[index], 0.8, differing)
        if (name := old.offers(index)) and file.definition(name) is None:
            if name in added:
                # It may be defined in a way that we do not recognise.
                self._note(name, 0.5, 2, 2)
            else:
                self._note_removed(name, old.code[index])

    def _note_dropped_import(self, name: str) -> None:
        is_new = name not in self._subjects
        if subject := self._note(name, use=1):
            # When many files stop importing a name, one that still does may have been missed.
            subject.is_private |= is_new
            subject.imports = max(subject.imports, len(subject.homes) > 1)

    def _note_removed(self, name: str, code: str) -> None:
        if not _CONSTRUCTOR.fullmatch(name) and (subject := self._note(name, 0.5, 2, 2)):
            subject.is_removed = True
            subject.imports = max(subject.imports, 2)
            subject.is_private = self._is_private(code) and not subject.is_module

    def _read_line(
        self, code: str, line: str, weight: float, differing: set[str] | None = None
    ) -> None:
        file, is_shell = self._file, self._new.language.name in ("shell", "ruby")
        for member, name, call in _MENTION.findall(code):
            share = weight if differing is None or name in differing else weight * 0.7
            if call:
                # Other callers matter when the change adds or drops a call, as they may need to.
                others = share * 0.15 if differing and name in differing else 0
                self._note(name, share, others, others)
            elif member:
                self._note(name, share * 0.5, share * 0.4, share * 0.7)
            elif not name.islower() and name[0].isupper():
                self._note(name, share * 0.5, share * 0.2, share * 0.3)
            elif file.is_global(name):
                self._note(name, share * 0.7, share * 0.3, share * 0.5)
            elif is_shell and "_" in name:
                self._note(name, share * 0.7, share * 0.1, share * 0.1)
        for name in _QUOTED_NAME.findall(line[: syntax.LONG_LINE]) if code else ():
            self._note(name, weight * 0.5, weight * 0.4, weight * 0.7)

    def _owners(self, index: int) -> list[int]:
        """The definitions that hold a line, from the inside out."""
        return [at for at in self._new.openers(index) if self._new.defines(at)]

    def _read_owner(self, opener: int, weight: float) -> None:
        """A definition that the change is inside: who relies on it?"""
        new = self._new
        name, *outer = (new.defines(at) or "" for at in self._owners(opener))
        is_function = bool(new.function_name(opener))
        if _CONSTRUCTOR.fullmatch(name) and outer:
            name, is_function = outer[0], False
        share = weight if is_function else weight * 0.5
        self._note(name, share * 0.5, share * 1.2, share * 1.2)
        callers = self._file.places(name)
        if weight > _HOP**2 and is_function and len(callers) <= 5:
            # What calls a helper is often only a step on the way to the caller that matters.
            for index in callers:
                owners = self._owners(index) if name in new.words(index) else []
                if owners and owners[0] != opener:
                    self._read_owner(owners[0], weight * _HOP)

    def _is_private(self, code: str) -> bool:
        if self._new.language.name == "c":
            return code.startswith("static ") and not self._path.endswith((".h", ".hpp"))
        return code.lstrip().startswith("private ")

    def _note(
        self, name: str, definition: float = 0, use: float = 0, assignment: float = 0
    ) -> ChangedName | None:
        if not 1 < len(name) <= 100 or name in syntax.KEYWORDS:
            return None
        subject = self._subjects.setdefault(name, ChangedName(name))
        subject.definition = max(subject.definition, definition)
        subject.use = max(subject.use, use)
        subject.assignment = max(subject.assignment, assignment)
        if self._path not in subject.homes:
            index = self._file.definition(name)
            is_private = index is not None and self._is_private(self._new.code[index])
            subject.is_private = is_private and (subject.is_private or not subject.homes)
            subject.homes.add(self._path)
            if index is not None:
                subject.defined_in.add(self._path)
        return subject


def worth_searching(subjects: Iterable[ChangedName]) -> list[ChangedName]:
    """The subjects to look for in other files, the most promising first."""

    def promise(subject: ChangedName) -> float:
        weight = max(
            subject.use, subject.assignment, 0 if subject.defined_in else subject.definition
        )
        return weight * (1 if syntax.is_compound(subject.name) or subject.is_module else 0.5)

    return sorted((s for s in subjects if not s.is_private), key=promise, reverse=True)
