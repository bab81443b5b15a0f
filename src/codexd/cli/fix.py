"""`dispute`, `fix`, `apply`, `discard` and `undo`."""

from typing import Any

import click

from codexd.cli import following, ids, outcomes, output
from codexd.client import Client, Disconnected
from codexd.protocol import api, jobs
from codexd.protocol.jobs import Job, TaskResult, WorkState
from codexd.protocol.rpc import Method

_PATIENCE = 600


@click.command()
@ids.argument(api.FINDINGS)
@click.option("--reason", required=True, help="Why the finding is wrong (- for stdin).")
@following.job_options
@output.json_option
def dispute(id: str, reason: str, background: bool, as_json: bool, **options: Any) -> int:
    """Put an objection to a finding to Codex.

    Codex reads the code again. It withdraws the finding, which is then dismissed with both
    reasons, or upholds it with evidence, and the exit code is 1.

    \b
    Examples:
      codexd dispute k7m2qx --reason "checkout() rejects an empty cart first"
    """
    fields = following.request_fields(options)
    request = jobs.StartDispute(
        id=id, reason=following.text_or_stdin(reason), path=fields.pop("cwd"), **fields
    )
    return following.run_job(
        jobs.DISPUTE, request, background=background, form="json" if as_json else "text"
    )


@click.command()
@click.argument("findings", nargs=-1, required=True, metavar="ID...")
@following.job_options
@output.json_option
def fix(findings: tuple[str, ...], background: bool, as_json: bool, **options: Any) -> int:
    """Have Codex mend findings in a throwaway worktree.

    The result is reviewed, and you get the diff and the verdict. Your files change only with
    `codexd apply`. The exit code is 1 if a finding is left, or the fix brings one in.

    \b
    Examples:
      codexd fix k7m2qx b3xw9d
      codexd apply fix-5e1c09ab
    """
    request = jobs.StartFix(ids=list(findings), **following.request_fields(options))
    return following.run_job(
        jobs.FIX, request, background=background, form="json" if as_json else "text"
    )


@click.command()
@ids.argument(jobs.LIST)
@output.json_option
def apply(id: str, as_json: bool) -> None:
    """Bring the work of a fix or a worktree task into your files.

    It changes all of the files or none, and keeps edits that you have made since to other lines.
    It also brings back what `codexd undo` took out.

    \b
    Examples:
      codexd apply fix-5e1c09ab
    """
    _settle(jobs.APPLY, id, "applied", as_json)


@click.command()
@ids.argument(jobs.LIST)
@output.json_option
def discard(id: str, as_json: bool) -> None:
    """Drop work that has not been applied.

    \b
    Examples:
      codexd discard fix-5e1c09ab
    """
    _settle(jobs.DISCARD, id, "discarded", as_json)


@click.command()
@ids.argument(jobs.LIST)
@output.json_option
def undo(id: str, as_json: bool) -> None:
    """Take back what a task or an apply changed.

    Uncommitted work that it overwrote is restored. It changes all of the files or none, and keeps
    edits that you have made since to other lines.

    \b
    Examples:
      codexd undo task-5e1c09ab
    """
    _settle(jobs.UNDO, id, "undone", as_json)


def _settle(method: Method[api.ById, Job], id: str, state: WorkState, as_json: bool) -> None:
    try:
        with Client() as client:
            job = client.call(method, api.ById(id=id), patience=_PATIENCE)
    except Disconnected:
        # The next daemon rolls back what was half done, so one must be started now.
        with Client() as client:
            job = client.call(jobs.GET, api.ById(id=id))
            if not (isinstance(job.result, TaskResult) and job.result.work == state):
                job = client.call(method, api.ById(id=id), patience=_PATIENCE)
    if as_json:
        output.say_json(following.as_data(job))
    elif isinstance(job.result, TaskResult):
        outcomes.settled(job, job.result)
