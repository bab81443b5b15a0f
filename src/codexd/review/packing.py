"""Cutting views into parts, and packing the parts into requests."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from codexd.offload import blocking, heavy
from codexd.project.change import FileChange
from codexd.review import prompts, views

MAX_REQUEST_BYTES = 64 * 1024
_MAX_FILES = 50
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
        more = {"was": self.change.old_path, "part": self.label}
        given = {name: value for name, value in more.items() if value}
        return prompts.fence("file", self.view, path=self.change.path, **given)


@blocking
def parts_of(change: FileChange, max_bytes: int, also: tuple[int, ...] = ()) -> list[Part]:
    """`also` are further lines to show, such as those of open findings."""
    pieces = _render(change, max(max_bytes, _SMALLEST_PART), also)
    label = "{} of " + str(len(pieces)) if len(pieces) > 1 else ""
    return [Part(change, piece, label.format(n)) for n, piece in enumerate(pieces, 1)]


def pack(parts: Sequence[Part]) -> list[list[Part]]:
    """Requests within the limits. Each part of a file that was split goes alone."""
    requests: list[list[Part]] = []
    size = 0
    for part in parts:
        length = len(part.view.encode())
        full = size + length > MAX_REQUEST_BYTES or not requests or len(requests[-1]) >= _MAX_FILES
        if full or part.label or requests[-1][-1].label:
            requests.append([])
            size = 0
        requests[-1].append(part)
        size += length
    return requests


def units(requests: Sequence[Sequence[Part]]) -> list[list[Sequence[Part]]]:
    """The requests, with those for the parts of one file together.

    A unit covers its files whole.
    """
    return [
        list(unit) for _, unit in itertools.groupby(requests, lambda parts: parts[0].change.path)
    ]


def changes_in(parts: Sequence[Part]) -> list[FileChange]:
    return list({part.change.path: part.change for part in parts}.values())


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
