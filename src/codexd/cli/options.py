"""The options and arguments that several commands share."""

import os
import re
import shlex
from collections.abc import Callable
from functools import wraps
from typing import Any, get_args

import click

from codexd import client
from codexd.protocol import jobs
from codexd.protocol.rpc import CodexdError, Method

CommandFunction = Callable[..., Any]
Decorator = Callable[[CommandFunction], CommandFunction]

JOB_FORMATS = "sarif", "github", "gitlab"


def choice(literal: object) -> click.Choice[str]:
    """Accept the values of a `Literal` type, in any letter case."""
    return click.Choice(get_args(literal), case_sensitive=False)


def seconds(text: str) -> float:
    if not (span := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?(s|m|min|h|)", str(text).lower())):
        raise ValueError("use seconds, or a span such as 90s, 20m or 1h")
    return float(span[1]) * {"m": 60, "min": 60, "h": 3600}.get(span[2], 1)


json = click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")
background = click.option("--background", is_flag=True, help="Print the job's id, and do not wait.")
model = click.option("--model", help="Use this model, not the configured one.")
base = click.option("--base", metavar="REF", help="Compare with REF, not the branch's usual base.")
no_review = click.option("--no-review", is_flag=True, help="Send nothing. Only say what is known.")
adversarial = click.option("--adversarial", is_flag=True, help="Challenge the design and security.")
focus = click.option("--focus", default="", help="What to look at most (- for stdin).")
limit = click.option("--limit", type=click.IntRange(1, 2000), default=20, show_default=True)
project_or_all = click.option(
    "--all",
    "path",
    is_flag=True,
    callback=lambda _, __, everywhere: None if everywhere else os.getcwd(),
    help="Every project, not just this one.",
)


def effort(help: str) -> Decorator:
    return click.option("--effort", type=choice(jobs.Effort), metavar="EFFORT", help=help)


def timeout(help: str, default: str | None = None) -> Decorator:
    return click.option("--timeout", type=seconds, default=default, show_default=True, help=help)


def no_argument(purpose: str, option: str) -> Decorator:
    """Refuse a bare word, and name the `option` that people mean by one."""

    def refuse(context: click.Context, _: click.Parameter, words: tuple[str, ...]) -> None:
        if words:
            meant = f"{context.command_path} {option} {shlex.quote(words[0])}"
            context.fail(f"It takes no argument. {purpose}, run `{meant}`.")

    return click.argument("words", nargs=-1, metavar="", expose_value=False, callback=refuse)


def formats(*more: str) -> Decorator:
    """Add --format and --json. The command gets whichever was given as `form`."""
    names = click.Choice(["text", "json", "markdown", *more], case_sensitive=False)

    def decorate(command: CommandFunction) -> CommandFunction:
        @click.option("--format", "form", type=names, default="text", show_default=True)
        @json
        @wraps(command)
        def choose(form: str, as_json: bool, **given: Any) -> Any:
            if as_json and form not in ("text", "json"):
                raise click.UsageError(f"Give --json or --format {form}, not both.")
            return command(form="json" if as_json else form, **given)

        return choose

    return decorate


def id_of(listing: Method[Any, Any], *, required: bool = True, many: bool = False) -> Decorator:
    """Add the argument ID. A shell completes it from `listing`, if a daemon is running."""

    def complete(_: click.Context, __: click.Parameter, typed: str) -> list[str]:
        try:
            found = client.call(listing, listing.params(path=os.getcwd()), start=False)
        except CodexdError:
            return []
        return [item.id for item in found if item.id.startswith(typed)]

    return click.argument("id", required=required, nargs=-1 if many else 1, shell_complete=complete)
