"""`pause` and `resume`."""

import os

import click

from codexd.cli import output
from codexd.client import Client
from codexd.protocol import api
from codexd.protocol.rpc import Empty, Method

_all = click.option("--all", "everywhere", is_flag=True, help="Every project.")


def _switch(
    method: Method[api.OneOrAll, Empty], everywhere: bool, as_json: bool, done: str
) -> None:
    with Client() as client:
        client.call(method, api.OneOrAll(path=None if everywhere else os.getcwd()))
        status = client.call(api.STATUS, api.Where(path=os.getcwd()))
    if as_json:
        output.say_json(status)
    elif method is api.RESUME and status.pause:
        output.say(f"Reviews are still paused in {status.project}: {status.pause.reason}")
    else:
        output.say(done.format("every project" if everywhere else status.project))


@click.command()
@_all
@output.json_option
def pause(everywhere: bool, as_json: bool) -> None:
    """Pause background reviews until `codexd resume`.

    Edits made meanwhile are logged as skipped.

    \b
    Example:
      codexd pause --all
    """
    undo = "codexd resume --all" if everywhere else "codexd resume"
    done = f"Paused reviews in {{}}. `{undo}` ends the pause."
    meanwhile = "Edits made until then are skipped, and `codexd check` reviews them."
    _switch(api.PAUSE, everywhere, as_json, f"{done}\n{meanwhile}")


@click.command()
@_all
@output.json_option
def resume(everywhere: bool, as_json: bool) -> None:
    """End a pause, whether manual or automatic.

    \b
    Example:
      codexd resume
    """
    _switch(api.RESUME, everywhere, as_json, "Reviews are on in {}.")
