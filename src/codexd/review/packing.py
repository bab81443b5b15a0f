"""Cutting views into parts, and packing the parts into requests."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from codexd.changes import selection
from codexd.changes.change import FileChange, moved_from
from codexd.offload import blocking, heavy
from codexd.protocol.findings import Finding
from codexd.protocol.text import one_line
from codexd.review import prompts, views
from codexd.scope.files import ProjectFiles

MAX_REQUEST_BYTES = 64 * 1024
_MAX_FILES = 100
_MAX_OTHERS_NAMED = 60
_MAX_LINES_OF_A_FINDING = 200
_SMALLEST_PART = 1000

_render = heavy(views.render)


@dataclass(frozen=True)
class Part:
    """The view of a file's change, or a piece of one that is too large for a request."""

    change: FileChange
    view: str
    label: str = ""

    @property
    def text_size(self) -> int:
        return self.change.text_size

    def block(self) -> str:
        notes = "; ".join(_besides_the_move(self.change))
        more = {"was": self.change.old_path, "note": notes, "part": self.label}
        given = {name: value for name, value in more.items() if value}
        return prompts.fence("file", self.view, path=self.change.path, **given)


@blocking
def parts_of(change: FileChange, max_bytes: int, also: tuple[int, ...] = ()) -> list[Part]:
    """Cut a change's view into parts. `also` are further lines to show, such as a finding's."""
    if not change.has_text:
        return [Part(change, "")]
    before, after = map(selection.without_minified, (change.before, change.after))
    pieces = _render(
        replace(change, before=before, after=after), max(max_bytes, _SMALLEST_PART), also
    )
    label = "{} of " + str(len(pieces)) if len(pieces) > 1 else ""
    return [Part(change, piece, label.format(n)) for n, piece in enumerate(pieces, 1)]


@blocking
def around(files: ProjectFiles, findings: Sequence[Finding]) -> list[Part]:
    """Show the lines of some findings in their functions, with none marked as changed."""
    lines = defaultdict[str, list[int]](list)
    for finding in findings:
        lines[finding.file] += range(finding.line, finding.line_end + 1)[:_MAX_LINES_OF_A_FINDING]
    texts, parts = files.texts(lines), []
    for path, wanted in lines.items():
        if text := texts.get(path):
            also = tuple(min(line, text.count("\n") or 1) for line in wanted)
            parts += parts_of(FileChange(path, text, text, []), MAX_REQUEST_BYTES, also)
        else:
            parts.append(
                Part(FileChange(path, "", "", [], notes=("empty, deleted or no text",)), "")
            )
    return parts


def pack(parts: Sequence[Part]) -> list[list[Part]]:
    """Fill requests up to the limits. Each part of a file that was split goes alone."""
    requests: list[list[Part]] = []
    size = files = 0
    for part in sorted(parts, key=lambda part: bool(part.label)):
        notes = _besides_the_move(part.change)
        length = len((part.view or " ".join([part.change.path, *notes])).encode())
        full = size + length > MAX_REQUEST_BYTES or not requests or files >= _MAX_FILES
        if full or part.label or requests[-1][-1].label:
            requests.append([])
            size = files = 0
        requests[-1].append(part)
        size, files = size + length, files + part.change.has_text
    return requests


def units(requests: Sequence[Sequence[Part]]) -> list[list[Sequence[Part]]]:
    """Group the requests for the parts of one file, so that each unit covers its files whole."""
    return [
        list(unit) for _, unit in itertools.groupby(requests, lambda parts: parts[0].change.path)
    ]


def changes_in(parts: Sequence[Part]) -> list[FileChange]:
    return list({part.change.path: part.change for part in parts}.values())


def without_text(changes: Sequence[FileChange]) -> str:
    """Describe the changes that have no line to show. Files that moved together take one row."""
    rows = [f"{c.path}: {note}" for c in changes for note in _besides_the_move(c)]
    for (old, new), moved in moves_in(changes).items():
        many = f"{len(moved)} files moved from {old or './'} to {new or './'}"
        rows.append(many if moved[1:] else f"{moved[0].path}: moved from {moved[0].old_path}")
    return "\n".join(one_line(row, 1000) for row in rows)


def moves_in(changes: Sequence[FileChange]) -> dict[tuple[str, str], list[FileChange]]:
    """Group the files that have moved by the start of the path that differs, old and new."""
    groups = defaultdict(list)
    for change in changes:
        if change.old_path:
            old, new = change.old_path.split("/"), change.path.split("/")
            ends = zip(old[::-1], new[::-1], strict=False)
            same = len(list(itertools.takewhile(lambda names: names[0] == names[1], ends)))
            old_start, new_start = ("/".join([*p[:-same], ""] if same else p) for p in (old, new))
            groups[old_start, new_start].append(change)
    return groups


def others(everything: Sequence[FileChange], shown: Sequence[FileChange]) -> str:
    """Name the files of a change that other requests show, with their numbers of changed lines."""
    paths, rows = {change.path for change in shown}, []
    rest = [change for change in everything if change.path not in paths]
    for change in rest[:_MAX_OTHERS_NAMED]:
        added = sum(hunk.new_end - hunk.new_start for hunk in change.hunks)
        removed = sum(hunk.old_end - hunk.old_start for hunk in change.hunks)
        rows.append(f"{one_line(change.path, 300)} +{added} -{removed}")
    return "\n".join(rows + [f"and {len(rest) - len(rows)} more"] * (len(rest) > len(rows)))


def _besides_the_move(change: FileChange) -> list[str]:
    return [note for note in change.notes if note not in moved_from(change.old_path)]


def halve(parts: Sequence[Part]) -> list[Sequence[Part]]:
    """Two smaller requests for one that the model found too large, or none if it is tiny."""
    if len(parts) > 1:
        return [parts[: len(parts) // 2], parts[len(parts) // 2 :]]
    part = parts[0]
    middle = part.view.find("\n", len(part.view) // 2)
    if len(part.view) < 2 * _SMALLEST_PART or middle < 0:
        return []
    halves = part.view[:middle], part.view[middle + 1 :]
    return [[Part(part.change, half, "one of several")] for half in halves]
