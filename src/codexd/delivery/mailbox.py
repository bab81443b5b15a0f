"""What is waiting to be told: findings to their authors, and notices to the user."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct

from codexd.background.authors import Author
from codexd.background.notices import Notices
from codexd.background.queue import EXPECTED, Queue, Selection
from codexd.delivery import messages
from codexd.delivery.messages import Item, MessageKind
from codexd.delivery.sessions import Sessions
from codexd.delivery.unfinished import UnfinishedFindings
from codexd.findings.ledger import Ledger
from codexd.findings.recording import Update
from codexd.findings.roots import relative_to
from codexd.project import marker
from codexd.project.marker import Project
from codexd.protocol.events import FindingsHeard, Publish
from codexd.protocol.triage import Hearer
from codexd.store import CannotWrite, Store, Table
from codexd.worktree import source

_NOTICES_AT_ONCE = 5


class _Delivery(Struct):
    finding: str
    project: str
    session: str
    agent: str
    kind: MessageKind
    heard: bool = False
    sent: bool = False
    """A person asked for it to be told."""
    settled: bool = False
    """The user has been told that it is no longer open."""

    @property
    def id(self) -> str:
        return source.digest(self.finding, self.session, self.agent, self.kind)


@dataclass
class Outgoing:
    """What one reply has taken. It is out of other hooks' reach until that reply is closed."""

    items: list[Item] = field(default_factory=list)
    left: list[Item] = field(default_factory=list)
    """These did not fit, and follow with the next hook."""
    notices: list[str] = field(default_factory=list)
    ids: set[str] = field(default_factory=set)


class Mailbox:
    def __init__(
        self,
        store: Store,
        ledger: Ledger,
        queue: Queue,
        sessions: Sessions,
        notices: Notices,
        unfinished: UnfinishedFindings,
        publish: Publish,
    ) -> None:
        self._store, self._ledger, self._queue, self._unfinished = store, ledger, queue, unfinished
        self._sessions, self._notices, self._publish = sessions, notices, publish
        self._deliveries = Table(store, "deliveries", _Delivery)
        self._in_transit: set[str] = set()
        self._told: set[str] = set()
        """These were told, and the disk has had no room to say so yet."""

    def _address(self, finding: str, project: str, author: Author, kind: MessageKind) -> None:
        to = self._sessions.hearer(author, project)
        row = _Delivery(finding, project, to.session, to.agent, kind)
        known = self._deliveries.get(row.id)
        if not known or known.project != project:  # The same fault may be made in another worktree.
            self._deliveries.put(row)
            self._queue.changed.fire()

    def deliver(self, project: Project, update: Update, authors: Sequence[Author]) -> None:
        """Address a finding that is open after a review of these authors' change."""
        finding, id = update.finding, update.finding.id
        if finding.unfinished and update.brought_in:
            self._unfinished.hold(id, authors)
        if update.raised and messages.is_told(finding.severity, project.settings):
            if update.brought_in and finding.fixes:  # It was fixed, and is back.
                self._deliveries.delete("finding = ?", id)
            if update.brought_in or not self._deliveries.count("finding = ?", id):
                for author in authors:
                    self._address(id, project.key, author, "new")
        if finding.survived == messages.REMIND_AFTER:
            for row in self._deliveries.where("finding = ? AND heard", id):
                author = Author(row.session, row.agent)
                if self._sessions.hearer(author, row.project).session == row.session:
                    self._address(id, row.project, author, "reminder")

    def announce_fixes(self, project: Project, updates: Sequence[Update]) -> None:
        """Tell the user when a review closes the last of the findings that a session has heard."""
        statuses = {update.finding.id: update.view.status for update in updates}
        fixed = [id for id, status in statuses.items() if status == "fixed"]
        heard = (row for id in fixed for row in self._deliveries.where("finding = ? AND heard", id))
        checkout = marker.checkout_of(project.root)
        for session in {row.session for row in heard}:
            rows = self._deliveries.where("session = ?", session)
            rows = [row for row in rows if row.project == project.key and not row.settled]
            now = (
                self._ledger.sightings.statuses(checkout, {row.finding for row in rows}) | statuses
            )
            told = [now.get(id) for id in {row.finding for row in rows if row.heard}]
            if "fixed" in told and all(now.get(row.finding) != "open" for row in rows):
                self._notices.add(project.key, messages.all_clear(told.count("fixed"), len(told)))
                for row in rows:
                    row.settled = row.heard
                    self._deliveries.put(row)

    def send(self, findings: Sequence[str], project: str, session: str) -> None:
        """Address findings at a person's wish, whether or not the session has heard them."""
        with self._store.transaction():
            for id in findings:
                self._deliveries.put(_Delivery(id, project, session, "", "new", sent=True))
        self._queue.changed.fire()

    def open_counts(self, projects: Collection[str]) -> Counter[str]:
        counts = (
            self._ledger.tables.open_counts(marker.checkout_of(Path(root))) for root in projects
        )
        return sum(map(Counter, counts), Counter())

    def hearers(self, finding: str) -> list[Hearer]:
        rows = self._deliveries.where("finding = ?", finding)
        return [Hearer(r.session, r.agent, r.heard, r.sent) for r in rows if r.kind == "new"]

    def pass_to_parent(self, subagent: Author) -> None:
        """Hand a subagent's findings to its parent, heard or not, since that answers for them."""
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

    def take_back(self, ids: Collection[str]) -> None:
        """Mark deliveries as unheard, because their session ended before its model saw them."""
        for row in filter(None, map(self._deliveries.get, ids)):
            row.heard = False
            self._deliveries.put(row)

    def _forward(self, rows: list[_Delivery], session: str) -> None:
        with self._store.transaction():
            for row in rows:
                self._deliveries.delete("id = ?", row.id)
                self._address(row.finding, row.project, Author(session), "new")

    async def _still_true(self, rows: list[_Delivery]) -> list[Item]:
        """Pick the deliveries whose finding is open in the files as they are now."""
        items = []
        for project in {row.project for row in rows}:
            own, root = [row for row in rows if row.project == project], Path(project)
            current = await self._ledger.sightings.current(
                marker.checkout_of(root), {r.finding for r in own}
            )
            by_id = {f.id: relative_to(root, f) for f in current if f.status == "open"}
            own = [row for row in own if row.finding in by_id]
            items += [
                Item(by_id[row.finding], row.kind, row.sent)
                for row in own
                if row.sent or not by_id[row.finding].unfinished
            ]
        # The review that is on its way may find that an edit to the same lines was the fix.
        return [
            item
            for item in items
            if not (
                item.finding.stale
                and self._queue.count(Selection(item.finding.project, item.finding.file), EXPECTED)
            )
        ]

    async def unheard(self, author: Author) -> list[Item]:
        self._store_told()
        await self._unfinished.release()
        rows = self._deliveries.where(
            "session = ? AND NOT heard AND agent = ?", author.session, author.agent
        )
        items = await self._still_true([row for row in rows if self._is_free(row.id)])
        # Another hook of the same author may have taken some meanwhile.
        current = (self._deliveries.get(_id_of(author, item)) for item in items)
        return [
            item
            for item, row in zip(items, current, strict=True)
            if row and not row.heard and self._is_free(row.id)
        ]

    async def heard_and_open(self, author: Author) -> list[Item]:
        rows = self._deliveries.where(
            "session = ? AND heard AND agent = ?", author.session, author.agent
        )
        items = await self._still_true([row for row in rows if row.kind == "new"])
        return [Item(item.finding, "reminder") for item in items]

    def _is_free(self, id: str) -> bool:
        return id not in self._in_transit and id not in self._told

    def take(self, author: Author, items: Sequence[Item], reader: messages.Reader) -> Outgoing:
        chosen = messages.fit(items, reader)
        ids = {_id_of(author, item) for item in chosen}
        self._in_transit |= ids
        return Outgoing(
            chosen, [item for item in items if _id_of(author, item) not in ids], ids=ids
        )

    def add_notices(self, outgoing: Outgoing, projects: Collection[str]) -> None:
        free = [notice for notice in self._notices.waiting(projects) if self._is_free(notice.id)]
        for notice in free[:_NOTICES_AT_ONCE]:
            outgoing.notices.append(notice.text)
            outgoing.ids.add(notice.id)
        self._in_transit |= outgoing.ids

    def closer(self, outgoing: Outgoing) -> Callable[[bool], None]:
        """Make the callback that marks a reply as told, or frees it if it was not written."""

        def close(written: bool) -> None:
            if outgoing.ids:
                self._in_transit -= outgoing.ids
                self._told |= outgoing.ids if written else set()
                self._store_told()
                self._queue.changed.fire()
            told = [item.finding for item in outgoing.items if written]
            for project in {finding.project for finding in told}:
                ids = [finding.id for finding in told if finding.project == project]
                self._publish(FindingsHeard(ids, project=project))

        return close

    def _store_told(self) -> None:
        if not self._told:
            return
        with suppress(*CannotWrite):
            with self._store.transaction():
                for id in self._told:
                    self._notices.remove(id)
                    if row := self._deliveries.get(id):
                        row.heard = True
                        self._deliveries.put(row)
            self._told.clear()


def _id_of(author: Author, item: Item) -> str:
    return _Delivery(item.finding.id, "", author.session, author.agent, item.kind).id
