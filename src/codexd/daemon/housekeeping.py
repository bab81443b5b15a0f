"""Keeping the store within bounds."""

import sqlite3
import time

import anyio
import structlog

from codexd.daemon.app import App
from codexd.store import Store

_DAY = 24 * 3600
_TEXT_BYTES = 200_000_000
# Table, the column that gives a row's age, days kept, rows kept, and which rows may go at all.
_LIMITS = [
    ("reviews", "at", 400, 250_000, "1"),
    ("findings", "created", 400, 250_000, "status != 'dismissed'"),
    ("verdicts", "at", 30, 10_000, "1"),
    ("files", "at", 30, 5000, "1"),
    ("changes", "last", 30, 2000, "state = 'failed'"),
    ("changes", "last", 1, 200, "state = 'shelved'"),
    ("sessions", "seen", 30, 2000, "id NOT IN (SELECT session FROM deliveries WHERE NOT heard)"),
    ("notices", "at", 7, 200, "1"),
    ("jobs", "created", 90, 2000, "state NOT IN ('queued', 'running')"),
    ("debates", "created", 90, 500, "1"),
    ("facts", "at", 1, 200, "key GLOB 'answer:*' OR key GLOB 'snapshot:*'"),
    ("facts", "at", 400, 5000, "key GLOB 'told:*' OR key GLOB 'project:*'"),
]
log = structlog.get_logger()


async def run(app: App) -> None:
    await anyio.sleep(60)
    while True:
        try:
            await prune(app.store, time.time())
        except sqlite3.Error:
            log.exception("housekeeping_failed")
        await anyio.sleep(6 * 3600)


async def prune(store: Store, now: float) -> None:
    for table, age, days, rows, expendable in _LIMITS:
        if store.query(f"SELECT count(*) FROM {table}")[0][0] > rows:
            newest = f"SELECT rowid FROM {table} WHERE {expendable} ORDER BY {age} DESC"
            store.query(f"DELETE FROM {table} WHERE rowid IN ({newest} LIMIT -1 OFFSET ?)", rows)
        store.query(f"DELETE FROM {table} WHERE {age} < ? AND ({expendable})", now - days * _DAY)
        await anyio.sleep(0.01)  # lets hooks in
    store.query(
        """DELETE FROM deliveries WHERE NOT EXISTS (
            SELECT 1 FROM findings WHERE id = finding AND (status != 'fixed' OR closed > ?)
        )""",
        now - _DAY,
    )
    sizes = "SELECT id, sum(length(data)) OVER (ORDER BY at DESC) AS total FROM files"
    store.query(
        f"DELETE FROM files WHERE id IN (SELECT id FROM ({sizes}) WHERE total > ?)", _TEXT_BYTES
    )
    store.query("DELETE FROM job_log WHERE job NOT IN (SELECT id FROM jobs)")
    store.query("PRAGMA incremental_vacuum")
