"""`watch`: reviews for an editor or agent that has no hooks."""

import os
import time
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

import click

from codexd import client
from codexd.cli import output
from codexd.cli.output import say, style
from codexd.protocol import api, events
from codexd.protocol.findings import Finding
from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.text import clock, count, one_line


@click.command()
@click.argument("path", type=click.Path(exists=True), default=".")
@click.option("--json", "as_json", is_flag=True, help="Print each event as a line of JSON.")
def watch(path: str, as_json: bool) -> None:
    """Review what is saved in a project, and print the findings.

    For any editor or agent. It runs until Ctrl-C. Ignored files, and what git checks out, are
    left alone.

    \b
    Example:
      codexd watch
    """
    from codexd.project import marker
    from codexd.watch.watcher import Watcher

    status = client.call(api.STATUS, api.Where(path=os.path.abspath(path)))
    project = marker.find(path, os.environ)
    if status.state == "off" or not project:
        raise CodexdError(Code.PROJECT_OFF, status.reason or marker.missing(path))
    scan = api.Scan(path=project.key, since=time.time())
    _scan(scan)  # Later saves are compared with this snapshot.
    watcher = Watcher(project)
    heard: SimpleQueue[events.Event | None] = SimpleQueue()
    client.follow(heard.put)
    printer = _Printer(project.key, as_json)
    printer.catch_up()
    for problem in status.problems:
        output.warn(problem)
    if status.pause:
        printer.show(events.PauseChanged(status.pause, project=project.key))
    for number, touched in enumerate(watcher.ticks()):
        try:
            if touched and (over := _scan(scan)):
                output.warn(
                    f"{count(over, 'file')} not reviewed: over the cap of {api.MAX_FILES_AT_ONCE} "
                    "changed together. `codexd check` covers them."
                )
            while not heard.empty():
                printer.show(heard.get())
        except CodexdError as error:
            output.warn(str(error))
        if not number:  # The watches are in place.
            folders = count(len(watcher.folders), "folder")
            say(f"Watching {project.key} ({folders}). Ctrl-C ends it.", err=True)


def _scan(request: api.Scan) -> int:
    """Have the daemon queue what was saved. Returns how many files were over the cap."""
    return client.call(api.SCAN, request, patience=300).over_the_cap


class _Printer:
    """Prints a finding on stdout when its status changes, and progress on stderr."""

    def __init__(self, project: str, as_json: bool) -> None:
        self._project, self._as_json = project, as_json
        self._shown: dict[str, str] = {}

    def catch_up(self) -> None:
        with suppress(client.Disconnected):
            wanted = api.ListFindings(path=self._project)
            for finding in client.call(api.FINDINGS, wanted, start=False):
                self.show(events.FindingChanged(finding, project=finding.project))

    def show(self, event: events.Event | None) -> None:
        if event is None:
            output.warn("The daemon has stopped. The next save starts it again.")
        elif isinstance(event, events.Missed):
            self.catch_up()
        elif event.project and Path(event.project).is_relative_to(self._project):
            if isinstance(event, events.FindingChanged) and not self._is_news(event.finding):
                return
            if self._as_json:
                output.say_json(event, compact=True)
            else:
                _describe(event)

    def _is_news(self, finding: Finding) -> bool:
        """Whether a finding is newly open, or is one that was shown and has another status."""
        last = self._shown.get(finding.id)
        if news := finding.status != last and (bool(last) or finding.status == "open"):
            self._shown[finding.id] = finding.status
        return news


def _describe(event: events.Event) -> None:
    match event:
        case events.FindingChanged(finding=finding) if finding.status == "open":
            output.say_finding(finding)
        case events.FindingChanged(finding=finding):
            what = one_line(f"{finding.file}:{finding.line}  {finding.id}  {finding.title}", 4096)
            say(style(f"{finding.status:<8} ", "green"), what)
        case events.EditQueued():
            _progress(f"queued {event.file}")
        case events.EditSkipped() if event.reason != api.OVER_THE_WATCH_CAP:
            _progress(f"skipped {event.file}: {event.reason}")
        case events.ReviewStarted():
            _progress(f"reviewing {', '.join(event.files)}")
        case events.ReviewFinished(review=review) if review and review.cause:
            output.warn(f"The review of {', '.join(review.files)} failed: {review.cause}")
        case events.ReviewFinished(review=review) if review and review.outcome == "clean":
            _progress(f"clean: {', '.join(review.files)}")
        case events.PauseChanged(pause=pause):
            _progress(f"reviews are paused: {pause.reason}" if pause else "reviews go on")


def _progress(text: str) -> None:
    say(style(f"{clock(time.time())} {one_line(text, 600)}", dim=True), err=True)
