"""`fix`, and `apply`, `discard` and `undo` for the work of a fix or a task."""

import os
from typing import Any

import click

from codexd.cli import following, ids, outcomes, output
from codexd.client import Client, Disconnected
from codexd.protocol import api, jobs
from codexd.protocol.jobs import Job, TaskResult, WorkState
from codexd.protocol.rpc import Code, CodexdError, Method
from codexd.protocol.text import one_line

_PATIENCE = 600


@click.command()
@click.argument("findings", nargs=-1, required=True, metavar="ID...")
@following.job_options
@output.json_option
def fix(findings: tuple[str, ...], background: bool, as_json: bool, **options: Any) -> int:
    """Have Codex fix findings in a throwaway worktree.

    The result is reviewed, and you get the diff and the verdict. Your files change only with
    `codexd apply`. The exit code is 1 if a finding is left, or the fix brings one in.

    \b
    Examples:
      codexd fix k7m2qx b3xw9d
      codexd apply
    """
    request = jobs.StartFix(ids=list(findings), **following.request_fields(options))
    return following.run_job(
        jobs.FIX, request, background=background, form="json" if as_json else "text"
    )


@click.command()
@ids.argument(jobs.LIST, required=False)
@output.json_option
def apply(id: str | None, as_json: bool) -> None:
    """Bring the work of a fix or a worktree task into your files.

    It changes all of the files or none, and keeps edits that you have made since to other lines.
    It also brings back what `codexd undo` took out. ID may be left out if one job qualifies.

    \b
    Examples:
      codexd apply
      codexd apply fix-5e1c09ab
    """
    _bring_work_to("applied", jobs.APPLY, id, as_json)


@click.command()
@ids.argument(jobs.LIST, required=False)
@output.json_option
def discard(id: str | None, as_json: bool) -> None:
    """Drop work that has not been applied.

    \b
    Examples:
      codexd discard
      codexd discard fix-5e1c09ab
    """
    _bring_work_to("discarded", jobs.DISCARD, id, as_json)


@click.command()
@ids.argument(jobs.LIST, required=False)
@output.json_option
def undo(id: str | None, as_json: bool) -> None:
    """Take back what a task or an apply changed.

    Uncommitted work that it overwrote is restored. It changes all of the files or none, and keeps
    edits that you have made since to other lines.

    \b
    Examples:
      codexd undo
      codexd undo task-5e1c09ab
    """
    _bring_work_to("undone", jobs.UNDO, id, as_json)


def _only_job(verb: str) -> str:
    """Find the one job of this project that can be applied, discarded or undone."""
    states: list[WorkState] = ["applied"] if verb == "undo" else ["waiting", "undone"]
    with Client() as client:
        lists = (client.call(jobs.LIST, jobs.ListJobs(path=os.getcwd(), work=s)) for s in states)
        found = next(filter(None, lists), None)
    if not found:
        raise CodexdError(Code.CONFLICT, f"No job here has work to {verb}. See `codexd jobs`.")
    if len(found) > 1:
        rows = "".join(f"\n  codexd {verb} {job.id}   {one_line(job.title, 50)}" for job in found)
        raise click.UsageError(f"Say which job. The latest is first:{rows}")
    return found[0].id


def _bring_work_to(
    state: WorkState, method: Method[api.ById, Job], id: str | None, as_json: bool
) -> None:
    id = _only_job(method.name.removeprefix("jobs.")) if id is None else id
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
        outcomes.work_moved(job, job.result)
