"""How the ledger is stored: each finding once, and how it stands in each checkout."""

from collections.abc import Collection, Iterable
from random import SystemRandom

import anyio
from msgspec import Struct
from msgspec.structs import replace

from codexd.findings.roots import relative_to
from codexd.findings.tracking import TrackedFinding
from codexd.project.marker import Checkout
from codexd.protocol.findings import SEVERITIES, Finding, FindingStatus, Severity, worst_first
from codexd.protocol.rpc import Code, CodexdError
from codexd.store import Store, Table, marks

_ID_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"
_LOADED_AT_ONCE = 200
_MAX_LOST = 2000
# It steps from one path to the next in the index, however many findings each has.
_PATHS = """
    WITH RECURSIVE paths(path) AS (
        SELECT min(path) FROM finding_files WHERE repository = ?1
        UNION ALL
        SELECT (SELECT min(path) FROM finding_files WHERE repository = ?1 AND path > paths.path)
        FROM paths WHERE path IS NOT NULL
    ) SELECT path FROM paths WHERE path IS NOT NULL
"""


class Sighting(Struct):
    """A finding in one checkout. `file` is relative to its top, and `finding` to its project."""

    finding_id: str
    checkout: str
    file: str
    status: FindingStatus
    severity: Severity
    created: float
    lost: bool
    """Whether its code is not here, and may be in a file of another name."""
    finding: Finding
    presumed: bool = False
    """Whether its code is gone, with no reviewed fix to be seen here."""
    unfinished: bool = False
    last_fix: float | None = None
    """The time of its latest fix, on any branch."""


class FindingTables:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._findings = Table(store, "findings", TrackedFinding)
        self._sightings = Table(store, "sightings", Sighting)
        self.get, self.put_sighting = self._findings.get, self._sightings.put
        self.puts = 0
        """A check that began at another count may have missed a change to a finding."""

    def new_id(self) -> str:
        while True:
            # A letter comes first, so that no reader takes it for a number.
            letters = SystemRandom().choices(_ID_LETTERS, k=6)
            if letters[0].isalpha() and not self.get(id := "".join(letters)):
                return id

    def put(self, *findings: TrackedFinding) -> None:
        """Store findings, and have every checkout check them against its files again."""
        query = self._store.query
        with self._store.transaction():
            for finding in findings:
                self._findings.put(finding)
                self.puts += 1
                query("DELETE FROM finding_files WHERE finding = ?", finding.id)
                for edit in {edit for ruling in finding.rulings for edit in ruling.edits}:
                    query("INSERT OR IGNORE INTO rulings VALUES (?, ?)", edit, finding.id)
                for path in finding.files:
                    key = finding.repository, path
                    query("INSERT INTO finding_files VALUES (?, ?, ?)", *key, finding.id)
                    query("DELETE FROM checked_files WHERE repository = ? AND path = ?", *key)

    def note_status(self, id: str, status: FindingStatus, closed: float | None) -> None:
        """Set the columns that totals and the age of closed findings go by."""
        self._store.query(
            "UPDATE findings SET status = ?, closed = ? WHERE id = ?", status, closed, id
        )

    def move(self, old: str, checkout: Checkout) -> None:
        """Hand the ledger of a repository that is gone to another."""
        new, query = checkout.repository, self._store.query
        sql = "SELECT id, status, closed FROM findings WHERE repository = ?"
        for id, status, closed in query(sql, old):
            self.put(replace(self.tracked(id), repository=new, project=str(checkout.top)))
            self.note_status(id, status, closed)
            query("DELETE FROM sightings WHERE finding_id = ?", id)
        query("UPDATE OR REPLACE coverage SET repository = ? WHERE repository = ?", new, old)
        query("DELETE FROM checked_files WHERE repository = ?", old)

    def some(self, ids: Collection[str]) -> list[TrackedFinding]:
        return self._findings.where(f"id IN ({marks(ids)})", *ids)

    def tracked(self, id: str) -> TrackedFinding:
        if finding := self.get(id.strip().lower()):
            return finding
        raise CodexdError(
            Code.NOT_FOUND, f"There is no finding {id}. `codexd findings` lists them."
        )

    async def load(self, ids: Iterable[str]) -> list[TrackedFinding]:
        """Read any number of findings, a few at a time."""
        ids, found = list(ids), []
        for start in range(0, len(ids), _LOADED_AT_ONCE):
            if start:
                await anyio.sleep(0)  # Hooks get their turn.
            found += self.some(ids[start : start + _LOADED_AT_ONCE])
        return found

    def ids_in(self, repository: str, paths: Iterable[str]) -> set[str]:
        """The findings whose status depends on these files."""
        sql = "SELECT finding FROM finding_files WHERE repository = ? AND path = ?"
        return {id for path in paths for (id,) in self._store.query(sql, repository, path)}

    def ids_ruled_by(self, edits: Iterable[str]) -> set[str]:
        """The findings that the reviews of these edits had a word on."""
        sql = "SELECT finding FROM rulings WHERE edit = ?"
        return {id for edit in edits for (id,) in self._store.query(sql, edit)}

    def paths(self, repository: str) -> list[str]:
        return [path for (path,) in self._store.query(_PATHS, repository)]

    def checked(self, checkout: Checkout) -> dict[str, str]:
        """The stamp that each file had when its findings were last checked against it."""
        sql = "SELECT path, stamp FROM checked_files WHERE repository = ? AND checkout = ?"
        return dict(self._store.query(sql, checkout.repository, str(checkout.top)))

    def note_checked(self, checkout: Checkout, stamps: dict[str, str]) -> None:
        with self._store.transaction():
            for path, stamp in stamps.items():
                key = checkout.repository, path, str(checkout.top)
                self._store.query("REPLACE INTO checked_files VALUES (?, ?, ?, ?)", *key, stamp)

    def sighting(self, id: str, checkout: Checkout) -> Sighting | None:
        found = self._sightings.where("finding_id = ? AND checkout = ?", id, str(checkout.top))
        return found[0] if found else None

    def checkouts_with(self, id: str) -> list[str]:
        sql = "SELECT checkout FROM sightings WHERE finding_id = ?"
        return [top for (top,) in self._store.query(sql, id)]

    def listed(
        self,
        checkout: Checkout,
        status: FindingStatus,
        *,
        under: str = "",
        severities: Collection[Severity] = SEVERITIES,
        limit: int = -1,
    ) -> list[Finding]:
        """List findings as of the last refresh. `under` and their files start at the root.

        A limit keeps the worst of the open ones, and the latest of any others.
        """
        order = "instr('critical high med low', severity), " if status == "open" else ""
        sql = f"""checkout = ? AND status = ? AND instr(file || '/', ?) = 1
            AND severity IN ({marks(severities)}) ORDER BY {order} created DESC LIMIT ?"""
        top, place = str(checkout.top), f"{checkout.prefix}{under}".rstrip("/")
        seen = self._sightings.where(sql, top, status, place and f"{place}/", *severities, limit)
        return sorted((relative_to(checkout.root, s.finding) for s in seen), key=worst_first)

    def ids_with(self, checkout: Checkout, status: FindingStatus, limit: int = -1) -> list[str]:
        """The findings with a status in a checkout, the latest first."""
        sql = """SELECT finding_id FROM sightings
            WHERE checkout = ? AND status = ? AND instr(file, ?) = 1
            ORDER BY created DESC LIMIT ?"""
        rows = self._store.query(sql, str(checkout.top), status, checkout.prefix, limit)
        return [id for (id,) in rows]

    def lost_ids(self, checkout: Checkout) -> list[str]:
        sql = "SELECT finding_id FROM sightings WHERE checkout = ? AND lost ORDER BY created DESC"
        return [id for (id,) in self._store.query(f"{sql} LIMIT ?", str(checkout.top), _MAX_LOST)]

    def open_counts(self, checkout: Checkout) -> dict[str, int]:
        sql = """SELECT severity, count(*) FROM sightings
            WHERE checkout = ? AND status = 'open' AND NOT unfinished AND instr(file, ?) = 1
            GROUP BY 1"""
        return dict(self._store.query(sql, str(checkout.top), checkout.prefix))

    def totals(self, checkout: Checkout | None, since: float) -> dict[str, int]:
        """Count the findings that have been raised since then, by status."""
        return self._counts("status", checkout, since)

    def new_by_day(self, checkout: Checkout | None, since: float) -> dict[str, int]:
        return self._counts("date(created, 'unixepoch', 'localtime')", checkout, since)

    def _counts(self, group: str, checkout: Checkout | None, since: float) -> dict[str, int]:
        sql = f"SELECT {group}, count(*) FROM findings WHERE created >= ?"
        if not checkout:
            return dict(self._store.query(f"{sql} GROUP BY 1", since))
        sql += " AND repository = ? AND instr(file, ?) = 1 GROUP BY 1"
        return dict(self._store.query(sql, since, checkout.repository, checkout.prefix))
