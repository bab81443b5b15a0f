"""`stats`."""

import os

import click

from codexd.cli import output
from codexd.client import Client
from codexd.protocol import api
from codexd.protocol.status import Stats, Usage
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
    elif totals.reviews:
        _show(totals)
    else:
        output.say(f"No background reviews in the last {count(days, 'day')}.")
        if totals.usage_on_request.input:
            output.say(f"Tokens of jobs and debates: {_tokens(totals.usage_on_request)}")


def _share(part: int, whole: int) -> str:
    return f"{part:,} ({part / whole:.0%})" if whole else "0"


def _tokens(usage: Usage) -> str:
    cached = _share(usage.cached, usage.input)
    return f"{usage.input:,} in, {cached} of them cached; {usage.output:,} out"


def _show(totals: Stats) -> None:
    found = sum(totals.findings.values())
    rows = {
        "Reviews": f"{totals.reviews:,} in {count(len(totals.days), 'day')}, "
        f"{_share(totals.cache_hits, totals.reviews)} cache hits, {totals.failed:,} failed",
        "Tokens": _tokens(totals.usage),
        "Latency": f"{output.duration(totals.median_seconds)} median, "
        f"{output.duration(totals.p95_seconds or 0)} at the 95th percentile"
        if totals.median_seconds is not None
        else "no completed request",
        "Findings": f"{found:,}: "
        + ", ".join(f"{_share(n, found)} {status}" for status, n in totals.findings.items()),
    }
    if totals.usage_on_request.input:
        rows["Job tokens"] = _tokens(totals.usage_on_request)
    for label, text in rows.items():
        output.say(output.wrap(text, 12, output.style(f"{label:<12}", dim=True)))
    output.say()
    most = max(day.reviews for day in totals.days) or 1
    first = next((i for i, day in enumerate(totals.days) if day.reviews), 0)
    for day in totals.days[first:]:
        bar = "█" * -(-day.reviews * _BAR // most)
        figures = f" {count(day.reviews, 'review')}, {count(day.findings, 'finding')}"
        output.say(
            output.style(f"{day.date:<12}", dim=True),
            output.style(bar, "cyan"),
            figures * bool(bar),
        )
