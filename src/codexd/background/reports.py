"""A project's status, and totals over time. Nothing here writes."""

import math
import time
from datetime import date, timedelta
from itertools import pairwise
from operator import attrgetter

import anyio.lowlevel
import msgspec

from codexd.background import debounce
from codexd.background.journal import Journal
from codexd.background.queue import Queue
from codexd.project.marker import Project
from codexd.protocol.status import (
    DaemonInfo,
    Day,
    Pause,
    QuotaShare,
    QuotaWindow,
    Stats,
    Status,
    Usage,
)
from codexd.scope import patterns
from codexd.store import Store, marks

_RECENT = 5


def status(
    project: Project, pause: Pause | None, queue: Queue, journal: Journal, daemon: DaemonInfo
) -> Status:
    key, latest = project.key, "project = ? ORDER BY at DESC LIMIT ?"
    failed = journal.reviews.where(f"outcome = 'failed' AND {latest}", key, 1)
    quiet, limit = debounce.timers(0, 0, project.settings, in_turn=True)
    return Status(
        state="active" if not pause else "paused" if pause.kind == "manual" else "auto-paused",
        daemon=daemon,
        project=key,
        pause=pause,
        settings=project.settings.by_key(),
        turn_debounce_ms=round(quiet * 1000),
        turn_debounce_max_ms=round(limit * 1000),
        problems=list(project.problems),
        settling=queue.paths(key, "settling"),
        running=queue.paths(key, "running"),
        waiting=queue.paths(key, "waiting"),
        failed=queue.paths(key, "failed"),
        reviews=journal.reviews.where(latest, key, _RECENT),
        last_failure=failed[0] if failed else None,
        ignore_rules=len(patterns.rules(project.ignore)),
        include_rules=len(patterns.rules(project.include)),
    )


class _Figures(msgspec.Struct, gc=False):
    """The part of a stored review that totals need."""

    outcome: str
    seconds: float
    cached: bool
    usage: Usage


def last_days(days: int) -> dict[date, float]:
    """The days up to today, each with the time at which it began."""
    dates = (date.today() - timedelta(back) for back in reversed(range(days)))
    return {day: time.mktime(day.timetuple()) for day in dates}


def quota_shares(store: Store, login: str, windows: list[QuotaWindow]) -> list[QuotaShare]:
    """Count the reviews that have spent a login's tokens in each window whose start is known."""
    sent = """SELECT count(*) FROM reviews WHERE project IN (SELECT DISTINCT project FROM reviews)
        AND at >= ? AND json_extract(CAST(data AS TEXT), '$.usage.input')
        AND json_extract(CAST(data AS TEXT), '$.login') = ?"""
    return [
        QuotaShare(window, store.query(sent, window.resets_at - 60 * window.minutes, login)[0][0])
        for window in windows
        if window.resets_at and window.minutes
    ]


async def stats(
    store: Store,
    project: str | None,
    days: dict[date, float],
    on_request: Usage,
    findings: dict[str, int],
    new_by_day: dict[str, int],
) -> Stats:
    """Total the reviews. They are read a day at a time, so a long history holds up no hook."""
    starts = list(days.values())
    everywhere = "SELECT DISTINCT project FROM reviews"
    projects = [project] if project else [key for (key,) in store.query(everywhere)]
    where = f"project IN ({marks(projects)})"
    of_day = f"SELECT group_concat(data) FROM reviews WHERE {where} AND at >= ? AND at < ?"
    rows: list[_Figures] = []
    by_day = []
    for day, (start, end) in zip(days, pairwise([*starts, math.inf]), strict=True):
        [(joined,)] = store.query(of_day, *projects, start, end)
        found = msgspec.json.decode(f"[{joined or ''}]", type=list[_Figures])
        by_day.append(Day(day.isoformat(), len(found), new_by_day.get(day.isoformat(), 0)))
        rows += found
        await anyio.lowlevel.checkpoint()
    seconds = sorted(row.seconds for row in rows if row.outcome != "failed" and not row.cached)
    return Stats(
        reviews=len(rows),
        failed=sum(row.outcome == "failed" for row in rows),
        cache_hits=sum(row.cached for row in rows),
        usage=Usage(
            *(sum(map(attrgetter(f"usage.{name}"), rows)) for name in Usage.__struct_fields__)
        ),
        median_seconds=seconds[len(seconds) // 2] if seconds else None,
        p95_seconds=seconds[len(seconds) * 95 // 100] if seconds else None,
        findings={"open": 0, "fixed": 0, "absent": 0, "dismissed": 0} | findings,
        days=by_day,
        usage_on_request=on_request,
    )
