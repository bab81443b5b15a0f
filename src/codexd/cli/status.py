"""`status`: the dashboard."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from functools import cache

import click
from msgspec.structs import asdict

from codexd.cli import output
from codexd.cli.output import Styled, join, style
from codexd.client import Client, call
from codexd.protocol import api
from codexd.protocol.findings import tally
from codexd.protocol.rpc import CodexdError, Empty
from codexd.protocol.status import Pause, QuotaWindow, Review, Status, resume_command
from codexd.protocol.text import count, one_line

_Rules = Callable[[], list[str] | None]
_LABEL = 10
_STATE_COLOURS = {"active": "green", "paused": "yellow", "auto-paused": "yellow", "off": "red"}
_OUTCOME_COLOURS = {"clean": "green", "findings": "yellow", "failed": "red"}


@click.command()
@click.argument("path", type=click.Path(exists=True), default=".")
@click.option("--all", "everywhere", is_flag=True, help="Every project that codexd has seen.")
@click.option("--watch", is_flag=True, help="Keep it up to date until Ctrl-C.")
@click.option("--line", is_flag=True, help="One line, for a status bar.")
@output.json_option
def status(path: str, everywhere: bool, watch: bool, line: bool, as_json: bool) -> None:
    """Show what is on, what is being reviewed and what was found.

    \b
    Examples:
      codexd status --watch
      codexd status --all --line
    """
    path = os.path.abspath(path)
    reports = _reports(None if everywhere else path, watch)
    # Listing the rules takes a snapshot, so it is done once, and never for a status bar.
    rules = cache(lambda: None if everywhere or line else _rules(path))
    if as_json:
        for report in reports:
            value = report if everywhere else _with_rules(report[0], rules)
            output.say_json(value, compact=watch)
        return
    screens = (_screen(report, rules, line=line, named=everywhere) for report in reports)
    if not (watch and sys.stdout.isatty()):
        for screen in screens:
            output.say(screen)
        return
    from rich.live import Live
    from rich.text import Text

    with Live(auto_refresh=False) as live:
        for screen in screens:
            live.update(Text.from_ansi(screen), refresh=True)


def _rules(path: str) -> list[str] | None:
    """None if they cannot be read, which must not cost the rest of the report."""
    try:
        return call(api.RULES, api.Where(path=path))
    except CodexdError as error:
        output.warn(f"The rule files could not be listed: {error}")
        return None


def _with_rules(report: Status, rules: _Rules) -> dict[str, object]:
    return asdict(report) | {"rules": None if report.state == "off" else rules()}


def _reports(path: str | None, watch: bool) -> Iterator[list[Status]]:
    """The state now and, if watching, whenever an event has changed it."""
    last = None
    while True:
        try:
            with Client(start=last is None) as client:  # watching must not undo `codexd stop`
                if watch:
                    client.call(api.SUBSCRIBE, api.Subscribe())
                events = client.events()
                while True:
                    where = path and api.Where(path=path)
                    now = (
                        [client.call(api.STATUS, where)]
                        if where
                        else client.call(api.PROJECTS, Empty())
                    )
                    if now != last:
                        yield (last := now)
                    if not watch:
                        return
                    next(events)
                    client.skip_events()
        except CodexdError:
            if last is None:
                raise
            time.sleep(1)


def _screen(reports: list[Status], rules: _Rules, *, line: bool, named: bool) -> Styled:
    if not reports:
        return join("codexd has seen no project yet. Run `codexd init` in one.")
    if line:
        rows = (_line(report) + (f"  {report.project}" if named else "") for report in reports)
        return join("\n".join(one_line(row, 4096) for row in rows))
    return Styled("\n\n".join("\n".join(_dashboard(report, rules)) for report in reports))


def _line(report: Status) -> str:
    pause, pending = report.pause, len({*report.settling, *report.running, *report.waiting})
    state = f"{report.state} ({pause.kind})" if pause and pause.kind != "manual" else report.state
    state = "cannot review" if report.reason and report.state != "off" else state
    facts = [
        f"codexd {state}",
        f"{pending} pending" if pending else "",
        tally(report.open_findings),
        f"{len(report.work_waiting)} to apply" if report.work_waiting else "",
    ]
    return " · ".join(filter(None, facts))


def _short(path: str) -> str:
    home = os.path.expanduser("~")
    return f"~{path[len(home) :]}" if path.startswith(f"{home}/") else path


def _row(label: str, text: str) -> Styled:
    return output.wrap(text, _LABEL, style(f"{label:<{_LABEL}}", dim=True))


def _dashboard(report: Status, rules: _Rules) -> Iterator[Styled]:
    state = style(report.state, _STATE_COLOURS[report.state], bold=True)
    yield join(
        style(f"{'codexd':<{_LABEL}}", bold=True),
        state,
        f"  {_short(report.project or '')}".rstrip(),
    )
    if report.reason:
        yield _row("Why", report.reason)
    if report.pause:
        yield from _pause(report.pause)
    for problem in report.problems:
        yield _row("Settings", problem)
    for work in report.work_waiting:
        yield _row("To apply", f"{work.title} (codexd apply {work.id})")
    if report.state == "off":
        return
    chosen = report.settings
    model = chosen["model"] or "Codex's default"
    fallback = f", then {chosen['fallbackModel']}" if chosen["fallbackModel"] else ""
    yield _row("Model", f"{model}{fallback}, effort {chosen['reasoningEffort']}")
    wake, block = (
        f"{chosen[key]}" + ("" if chosen[key] == "off" else "+") for key in ("wakeOn", "blockOn")
    )
    yield _row("Threshold", f"tell {chosen['surfaceThreshold']}+, wake {wake}, Stop gate {block}")
    scope = count(report.ignore_rules, "ignore rule"), count(report.include_rules, "include rule")
    yield _row("Scope", ", ".join(scope))
    if (files := rules()) is not None:
        yield _row("Rules", ", ".join(one_line(file, 4096) for file in files) or "none")
    yield _row(
        "Quota", "\n".join(map(_quota, report.quota)) or "unknown until Codex next reports it"
    )
    heard = max(report.hooks.values(), default=None)
    yield _row(
        "Hooks", f"last heard {output.ago(heard)}" if heard else "not heard yet (codexd doctor)"
    )
    queues = {
        "Settling": report.settling,
        "Running": report.running,
        "Waiting": report.waiting,
        "Failed": report.failed,
    }
    for label, files in queues.items():
        if files:
            yield _row(label, _files(files, output.width() - _LABEL))
    if not any(queues.values()):
        yield _row("Queue", "empty")
    yield _row(
        "Findings",
        f"{tally(report.open_findings)} open (codexd findings)"
        if report.open_findings
        else "none open",
    )
    for index, review in enumerate(report.reviews):
        yield join(style(f"{'' if index else 'Reviews':<{_LABEL}}", dim=True), _review(review))
    if not report.reviews:
        yield _row("Reviews", "none yet; the first follows your agent's next edit")
    if failure := report.last_failure:
        yield _row("Failure", f"{output.ago(failure.at)}: {failure.cause}")


def _pause(pause: Pause) -> Iterator[Styled]:
    when = output.clock(pause.until or 0)
    ending = {
        "manual": f"with `{resume_command(pause)}`",
        "login": "by itself after `codex login`",
        "failures": f"when a probe succeeds, the next at {when}; `codexd resume` tries now",
        "credits": f"by itself at {when}, or as soon as that is set",
    }.get(pause.kind, f"by itself at {when}, or now with `codexd resume`")
    if pause.kind == "quota" and not pause.until:
        ending = "when a probe succeeds; `codexd resume` tries now"
    yield _row("Paused", f"since {output.clock(pause.since)} ({pause.kind}): {pause.reason}")
    yield _row("Ends", ending)


def _quota(window: QuotaWindow) -> str:
    length = f" of {output.duration(window.minutes * 60)}" if window.minutes else ""
    reset = f", resets {output.clock(window.resets_at)}" if window.resets_at else ""
    return f"{window.used_percent:g}% used{length}{reset}"


def _files(files: list[str], room: int) -> str:
    listed = one_line(", ".join(files), room + 1)
    if len(listed) <= room:
        return listed
    more = f" +{len(files) - 1}" if len(files) > 1 else ""
    return one_line(files[0], room - len(more)) + more


def _review(review: Review) -> Styled:
    took = "cached" if review.cached else output.duration(review.seconds)
    counts = f"{review.high}H/{review.med}M/{review.low}L"
    return join(
        f"{output.ago(review.at):<12}",
        style(f"{review.outcome:<9}", _OUTCOME_COLOURS[review.outcome]),
        f"{counts:<10}{took:>6}  {_files(review.files, max(output.width() - _LABEL - 39, 12))}",
    )
