"""`doctor`."""

import os
from collections.abc import Iterator
from pathlib import Path

import click

from codexd import paths
from codexd.cli import COULD_NOT_RUN, checks, codex_checks, output
from codexd.cli.checks import Check
from codexd.client import Client
from codexd.protocol import api
from codexd.protocol.rpc import Code, CodexdError, Empty
from codexd.worktree import git, push_hook


@click.command()
@output.json_option
def doctor(as_json: bool) -> int:
    """Check the whole set-up, and say how to fix what is wrong.

    It spends no quota, and exits non-zero only for a problem that stops reviews.

    \b
    Example:
      codexd doctor
    """
    with output.working("checking"):
        results = [*_git(), *_through_the_daemon(), checks.service()]
    healthy = all(check.result != "fail" for check in results)
    if as_json:
        output.say_json({"ok": healthy, "checks": results})
    else:
        for check in results:
            check.show()
    return 0 if healthy else COULD_NOT_RUN


def _git() -> Iterator[Check]:
    try:
        git.require_version()
    except git.GitError as error:
        yield Check("git", "fail", str(error))


def _rules(client: Client) -> Check:
    try:
        return checks.rules(client.call(api.RULES, api.Where(path=os.getcwd()), patience=120))
    except CodexdError as error:
        if error.code == Code.UNAVAILABLE:
            return Check("files", "fail", str(error), "Fix that, and run `codexd check`.")
        return Check("rules", "warn", f"The rule files could not be listed: {error}")


def _through_the_daemon() -> Iterator[Check]:
    try:
        with Client() as client:
            daemon = client.welcome.daemon
            status = client.call(api.STATUS, api.Where(path=os.getcwd()))
            health = client.call(api.HEALTH, Empty(), patience=120)
            rules = _rules(client) if status.state != "off" else None
    except CodexdError as error:
        yield Check(
            "daemon", "fail", str(error), f"Run `codexd stop` and try again; see {paths.log()}."
        )
        return
    yield Check("daemon", "ok", f"{daemon.version}, pid {daemon.pid}, at {daemon.socket}")
    yield from codex_checks.codex(health, status.settings.get("model"))
    yield from checks.project(status)
    if rules:
        yield rules
    yield from checks.hooks(status)
    if lost := push_hook.lost(Path.cwd().resolve(), os.environ):
        yield Check("push", "warn", lost)
