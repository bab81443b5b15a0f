"""What subscribers are told."""

from collections.abc import Callable

from msgspec import Struct

from codexd.protocol.findings import Finding
from codexd.protocol.status import Pause, Review


class _Event(Struct, tag_field="type", kw_only=True):
    project: str | None


class EditQueued(_Event, tag="edit.queued"):
    file: str


class EditSkipped(_Event, tag="edit.skipped"):
    file: str
    reason: str


class ReviewStarted(_Event, tag="review.started"):
    id: str
    files: list[str]


class ReviewFinished(_Event, tag="review.finished"):
    """A review has ended. `review` is null if a pause sent its changes back to the queue."""

    id: str
    review: Review | None


class FindingChanged(_Event, tag="finding"):
    """A finding was raised, moved, reworded, fixed, dismissed or restored."""

    finding: Finding


class FindingsHeard(_Event, tag="findings.heard"):
    """An agent was told of these findings."""

    ids: list[str]


class PauseChanged(_Event, tag="pause"):
    pause: Pause | None


class JobChanged(_Event, tag="job"):
    id: str
    state: str


class Missed(_Event, tag="missed"):
    """Events were dropped, so read the state afresh. `count` is null after a restart."""

    count: int | None


Event = (
    EditQueued
    | EditSkipped
    | ReviewStarted
    | ReviewFinished
    | FindingChanged
    | FindingsHeard
    | PauseChanged
    | JobChanged
    | Missed
)
Publish = Callable[[Event], None]


class Notification(Struct):
    """The `params` of an `event` notification."""

    cursor: str
    event: Event
