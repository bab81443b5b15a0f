"""Starts a job, waits for it and shows what came of it."""

import math
import os
import sys
import time
from collections.abc import Iterator
from functools import wraps
from typing import Any

import click
import msgspec

from codexd import client
from codexd.cli import COULD_NOT_RUN, FOUND, options, output, results
from codexd.cli.options import CommandFunction, Decorator
from codexd.protocol import jobs
from codexd.protocol.api import ById
from codexd.protocol.hosts import SESSION_VARIABLES
from codexd.protocol.jobs import Job
from codexd.protocol.rpc import Method, P, R

_POLL = 20.0
_MAX_STDIN = 500_000


def starts(method: Method[Any, Job], *, reviews: bool = False) -> Decorator:
    """Make a function that builds a job's request into a command that runs that job.

    It adds the options that every job has. A job that `reviews` also has --format.
    """

    def decorate(build: CommandFunction) -> CommandFunction:
        @options.model
        @options.effort("How hard Codex thinks: low, medium, high, xhigh...")
        @options.timeout("The job's deadline, such as 90s or 20m.")
        @options.background
        @(options.formats(*options.JOB_FORMATS) if reviews else options.json)
        @wraps(build)
        def run(background: bool, form: str = "text", as_json: bool = False, **given: Any) -> int:
            request = build(**request_fields(given))
            return run_job(method, request, background=background, form="json" if as_json else form)

        return run

    return decorate


def request_fields(given: dict[str, Any]) -> dict[str, Any]:
    """Add this folder and the agent's session to a job's options."""
    if given.get("timeout") == 0:
        raise click.UsageError("--timeout cannot be 0.")
    if given.get("model") == "":
        raise click.UsageError("--model cannot be empty.")
    session = next(filter(None, map(os.environ.get, SESSION_VARIABLES)), None)
    return given | {"cwd": os.getcwd(), "session": session}


def text_or_stdin(text: str) -> str:
    if text != "-":
        return text
    if not sys.stdin:
        raise click.UsageError("Standard input is closed.")
    # A character has at most four bytes, so a text that is cut here is over the limit anyway.
    text = sys.stdin.buffer.read(4 * _MAX_STDIN + 4).decode("utf-8-sig", errors="replace")
    if len(text) > _MAX_STDIN:
        raise click.UsageError(f"Standard input is over the limit of {_MAX_STDIN:,} characters.")
    return text


def start(method: Method[P, Job], request: P) -> Job:
    with output.working("preparing"):
        return client.call(method, request, patience=300)


def run_job(
    method: Method[P, Job], request: P, *, background: bool, form: str, seconds: float | None = None
) -> int:
    """Start a job and show its result. `seconds` limits the wait, not the job."""
    job = start(method, request)
    if not background:
        # The id comes first, so that whoever loses this process can still fetch the result.
        output.say(f"Job {job.id}", err=True)
        return show(follow(job.id, seconds), form)
    output.report(as_data(job), job.id, form == "json")
    return 0


def waits(seconds: float | None) -> Iterator[float]:
    """Cut a wait into calls, and yield how long each may take. The last is 0."""
    deadline = time.monotonic() + (math.inf if seconds is None else seconds)
    while (left := deadline - time.monotonic()) > 0:
        yield min(left, _POLL)
    yield 0


def insist(method: Method[P, R], params: P) -> R:
    """Call until a daemon answers, since the next one knows what became of a job."""
    while True:
        try:
            return client.call(method, params)
        except client.Disconnected:
            time.sleep(0.2)


def follow(id: str, seconds: float | None) -> Job:
    """Show what a job does until it ends, needs a person, or time is up."""
    seen = 0
    try:
        with output.working("waiting for Codex") as report:
            for left in waits(seconds):
                log = insist(jobs.LOG, jobs.ReadLog(id=id, after=seen, timeout=left))
                seen += len(log.lines)
                for line in log.lines[-10:]:
                    report(line.text)
                # What needed a person a moment ago may have been seen to.
                if log.settled and ((job := insist(jobs.GET, ById(id=id))).ended or job.attention):
                    return job
            return insist(jobs.GET, ById(id=id))
    except KeyboardInterrupt:
        output.warn(
            f"The job goes on. `codexd wait {id}` follows it; `codexd cancel {id}` ends it."
        )
        raise


def as_data(job: Job) -> dict[str, Any]:
    """Flatten a job for --json, so that its result's fields stand beside its own."""
    fields: dict[str, Any] = msgspec.to_builtins(job)
    result = fields.pop("result") or {}
    return fields | {name: value for name, value in result.items() if name != "type"}


def show(job: Job, form: str) -> int:
    """Print a job's result, and return the exit code that it calls for."""
    if form == "json":
        output.say_json(as_data(job))
    elif job.ended:
        results.show(job, form)
    if not job.ended:
        state = f"needs you: {job.attention}\nThen" if job.attention else f"is still {job.state}."
        output.warn(f"Job {job.id} {state} `codexd wait {job.id}` returns its result.")
    elif job.error:
        output.warn(f"{job.id}: {job.error}")
    code = results.exit_code(job)
    # A check that could not cover everything still fails on what it knows.
    is_final = job.state == "done" or (job.kind == "check" and job.ended and code == FOUND)
    return code if is_final else COULD_NOT_RUN
