"""`chat`, which asks the Codex that is open in another tmux pane."""

import os
from typing import Any

import click

from codexd import client
from codexd.cli import following, options, output
from codexd.protocol import chat as api
from codexd.protocol.rpc import Code, CodexdError


@click.command()
@click.argument("prompt", required=False)
@click.option("--pane", metavar="PANE", help="Which Codex, if there are several: %3 or 1.0.")
@click.option("--list", "listing", is_flag=True, help="Show this session's panes and their states.")
@click.option("--wait", is_flag=True, help="If Codex is not ready, send once it is.")
@options.timeout("Stop waiting after this long. The job goes on.", "5m")
@options.background
@options.json
def chat(
    prompt: str | None, listing: bool, timeout: float, background: bool, as_json: bool, **given: Any
) -> int:
    """Ask the Codex that is open in another tmux pane.

    PROMPT is the text, or - for stdin. Nothing is sent while Codex is working, holds a draft or
    shows a dialog. If it asks for an approval, that is left to you: the exit code is 3, and
    `codexd wait ID` returns the answer once you have decided.

    \b
    Examples:
      codexd chat "Does the plan we discussed cover refunds?"
      git diff | codexd chat --pane %3 --wait -
    """
    if listing == (prompt is not None):
        raise click.UsageError("Give either a prompt or --list.")
    # The socket's path may itself hold commas.
    socket, own_pane = os.environ.get("TMUX", "").rsplit(",", 2)[0], os.environ.get("TMUX_PANE")
    if not (socket and own_pane):
        message = "This is not a tmux pane. Run it in the tmux session where Codex is open"
        raise CodexdError(Code.UNAVAILABLE, f"{message}, or use `codexd task`.")
    if prompt is None:
        panes = client.call(api.PANES, api.InTmux(socket=socket, own_pane=own_pane))
        output.report(panes, "\n".join(pane.row() for pane in panes), as_json)
        return 0
    text, fields = following.text_or_stdin(prompt), following.request_fields(given)
    request = api.StartChat(socket=socket, own_pane=own_pane, prompt=text, **fields)
    form = "json" if as_json else "text"
    return following.run_job(api.SEND, request, background=background, form=form, seconds=timeout)
