"""`apply`, `discard` and `undo`, for the work of a fix or a task."""

import os
from functools import partial
from pathlib import Path

import click

from codexd import client
from codexd.cli import following, options, output
from codexd.protocol import api, jobs, wording
from codexd.protocol.jobs import Job, TaskResult, WorkState
from codexd.protocol.rpc import Code, CodexdError, Method
from codexd.protocol.text import count, file_name, one_line


@click.command()
@options.id_of(jobs.LIST, required=False)
@options.json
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
@options.id_of(jobs.LIST, required=False)
@options.json
def discard(id: str | None, as_json: bool) -> None:
    """Drop work that has not been applied.

    \b
    Examples:
      codexd discard
      codexd discard fix-5e1c09ab
    """
    _bring_work_to("discarded", jobs.DISCARD, id, as_json)


@click.command()
@options.id_of(jobs.LIST, required=False)
@options.json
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
    move = partial(client.call, method, api.ById(id=id), patience=client.LONG_PATIENCE)
    try:
        job = move()
    except client.Disconnected:
        # The next daemon rolls back what was half done, so one must be started now.
        job = client.call(jobs.GET, api.ById(id=id))
        if not (isinstance(job.result, TaskResult) and job.result.work == state):
            job = move()
    if as_json:
        output.say_json(following.as_data(job))
    elif isinstance(job.result, TaskResult):
        _say_moved(job, job.result)


def _say_moved(job: Job, result: TaskResult) -> None:
    """Say what an apply, a discard or an undo has done."""
    if result.work == "discarded":
        return output.say(f"Discarded {job.id}.")
    names = [file for file in result.files_changed if file not in result.unsaved]
    files = f"{count(len(names), 'file')} ({wording.some_files(names, 20)})"
    if not Path.cwd().resolve().is_relative_to(job.project):
        files += f" in {file_name(job.project)}"
    is_applied = result.work == "applied"
    output.say(output.wrap(f"{'Applied' if is_applied else 'Undid'} {job.id}: {files}."))
    verdict = wording.outcome(job, result.review).lower() if result.review else "there was none"
    if is_applied and result.worktree and (job.partial or verdict != "passed"):
        unfinished = "The job did not finish. " * job.partial
        output.say(output.style(f"{unfinished}Its review: {verdict}.", "yellow"))
    fixed = f"{'Fixed:' if is_applied else 'This takes back the fix of'} {', '.join(result.fixed)}."
    for line in (*[fixed] * bool(result.fixed), *wording.work_caveats(result)):
        output.say(output.wrap(line))
    hint = (
        "`codexd undo {}` takes it back." if is_applied else "`codexd apply {}` brings it in again."
    )
    return output.say(hint.format(job.id))
