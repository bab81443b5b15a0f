"""Totals of the reviews over time. Nothing here writes."""

import math
import time
from datetime import date, timedelta
from itertools import pairwise
from operator import attrgetter

import anyio.lowlevel
import msgspec

from codexd.protocol.status import Day, QuotaShare, QuotaWindow, Stats, Usage
from codexd.store import Store, marks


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
