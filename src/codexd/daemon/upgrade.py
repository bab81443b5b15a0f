"""Converting what earlier versions of the database held, in the ways that SQL alone cannot."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from codexd.background.authors import Author, Origin
from codexd.background.queue import LastText, Pin, QueuedChange, TextEdit
from codexd.changes.coverage import ReviewedEdit
from codexd.findings.anchors import Anchor, bare, squeeze, words_of
from codexd.findings.homes import Homes
from codexd.findings.tables import FindingTables
from codexd.findings.tracking import Fix, ReviewerRuling, TrackedFinding
from codexd.project import marker
from codexd.protocol.findings import Finding
from codexd.store import Store, Table
from codexd.store.texts import Texts
from codexd.worktree import source

_STATES = {"waiting": "settling", "held": "waiting"}
_FIXED_BY_A_REVIEW = "a later review found it fixed"

_Row = dict[str, Any]


def finish(store: Store, texts: Texts) -> None:
    """Convert the old rows before the daemon serves anyone. A crash leaves them as they were."""
    tables = {name for (name,) in store.query("SELECT name FROM sqlite_master")}
    if "findings_v1" in tables:
        _convert_version_1(store, texts)
    if "version_2" in tables:
        with store.transaction():
            _pin_changes(store)
            _add_rulings(store)
            store.query("DROP TABLE version_2")


def _pin_changes(store: Store) -> None:
    """Give the queue its deadlines. A change that version 2 kept in a commit is pinned to that."""
    changes = Table(store, "changes", QueuedChange)
    for (data,) in store.query("SELECT data FROM changes"):
        row = msgspec.json.decode(data)
        state = "settling" if row["state"] == "shelved" else row["state"]
        change = msgspec.convert(row | {"state": state, "deadline": row["due"]}, QueuedChange)
        if commit := row.get("commit"):
            change.pin = Pin("", commit, None, change.last)
        changes.put(change)


def _add_rulings(store: Store) -> None:
    """Link each finding to the reviews that raised and fixed it, which were entered just after."""
    tables, sql = FindingTables(store), "SELECT id, status, closed FROM findings"
    covered = """SELECT before, after, path FROM coverage
        WHERE repository = ?1 AND path = ?2 AND at BETWEEN ?3 - 1 AND ?3 + 30 ORDER BY at LIMIT 1"""
    commits = {
        repository: list[str | None]()
        for (repository,) in store.query("SELECT DISTINCT repository FROM coverage")
    }
    for id, status, closed in store.query(f"{sql} ORDER BY created DESC"):
        finding = tables.tracked(id)
        for at in finding.created, *(fix.at for fix in finding.fixes):
            rows = (
                r for p in finding.files for r in store.query(covered, finding.repository, p, at)
            )
            keys = [ReviewedEdit(*row).key for row in rows]
            finding.rulings.append(ReviewerRuling(at, at != finding.created, "", keys))
        tables.put(finding)
        tables.note_status(id, status, closed)
        commits.setdefault(finding.repository, []).append(finding.commit)
    homes = Homes(store, tables)
    for repository, known in commits.items():
        homes.note(repository, known)


def _convert_version_1(store: Store, texts: Texts) -> None:
    def rows(table: str) -> list[_Row]:
        return [msgspec.json.decode(data) for (data,) in store.query(f"SELECT data FROM {table}")]

    def note(project: str, path: str, text: str, at: float) -> None:
        files.put(LastText(source.digest(project, path), project, path, text, at, reported=at))

    files, changes = Table(store, "files", LastText), Table(store, "changes", QueuedChange)
    with store.transaction():
        for project, path, text, at in _last_texts(store):
            note(project, path, texts.put(text), at)
        for row in rows("changes_v1"):
            changes.put(change := _change(row, texts))
            note(change.project, change.path, change.latest, change.last)
        tables = FindingTables(store)
        for row in rows("findings_v1"):
            tables.put(finding := _finding(row))
            tables.note_status(
                finding.id, "absent" if row["lapsed"] else row["status"], row["closed"]
            )
        for table in ("files_v1", "changes_v1", "findings_v1"):
            store.query(f"DROP TABLE {table}")


def _last_texts(store: Store) -> Iterator[tuple[str, str, str, float]]:
    """Yield each file's reviewed text, and then what the last snapshot of its project held."""
    for (id,) in store.query("SELECT id FROM files_v1"):
        [(data,)] = store.query("SELECT data FROM files_v1 WHERE id = ?", id)
        row = msgspec.json.decode(data)
        yield row["project"], row["path"], row["text"], row["at"]
    for project, known in store.facts("snapshot:", dict).items():
        store.remember(f"snapshot:{project}", None)
        for path, (_, text) in known["snapshot"]["held"].items():
            if text is not None and path not in known["edited"]:
                yield project, path, text, known["snapshot"]["scanned"] or 1


def _edits(row: _Row, origin: Origin, texts: Texts) -> list[TextEdit]:
    """Make one edit for each author, from the checksums that version 1 kept of their lines."""
    claims, edits, before = row["claims"], [], texts.put(row["baseline"])
    for number, claim in enumerate(claims):
        own = {line for earlier in claims[: number + 1] for line in earlier["lines"] or ()}
        later = {line for other in claims[number + 1 :] for line in other["lines"] or ()} - own
        lines = (
            n for n in row["latest"].split("\n") if zlib.crc32(squeeze(n).encode()) not in later
        )
        after = texts.put("\n".join(lines))
        edits.append(TextEdit(msgspec.convert(claim["author"], Author), before, after))
        before = after
    return edits or [TextEdit(origin.author, before, texts.put(row["latest"]))]


def _change(row: _Row, texts: Texts) -> QueuedChange:
    origin = msgspec.convert(row["origin"], Origin)
    kept = ("id", "project", "path", "first", "last", "due", "failures", "outage")
    return QueuedChange(
        **{name: row[name] for name in kept},
        state=_STATES.get(row["state"], row["state"]),  # type: ignore[arg-type]
        origin=origin,
        edits=_edits(row, origin, texts),
    )


def _finding(row: _Row) -> TrackedFinding:
    old, checkout = msgspec.convert(row, Finding), marker.checkout_of(Path(row["project"]))
    path = checkout.prefix + old.file
    finding = TrackedFinding(
        **msgspec.structs.asdict(old), repository=checkout.repository, paths=[path], anchors=[]
    )
    finding.file, finding.project, finding.stale = path, str(checkout.top), False
    finding.origin, finding.survived = row["origin"], row["survived"]
    if anchor := row["anchor"]:
        code, above, below = (bare(anchor[name]) for name in ("code", "above", "below"))
        finding.anchors = [
            Anchor(
                old.line, old.line_end, code, above, below, anchor["copies"], 0, words_of(old.quote)
            )
        ]
    if old.status == "fixed":
        finding.status = "open"
        if not row["lapsed"]:  # One that lapsed was closed with no review.
            # Where the code itself stayed, what fixed it is not known, so the fix holds
            # everywhere.
            stayed = not (anchor and row["stale"])
            finding.fixes = [
                Fix(old.closed or 0, old.reason or _FIXED_BY_A_REVIEW, [] if stayed else None)
            ]
        elif not anchor:
            finding.anchors = [Anchor(old.line, old.line_end, bare(old.quote) or "\0", "", "", 1)]
    return finding
