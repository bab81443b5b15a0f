"""When changes come due, and which go together. It is pure.

An agent says when its work is ready to be read: it ends its turn, commits, or runs the tests. So in
a turn the timers are only a net, and they belong to the session. A save has no turn, and so it has
short timers of its own.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from codexd.project.settings import Settings

TURN_QUIET_SECONDS = 120
TURN_LIMIT_SECONDS = 600
TESTED_SECONDS = 130
MAX_FILES = 200
# A file has nearly settled once it has been quiet for this share of its debounce.
_NEARLY = 1 / 3


class Slot(NamedTuple):
    """The fields of a queued change that its timing depends on."""

    id: str
    project: str
    path: str
    session: str
    in_turn: bool
    snapshot: str
    last: float
    due: float
    """When the change will have been quiet for long enough."""
    deadline: float
    """When the change is due, quiet or not."""


def timers(first: float, last: float, settings: Settings, *, in_turn: bool) -> tuple[float, float]:
    """Work out a change's `due` and `deadline` from its first and its last edit."""
    quiet, limit = settings.debounce_ms / 1000, settings.debounce_max_ms / 1000
    if in_turn and "debounce_ms" not in settings.given:
        quiet = TURN_QUIET_SECONDS
    if in_turn and "debounce_max_ms" not in settings.given:
        limit = max(TURN_LIMIT_SECONDS, quiet)
    return last + quiet, first + limit


def after_command(due: float, now: float, settings: Settings) -> float:
    """Put off a turn's quiet timer, since an agent that runs commands has not been interrupted."""
    is_running = now < due and "debounce_ms" not in settings.given
    return now + TURN_QUIET_SECONDS if is_running else due


def is_due_at_tests(oldest_edit: float, now: float) -> bool:
    """Whether a run of the tests starts a review. Agents test far more often than they finish."""
    return now - oldest_edit >= TESTED_SECONDS


def due_times(waiting: Sequence[Slot]) -> dict[Slot, float]:
    """When each change comes due. Those of one turn all do at once."""
    groups = defaultdict(list)
    for slot in waiting:
        groups[_work_of(slot) if slot.in_turn else slot.id].append(slot)
    times: dict[Slot, float] = {}
    for group in groups.values():
        due = min(max(slot.due for slot in group), min(slot.deadline for slot in group))
        times |= dict.fromkeys(group, due)
    return times


def next_batch(times: dict[Slot, float], now: float) -> list[Slot]:
    """The oldest change that is due, with its session's others that are due or nearly settled."""
    by_age = sorted(times, key=lambda slot: (times[slot] > now, slot.last, slot.path))
    if not by_age or times[by_age[0]] > now:
        return []

    def is_ready(slot: Slot) -> bool:
        nearly = slot.last + (slot.due - slot.last) * _NEARLY
        return times[slot] <= now or (nearly <= now and not slot.in_turn)

    own = (s for s in by_age if _work_of(s) == _work_of(by_age[0]) and is_ready(s))
    return list({slot.path: slot for slot in own}.values())[:MAX_FILES]


def _work_of(slot: Slot) -> tuple[str, str, str]:
    return slot.project, slot.session, slot.snapshot
