"""`stats`."""

import os
from collections.abc import Iterator
from itertools import dropwhile

import click

from codexd.cli import output
from codexd.client import Client
from codexd.protocol import api
from codexd.protocol.status import Day, Stats, Usage
from codexd.protocol.text import count

_BAR = 36


@click.command()
@click.option("--days", type=click.IntRange(1, 400), default=14, show_default=True)
@click.option("--all", "everywhere", is_flag=True, help="Every project.")
@output.json_option
def stats(days: int, everywhere: bool, as_json: bool) -> None:
    """Show reviews, tokens, latency and what became of findings.

    \b
    Example:
      codexd stats --days 30 --all
    """
    with Client() as client:
        totals = client.call(
            api.STATS, api.Since(path=None if everywhere else os.getcwd(), days=days)
        )
    if as_json:
        output.say_json(totals)
        return
    for label, text in _rows(totals):
        output.say(output.wrap(text, 12, output.style(f"{label:<12}", dim=True)))
    if totals.reviews:
        _chart(totals.days)


def _share(part: int, whole: int) -> str:
    return f"{part:,} ({part / whole:.0%})" if whole else "0"


def _tokens(usage: Usage) -> str:
    cached = _share(usage.cached, usage.input)
    return f"{usage.input:,} in, {cached} of them cached; {usage.output:,} out"


def _rows(totals: Stats) -> Iterator[tuple[str, str]]:
    period = f"in the last {count(len(totals.days), 'day')}"
    if totals.reviews:
        hits = _share(totals.cache_hits, totals.reviews)
        yield "Reviews", f"{totals.reviews:,} {period}, {hits} cache hits, {totals.failed:,} failed"
        yield "Tokens", _tokens(totals.usage)
    else:
        yield "Reviews", f"No background reviews {period}."
    if totals.median_seconds is not None:
        median, slow = map(output.duration, (totals.median_seconds, totals.p95_seconds or 0))
        yield "Latency", f"{median} median, {slow} at the 95th percentile"
    found = sum(totals.findings.values())
    shares = [f"{_share(n, found)} {status}" for status, n in totals.findings.items() if n]
    yield "Findings", f"{found:,}: {', '.join(shares)}" if found else "none"
    if totals.usage_on_request.input:
        yield "Job tokens", _tokens(totals.usage_on_request)


def _chart(days: list[Day]) -> None:
    output.say()
    most = max(day.reviews for day in days)
    for day in dropwhile(lambda day: not (day.reviews or day.findings), days):
        bar = "█" * -(-day.reviews * _BAR // most)
        figures = f" {count(day.reviews, 'review')}, {count(day.findings, 'new finding')}"
        output.say(
            output.style(f"{day.date:<12}", dim=True),
            output.style(bar, "cyan"),
            figures * bool(day.reviews or day.findings),
        )
