"""`pre-push`, which checks the refs of a push from git's hook."""

import os
import re
import shlex
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import click
import msgspec

from codexd import client, paths
from codexd.cli import FOUND, following, options, output, pushed, sandbox
from codexd.install import git
from codexd.protocol import jobs
from codexd.protocol.findings import reaches
from codexd.protocol.hosts import AGENT_VARIABLES
from codexd.protocol.rpc import CodexdError
from codexd.protocol.text import one_line
from codexd.worktree import source

_CLEARED_SECONDS = 600
_FOR_PEOPLE = "dismiss a finding with `codexd ack ID --reason TEXT`, or push with --no-verify."
_FOR_AGENTS = "dispute a finding with `codexd dispute ID --reason TEXT`, or ask the user."


@click.command("pre-push")
@options.base
@click.option("--fail-on", metavar="SEVERITY", help="Stop the push at this or worse (failOn).")
@options.no_review
# The installed hook gives --stdin, since it keeps a copy of its input for the lines that follow.
@click.option("--stdin", "own_input", is_flag=True, hidden=True)
@click.option("--clear", nargs=3, multiple=True, hidden=True)
def pre_push(
    no_review: bool, own_input: bool, clear: tuple[tuple[str, str, str], ...], **given: Any
) -> int:
    """Check what is being pushed, from a git hook.

    It exits 1 if the commits bring in an open finding, and otherwise 0, even if they could not be
    reviewed. It can stand anywhere in a hook. Outside a push it checks the branch's commits.
    `codexd install git` sets it up.

    \b
    Example:
      codexd pre-push --fail-on high || exit 1
    """
    named = [pushed.Pushed(commit, ref, over or None) for commit, ref, over in clear]
    refs = named or pushed.find(own_input=own_input)
    check = partial(jobs.StartCheck, cwd=os.getcwd(), review=not no_review, **given)
    requests = {
        ref: check(commit=ref.commit, pushed_over=ref.replaces)
        for ref in refs
        if ref.commit.strip("0") and not ref.ref.startswith("refs/notes/")
    }
    if _is_cut_off():
        return _stop_in_sandbox([ref for ref in requests if not _is_cleared(requests[ref])])
    if not own_input and git.update():
        output.warn("The hook was out of date, and skipped Git LFS. It is updated: push again.")
        output.warn("To upload what earlier pushes left out, run: git lfs push --all origin")
        return FOUND
    if sum(_stops(ref.ref, request) for ref, request in requests.items()):
        is_agent = any(map(os.environ.get, AGENT_VARIABLES))
        output.warn(
            f"The push is stopped. Commit a fix, {_FOR_AGENTS if is_agent else _FOR_PEOPLE}"
        )
        return FOUND
    if clear:
        _clear(list(requests.values()))
    return 0


def _stops(ref: str, request: jobs.StartCheck) -> bool:
    """Check one ref, and say whether it stops the push."""
    name = one_line(re.sub("^refs/[^/]+/", "", ref))
    output.say(f"codexd: checking {name}", err=True)
    try:
        job = following.follow(following.start(jobs.CHECK, request).id, None)
    except CodexdError as error:
        output.warn(f"{error}\n{name} is not checked, which does not stop the push.")
        return False
    code, result = following.show(job, "text"), job.result
    if isinstance(result, jobs.ReviewResult) and any(
        reaches(finding.severity, "high") for finding in result.unconfirmed
    ):
        return True
    if code not in (0, FOUND):
        output.warn(f"Not all of {name} is reviewed, which does not stop the push.")
    return code == FOUND


def _is_cut_off() -> bool:
    """Whether a sandbox keeps this process from the daemon."""
    try:
        client.Client().close()
    except CodexdError as error:
        return isinstance(error, client.Sandboxed) or sandbox.is_inside()
    return False


def _stop_in_sandbox(waiting: list[pushed.Pushed]) -> int:
    """Let a push through only once the same check has passed outside the sandbox."""
    if not waiting:
        return 0
    clears = (word for ref in waiting for word in ("--clear", *ref[:2], ref.replaces or ""))
    args = [*(word for word in sys.argv[1:] if word != "--stdin"), *clears]
    output.warn(
        "The push is stopped, because it cannot be checked inside this sandbox. Push again once "
        f"this has passed: codexd {shlex.join(args)}\n{sandbox.advice(args)}"
    )
    return FOUND


def _receipt(request: jobs.StartCheck) -> Path:
    """Name the file that says that this check passed. A sandbox can read it, but not write it."""
    same_anywhere = msgspec.structs.replace(request, cwd="/")
    return paths.home() / "pushes" / source.digest(repr(same_anywhere))


def _is_cleared(request: jobs.StartCheck) -> bool:
    receipt = _receipt(request)
    return receipt.exists() and time.time() - receipt.stat().st_mtime < _CLEARED_SECONDS


def _clear(requests: list[jobs.StartCheck]) -> None:
    for receipt in map(_receipt, requests):
        receipt.parent.mkdir(exist_ok=True)
        receipt.touch()
    for receipt in paths.home().glob("pushes/*"):
        if time.time() - receipt.stat().st_mtime > _CLEARED_SECONDS:
            receipt.unlink(missing_ok=True)
    output.say(f"Push within {_CLEARED_SECONDS // 60} minutes, and the hook lets it through.")
