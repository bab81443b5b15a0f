"""Takes a worker's rows out of Codex's log database, to which each review adds tens of kilobytes.

Codex has no setting for that log, and moving it would move the user's index of threads too.
"""

import json
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import structlog

from codexd.offload import blocking

# Behind a launcher the pid is not Codex's own, but a fork belongs to one process alone.
_DELETE = """
    DELETE FROM logs WHERE ts >= :since AND (process_uuid LIKE :pid OR process_uuid IN (
        SELECT process_uuid FROM logs WHERE thread_id IN (SELECT value FROM json_each(:forks))))
"""
log = structlog.get_logger()


@blocking
def remove_rows(folder: str, pid: int, since: float, forks: Sequence[str]) -> None:
    """Delete one worker's rows, and none of the user's sessions. SQLite reuses the pages."""
    values = {"since": int(since), "pid": f"pid:{pid}:%", "forks": json.dumps(forks)}
    for path in Path(folder).absolute().glob("logs_*.sqlite"):
        uri = f"{path.as_uri()}?mode=rw"
        try:
            with closing(sqlite3.connect(uri, timeout=2, uri=True)) as db, db:
                db.execute(_DELETE, values)
        except sqlite3.Error as error:
            log.warning("codex_log_not_trimmed", path=str(path), error=str(error))
