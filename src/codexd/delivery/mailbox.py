"""What is waiting to be told: findings to their authors, and notices to the user."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from codexd.background.authors import Author
from codexd.background.notices import Notices
from codexd.background.queue import EXPECTED, UNREVIEWED, Queue, Selection
from codexd.delivery import messages
from codexd.delivery.events import HookReply
from codexd.delivery.messages import Item, MessageKind
from codexd.delivery.sessions import Sessions
from codexd.delivery.unfinished import UnfinishedFindings
from codexd.findings.ledger import Ledger
from codexd.findings.recording import Update
from codexd.findings.roots import relative_to
from codexd.project import marker
from codexd.project.marker import Project
from codexd.protocol.events import FindingsHeard, Publish
from codexd.protocol.findings import FindingStatus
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
    closed_as: FindingStatus | None = None
    """The finding's status when the user was told that it is no longer open."""

    @property
    def id(self) -> str:
        return source.digest(self.finding, self.session, self.agent, self.kind)


@dataclass
class Mailbox:
    _store: Store
    _ledger: Ledger
    _queue: Queue
    _sessions: Sessions
    _notices: Notices
    _unfinished: UnfinishedFindings
    _publish: Publish

    def __post_init__(self) -> None:
        self._deliveries = Table(self._store, "deliveries", _Delivery)
        self._in_transit: set[str] = set()
        self._told: set[str] = set()
        """What has been told, while the disk has had no room to record that."""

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
        for session in {row.session for row in heard}:
            self.announce_closing(project, session, statuses)

    async def closed_unannounced(self, project: Project, session: str) -> dict[str, FindingStatus]:
        """Give the statuses of a session's findings, if all have closed and no review is due."""
        rows = self._deliveries.where("session = ? AND heard", session)
        ids = {row.finding for row in rows if row.project == project.key and not row.closed_as}
        now = (
            await self._ledger.sightings.current(marker.checkout_of(project.root), ids)
            if ids
            else []
        )
        for finding in now:
            its_file = Selection(finding.project, finding.file)
            if finding.status == "open" or self._queue.count(its_file, UNREVIEWED):
                return {}
        return {finding.id: finding.status for finding in now if finding.status != "dismissed"}

    def announce_closing(
        self, project: Project, session: str, news: Mapping[str, FindingStatus]
    ) -> None:
        """Tell the user if, with these new statuses, none of a session's findings is open."""
        rows = [
            row
            for row in self._deliveries.where("session = ?", session)
            if row.project == project.key
            # Code that was put away may have come back, and been fixed.
            if not row.closed_as or (row.closed_as, news.get(row.finding)) == ("absent", "fixed")
        ]
        checkout = marker.checkout_of(project.root)
        now = {**self._ledger.sightings.statuses(checkout, {r.finding for r in rows}), **news}
        told = [now.get(id) for id in {row.finding for row in rows if row.heard}]
        if {"fixed", "absent"} & {*told} and all(now.get(row.finding) != "open" for row in rows):
            self._notices.add(project.key, messages.all_clear(told.count("fixed"), len(told)))
            for row in rows:
                row.closed_as = now.get(row.finding) if row.heard else None
                self._deliveries.put(row)

    def send(self, findings: Sequence[str], project: str, session: str) -> None:
        """Address findings at a person's wish, whether or not the session has heard them."""
        with self._store.transaction():
            for id in findings:
                self._deliveries.put(_Delivery(id, project, session, "", "new", sent=True))
        self._queue.changed.fire()

    def open_counts(self, projects: Collection[str]) -> Counter[str]:
        checkouts = (marker.checkout_of(Path(root)) for root in projects)
        return sum((Counter(self._ledger.tables.open_counts(c)) for c in checkouts), Counter())

    def hearers(self, finding: str) -> list[Hearer]:
        rows = self._deliveries.where("finding = ?", finding)
        return [Hearer(r.session, r.agent, r.heard, r.sent) for r in rows if r.kind == "new"]

    def pass_to_parent(self, subagent: Author) -> None:
        """Hand a subagent's findings to its parent, heard or not, since that answers for them."""
        self._forward(self._owed(subagent, "1"), subagent.session)

    def _owed(self, author: Author, condition: str) -> list[_Delivery]:
        own = f"session = ? AND agent = ? AND {condition}"
        return self._deliveries.where(own, author.session, author.agent)

    def subagents_owed(self, session: str) -> set[Author]:
        rows = self._deliveries.where("session = ? AND NOT heard AND agent != ''", session)
        return {Author(session, row.agent) for row in rows}

    def inherit(self, session: str, project: str) -> None:
        """Give a new session what the project's ended sessions never heard."""
        for ended in (other for other in self._sessions.in_project(project) if other.ended):
            rows = self._deliveries.where("session = ? AND NOT heard", ended.id)
            self._forward([r for r in rows if r.project == project and r.kind == "new"], session)

    def take_back(self, author: Author, items: Collection[Item]) -> None:
        """Mark deliveries as unheard, because their session ended before its model saw them."""
        for row in filter(None, (self._deliveries.get(_id_of(author, item)) for item in items)):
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
        for root in map(Path, {row.project for row in rows}):
            own, checkout = [r for r in rows if r.project == str(root)], marker.checkout_of(root)
            current = await self._ledger.sightings.current(checkout, {row.finding for row in own})
            by_id = {f.id: relative_to(root, f) for f in current if f.status == "open"}
            items += [Item(by_id[r.finding], r.kind, r.sent) for r in own if r.finding in by_id]
        return [item for item in items if self._is_ready(item)]

    def _is_ready(self, item: Item) -> bool:
        finding = item.finding
        # The review that is on its way may find that an edit to the same lines was the fix.
        if finding.stale and self._queue.count(Selection(finding.project, finding.file), EXPECTED):
            return False
        return item.sent or not finding.unfinished

    async def unheard(self, author: Author) -> list[Item]:
        self._store_told()
        await self._unfinished.release()

        def free() -> list[_Delivery]:
            return [row for row in self._owed(author, "NOT heard") if self._is_free(row.id)]

        items = await self._still_true(free())
        # Another hook of the same author may have taken some meanwhile.
        left = {row.id for row in free()} if items else ()
        return [item for item in items if _id_of(author, item) in left]

    async def heard_and_open(self, author: Author) -> list[Item]:
        items = await self._still_true([r for r in self._owed(author, "heard") if r.kind == "new"])
        return [Item(item.finding, "reminder") for item in items]

    def _is_free(self, id: str) -> bool:
        return id not in self._in_transit and id not in self._told

    def take(self, author: Author, items: Sequence[Item], projects: Collection[str]) -> HookReply:
        """Begin a reply with these items, and with the notices that wait in these projects.

        No other hook can have them until it is closed. If it was written, they then count as told.
        """
        waiting = self._notices.waiting(projects) if projects else ()
        notices = [notice for notice in waiting if self._is_free(notice.id)][:_NOTICES_AT_ONCE]
        ids = {_id_of(author, item) for item in items} | {notice.id for notice in notices}
        self._in_transit |= ids

        def close(written: bool) -> None:
            self._in_transit -= ids
            self._told |= ids if written else set()
            self._store_told()
            self._queue.changed.fire()
            told = [item.finding for item in items if written]
            for project in {finding.project for finding in told}:
                heard = [finding.id for finding in told if finding.project == project]
                self._publish(FindingsHeard(heard, project=project))

        return HookReply(notices=[n.text for n in notices], on_close=[close] if ids else [])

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
