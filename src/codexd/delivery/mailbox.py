"""What is waiting to be told: findings to their authors, notices to the user."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from msgspec import Struct

from codexd.delivery import messages
from codexd.delivery.messages import Item, MessageKind
from codexd.delivery.sessions import Author, Sessions
from codexd.findings.ledger import Entry, Ledger
from codexd.protocol.text import one_line
from codexd.pulse import Pulse
from codexd.store import Store, Table
from codexd.worktree import source

_OPEN = "(SELECT status FROM findings WHERE findings.id = finding) = 'open'"
_NOTICES_AT_ONCE = 5


class _Delivery(Struct):
    finding: str
    project: str
    session: str
    agent: str
    kind: MessageKind
    heard: bool = False

    @property
    def id(self) -> str:
        return source.digest(self.finding, self.session, self.agent, self.kind)


class _Notice(Struct):
    id: str
    project: str
    at: float
    text: str


@dataclass
class Outgoing:
    """Taken from the mailbox, and out of other hooks' reach until it is closed."""

    items: list[Item] = field(default_factory=list)
    remaining: int = 0
    notices: list[str] = field(default_factory=list)
    ids: set[str] = field(default_factory=set)


class Mailbox:
    def __init__(self, store: Store, ledger: Ledger, sessions: Sessions, changed: Pulse) -> None:
        self._store, self._ledger, self._sessions, self._changed = store, ledger, sessions, changed
        self._deliveries = Table(store, "deliveries", _Delivery)
        self._notices = Table(store, "notices", _Notice)
        self._in_transit: set[str] = set()

    def _queue(self, entry: Entry, author: Author, kind: MessageKind) -> None:
        to = self._sessions.hearer(author, entry.project)
        row = _Delivery(entry.id, entry.project, to.session, to.agent, kind)
        if not self._deliveries.get(row.id):
            self._deliveries.put(row)

    def post(self, entry: Entry, authors: Sequence[Author], *, caused: bool) -> None:
        """Address a finding that a review of `authors`' change raised, or `caused` to exist."""
        if caused and not entry.survived:
            self._deliveries.delete("finding = ?", entry.id)  # it was fixed, and is back
        if caused or not self._deliveries.count("finding = ?", entry.id):
            for author in authors:
                self._queue(entry, author, "new")

    def remind(self, entry: Entry) -> None:
        for row in self._deliveries.where("finding = ? AND heard", entry.id):
            author = Author(row.session, row.agent)
            if self._sessions.hearer(author, entry.project).session == row.session:
                self._queue(entry, author, "reminder")

    def pass_to_parent(self, subagent: Author) -> None:
        """All its open findings, heard or not: the parent answers for them now."""
        rows = self._deliveries.where("session = ? AND agent = ?", subagent.session, subagent.agent)
        self._forward(rows, subagent.session)

    def subagents_owed(self, session: str) -> set[Author]:
        rows = self._deliveries.where("session = ? AND NOT heard AND agent != ''", session)
        return {Author(session, row.agent) for row in rows}

    def inherit(self, session: str, project: str) -> None:
        """Give a new session what the project's ended sessions never heard."""
        for ended in self._sessions.ended_in(project):
            rows = self._deliveries.where("session = ? AND NOT heard", ended.id)
            self._forward([r for r in rows if r.project == project and r.kind == "new"], session)

    def _forward(self, rows: list[_Delivery], session: str) -> None:
        with self._store.transaction():
            for row in rows:
                self._deliveries.delete("id = ?", row.id)
                for entry in self._ledger.where("id = ?", row.finding):
                    self._queue(entry, Author(session), "new")

    def _current(self, rows: list[_Delivery]) -> list[tuple[_Delivery, Entry]]:
        """Those whose finding is true of its file as it is now."""
        entries = {id: self._ledger.get(id) for id in {row.finding for row in rows}}
        self._ledger.look(list(entries.values()))
        pairs = ((row, entries[row.finding]) for row in rows)
        return [(row, entry) for row, entry in pairs if entry.status == "open" and not entry.stale]

    def unheard(self, author: Author) -> list[Item]:
        condition = f"session = ? AND NOT heard AND agent = ? AND {_OPEN}"
        rows = self._deliveries.where(condition, author.session, author.agent)
        rows = [row for row in rows if row.id not in self._in_transit]
        return [Item(entry, row.kind) for row, entry in self._current(rows)] if rows else []

    def heard_and_open(self, author: Author) -> list[Item]:
        condition = f"session = ? AND heard AND agent = ? AND {_OPEN}"
        rows = self._deliveries.where(condition, author.session, author.agent)
        return [Item(entry, "reminder") for row, entry in self._current(rows) if row.kind == "new"]

    def take(self, author: Author, items: Sequence[Item], reader: messages.Reader) -> Outgoing:
        chosen = messages.fit(items, reader)
        ids = {_Delivery(i.finding.id, "", author.session, author.agent, i.kind).id for i in chosen}
        self._in_transit |= ids
        return Outgoing(chosen, len(items) - len(chosen), ids=ids)

    def add_notices(self, letter: Outgoing, projects: Iterable[str]) -> None:
        wanted = {"", *projects}
        waiting = self._notices.where("1 ORDER BY at")
        mine = [n for n in waiting if n.project in wanted and n.id not in self._in_transit]
        for notice in mine[:_NOTICES_AT_ONCE]:
            letter.notices.append(notice.text)
            letter.ids.add(notice.id)
        self._in_transit |= letter.ids

    def closer(self, letter: Outgoing) -> Callable[[bool], None]:
        """To be called with whether the letter was written out. If not, it is told again."""

        def close(written: bool) -> None:
            if not letter.ids:
                return
            self._in_transit -= letter.ids
            self._changed.fire()
            with self._store.transaction():
                for id in letter.ids if written else ():
                    self._notices.delete("id = ?", id)
                    if row := self._deliveries.get(id):
                        row.heard = True
                        self._deliveries.put(row)

        return close

    def notify(self, project: str, text: str, *, once: str | None = None) -> bool:
        """Queue a line for the user. `once` names a matter that is not to be raised again."""
        if once is not None:
            key = f"told:{source.digest(project, once)}"
            if self._store.fact(key, bool):
                return False
            self._store.remember(key, True)
        text = f"codexd: {one_line(text, 600)}"
        self._notices.put(_Notice(source.digest(project, text), project, time.time(), text))
        return True
