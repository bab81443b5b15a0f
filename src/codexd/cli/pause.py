"""`pause` and `resume`, which switch background reviews off and on."""

import os

import click

from codexd import client
from codexd.cli import options, output
from codexd.protocol import api
from codexd.protocol.rpc import Empty, Method


def _switch(
    method: Method[api.OneOrAll, Empty], path: str | None, as_json: bool, done: str
) -> None:
    client.call(method, api.OneOrAll(path=path))
    status = client.call(api.STATUS, api.Where(path=os.getcwd()))
    done = done.format(status.project if path else "every project")
    if method is api.RESUME and status.pause:
        done = f"Reviews are still paused in {status.project}: {status.pause.reason}"
    output.report(status, done, as_json)


@click.command()
@options.project_or_all
@options.json
def pause(path: str | None, as_json: bool) -> None:
    """Pause background reviews until `codexd resume`.

    Edits made meanwhile are logged as skipped.

    \b
    Example:
      codexd pause --all
    """
    undo = "codexd resume" if path else "codexd resume --all"
    done = f"Paused reviews in {{}}. `{undo}` ends the pause."
    meanwhile = "Edits made until then are skipped, and `codexd check` reviews them."
    _switch(api.PAUSE, path, as_json, f"{done}\n{meanwhile}")


@click.command()
@options.project_or_all
@options.json
def resume(path: str | None, as_json: bool) -> None:
    """End a pause, whether manual or automatic.

    \b
    Example:
      codexd resume
    """
    _switch(api.RESUME, path, as_json, "Reviews are on in {}.")
