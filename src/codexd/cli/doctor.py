"""`doctor`, which runs every check of the set-up."""

import os
from collections.abc import Iterator
from pathlib import Path

import click

from codexd import client, paths
from codexd.cli import checks, options, output
from codexd.cli.checks import Check
from codexd.protocol import api
from codexd.protocol.rpc import Code, CodexdError, Empty
from codexd.worktree import git, push_hook


@click.command()
@options.json
def doctor(as_json: bool) -> int:
    """Check the whole set-up, and say how to fix what is wrong.

    It spends no quota, and exits non-zero only for a problem that stops reviews.

    \b
    Example:
      codexd doctor
    """
    with output.working("checking"):
        results = [*_git(), *_through_the_daemon(), checks.service()]
    return checks.conclude(results, as_json)


def _git() -> Iterator[Check]:
    try:
        git.require_version()
    except git.GitError as error:
        yield Check("git", "fail", str(error))


def _rules() -> Check:
    try:
        files = client.call(api.RULES, api.Where(path=os.getcwd()), patience=120)
    except CodexdError as error:
        if error.code == Code.UNAVAILABLE:
            return Check("files", "fail", str(error), "Fix that, and run `codexd check`.")
        return Check("rules", "warn", f"The rule files could not be listed: {error}")
    if not files:
        return Check("rules", "note", "No rule file is in force.")
    return Check("rules", "ok", "\n".join(["Reviews go by these files:", *files]))


def _through_the_daemon() -> Iterator[Check]:
    try:
        status = client.call(api.STATUS, api.Where(path=os.getcwd()))
        health = client.call(api.HEALTH, Empty(), patience=120)
    except CodexdError as error:
        fix = f"Run `codexd stop` and try again; see {paths.log()}."
        yield Check("daemon", "fail", str(error), fix)
        return
    daemon = status.daemon
    yield Check("daemon", "ok", f"{daemon.version}, pid {daemon.pid}, at {daemon.socket}")
    yield from checks.codex(health, status.settings.get("model"))
    yield from checks.project(status)
    if status.state != "off":
        yield _rules()
    yield from checks.hooks(status)
    yield from checks.codex_pair(status)
    if lost := push_hook.lost(here := Path.cwd().resolve(), os.environ):
        yield Check("push", "warn", lost)
    elif (found := git.repository_of(here)) and (found.common / push_hook.SWITCH).exists():
        yield Check("push", "ok", "Each push from this repository is checked first.")
