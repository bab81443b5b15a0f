"""What the reviewer is shown of a change: numbered rows, in parts that end between statements."""

import json
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from codexd.changes.change import FileChange
from codexd.review import excerpts, outline, syntax
from codexd.review.outline import Outline

_DELETED_NAMES_WIDTH = 400
_CUT = "\nOnly its start was read, so it may have defined other names."


class _Row(NamedTuple):
    text: str
    may_lead: bool
    """Whether a part may begin here."""


def render(change: FileChange, max_bytes: int, also: Sequence[int] = ()) -> list[str]:
    """The view, in parts of at most `max_bytes`. `also` are further line numbers to show."""
    if change.before and not change.after:
        return [_deleted(Outline(change.path, change.before)) + _CUT * change.is_cut]
    return list(_parts(_folded(_rows(change, also), max(max_bytes // 4, 200)), max_bytes))


def printable(path: str) -> str:
    """A path as one row, so that a file's name cannot pass for further rows."""
    return path if path.isprintable() else json.dumps(path)


def numbered(path: str, lines: Mapping[int, str], *, mark_gaps: bool = True) -> Iterator[str]:
    """A heading, and the rows for some of a file's lines, which are given by their numbers."""
    yield f"== {printable(path)}"
    for count, number in enumerate(sorted(lines)):
        if mark_gaps and count and number - 1 not in lines:
            yield "..."
        yield f"{number}|{lines[number]}"


def _deleted(file: Outline) -> str:
    names = list(dict.fromkeys(filter(None, map(file.offers, range(len(file.lines))))))
    names.sort(key=lambda name: name.startswith("_"))
    listed = textwrap.shorten(", ".join(names), _DELETED_NAMES_WIDTH, placeholder=" and more")
    return "This file was deleted." + (f" It defined: {listed}" if listed else "")


def _rows(change: FileChange, also: Sequence[int]) -> Iterator[_Row]:
    old, new = Outline(change.path, change.before), outline.of(change.path, change.after)
    added = {i for hunk in change.hunks for i in range(hunk.new_start, hunk.new_end)}
    removed: dict[int, list[int]] = {}
    for hunk in change.hunks:
        removed.setdefault(hunk.new_start, []).extend(range(hunk.old_start, hunk.old_end))
    expected = 0
    for index in sorted({*excerpts.choose(change, new, also), *removed}):
        if index != expected:
            yield _Row("...", may_lead=False)
        at_end = index == len(new.lines)
        may_lead = at_end or index != expected or new.statement(index).start == index
        gone = removed.get(index, [])
        for at in gone:
            # Most removals are short, and are not worth outlining the old text for.
            starts = at == gone[0] or (len(gone) > 4 and old.statement(at).start == at)
            yield _Row(f"-|{old.lines[at]}", may_lead and starts)
        if not at_end:
            line = new.lines[index]
            if index not in added and len(line) > syntax.LONG_LINE and index + 1 not in also:
                line = line[: syntax.LONG_LINE] + " ..."
            mark = "+" if index in added else ""
            yield _Row(f"{index + 1}{mark}|{line}", may_lead and not 0 < len(gone) <= 4)
        expected = index + 1
    if expected < len(new.lines):
        yield _Row("...", may_lead=False)


def _folded(rows: Iterable[_Row], width: int) -> Iterator[_Row]:
    """Fold each line that no part could hold, so that none is cut."""
    for row in rows:
        yield _Row(row.text[:width], row.may_lead)
        for start in range(width, len(row.text), width):
            yield _Row("\\" + row.text[start : start + width], may_lead=False)


def _parts(rows: Iterable[_Row], max_bytes: int) -> Iterator[str]:
    """Join rows into parts. Only a statement that is larger than a whole part is split."""
    part: list[str] = []
    size = lead = size_at_lead = 0
    for text, may_lead in rows:
        if may_lead:
            lead, size_at_lead = len(part), size
        length = len(text.encode()) + 1
        while part and size + length > max_bytes:
            if not lead:
                lead, size_at_lead = len(part), size
            yield "\n".join(part[:lead])
            part, size, lead = part[lead:], size - size_at_lead, 0
        part.append(text)
        size += length
    yield "\n".join(part)
