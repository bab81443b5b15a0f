"""Everything that reaches the terminal goes through here, and loses its control characters."""

import os
import re
import sys
import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click
import msgspec

from codexd.protocol.findings import SEVERITY_COLOURS, Finding, details, place_of
from codexd.protocol.text import duration, one_line, printable, shorten

# JSON itself escapes the C0 controls; a terminal also acts on these.
_RAW_IN_JSON = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
# A command is there to be copied, and a number means little without its unit.
_UNBROKEN = re.compile(r"`[^`\n]{1,200}`|\d (?:s|min|h|d|[KM]B|critical|high|med|low)\b")
_WORKFLOW_COMMAND = re.compile(r"##(?=\[)|^[^\S\n]*:(?=:)", re.MULTILINE)
# A search may name eighty places, which an agent would have to read. `codexd jobs ID` has them.
_STEP = 300


class Styled(str):
    """Text that is already safe, and may hold our own colours."""


def style(text: str, colour: str | None = None, **effects: Any) -> Styled:
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return Styled(printable(text) if plain else click.style(printable(text), colour, **effects))


def join(*pieces: str) -> Styled:
    return Styled("".join(p if isinstance(p, Styled) else printable(p) for p in pieces))


def say(*pieces: str, err: bool = False) -> None:
    text = join(*pieces).encode(errors="replace").decode()
    click.echo(inert(text) if err else text, err=err)


def inert(text: str) -> str:
    """Break up whatever GitHub's runner would take for a command if it stood in a job's log."""
    return _WORKFLOW_COMMAND.sub(r"\g<0> ", text)


def warn(message: str) -> None:
    say(style("codexd: ", "red"), message, err=True)


def say_json(value: object, *, compact: bool = False) -> None:
    text = msgspec.json.encode(value).decode()
    text = _RAW_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
    click.echo(
        (msgspec.json.format(text) if sys.stdout.isatty() and not compact else text).encode()
    )


def report(value: object, text: str, as_json: bool) -> None:
    """Print a command's result: `value` with --json, and otherwise `text`."""
    if as_json:
        say_json(value)
    else:
        say(text)


def width() -> int:
    try:
        return max(40, int(os.environ.get("COLUMNS") or os.get_terminal_size().columns or 80))
    except (OSError, ValueError):
        return 80


def wrap(text: str, indent: int = 0, first: str | None = None) -> Styled:
    """Fold text to the terminal. `first` replaces the indent of the first line, and is as wide."""
    wrapper = textwrap.TextWrapper(min(width(), 120) - indent, break_on_hyphens=False)
    wrapper.break_long_words = False  # paths and commands are there to be copied
    # Text has no NUL by now, so one can stand for a space that must not break.
    text = _UNBROKEN.sub(lambda found: found[0].replace(" ", "\0"), printable(text))
    lines = [part for line in text.split("\n") for part in wrapper.wrap(line) or [""]]
    folded = f"\n{' ' * indent}".join(lines).replace("\0", " ")
    return join(" " * indent if first is None else first, folded)


def ago(moment: float) -> str:
    seconds = time.time() - moment
    return "just now" if seconds < 10 else f"{duration(seconds)} ago"


def row(label: str, text: str, indent: int) -> Styled:
    return wrap(text, indent, style(label.ljust(indent), dim=True))


def heading(finding: Finding, label: str = "") -> Styled:
    """Write a finding's severity and place, followed by its id or another `label`."""
    severity = style(f"{finding.severity:<8}", SEVERITY_COLOURS[finding.severity], bold=True)
    label = label or finding.id
    return join(
        severity, " ", style(place_of(finding), bold=True), label and style(f"  {label}", dim=True)
    )


def say_finding(finding: Finding, label: str = "") -> None:
    say(heading(finding, label))
    for text in (finding.title, *details(finding)):
        say(wrap(text, 9))


@contextmanager
def working(activity: str) -> Iterator[Callable[[str], None]]:
    """Show progress on stderr: a spinner on a terminal, and elsewhere a line for each step."""
    if os.environ.get("CODEXD_AGENT"):  # It reads the output only once the command has ended.
        yield lambda text: None
        return
    if not sys.stderr.isatty():
        yield lambda text: say(f"  {shorten(text, _STEP)}", err=True)
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(activity)
        yield lambda text: progress.update(task, description=one_line(text, width() - 12))
