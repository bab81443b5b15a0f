"""`jobs`, `wait`, `result` and `cancel`."""

import os
import time

import click

from codexd.cli import following, ids, output, results
from codexd.client import Client
from codexd.protocol import jobs as api
from codexd.protocol.api import ById
from codexd.protocol.text import one_line

_COLOURS = {"done": "green", "failed": "red", "running": "cyan"}


@click.command()
@ids.argument(api.LIST, required=False)
@click.option("--all", "everywhere", is_flag=True, help="Of every project.")
@click.option("--limit", type=click.IntRange(1, 2000), default=20, show_default=True)
@click.option("-f", "--follow", is_flag=True, help="With ID: keep printing until the job ends.")
@output.json_option
def jobs(id: str | None, everywhere: bool, limit: int, follow: bool, as_json: bool) -> None:
    """List this project's jobs, or show the log of one.

    \b
    Examples:
      codexd jobs --all
      codexd jobs task-1f3a9c2e --follow
    """
    if follow and not id:
        raise click.UsageError("--follow needs a job's ID.")
    with Client() as client:
        if id:
            _log(client, id, follow=follow, as_json=as_json)
            return
        found = client.call(
            api.LIST, api.ListJobs(path=None if everywhere else os.getcwd(), limit=limit)
        )
    if as_json:
        output.say_json(list(map(following.as_data, found)))
        return
    for job in found:
        state = output.style(f"{job.state:<10}", _COLOURS.get(job.state))
        what = f"{job.title} ({job.activity})" if job.activity else job.title
        output.say(
            f"{job.id:<17}",
            state,
            f"{output.ago(job.created):<12}",
            one_line(what, max(output.width() - 39, 10)),
        )
    if not found:
        output.say(
            "No jobs." if everywhere else "No jobs here. --all lists those of every project."
        )


def _log(client: Client, id: str, *, follow: bool, as_json: bool) -> None:
    lines: list[api.LogLine] = []
    while True:
        log = client.call(
            api.LOG, api.ReadLog(id=id, after=len(lines), timeout=20 if follow else 0)
        )
        lines += log.lines
        for line in () if as_json else log.lines:
            output.say(
                output.style(time.strftime("%H:%M:%S ", time.localtime(line.at)), dim=True),
                line.text,
            )
        if log.settled or not follow:
            break
    if as_json:
        output.say_json(lines)


@click.command()
@ids.argument(api.LIST)
@click.option("--timeout", type=following.Seconds(), help="Stop waiting then; the job goes on.")
@results.job_format_option
@output.json_option
def wait(id: str, timeout: float | None, form: str, as_json: bool) -> int:
    """Wait for a job and print its result. Safe to repeat.

    \b
    Example:
      codexd wait review-1f3a9c2e --timeout 90s
    """
    form = results.chosen_format(form, as_json)
    return following.show(following.follow(id, timeout), form)


@click.command()
@ids.argument(api.LIST)
@results.job_format_option
@output.json_option
def result(id: str, form: str, as_json: bool) -> int:
    """Print a job's result, without waiting.

    \b
    Example:
      codexd result review-1f3a9c2e --format markdown
    """
    with Client() as client:
        return following.show(
            client.call(api.GET, ById(id=id)), results.chosen_format(form, as_json)
        )


@click.command()
@ids.argument(api.LIST)
@output.json_option
def cancel(id: str, as_json: bool) -> None:
    """End a job. What it had produced is kept, marked as partial.

    \b
    Example:
      codexd cancel task-1f3a9c2e
    """
    with Client() as client:
        job = client.call(api.CANCEL, ById(id=id), patience=120)
    if as_json:
        output.say_json(following.as_data(job))
    else:
        output.say(
            f"Job {id} is cancelled."
            if job.state == "cancelled"
            else f"Job {id} had already ended ({job.state})."
        )
