"""`serve` and `stop`."""

import os

import click

from codexd import client
from codexd.cli import output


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
@output.json_option
def stop(as_json: bool) -> None:
    """Stop the daemon. Queued reviews are kept.

    Reviews and tasks on request that are running fail, with what they had. The next hook or
    command starts it again; `codexd pause` keeps reviews off.

    \b
    Example:
      codexd stop
    """
    pid = client.stop()
    if as_json:
        output.say_json({"stopped": pid is not None, "pid": pid})
    else:
        output.say(f"Stopped the daemon (pid {pid})." if pid else "The daemon was not running.")
