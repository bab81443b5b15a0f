"""`consent`, which shows and saves how skills may use Codex."""

import os
from pathlib import Path

import click

from codexd.cli import options, output
from codexd.codex.caller import find_binary
from codexd.codex.failures import Failure
from codexd.project import consent as saved
from codexd.project import marker


def _changes(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    changes = {}
    for text in given:
        key, _sign, value = (part.strip().lower() for part in text.partition("="))
        key = key.removeprefix("codex.")
        if value not in saved.CHOICES.get(key, ()):
            forms = (f"codex.{name}={'|'.join(values)}" for name, values in saved.CHOICES.items())
            raise click.BadParameter(f"{text!r} is neither " + " nor ".join(forms))
        changes[key] = value
    return changes


@click.command()
@click.option(
    "--set", "changes", multiple=True, callback=_changes, metavar="KEY=VALUE", help="Save a choice."
)
@options.no_argument("To save a choice", "--set")
@options.json
def consent(changes: dict[str, str], as_json: bool) -> None:
    """Show or set how skills may use Codex in this project.

    \b
    codex.mode       verify, takeover, ask (the default) or never
    codex.delegate   always, ask (the default) or never

    \b
    Examples:
      codexd consent --json
      codexd consent --set codex.mode=verify --set codex.delegate=never
    """
    file = saved.location(Path.cwd())
    if changes and marker.holds_home(file.parents[1]):
        raise click.UsageError("A choice is saved for a project. Run this in one.")
    values, warning = saved.consent(file, changes)
    if warning:
        output.warn(warning)
    try:
        available = bool(find_binary(os.environ))
    except Failure:
        available = False
    # Turning reviews on is consent to them, unless the user has said `never` as well.
    project = marker.find(Path.cwd(), os.environ)
    review = "always" if values["mode"] != "ask" or (project and not project.off) else "ask"
    review = "never" if values["mode"] == "never" else review
    shown = {"available": "yes" if available else "no: Codex is not installed"}
    shown |= {f"codex.{key}": value for key, value in values.items()} | {"review": review}
    text = "\n".join(f"{key:<16}{value}" for key, value in shown.items())
    output.report({"available": available, **values, "review": review}, text, as_json)
