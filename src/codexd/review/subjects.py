"""The names that a change is about, and how much each place of theirs would tell a reviewer."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from codexd.changes.change import FileChange
from codexd.review import outline, syntax
from codexd.review.outline import Outline

_MAX_LINES = 2000
"""How many changed lines of a file are read for names. No map could hold more."""
_CONTEXT, _HOP = 0.35, 0.4
_ROW = re.compile(r"^(\d+)\+?\|", re.MULTILINE)
_MENTION = re.compile(r"(\.#?|->|::|[@$])?(?<!\w)([A-Za-z_]\w+)(\s*\(|!\()?")
_QUOTED_NAME = re.compile(r"""["'`$]\{?([A-Za-z]\w*(?:_|[a-z][A-Z])\w+)""")
_CONSTRUCTOR = re.compile(r"__\w+__|constructor|initialize|new")
_STANDS_FOR_FOLDER = ("__init__", "index", "mod")
_IMPORTS_BY_NAME = ("python", "javascript", "rust")


@dataclass
class ChangedName:
    """A name in a change. The weights say how much each kind of line with it would matter."""

    name: str
    definition: float = 0
    use: float = 0
    assignment: float = 0
    imports: float = 0
    homes: set[str] = field(default_factory=set)
    """The changed files that mention it."""
    spellings: set[str] = field(default_factory=set)
    """How a use of it looks, such as `.name(` for a method. Others are of something else."""
    is_private: bool = True
    """Whether only the files in `homes` can mean it."""
    is_removed: bool = False
    is_module: bool = False

    @property
    def is_plain(self) -> bool:
        """Whether it is an everyday word, which may mean something else in each file."""
        return not (syntax.is_compound(self.name) or self.is_module)


class ChangedFile:
    """A file after its change, with the indexes of the lines that were added and that are shown."""

    def __init__(self, change: FileChange, view: str) -> None:
        self.change, self.outline = change, outline.of(change.path, change.after)
        self.added = {at for hunk in change.hunks for at in range(hunk.new_start, hunk.new_end)}
        # If the view is split, the changed lines of its other parts need no pointing at either.
        self.shown = self.added | {int(number) - 1 for number in _ROW.findall(view)}


def find(files: Sequence[ChangedFile], quotes: Sequence[str]) -> list[ChangedName]:
    """The names of a change, the most promising first."""
    subjects: dict[str, ChangedName] = {}
    for file in (file for file in files if file.outline.language is not syntax.PROSE):
        _Reader(file, subjects).read(quotes)
    worthy = (s for s in subjects.values() if s.is_module or len(s.name) > 1)
    return sorted(worthy, key=lambda s: -max(s.use, s.definition) / (1 + s.is_plain))


class _Reader:
    """Adds one file's subjects to those of the whole change."""

    def __init__(self, file: ChangedFile, subjects: dict[str, ChangedName]) -> None:
        self._file, self._subjects, self._path = file, subjects, file.change.path
        self._old, self._new = Outline(self._path, file.change.before), file.outline

    def read(self, quotes: Sequence[str]) -> None:
        change, old, new = self._file.change, self._old, self._new
        if not change.after:
            self._read_deleted()
            return
        hunks, added = change.hunks[:_MAX_LINES], sorted(self._file.added)[:_MAX_LINES]
        removed = [i for hunk in hunks for i in range(hunk.old_start, hunk.old_end)][:_MAX_LINES]
        before = Counter(word for i in removed for word in syntax.WORD.findall(old.lines[i]))
        after = Counter(word for i in added for word in syntax.WORD.findall(new.lines[i]))
        differing = {word for word in before | after if before[word] != after[word]}
        for index in removed:
            self._read_removed(index, differing, after)
        for index in (index for index in added if not new.is_import(index)):
            self._read_line(new.code[index], new.lines[index], 1, differing)
            if (name := new.defines(index)) and (name in before or syntax.is_compound(name)):
                self._note(name, 0.6, 1.5 if name in before else 0.8, 1)
        touched = {i for i in added if new.code[i]}
        touched.update(hunk.new_start - 1 for hunk in hunks if hunk.new_start == hunk.new_end != 0)
        nests = [self._owners(index) for index in touched]
        # The users of a class with an everyday name say little about one of its methods.
        owners = {at for nest in nests for at in nest if syntax.is_compound(new.defines(at) or "")}
        owners.update(nest[0] for nest in nests if nest)
        for opener in sorted(owners):
            self._read_owner(opener, 1)
        for index in sorted(self._file.shown - self._file.added)[:_MAX_LINES]:
            if index < len(new.lines) and owners.intersection(new.functions(index)):
                self._read_line(new.code[index], "", _CONTEXT, set())
        for quote in quotes:
            if quote.strip() in change.before or quote.strip() in change.after:
                self._read_line(syntax.code_of(quote, new.language), quote, 1, set())

    def _read_deleted(self) -> None:
        path = PurePosixPath(self._path)
        stem = path.name.partition(".")[0]
        if name := path.parent.name if stem in _STANDS_FOR_FOLDER else stem:
            module = self._note(name, use=4)
            module.imports, module.is_removed, module.is_module = 4, True, True
        for index in range(min(len(self._old.lines), _MAX_LINES)):
            name = self._old.offers(index) or ""
            # Where every user has to import the module, its everyday words would only add noise.
            if syntax.is_compound(name) or self._old.language.name not in _IMPORTS_BY_NAME:
                self._note_removed(name, index)

    def _read_removed(self, index: int, differing: set[str], added: Counter[str]) -> None:
        old, new = self._old, self._new
        if old.is_import(index):
            for word in differing.intersection(old.words(index)):
                if not new.knows(word):
                    # When many files stop importing a name, one that still does may be a mistake.
                    is_first = word not in self._subjects
                    subject = self._note(word, use=1)
                    subject.is_private, subject.imports = is_first, max(subject.imports, 1)
                    subject.spellings.add(word)
            return
        self._read_line(old.code[index], old.lines[index], 0.8, differing)
        if (name := old.offers(index)) and new.definition(name) is None:
            # If an added line has it, that may define it in a way that we do not recognise.
            self._note_removed(name, index, is_sure=name not in added)

    def _note_removed(self, name: str, index: int, *, is_sure: bool = True) -> None:
        if name and not _CONSTRUCTOR.fullmatch(name):
            subject = self._note(name, 0.5, 2, 2)
            subject.is_removed, subject.imports = is_sure, max(subject.imports, 2)
            subject.is_private = self._is_private(self._old.code[index]) and not subject.is_module
            subject.spellings.add(self._old.spelling(index))

    def _read_line(self, code: str, line: str, weight: float, differing: set[str]) -> None:
        new, language = self._new, self._new.language.name
        for member, name, call in _MENTION.findall(code):
            share = weight if name in differing else weight * 0.6
            is_telling = bool(member) or syntax.is_compound(name)
            needs_no_import = language not in _IMPORTS_BY_NAME and name not in syntax.KEYWORDS
            if call and (is_telling or needs_no_import or new.knows(name)):
                weights = 1.3, 0.1, 0.0  # Other callers may need the same change.
            elif member or (is_telling and code.lstrip().startswith(f"{name}:")):
                weights = 0.4, 0.4, 0.7
            elif name[0].isupper() and (is_telling or new.knows(name)):
                weights = 0.5, 0.2, 0.3
            elif is_telling and (language in ("shell", "ruby") or new.knows(name)):
                weights = 0.7, 0.3, 0.5
            else:
                continue  # It is a local, a module, a built-in or a keyword.
            subject = self._note(name, *(share * part for part in weights))
            subject.spellings.add(member + name + "(" * bool(call))
        for name in _QUOTED_NAME.findall(line, 0, syntax.LONG_LINE) if code else ():
            self._note(name, weight * 0.5, weight * 0.4, weight * 0.7)

    def _owners(self, index: int) -> list[int]:
        """The definitions that hold a line, from the inside out."""
        new = self._new
        return [at for at in new.openers(index) if new.defines(at) and len(new.block(at)) > 1]

    def _read_owner(self, opener: int, weight: float) -> None:
        """Note a definition that the change is inside, since its users rely on it."""
        new = self._new
        name, *outer = (new.defines(at) or "" for at in self._owners(opener))
        is_function = bool(new.function_name(opener))
        if _CONSTRUCTOR.fullmatch(name) and outer:
            name, is_function = outer[0], False
        share = weight if is_function else weight * 0.4
        self._note(name, share * 0.5, share * 1.2, share * 1.2)
        callers = new.places(name)
        if weight > _HOP**2 and is_function and len(callers) <= 5:
            # What calls a helper is often only a step on the way to the caller that matters.
            for index in callers:
                owners = self._owners(index) if name in new.words(index) else []
                if owners and owners[0] != opener:
                    self._read_owner(owners[0], weight * _HOP)

    def _is_private(self, code: str) -> bool:
        if self._new.language.name == "c":
            return code.startswith("static ") and not self._path.endswith((".h", ".hpp"))
        return code.lstrip().startswith(("private ", "#"))

    def _note(self, name: str, define: float = 0, use: float = 0, assign: float = 0) -> ChangedName:
        subject = self._subjects.setdefault(name, ChangedName(name))
        subject.definition = max(subject.definition, define)
        subject.use = max(subject.use, use)
        subject.assignment = max(subject.assignment, assign)
        subject.homes.add(self._path)
        index = self._new.definition(name)
        subject.is_private &= index is not None and self._is_private(self._new.code[index])
        subject.spellings.update(() if index is None else [self._new.spelling(index)])
        return subject
