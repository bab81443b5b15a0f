"""`pre-push`."""

import os
import sys
from typing import NamedTuple

import click

from codexd.cli import FOUND, following, output
from codexd.protocol import jobs
from codexd.protocol.rpc import CodexdError
from codexd.protocol.text import one_line


class _Pushed(NamedTuple):
    """It is a line of a pre-push hook's input. A commit that does not exist is all zeros."""

    source: str
    commit: str
    ref: str
    replaces: str


def _pushed() -> list[_Pushed]:
    # pre-commit has read the input, and passes on its first line in variables.
    if ref := os.environ.get("PRE_COMMIT_REMOTE_BRANCH"):
        source = os.environ.get("PRE_COMMIT_LOCAL_BRANCH", "HEAD")
        commit = os.environ.get("PRE_COMMIT_TO_REF", source)
        return [_Pushed(source, commit, ref, os.environ.get("PRE_COMMIT_FROM_REF", "0"))]
    if sys.stdin.isatty():
        raise click.UsageError("Git runs this in a pre-push hook. You may want `codexd check`.")
    # The source is as it was typed, and so may have spaces.
    rows = [line.rsplit(" ", 3) for line in following.text_or_stdin("-").split("\n") if line]
    if any(len(row) != len(_Pushed._fields) for row in rows):
        raise click.UsageError("The input is not what git gives a pre-push hook.")
    return [_Pushed(*row) for row in rows]


@click.command("pre-push")
@click.option("--base", metavar="REF", help="Instead of the remote's default branch.")
@click.option("--fail-on", metavar="SEVERITY", help="Stop the push at this or worse (med).")
@click.option("--no-review", is_flag=True, help="Send nothing. Only say what is known.")
def pre_push(base: str | None, fail_on: str | None, no_review: bool) -> int:
    """Check what is being pushed, from a git hook.

    It reads a pre-push hook's input. It exits 1 if the commits bring in an open finding, and
    otherwise 0, even if they could not be reviewed. `codexd install git` sets it up.

    \b
    Example:
      codexd pre-push --fail-on high || exit 1
    """
    stopped = False
    for pushed in _pushed():
        if not pushed.commit.strip("0") or pushed.ref.startswith("refs/notes/"):
            continue
        name = one_line(pushed.ref.split("/", 2)[-1])
        request = jobs.StartCheck(
            cwd=os.getcwd(),
            base=base,
            commit=pushed.commit,
            pushed_over=pushed.replaces,
            fail_on=fail_on,
            review=not no_review,
        )
        output.say(f"codexd: checking {name}", err=True)
        try:
            code = following.run_job(jobs.CHECK, request, background=False, form="text")
        except CodexdError as error:
            output.warn(f"{error}\n{name} is not checked, which does not stop the push.")
            continue
        stopped |= code == FOUND
        if code not in (0, FOUND):
            output.warn(f"Not all of {name} is reviewed, which does not stop the push.")
    if stopped:
        output.warn(
            "The push is stopped. Commit a fix, dismiss a finding with `codexd ack ID --reason "
            "TEXT`, or push with --no-verify."
        )
    return FOUND if stopped else 0
