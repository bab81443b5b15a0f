"""Whether changes to other files could fix a finding. It is pure."""

import os
import re
from collections.abc import Sequence
from functools import cached_property

from codexd.changes.change import FileChange
from codexd.findings.tracking import TrackedFinding

_WORD = re.compile(r"\w+")
_NAME = re.compile(r"[A-Za-z_]\w{2,}")


class Edits:
    """Changed files, read once for all the findings that are held against them."""

    def __init__(self, changes: Sequence[FileChange]) -> None:
        self._changes, self._paths = changes, {change.path for change in changes}
        self.modules = set(map(_module_of, self._paths))

    @cached_property
    def _text(self) -> str:
        """Each distinct run of characters in the files. Only one file is split at a time."""
        runs = set[str]()
        for change in self._changes:
            runs.update(change.after.split())
        return " ".join(runs)

    @cached_property
    def _words(self) -> set[str]:
        return set(_WORD.findall(self._text))

    def bear_on(self, finding: TrackedFinding, its_file: str) -> bool:
        """Whether either side names the other. `its_file` is the text that the finding is in."""
        said = f"{finding.quote} {finding.title} {finding.body} {finding.recommendation} {its_file}"
        return (
            not self._paths.isdisjoint(finding.files)
            or any(_mentions(said, module) for module in self.modules)
            or any(map(self._mention, (_module_of(finding.file), *_called(finding.quote))))
        )

    def _mention(self, name: str) -> bool:
        return name in self._words if _WORD.fullmatch(name) else _mentions(self._text, name)


def _module_of(path: str) -> str:
    folder, name = os.path.split(path)
    stem = name.partition(".")[0] or name
    return os.path.basename(folder) or stem if stem in ("__init__", "index", "mod") else stem


def _called(quote: str) -> set[str]:
    """The names in a quote that are likely to be defined somewhere: calls and long names."""
    return {n for n in _NAME.findall(quote) if f"{n}(" in quote or "_" in n or not n.islower()}


def _mentions(text: str, word: str) -> bool:
    name = re.escape(word)  # A pattern that begins with plain text is found many times faster.
    return word in text and bool(re.search(rf"{name}(?!\w)(?<!\w{name})", text))
