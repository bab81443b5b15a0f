"""When a change comes due, and which others go with it. It is pure."""

from collections.abc import Sequence
from typing import NamedTuple

from codexd.project.settings import Settings

MAX_FILES = 8
# A file has nearly settled once it has been quiet for this share of its debounce.
_NEARLY = 1 / 3


class Slot(NamedTuple):
    """As much of a queued change as its timing needs."""

    id: str
    project: str
    path: str
    session: str
    last: float
    due: float


def due(first_edit: float, last_edit: float, settings: Settings) -> float:
    quiet = last_edit + settings.debounce_ms / 1000
    return min(quiet, first_edit + settings.debounce_max_ms / 1000)


def next_batch(waiting: Sequence[Slot], now: float) -> list[Slot]:
    """The change that has been due longest, with its session's others that have nearly settled."""
    by_due = sorted(waiting, key=lambda slot: (slot.due, slot.path))
    if not by_due or by_due[0].due > now:
        return []
    lead = by_due[0]
    batch: dict[str, Slot] = {}
    for slot in by_due:
        is_its_own = (slot.project, slot.session) == (lead.project, lead.session)
        if is_its_own and now >= min(slot.due, slot.last + (slot.due - slot.last) * _NEARLY):
            batch.setdefault(slot.path, slot)
    return list(batch.values())[:MAX_FILES]
