"""`chat`."""

import os

import click

from codexd.cli import following, output
from codexd.client import Client
from codexd.protocol import chat as api
from codexd.protocol.rpc import Code, CodexdError


@click.command()
@click.argument("prompt", required=False)
@click.option("--pane", metavar="PANE", help="Which Codex, if there are several: %3 or 1.0.")
@click.option("--list", "listing", is_flag=True, help="Show this session's panes and their states.")
@click.option("--wait", is_flag=True, help="If Codex is not ready, send once it is.")
@click.option(
    "--timeout",
    type=following.Seconds(),
    default="5m",
    show_default=True,
    help="Stop waiting then; the job goes on.",
)
@click.option("--background", is_flag=True, help="Print the job's id and return at once.")
@output.json_option
def chat(
    prompt: str | None,
    pane: str | None,
    listing: bool,
    wait: bool,
    timeout: float,
    background: bool,
    as_json: bool,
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
        _list(api.InTmux(socket=socket, own_pane=own_pane), as_json=as_json)
        return 0
    request = api.StartChat(
        socket=socket,
        own_pane=own_pane,
        prompt=following.text_or_stdin(prompt),
        **following.request_fields({"pane": pane, "wait": wait}),
    )
    form = "json" if as_json else "text"
    return following.run_job(api.SEND, request, background=background, form=form, seconds=timeout)


def _list(where: api.InTmux, *, as_json: bool) -> None:
    with Client() as client:
        panes = client.call(api.PANES, where)
    if as_json:
        output.say_json(panes)
    else:
        output.say("\n".join(pane.row() for pane in panes))
