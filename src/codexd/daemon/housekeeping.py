"""Keeping what the daemon stores within bounds."""

import math
import os
import sqlite3
import time

import anyio
import structlog

from codexd.daemon.app import App
from codexd.offload import in_thread
from codexd.protocol.rpc import CodexdError
from codexd.store import Store
from codexd.store.texts import MAX_BYTES

_DAY = 24 * 3600
_EVERY = 6 * 3600
_TEXTS_CHECKED_EVERY = 60
_COVERAGE_DAYS, _COVERAGE_ROWS = 180, 50_000

# A table, its column of ages, the days and the rows that are kept, and which rows may go at all.
_LIMITS = [
    ("reviews", "at", 400, 250_000, "1"),
    ("findings", "created", 400, 250_000, "status = 'fixed'"),
    ("findings", "created", math.inf, 250_000, "status = 'absent'"),  # Its branch may be taken up.
    ("verdicts", "at", 30, 10_000, "1"),
    ("files", "at", 30, 5000, "1"),
    ("changes", "last", 30, 2000, "state = 'failed'"),
    ("sessions", "seen", 30, 2000, "id NOT IN (SELECT session FROM deliveries WHERE NOT heard)"),
    ("notices", "at", 7, 200, "1"),
    ("jobs", "created", 90, 2000, "state NOT IN ('queued', 'running')"),
    ("debates", "created", 90, 500, "1"),
    ("facts", "at", 400, 5000, "key GLOB 'told:*' OR key GLOB 'project:*' OR key GLOB 'masked:*'"),
]

log = structlog.get_logger()


async def run(app: App) -> None:
    await anyio.sleep(60)
    last = 0.0
    while True:
        try:
            if time.time() > last + _EVERY or app.texts.bytes_added > MAX_BYTES / 4:
                last = time.time()
                await tidy(app)
        except (sqlite3.Error, OSError, CodexdError):
            log.exception("housekeeping_failed")
        await anyio.sleep(_TEXTS_CHECKED_EVERY)


async def tidy(app: App) -> None:
    """Drop the rows, texts and snapshots that are no longer needed."""
    await prune(app.store, time.time())
    needed, latest = app.queue.texts_in_use()
    covered = [id for pair in app.coverage.texts_in_use(_COVERAGE_ROWS) for id in pair]
    await in_thread(app.texts.collect, needed, [*covered[:2000], *latest, *covered[2000:]])
    await in_thread(app.snapshots.collect)


async def prune(store: Store, now: float) -> None:
    async def delete(table: str, condition: str, *values: object) -> None:
        store.query(f"DELETE FROM {table} WHERE {condition}", *values)
        await anyio.sleep(0.01)  # Hooks get their turn.

    findings = store.query("SELECT count(*) FROM findings")
    for table, age, days, rows, expendable in _LIMITS:
        if store.query(f"SELECT count(*) FROM {table}")[0][0] > rows:
            newest = f"SELECT rowid FROM {table} WHERE {expendable} ORDER BY {age} DESC"
            await delete(table, f"rowid IN ({newest} LIMIT -1 OFFSET ?)", rows)
        await delete(table, f"{age} < ? AND ({expendable})", now - days * _DAY)
    oldest = "(SELECT at FROM coverage ORDER BY at DESC LIMIT 1 OFFSET ?)"
    await delete(
        "coverage", f"at < ? OR at < {oldest}", now - _COVERAGE_DAYS * _DAY, _COVERAGE_ROWS
    )
    if store.query("SELECT count(*) FROM findings") != findings:
        await delete("finding_files", "finding NOT IN (SELECT id FROM findings)")
        await delete("rulings", "finding NOT IN (SELECT id FROM findings)")
        await delete("sightings", "finding_id NOT IN (SELECT id FROM findings)")
    for (checkout,) in store.query("SELECT DISTINCT checkout FROM checked_files"):
        if not os.path.isdir(checkout):
            await delete("sightings", "checkout = ?", checkout)
            await delete("checked_files", "checkout = ?", checkout)
    live = "SELECT 1 FROM findings WHERE id = finding AND (status != 'fixed' OR closed > ?)"
    await delete("deliveries", f"NOT EXISTS ({live})", now - _DAY)
    await delete("job_log", "job NOT IN (SELECT id FROM jobs)")
    store.query("PRAGMA incremental_vacuum")
