"""A project's status, and totals over time."""

import time
from collections import Counter
from datetime import date, timedelta

import msgspec

from codexd.pair.service import Pair
from codexd.project import scope
from codexd.project.marker import Project
from codexd.protocol.status import DaemonInfo, Day, Stats, Status, Usage
from codexd.store import Store

_RECENT = 5


def status(pair: Pair, project: Project, home: str, daemon: DaemonInfo) -> Status:
    pause, key = pair.pauses.sync(project, home), project.key
    reviews = pair.journal.reviews
    failures = reviews.where("project = ? AND outcome = 'failed' ORDER BY at DESC LIMIT 1", key)
    tally = (
        "SELECT severity, count(*) FROM findings WHERE project = ? AND status = 'open' GROUP BY 1"
    )
    return Status(
        state="active" if not pause else "paused" if pause.kind == "manual" else "auto-paused",
        daemon=daemon,
        project=key,
        pause=pause,
        settings=msgspec.to_builtins(project.settings),
        problems=list(project.problems),
        quota=pair.codex.accounts.windows(home),
        settling=pair.changes.paths(key, "waiting"),
        running=pair.changes.paths(key, "running"),
        waiting=pair.changes.paths(key, "held"),
        open_findings=dict(pair.store.query(tally, key)),
        reviews=reviews.where("project = ? ORDER BY at DESC LIMIT ?", key, _RECENT),
        last_failure=failures[0] if failures else None,
        ignore_rules=len(scope.rules(project.ignore)),
        include_rules=len(scope.rules(project.include)),
    )


class _Figures(msgspec.Struct, gc=False):
    """The part of a stored review that totals need."""

    at: float
    outcome: str
    seconds: float
    high: int
    med: int
    low: int
    cached: bool
    usage: Usage


def stats(store: Store, project: str | None, days: int) -> Stats:
    dates = [date.today() - timedelta(back) for back in reversed(range(days))]
    since = time.mktime(dates[0].timetuple())
    where, values = ("project = ? AND", [project, since]) if project else ("", [since])
    decode = msgspec.json.Decoder(_Figures).decode
    rows = [
        decode(d)
        for (d,) in store.query(f"SELECT data FROM reviews WHERE {where} at >= ?", *values)
    ]
    reviews: Counter[date] = Counter()
    findings: Counter[date] = Counter()
    for row in rows:
        day = date.fromtimestamp(row.at)
        reviews[day] += 1
        findings[day] += row.high + row.med + row.low
    seconds = sorted(row.seconds for row in rows if row.outcome != "failed" and not row.cached)
    tally = f"SELECT status, count(*) FROM findings WHERE {where} created >= ? GROUP BY 1"
    return Stats(
        reviews=len(rows),
        failed=sum(row.outcome == "failed" for row in rows),
        cache_hits=sum(row.cached for row in rows),
        usage=Usage(
            *(sum(getattr(r.usage, name) for r in rows) for name in Usage.__struct_fields__)
        ),
        median_seconds=seconds[len(seconds) // 2] if seconds else None,
        p95_seconds=seconds[len(seconds) * 95 // 100] if seconds else None,
        findings={"open": 0, "fixed": 0, "dismissed": 0} | dict(store.query(tally, *values)),
        days=[Day(day.isoformat(), reviews[day], findings[day]) for day in dates],
    )
