"""`status`: the dashboard."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache

import click
from msgspec.structs import asdict

from codexd import client
from codexd.cli import options, output
from codexd.cli.output import Styled, join, style
from codexd.protocol import api, wording
from codexd.protocol.findings import tally
from codexd.protocol.rpc import CodexdError, Empty
from codexd.protocol.status import Review, Status
from codexd.protocol.text import clock, count, duration, file_name, one_line

_Rules = Callable[[], list[str] | None]
_LABEL = 10
_NO_KEY = (
    "These may be waiting for a client with the key that they were queued with. "
    "Run any codexd command in your agent's shell."
)


@click.command()
@click.argument("path", type=click.Path(exists=True), default=".")
@click.option("--all", "everywhere", is_flag=True, help="Every project that codexd has seen.")
@click.option("--watch", is_flag=True, help="Keep it up to date until Ctrl-C.")
@click.option("--line", is_flag=True, help="One line, for a status bar.")
@options.json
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
    """List the rule files. If that fails, warn and return None, so the rest is still shown."""
    try:
        return client.call(api.RULES, api.Where(path=path))
    except CodexdError as error:
        output.warn(f"The rule files could not be listed: {error}")
        return None


def _with_rules(report: Status, rules: _Rules) -> dict[str, object]:
    return asdict(report) | {"rules": None if report.state == "off" else rules()}


def _read(path: str | None, *, start: bool) -> list[Status]:
    if path:
        return [client.call(api.STATUS, api.Where(path=path), start=start)]
    return client.call(api.PROJECTS, Empty(), start=start)


def _reports(path: str | None, watch: bool) -> Iterator[list[Status]]:
    """Yield the state now and, if watching, whenever an event has changed it."""
    news = threading.Event()
    if watch:
        client.follow(lambda _: news.set())
    yield (last := _read(path, start=True))
    while watch and news.wait():
        news.clear()
        with suppress(CodexdError):  # Watching must not undo `codexd stop`.
            if (now := _read(path, start=False)) != last:
                yield (last := now)


def _screen(reports: list[Status], rules: _Rules, *, line: bool, named: bool) -> Styled:
    if not reports:
        return join("codexd has seen no project yet. Run `codexd init` in one.")
    if line:
        rows = (_line(report) + (f"  {report.project}" if named else "") for report in reports)
        return join("\n".join(one_line(row, 4096) for row in rows))
    return Styled("\n\n".join("\n".join(_dashboard(report, rules)) for report in reports))


def _line(report: Status) -> str:
    pause, pending = report.pause, len({*report.settling, *report.running, *report.waiting})
    state = wording.state(report)
    state += f" ({pause.kind})" if pause and state == "auto-paused" else ""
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
    return output.row(label, text, _LABEL)


def _dashboard(report: Status, rules: _Rules) -> Iterator[Styled]:
    # Status bars poll `--line` and `--json`, which must not wait for this import.
    from codexd.cli.findings import unsettled

    state = style(report.state, wording.COLOURS[report.state], bold=True)
    project = f"  {_short(report.project)}" if report.project else ""
    yield join(style("codexd".ljust(_LABEL), bold=True), state, project)
    if report.reason:
        yield _row("Why", report.reason)
    if pause := report.pause:
        yield _row("Paused", f"since {clock(pause.since)} ({pause.kind}): {pause.reason}")
        yield _row("Ends", wording.ending(pause))
    for problem in report.problems:
        yield _row("Settings", problem)
    for work in report.work_waiting:
        yield _row("To apply", f"{work.title} (codexd apply {work.id})")
    if report.state == "off":
        return
    yield from _settings(report)
    scope = count(report.ignore_rules, "ignore rule"), count(report.include_rules, "include rule")
    yield _row("Scope", ", ".join(scope))
    if (files := rules()) is not None:
        yield _row("Rules", ", ".join(map(file_name, files)) or "none")
    quota = "\n".join(map(wording.quota, report.quota))
    yield _row("Quota", quota or "unknown until Codex next reports it")
    heard = report.last_hook
    hooks = f"last ran {output.ago(heard)}" if heard else "none has run here yet (codexd doctor)"
    yield _row("Hooks", hooks)
    queues = {
        "Settling": report.settling,
        "Running": report.running,
        "Waiting": report.waiting,
        "Failed": report.failed,
    }
    for label, queued in queues.items():
        if queued:
            yield _row(label, _files(queued, output.width() - _LABEL))
        if queued and label == "Waiting" and not report.pause:
            yield _row("", _NO_KEY)
    if not any(queues.values()):
        yield _row("Queue", "empty")
    found = tally(report.open_findings)
    yield _row("Findings", f"{found} open (codexd findings)" if found else "none open")
    for line in unsettled(report.project) if files is not None and report.project else ():
        yield _row("", line)
    for index, review in enumerate(report.reviews):
        yield join(style(f"{'' if index else 'Reviews':<{_LABEL}}", dim=True), _review(review))
    if not report.reviews:
        yield _row(
            "Reviews", "none in the background yet; the first follows your agent's next edit"
        )
    if failure := report.last_failure:
        yield _row("Failure", f"{output.ago(failure.at)}: {failure.cause}")


def _settings(report: Status) -> Iterator[Styled]:
    chosen = dict(report.settings)
    chosen["model"] = chosen["model"] or "Codex's default"
    for label, keys in {
        "Reviewer": ("model", "fallbackModel", "reasoningEffort"),
        "Agent": ("surfaceThreshold", "wakeOn", "blockOn"),
        "Check": ("failOn", "base"),
    }.items():
        yield _row(label, ", ".join(f"{key}: {chosen[key]}" for key in keys if chosen[key]))
    turn = "In a turn: at its end, after {} of quiet, or after {} in all"
    save = "Otherwise: after {} (debounceMs), or {} in all (debounceMaxMs)"
    waits = [report.turn_debounce_ms, report.turn_debounce_max_ms]
    waits += chosen["debounceMs"], chosen["debounceMaxMs"]
    yield _row("Timers", f"{turn}\n{save}".format(*(duration(ms / 1000) for ms in waits)))


def _files(files: list[str], room: int) -> str:
    listed = one_line(", ".join(files), room + 1)
    if len(listed) <= room:
        return listed
    more = f" +{len(files) - 1}" if len(files) > 1 else ""
    return one_line(files[0], room - len(more)) + more


def _review(review: Review) -> Styled:
    took = "cached" if review.cached else duration(review.seconds)
    high = review.high - review.critical
    found = tally({"critical": review.critical, "high": high, "med": review.med, "low": review.low})
    outcome = (found if review.outcome == "findings" else review.outcome).ljust(18)
    files = _files(review.files, max(output.width() - _LABEL - len(outcome) - 21, 12))
    coloured = style(outcome, wording.COLOURS[review.outcome])
    return join(f"{output.ago(review.at):<12}", coloured, f" {took:>6}  {files}")
