"""`log`: the project's `log.jsonl`, whether codexd or codex-pair wrote it."""

import os
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import click
import msgspec

from codexd.cli import options, output
from codexd.project import marker, state_files
from codexd.protocol import wording
from codexd.protocol.findings import tally
from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.text import duration, one_line, shorten

LogEntry = dict[str, Any]

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_DEFAULT_LINES = 20
_BRIEF_LOOKUP = 150
_LABELS = {"none": "clean", "concerns": "findings"}
_COLOURS = {**wording.COLOURS, "lookup": "blue", "skipped": None, "retried": None}


def _moment(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    if span := re.fullmatch(r"(\d{1,9})\s*([smhdw])", text.strip().lower()):
        return time.time() - int(span[1]) * _UNITS[span[2]]
    try:
        return datetime.fromisoformat(text).timestamp()
    except ValueError:
        raise click.BadParameter(
            "use a span such as 30m, 2h or 7d, or a date such as 2027-01-31"
        ) from None


@click.command()
@click.option(
    "-n", "--lines", type=click.IntRange(0), help="Show the last N entries (20; all with --since)."
)
@click.option("--file", type=click.Path(), help="Only this file or folder.")
@click.option("--since", callback=_moment, metavar="WHEN", help="Such as 30m, 2h, 7d or a date.")
@click.option("-f", "--follow", is_flag=True, help="Keep printing; with --json, one object a line.")
@click.option("--full", is_flag=True, help="Do not shorten the reviewer's look-ups.")
@options.no_argument("For one file", "--file")
@options.json
def log(
    lines: int | None,
    file: str | None,
    since: float | None,
    follow: bool,
    full: bool,
    as_json: bool,
) -> None:
    """Show every background review, skip and failure in this project.

    \b
    Examples:
      codexd log --follow
      codexd log --file src/pay.py --since 2h
    """
    project = marker.find(os.getcwd(), os.environ)
    if not project:
        raise CodexdError(Code.PROJECT_OFF, marker.missing(os.getcwd()))
    path, prefix = project.folder / state_files.LOG, f"{os.path.realpath(file)}/" if file else ""

    def wanted(entry: LogEntry) -> bool:
        return f"{entry.get('file')}/".startswith(prefix) and (not since or _time(entry) >= since)

    data = _read(path)
    most = _DEFAULT_LINES if lines is None and not since else lines
    entries = list(islice(filter(wanted, _latest_first(data)), most))[::-1]
    if as_json and not follow:
        output.say_json(entries)
        return
    show = partial(output.say_json, compact=True) if as_json else partial(_say, project.key, full)
    for entry in entries:
        show(entry)
    if follow:
        for entry in filter(wanted, _appended(path, data)):
            show(entry)
    elif not entries:
        output.say("Nothing logged matches." if data else "Nothing is logged yet.")


def _read(path: Path) -> bytes:
    data = path.read_bytes() if path.is_file() else b""
    return data[: data.rfind(b"\n") + 1]  # the rest is still being written


def _latest_first(data: bytes) -> Iterator[LogEntry]:
    for line in reversed(data.splitlines()):
        with suppress(ValueError, RecursionError):
            yield msgspec.json.decode(line.removeprefix(b"\xef\xbb\xbf"), type=LogEntry)


def _appended(path: Path, data: bytes) -> Iterator[LogEntry]:
    from watchfiles import watch

    # The timeout catches what was written before the watch began.
    for _ in watch(path.parent, recursive=False, step=50, rust_timeout=1000, yield_on_timeout=True):
        # A rotation rewrites the file, so the place is found by the last line that was shown.
        last, data = data[data.rfind(b"\n", 0, -1) + 1 :], _read(path)
        new = data.rpartition(last)[2] if last else data
        yield from reversed(list(_latest_first(new)))


def _time(entry: LogEntry) -> float:
    try:
        return datetime.fromisoformat(str(entry.get("timestamp"))).timestamp()
    except ValueError:
        return 0


def _found(counts: dict[str, Any], critical: object) -> str:
    """Count an entry's findings. `high` includes the critical ones, which older entries omit."""
    numbers = Counter({name: n for name, n in counts.items() if isinstance(n, int)})
    if not isinstance(critical, int):
        return tally(numbers).replace("high", "high or critical")
    return tally(numbers + Counter(critical=critical, high=-critical))


def _say(root: str, full: bool, entry: LogEntry) -> None:
    verdict = entry.get("verdict") or ("lookup" if "lookup" in entry else entry.get("level"))
    verdict = _LABELS.get(str(verdict)) or one_line(str(verdict or ""), 16)
    facts = [str(entry.get("file") or "").removeprefix(f"{root}/")]
    if isinstance(counts := entry.get("counts"), dict):
        facts.append(_found(counts, entry.get("critical")))
    if isinstance(milliseconds := entry.get("durationMs"), int | float):
        facts.append(duration(milliseconds / 1000))
    facts.append(str(entry.get("reason") or ""))
    facts = [one_line(fact, 1000) for fact in facts]
    lookup = str(entry.get("lookup") or "")
    if not full and len(lookup) > _BRIEF_LOOKUP:
        lookup = f"{shorten(lookup, _BRIEF_LOOKUP)} (--full has the rest)"
    facts.append(one_line(lookup, len(lookup)))
    when = time.strftime("%m-%d %H:%M:%S ", time.localtime(_time(entry)))
    label = output.style(f"{verdict:<13}", _COLOURS.get(verdict, "red"))
    text = "  ".join(filter(None, facts))
    output.say(output.wrap(text, len(when) + 13, output.join(output.style(when, dim=True), label)))
