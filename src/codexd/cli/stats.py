"""`stats`, which shows what reviews cost and what became of their findings."""

from collections.abc import Iterator
from itertools import dropwhile

import click

from codexd import client
from codexd.cli import options, output
from codexd.protocol import api, wording
from codexd.protocol.status import Day, QuotaShare, Stats, Usage
from codexd.protocol.text import count, duration

_BAR = 36


@click.command()
@click.option("--days", type=click.IntRange(1, 400), default=14, show_default=True)
@options.project_or_all
@options.no_argument("For another period", "--days")
@options.json
def stats(days: int, path: str | None, as_json: bool) -> None:
    """Show what reviews cost and what became of their findings.

    \b
    Example:
      codexd stats --days 30 --all
    """
    totals = client.call(api.STATS, api.Since(path=path, days=days))
    if as_json:
        output.say_json(totals)
        return
    for label, text in _rows(totals):
        output.say(output.row(label, text, 12))
    if totals.reviews:
        _chart(totals.days)


def _share(part: int, whole: int, what: str) -> str:
    return f"{part:,} {what}" + (f" ({part / whole:.0%})" if part else "")


def _tokens(usage: Usage) -> str:
    cached = _share(usage.cached, usage.input, "of them cached")
    return f"{usage.input:,} in, {cached}; {usage.output:,} out"


def _quota(share: QuotaShare) -> str:
    """Give the most that reviews can have taken, since Codex reports only the account's total."""
    used = wording.quota(share.window)
    if not share.reviews:
        return f"{used}. No background review was sent in that time."
    each = min(share.window.used_percent + 1, 100) / share.reviews  # It is in whole percents.
    return (
        f"{used}. That is all use of this login, so reviews took at most that. Your projects "
        f"sent {count(share.reviews, 'review')} in that time, at under {each:.3g}% each on average."
    )


def _rows(totals: Stats) -> Iterator[tuple[str, str]]:
    period = f"in the last {count(len(totals.days), 'day')}"
    if totals.reviews:
        hits = _share(totals.cache_hits, totals.reviews, "from the cache")
        yield (
            "Reviews",
            f"{totals.reviews:,} in the background {period}, {hits}, {totals.failed:,} failed",
        )
        yield "Tokens", _tokens(totals.usage)
    else:
        yield "Reviews", f"No background reviews {period}."
    if totals.usage_on_request.input:
        yield "Job tokens", _tokens(totals.usage_on_request)
    unknown = "unknown. Codex reports it with each review, if you log in with ChatGPT"
    yield "Quota", "\n".join(map(_quota, totals.quota)) or unknown
    if totals.median_seconds is not None:
        median, slow = map(duration, (totals.median_seconds, totals.p95_seconds or 0))
        yield "Latency", f"{median} median, {slow} at the 95th percentile"
    found = sum(totals.findings.values())
    shares = [_share(n, found, status) for status, n in totals.findings.items() if n]
    yield "Findings", ", ".join(shares) or "none"


def _chart(days: list[Day]) -> None:
    output.say()
    most = max(day.reviews for day in days)
    for day in dropwhile(lambda day: not (day.reviews or day.findings), days):
        bar = "█" * -(-day.reviews * _BAR // most)
        figures = f" {count(day.reviews, 'review')}, {count(day.findings, 'new finding')}"
        figures *= bool(day.reviews or day.findings)
        output.say(output.style(f"{day.date:<12}", dim=True), output.style(bar, "cyan"), figures)
