"""The patches that Codex, and GPT models in other hosts, edit with."""

import re
from dataclasses import dataclass, field

from codexd.hosts import earlier
from codexd.hosts.adapter import absolute, edited_file

_HEADER = re.compile(r"\*\*\* (Add File|Update File|Delete File|Move to): (.+)")


@dataclass
class Section:
    """What a patch does to one file. `source` and `target` differ if it is moved."""

    source: str
    target: str
    is_update: bool
    hunks: list[list[str]] = field(default_factory=lambda: [[]])

    def undo(self, text: str | None) -> str | None:
        """Work out the earlier text. A patch does not say what it overwrote or deleted."""
        if text is None or not self.is_update:
            return None
        swaps = [(_side(hunk, "+"), _side(hunk, "-")) for hunk in self.hunks if hunk]
        if any(new == "\n" for _, new in swaps):
            return None
        # Each side starts with a newline too, so that only whole lines match.
        undone = earlier.undo("\n" + text.removeprefix("\ufeff"), swaps)
        return undone and undone[1:]


def _side(hunk: list[str], other: str) -> str:
    return "\n" + "".join(f"{line[1:]}\n" for line in hunk if not line.startswith(other))


def sections(patch: str, cwd: str) -> list[Section]:
    found: list[Section] = []
    for line in patch.replace("\r\n", "\n").strip().split("\n"):
        # Codex lets a header be indented, except in an update, where that is a line of context.
        in_update = bool(found) and found[-1].is_update
        if header := _HEADER.fullmatch(line.rstrip() if in_update else line.strip()):
            action, file = header[1], absolute(cwd, header[2])
            if action != "Move to":
                found.append(Section(file, file, action == "Update File"))
            elif in_update:
                found[-1].target = file
        elif in_update and line.startswith("@@"):
            found[-1].hunks.append([])
        elif in_update and not line.startswith("***"):
            found[-1].hunks[-1].append(line)
    return found


def whole_file(path: str, cwd: str) -> list[Section]:
    """Describe an edit that is no patch, and so cannot be undone."""
    file = edited_file(cwd, path)
    return [Section(file, file, is_update=False)]


def undo(applied: list[Section]) -> dict[str, str | None]:
    """Work out what the patched files held before, from the patch and their present text."""
    texts = {section.target: earlier.text_of(section.target) for section in applied}
    for section in reversed(applied):
        texts[section.source] = section.undo(texts[section.target])
    return texts
