"""A project's state in a few words, for an editor's status bar."""

from typing import Literal, NamedTuple

from codexd.protocol import wording
from codexd.protocol.findings import SEVERITIES, Finding, tally
from codexd.protocol.status import Status
from codexd.protocol.text import count, listing


class Badge(NamedTuple):
    """What the status bar shows. `text` is a few words, and `detail` explains them."""

    state: Literal["off", "stopped", "paused", "reviewing", "queued", "failed", "findings", "clear"]
    text: str
    detail: str


STOPPED = Badge("stopped", "stopped", "The daemon has stopped. The next edit or command starts it.")


def badge(status: Status, findings: list[Finding]) -> Badge:
    """Sum up a project's status and its open findings."""
    numbers, notes = [], []
    if shown := [finding.severity for finding in findings if not finding.stale]:
        numbers.append(count(len(shown), "finding"))
        notes.append(f"Open: {tally({name: shown.count(name) for name in SEVERITIES})}.")
    if changed := len(findings) - len(shown):
        numbers.append(f"{changed:,} to recheck")
        notes.append("A finding whose lines have changed stays open until a review sees the fix.")
    if busy := _activity(status):
        return Badge(busy.state, ", ".join([busy.text, *numbers]), "\n".join([busy.detail, *notes]))
    if numbers:
        return Badge("findings", ", ".join(numbers), "\n".join(notes))
    return Badge("clear", "all clear", "No finding is open, and nothing waits for a review.")


def _activity(status: Status) -> Badge | None:
    if status.reason:
        return Badge("off", wording.state(status), status.reason)
    if pause := status.pause:
        return Badge(
            "paused", f"paused{wording.until(pause)}", f"Reviews are paused: {pause.reason}"
        )
    if status.running:
        return Badge("reviewing", "reviewing", f"Codex is reading {listing(status.running, 5)}.")
    if queued := status.settling + status.waiting:
        text = f"{count(len(queued), 'file')} queued"
        return Badge("queued", text, f"Waiting for a review: {listing(queued, 5)}.")
    if status.failed:
        cause = f": {status.last_failure.cause}" if status.last_failure else "."
        return Badge(
            "failed", "review failed", f"{listing(status.failed, 5)} could not be reviewed{cause}"
        )
    return None
