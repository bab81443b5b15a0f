"""The queue of changes. It is in the database, so a kill loses nothing.

A file has at most one change that is running and one that is not, apart from any that are
pinned to a snapshot. Every write wakes whoever waits on `changed`.
"""

import time
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

from msgspec import Struct, field

from codexd.background import debounce
from codexd.background.authors import NOBODY, Author, Origin
from codexd.project.marker import Project
from codexd.pulse import Pulse
from codexd.store import Store, Table, marks, new_id
from codexd.worktree import source

MAX_QUEUED = 5000
_MAX_FAILURES = 3

QueueState = Literal["settling", "waiting", "running", "failed"]

EXPECTED: tuple[QueueState, ...] = ("settling", "running")
"""A change in one of these states will be reviewed without anything else having to happen."""
UNFINISHED: tuple[QueueState, ...] = (*EXPECTED, "waiting")
UNREVIEWED: tuple[QueueState, ...] = (*UNFINISHED, "failed")


class TextEdit(Struct, frozen=True, array_like=True):
    """One author's edit of a file, from one text to another. Both are given by their ids."""

    author: Author
    before: str
    after: str


class Pin(Struct, frozen=True):
    """A snapshot that was taken `at` some time, just before a commit or a stash.

    With no `tree`, it is the commit `head` itself.
    """

    tree: str
    head: str | None
    branch: str | None
    at: float


class QueuedChange(Struct, kw_only=True):
    id: str = field(default_factory=new_id)
    project: str
    path: str
    state: QueueState = "settling"
    origin: Origin
    """The latest edit by an agent decides whose batch this is, and whose settings apply."""
    first: float = field(default_factory=time.time)
    """When its debounce began."""
    last: float = 0
    due: float = 0
    deadline: float = 0
    edits: list[TextEdit] = []
    """The edits, in order. Between two of them, somebody else may have changed the file."""
    old_path: str = ""
    pin: Pin | None = None
    """The snapshot in which it is reviewed. A pinned change takes no further edits."""
    failures: int = 0
    outage: bool = False
    """Whether its last failure was no fault of its own."""

    @property
    def snapshot(self) -> str:
        return (self.pin.tree or self.pin.head or "") if self.pin else ""

    @property
    def in_turn(self) -> bool:
        return self.origin.in_turn

    @property
    def session(self) -> str:
        return self.origin.author.session

    @property
    def writers(self) -> list[Author]:
        return list(dict.fromkeys(edit.author for edit in self.edits if edit.author != NOBODY))

    @property
    def authors(self) -> str:
        """The table has this as a column, so that a query can find an author's changes."""
        return "".join(author.key for author in self.writers)

    @property
    def latest(self) -> str:
        return self.edits[-1].after


class LastText(Struct):
    """A file's text as codexd last saw it, for hosts that do not say what they overwrote."""

    id: str
    project: str
    path: str
    text: str
    at: float
    reported: float = 0
    """An edit hook last accounted for the file at this time."""


class Selection(NamedTuple):
    """The changes that match every field that is set. `under` is an absolute file or folder."""

    project: str | None = None
    path: str | None = None
    under: str | None = None
    author: Author | None = None
    session: str | None = None

    def sql(self, states: Sequence[QueueState]) -> tuple[Any, ...]:
        """Write the condition, followed by its values."""
        tests = {
            "project = ?": self.project,
            "path = ?": self.path,
            "instr(project || '/' || path || '/', ?) = 1": self.under and f"{self.under}/",
            "instr(authors, ?)": self.author.key
            if self.author
            else self.session and f"\n{self.session}\t",
        }
        given = {test: value for test, value in tests.items() if value is not None}
        return " AND ".join([*given, f"state IN ({marks(states)})"]), *given.values(), *states


EVERYTHING = Selection()


class Queue:
    def __init__(self, store: Store, changed: Pulse) -> None:
        self._store, self.changed = store, changed
        self._table = Table(store, "changes", QueuedChange)
        self._files = Table(store, "files", LastText)
        self.get = self._table.get

    def count(self, selection: Selection, states: Sequence[QueueState]) -> int:
        return self._table.count(*selection.sql(states))

    def changes(self, selection: Selection, states: Sequence[QueueState]) -> list[QueuedChange]:
        return self._table.where(*selection.sql(states))

    def slots(self, selection: Selection, states: Sequence[QueueState]) -> list[debounce.Slot]:
        condition, *values = selection.sql(states)
        sql = f"SELECT {', '.join(debounce.Slot._fields)} FROM changes WHERE {condition}"
        return [debounce.Slot(*row) for row in self._store.query(sql, *values)]

    def paths(self, project: str, state: QueueState) -> list[str]:
        return sorted({slot.path for slot in self.slots(Selection(project), [state])})

    def groups(self, states: Sequence[QueueState]) -> list[tuple[str, str, str]]:
        """Each project and session that has such a change, with the id of one."""
        sql = f"SELECT project, session, id FROM changes WHERE state IN ({marks(states)})"
        return self._store.query(f"{sql} GROUP BY 1, 2", *states)

    def has_due(self, selection: Selection) -> bool:
        """Whether one of these changes is under review, or has no more debounce to wait out."""
        times = debounce.due_times(self.slots(selection, ["settling"])).values()
        return bool(self.count(selection, ["running"])) or any(at <= time.time() for at in times)

    def has_more_of(self, change: QueuedChange) -> bool:
        """Whether a running change's turn has further changes that are yet to be reviewed."""
        own = Selection(change.project, session=change.session)
        return change.in_turn and bool(self.count(own, ["settling", "waiting"]))

    def later(self, project: str, path: str, snapshot: str = "") -> QueuedChange | None:
        """The file's change that is not running, on disk or in a snapshot."""
        condition = "project = ? AND path = ? AND snapshot = ? AND state != 'running'"
        return next(iter(self._table.where(condition, project, path, snapshot)), None)

    def last_text(self, project: str, path: str) -> LastText | None:
        return self._files.get(source.digest(project, path))

    def reported_since(self, project: str, time: float) -> list[LastText]:
        return self._files.where("project = ? AND reported > ?", project, time)

    def note_text(self, project: str, path: str, text: str, *, by_hook: bool = False) -> None:
        last, now = self.last_text(project, path), time.time()
        reported = now if by_hook else last.reported if last and last.text == text else 0
        id = source.digest(project, path)
        self._files.put(LastText(id, project, path, text, now, reported))

    def texts_in_use(self) -> tuple[list[str], list[str]]:
        """The ids of the texts that the queue needs, and of those that it has a use for."""
        edits = (edit for change in self._table.where("1") for edit in change.edits)
        latest = self._store.query("SELECT text FROM files ORDER BY at DESC")
        return [id for edit in edits for id in (edit.before, edit.after)], [id for (id,) in latest]

    def add(
        self, project: Project, path: str, edit: TextEdit, origin: Origin, *, old_path: str = ""
    ) -> None:
        with self._store.transaction():
            failed = self.changes(Selection(project.key, path), ["failed"])
            self.set_state((change for change in failed if change.pin), "settling")
            change = self.later(project.key, path)
            # A change that has not been reviewed yet moves with its file.
            if old_path and not change and (change := self.later(project.key, old_path)):
                change.path = path
            change = change or QueuedChange(project=project.key, path=path, origin=origin)
            now = time.time()
            if change.state == "failed":
                change.first = now
            if origin.author != NOBODY or not change.writers:
                change.origin = origin
            change.edits = _joined(change.edits, [edit])
            change.old_path = change.old_path or old_path
            change.last, change.failures = now, 0
            change.due, change.deadline = debounce.timers(
                change.first, now, project.settings, in_turn=change.in_turn
            )
            self._set(change, "settling")

    def make_due(self, selection: Selection) -> None:
        """End the debounce of these changes."""
        now = time.time()
        with self._store.transaction():
            for change in self.changes(selection, ["settling"]):
                if change.deadline > now:
                    change.deadline = now
                    self._set(change, "settling")

    def note_command(self, project: Project, session: str) -> None:
        """Note that a session is still at work. A turn's latest timer holds for all its changes."""
        own = "project = ? AND session = ? AND in_turn AND state = 'settling' AND snapshot = ''"
        for change in self._table.where(f"{own} ORDER BY due DESC LIMIT 1", project.key, session):
            change.due = debounce.after_command(change.due, time.time(), project.settings)
            self._table.put(change)

    def pin(self, project: str, pin: Pin) -> None:
        """Pin the project's loose changes. That includes running ones, which may be tried again."""
        with self._store.transaction():
            for change in self._table.where("project = ? AND snapshot = ''", project):
                change.pin = pin
                self._set(change, change.state)

    def set_state(self, changes: Iterable[QueuedChange], state: QueueState) -> None:
        with self._store.transaction():
            for change in changes:
                self._set(change, state)

    def retry_failed(
        self, project: str, *, only_outages: bool = False, asked: bool = False
    ) -> None:
        """Queue failed changes again. One that keeps failing waits until the user has `asked`."""
        failed = self.changes(Selection(project), ["failed"])
        worth_it = (
            c
            for c in failed
            if asked or (c.failures < _MAX_FAILURES and (c.outage or not only_outages))
        )
        self.set_state(worth_it, "waiting")

    def finish(self, change: QueuedChange, text: str | None) -> None:
        """Take a change off the queue. `text` is the id of the text that was read."""
        with self._store.transaction():
            self._remove(change)
            if text is not None and not (change.pin or self.later(change.project, change.path)):
                self.note_text(change.project, change.path, text)

    def put_back(self, change: QueuedChange, state: QueueState) -> None:
        """Return a running change to the queue, under any edit that has been made since."""
        with self._store.transaction():
            change.pin = (self.get(change.id) or change).pin
            later = self.later(change.project, change.path, change.snapshot)
            if later := later or self._moved_from(change):
                later.edits = _joined(change.edits, later.edits)
                later.old_path = change.old_path or later.old_path
                self._table.put(later)
                self._remove(change)
            else:
                self._set(change, state)

    def _moved_from(self, change: QueuedChange) -> QueuedChange | None:
        """The change of the file that this one's has been moved to while it was running."""
        others = self.changes(Selection(change.project), ("settling", "waiting"))
        wanted = change.path, change.snapshot
        return next((c for c in others if (c.old_path, c.snapshot) == wanted), None)

    def _set(self, change: QueuedChange, state: QueueState) -> None:
        change.state = state
        self._table.put(change)
        self.changed.fire()

    def _remove(self, change: QueuedChange) -> None:
        self._table.delete("id = ?", change.id)
        self.changed.fire()


def _joined(earlier: list[TextEdit], later: list[TextEdit]) -> list[TextEdit]:
    """Join two runs of edits. An author's that follow straight on from each other become one."""
    if earlier and (earlier[-1].author, earlier[-1].after) == (later[0].author, later[0].before):
        both = TextEdit(later[0].author, earlier[-1].before, later[0].after)
        return [*earlier[:-1], both, *later[1:]]
    if earlier and earlier[-1].before == later[0].after and earlier[-1].after != later[0].before:
        # Two hooks have overtaken each other.
        return [*earlier[:-1], later[0], earlier[-1], *later[1:]]
    return earlier + [edit for edit in later if edit not in earlier[-1:]]
