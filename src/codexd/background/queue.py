"""The queue of changes. A file has at most one that is running and one that is not."""

import time
import zlib
from contextlib import suppress
from typing import Literal

from msgspec import Struct

from codexd.background import debounce
from codexd.codex.caller import Account
from codexd.delivery.sessions import NOBODY, Author
from codexd.findings.anchors import squeeze
from codexd.project.marker import Project
from codexd.store import Store, Table, new_id
from codexd.worktree import diff, source

MAX_QUEUED = 5000
_MAX_CLAIMED_LINES = 500

State = Literal["waiting", "held", "running", "failed", "shelved"]
"""Held: by a pause, or for want of its caller's environment. Failed: until the next edit.
Shelved: undone by something other than an edit, such as a stash, and so perhaps not for good.
"""
UNFINISHED = "state IN ('waiting', 'held', 'running')"


class Origin(Struct, frozen=True):
    """Who made an edit, with what, and whose Codex and settings apply."""

    author: Author
    tool: str
    account: Account
    variables: dict[str, str]


class Claim(Struct):
    """The lines that one author added, as checksums. None stands for too many to list."""

    author: Author
    lines: set[int] | None


class Change(Struct):
    id: str
    project: str
    path: str
    state: State
    origin: Origin
    """Of the latest edit."""
    first: float
    last: float
    due: float
    baseline: str
    latest: str
    """The text after the latest edit."""
    claims: list[Claim]
    failures: int = 0
    outage: bool = False
    """Its last failure was no fault of its own."""

    @property
    def session(self) -> str:
        return self.origin.author.session

    @property
    def authors(self) -> str:
        return "".join(claim.author.key for claim in self.claims)

    def is_in(self, text: str) -> bool:
        """Whether `text` still has this change, whatever else has happened to it."""
        before, after, now = (set(t.split("\n")) for t in (self.baseline, self.latest, text))
        return after - before <= now and now.isdisjoint(before - after)

    def writers_of(self, lines: list[str]) -> list[Author]:
        wanted = {_checksum(line) for line in lines if line.strip()}
        return [c.author for c in self.claims if c.lines is None or c.lines & wanted]

    def claim(self, author: Author, lines: set[int] | None) -> None:
        if author == NOBODY:
            return
        claim = next((claim for claim in self.claims if claim.author == author), None)
        if not claim:
            self.claims.append(claim := Claim(author, set()))
        if claim.lines is None or lines is None or len(claim.lines | lines) > _MAX_CLAIMED_LINES:
            claim.lines = None
        else:
            claim.lines |= lines


class _Settled(Struct):
    """A file's last reviewed or skipped text, for hosts that do not say what they overwrote."""

    id: str
    project: str
    path: str
    at: float
    text: str


def _checksum(line: str) -> int:
    return zlib.crc32(squeeze(line).encode())


class Changes:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._table = Table(store, "changes", Change)
        self._files = Table(store, "files", _Settled)
        self.get = self._table.get

    def _queued(self, project: str, path: str) -> Change | None:
        found = self._table.where("project = ? AND path = ? AND state != 'running'", project, path)
        return found[0] if found else None

    def last_text(self, project: str, path: str) -> str | None:
        """The file as codexd last saw it."""
        condition = "project = ? AND path = ? AND state != 'shelved' ORDER BY state = 'running'"
        if changes := self._table.where(condition, project, path):
            return changes[0].latest
        return self.settled_text(project, path)

    def settled_text(self, project: str, path: str) -> str | None:
        file = self._files.get(source.digest(project, path))
        return file.text if file else None

    def settle_text(self, project: str, path: str, text: str) -> None:
        self._files.put(_Settled(source.digest(project, path), project, path, time.time(), text))

    def is_full(self) -> bool:
        return self._table.count(UNFINISHED) >= MAX_QUEUED

    def record(self, project: Project, path: str, before: str, after: str, origin: Origin) -> None:
        now = time.time()
        change = self._queued(project.key, path)
        if change and change.state == "shelved" and change.latest != before:
            self._table.delete("id = ?", change.id)  # it did not come back
            change = None
        if change:
            # What someone else did since the last edit is not this change.
            change.baseline = diff.merge(change.baseline, change.latest, before)
            change.latest, change.last, change.failures = after, now, 0
            # An agent's change stays in that agent's batch, under its settings.
            if origin.author != NOBODY or not change.claims:
                change.origin = origin
            if change.state in ("failed", "shelved"):
                change.first = now
            change.state = "waiting"
        else:
            where = project.key, path
            change = Change(new_id(), *where, "waiting", origin, now, now, now, before, after, [])
        change.due = debounce.due(change.first, now, project.settings)
        added = set(after.split("\n")).difference(before.split("\n"))
        change.claim(
            origin.author, None if len(added) > _MAX_CLAIMED_LINES else set(map(_checksum, added))
        )
        self._table.put(change)

    def rewind(self, project: str, path: str, seen: str, earlier: str) -> None:
        """Widen a change to take in the step from `earlier` to `seen`, which came before it."""
        if change := self._queued(project, path):
            change.baseline = diff.merge(change.baseline, seen, earlier)
            self._table.put(change)

    def set_state(self, change: Change, state: State) -> None:
        change.state = state
        self._table.put(change)

    def finish(self, change: Change, text: str | None, *, deleted: bool = False) -> None:
        """Take a change off the queue. `text` becomes the baseline; None leaves that alone."""
        later = self._queued(change.project, change.path)
        undone = deleted or (text is not None and not change.is_in(text))
        if undone and (not later or later.baseline == change.latest):
            self.put_back(change, "shelved")
        else:
            self._table.delete("id = ?", change.id)
        if text is not None:
            self.settle_text(change.project, change.path, text)

    def put_back(self, change: Change, state: State) -> None:
        """Return a running change to the queue with its baseline, under any edit made since."""
        with self._store.transaction():
            later = self._queued(change.project, change.path)
            if not later:
                self.set_state(change, state)
                return
            later.baseline = diff.merge(change.baseline, change.latest, later.baseline)
            for claim in change.claims:
                later.claim(claim.author, claim.lines)
            self._table.put(later)
            self._table.delete("id = ?", change.id)

    def unshelve(self, project: Project) -> None:
        """Queue again the shelved changes that are back in their files."""
        for slot in self.slots("project = ? AND state = 'shelved'", project.key):
            with suppress(source.NotText):
                text = source.read(project.root, slot.path)
                if text is not None and (change := self.get(slot.id)) and text == change.latest:
                    self.set_state(change, "waiting")

    def hurry(self, condition: str, *values: object) -> None:
        """Make the waiting changes that match due now."""
        now = time.time()
        with self._store.transaction():
            for change in self.where(
                f"state = 'waiting' AND due > ? AND {condition}", now, *values
            ):
                change.due = now
                self._table.put(change)

    def where(self, condition: str, *values: object) -> list[Change]:
        return self._table.where(condition, *values)

    def count(self, condition: str, *values: object) -> int:
        return self._table.count(condition, *values)

    def expected(self, condition: str, *values: object) -> int:
        """How many matching changes will be reviewed without anything else having to happen."""
        return self.count(f"state IN ('waiting', 'running') AND {condition}", *values)

    def slots(self, condition: str, *values: object) -> list[debounce.Slot]:
        sql = f"SELECT {', '.join(debounce.Slot._fields)} FROM changes WHERE {condition}"
        return [debounce.Slot(*row) for row in self._store.query(sql, *values)]

    def paths(self, project: str, *states: State) -> list[str]:
        condition = f"project = ? AND state IN ({', '.join('?' * len(states))})"
        return sorted({slot.path for slot in self.slots(condition, project, *states)})

    def unreviewed(self, project: str) -> list[str]:
        return self.paths(project, "waiting", "held", "running", "failed")

    def next_due(self) -> float | None:
        due: float | None = self._store.query(
            "SELECT min(due) FROM changes WHERE state = 'waiting'"
        )[0][0]
        return due
