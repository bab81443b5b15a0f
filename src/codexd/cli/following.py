"""What the commands that start a job share: their options, waiting, and showing the outcome."""

import math
import os
import re
import sys
import time
from collections.abc import Callable
from typing import Any, TypeVar, get_args

import click
import msgspec

from codexd.cli import COULD_NOT_RUN, FOUND, output, results
from codexd.client import Client, Disconnected
from codexd.protocol import jobs
from codexd.protocol.api import ById
from codexd.protocol.hosts import SESSION_VARIABLES
from codexd.protocol.jobs import Job
from codexd.protocol.rpc import Method

F = TypeVar("F", bound=Callable[..., Any])
P = TypeVar("P")

_POLL = 20.0
_MAX_STDIN = 500_000


class Seconds(click.ParamType[float]):
    name = "seconds"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        if not (span := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?(s|m|min|h|)", str(value).lower())):
            self.fail("use seconds, or a span such as 90s, 20m or 1h")
        return float(span[1]) * {"m": 60, "min": 60, "h": 3600}.get(span[2], 1)


def job_options(command: F) -> F:
    """Passes `model`, `effort` and `timeout`, which `request_fields` takes, and `background`."""
    efforts = click.Choice(get_args(jobs.Effort), case_sensitive=False)
    for option in (
        click.option("--background", is_flag=True, help="Print the job's id and return at once."),
        click.option("--timeout", type=Seconds(), help="The job's deadline, such as 90s or 20m."),
        click.option(
            "--effort", type=efforts, metavar="EFFORT", help="low, medium, high, xhigh..."
        ),
        click.option("--model", help="Instead of the configured model."),
    ):
        command = option(command)
    return command


def request_fields(options: dict[str, Any]) -> dict[str, Any]:
    if options.get("timeout") == 0 or options.get("model") == "":
        raise click.UsageError("--timeout cannot be 0, nor --model empty.")
    session = next(filter(None, map(os.environ.get, SESSION_VARIABLES)), None)
    return options | {"cwd": os.getcwd(), "session": session}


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
    with Client() as client, output.working("preparing"):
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
    if form == "json":
        output.say_json(as_data(job))
    else:
        output.say(job.id)
    return 0


def follow(id: str, seconds: float | None) -> Job:
    """Show what a job does until it ends, needs a person, or time is up."""
    deadline, seen = time.monotonic() + (math.inf if seconds is None else seconds), 0
    try:
        with output.working("waiting for Codex") as report:
            while True:
                try:
                    with Client() as client:
                        while True:
                            left = max(min(deadline - time.monotonic(), _POLL), 0)
                            log = client.call(
                                jobs.LOG, jobs.ReadLog(id=id, after=seen, timeout=left)
                            )
                            seen += len(log.lines)
                            for line in log.lines[-10:]:
                                report(line.text)
                            if log.settled or not left:
                                job = client.call(jobs.GET, ById(id=id))
                                # What needed a person a moment ago may have been seen to.
                                if job.ended or job.attention or not left:
                                    return job
                except Disconnected:
                    time.sleep(0.2)  # the next daemon knows what became of the job
    except KeyboardInterrupt:
        output.warn(
            f"The job goes on. `codexd wait {id}` follows it; `codexd cancel {id}` ends it."
        )
        raise


def as_data(job: Job) -> dict[str, Any]:
    """The job's fields with its result's beside them."""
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
