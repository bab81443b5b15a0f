"""`serve`, `stop` and `schema`, which run the daemon, end it and describe its API."""

import os

import click

from codexd import client
from codexd.cli import options, output


@click.command()
@click.option("--stay", is_flag=True, help="Do not exit when idle.")
@click.option("--replace", is_flag=True, help="Take over from a daemon that is running.")
def serve(stay: bool, replace: bool) -> None:
    """Run the daemon in the foreground.

    You rarely need to: any hook or command starts it on demand.

    \b
    Example:
      codexd serve --stay
    """
    command = client.daemon_command(*["--stay"] * stay, *["--replace"] * replace)
    os.execv(command[0], command)


@click.command()
@options.json
def stop(as_json: bool) -> None:
    """Stop the daemon. Queued reviews are kept.

    Running jobs fail, and keep what they have so far. The next hook or command starts the daemon
    again; `codexd pause` keeps reviews off.

    \b
    Example:
      codexd stop
    """
    pid = client.stop()
    done = f"Stopped the daemon (pid {pid})." if pid else "The daemon was not running."
    output.report({"stopped": pid is not None, "pid": pid}, done, as_json)


@click.command()
@options.json
def schema(as_json: bool) -> None:
    """Print the socket API as JSON Schema.

    It has every method, event and error code. The output is JSON with or without --json.

    \b
    Example:
      codexd schema | jq '.methods | keys'
    """
    from codexd.protocol.schema import document

    output.say_json(document())
