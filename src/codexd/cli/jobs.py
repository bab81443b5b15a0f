"""`jobs`, `wait`, `result` and `cancel`, which list, follow and end jobs."""

import time

import click

from codexd import client
from codexd.cli import following, options, output
from codexd.cli.output import Styled
from codexd.protocol import jobs as api
from codexd.protocol import wording
from codexd.protocol.api import ById
from codexd.protocol.text import one_line


@click.command()
@options.id_of(api.LIST, required=False)
@options.project_or_all
@options.limit
@click.option("-f", "--follow", is_flag=True, help="With ID: keep printing until the job ends.")
@options.json
def jobs(id: str | None, path: str | None, limit: int, follow: bool, as_json: bool) -> None:
    """List this project's jobs, or show the log of one.

    \b
    Examples:
      codexd jobs --all
      codexd jobs task-1f3a9c2e --follow
    """
    if follow and not id:
        raise click.UsageError("--follow needs a job's ID.")
    if id:
        return _log(id, follow=follow, as_json=as_json)
    found = client.call(api.LIST, api.ListJobs(path=path, limit=limit))
    nothing = "No jobs here. --all lists those of every project." if path else "No jobs."
    text = Styled("\n".join(map(_row, found)) or nothing)
    return output.report(list(map(following.as_data, found)), text, as_json)


def _row(job: api.Job) -> Styled:
    state = output.style(f"{job.state:<10}", wording.COLOURS.get(job.state))
    what = f"{job.title} ({job.activity})" if job.activity else job.title
    what = one_line(f"{job.outcome}: {what}" if job.outcome else what, max(output.width() - 39, 10))
    return output.join(f"{job.id:<17}", state, f"{output.ago(job.created):<12}", what)


def _log(id: str, *, follow: bool, as_json: bool) -> None:
    lines: list[api.LogLine] = []
    while True:
        log = client.call(api.LOG, api.ReadLog(id=id, after=len(lines), timeout=20 * follow))
        lines += log.lines
        for line in () if as_json else log.lines:
            when = time.strftime("%H:%M:%S ", time.localtime(line.at))
            output.say(output.style(when, dim=True), line.text)
        if log.settled or not follow:
            break
    if as_json:
        output.say_json(lines)


@click.command()
@options.id_of(api.LIST)
@options.timeout("Stop waiting after this long. The job goes on.")
@options.formats(*options.JOB_FORMATS)
def wait(id: str, timeout: float | None, form: str) -> int:
    """Wait for a job and print its result. Safe to repeat.

    \b
    Example:
      codexd wait review-1f3a9c2e --timeout 90s
    """
    return following.show(following.follow(id, timeout), form)


@click.command()
@options.id_of(api.LIST)
@options.formats(*options.JOB_FORMATS)
def result(id: str, form: str) -> int:
    """Print a job's result, without waiting.

    \b
    Example:
      codexd result review-1f3a9c2e --format markdown
    """
    return following.show(client.call(api.GET, ById(id=id)), form)


@click.command()
@options.id_of(api.LIST)
@options.json
def cancel(id: str, as_json: bool) -> None:
    """End a job. What it had produced is kept, marked as partial.

    \b
    Example:
      codexd cancel task-1f3a9c2e
    """
    job = client.call(api.CANCEL, ById(id=id), patience=120)
    state = "is cancelled" if job.state == "cancelled" else f"had already ended ({job.state})"
    output.report(following.as_data(job), f"Job {id} {state}.", as_json)
