"""The jobs: their logs, their results and diffs, and taking or dropping their work."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterator
from functools import partial

import anyio.to_thread
from rich.text import Text

from codexd.client import ask
from codexd.protocol import api, jobs, wording
from codexd.protocol.findings import place_of
from codexd.protocol.jobs import ChatResult, DisputeResult, Job, LogLine, ReviewResult, TaskResult
from codexd.protocol.rpc import Method
from codexd.protocol.text import clock, duration
from codexd.tui import ink
from codexd.tui.ink import BLANK, Page
from codexd.tui.tab import BoardTab, Shortcut

_WORK = {
    "waiting": "Your files are unchanged. a applies this, and d discards it.",
    "applied": "This is in your files. u takes it back.",
    "undone": "This was undone. a brings it in again.",
    "discarded": "This was discarded.",
}
_LOG_WAIT = 2
"""The seconds to wait for a log line. A wait that the cursor left holds a connection."""
_LOG_GAP = 0.2


class JobsTab(BoardTab[Job]):
    title = "Jobs"

    def shortcuts(self) -> list[Shortcut]:
        apply = partial(self._call, jobs.APPLY, "Applied", "Bring {} into your files?")
        discard = partial(self._call, jobs.DISCARD, "Discarded", "Drop the work of {} for good?")
        undo = partial(self._call, jobs.UNDO, "Undid", "Take {} out of your files?")
        cancel = partial(self._call, jobs.CANCEL, "Cancelled", "Cancel {}?")
        return [
            Shortcut("a", "apply", "Bring its work into your files", apply),
            Shortcut("d", "discard", "Drop its work", discard),
            Shortcut("u", "undo", "Take back what it changed", undo),
            Shortcut("c", "cancel", "End it", cancel),
        ]

    def listed(self) -> list[Job]:
        """List the jobs, newest first. Of a project's finished checks, only the last is shown."""
        latest = {job.project: job for job in reversed(self.board.jobs) if job.kind == "check"}
        return [
            job
            for job in self.board.jobs
            if job.kind != "check" or not job.ended or job is latest[job.project]
        ]

    def enter(self) -> None:
        self.cursor = 0

    def identity(self, row: Job) -> str:
        return row.id

    def draw(self, row: Job, width: int) -> Text:
        project = f"{os.path.basename(row.project)}: " * self.board.everywhere
        kind, title = ink.cell(ink.word(row.kind, "bold"), 8), ink.word(project + row.title)
        left = ink.fixed(" ", ink.cell(_state(row), 10), kind, title)
        return ink.spread(left, ink.prose(f"{clock(row.created)} ", "dim"), width)

    async def pages(self, row: Job) -> AsyncIterator[Page]:
        log: list[LogLine] = []
        yield _page(row, log)
        wait = 0
        while True:
            more = await ask(jobs.LOG, jobs.ReadLog(id=row.id, after=len(log), timeout=wait))
            log, wait = log + more.lines, _LOG_WAIT
            job = await ask(jobs.PEEK, api.ById(id=row.id))
            yield await anyio.to_thread.run_sync(_page, job, log)  # A diff may be long.
            if more.settled:
                return
            await asyncio.sleep(_LOG_GAP)

    def empty(self) -> Page:
        return [ink.prose("No jobs yet. Fixes, disputes, checks, reviews and tasks appear here.")]

    async def _call(self, method: Method[api.ById, Job], done: str, question: str) -> None:
        if (job := self.current) and await self.viewer.confirm(question.format(job.id)):
            await ask(method, api.ById(id=job.id), start=True)
            self.viewer.feed.look_again()
            self.viewer.tell(f"{done} {job.id}.")


def _state(job: Job) -> Text:
    if job.attention:
        return ink.word("needs you", "bold yellow")
    return ink.word(job.state, wording.COLOURS.get(job.state, ""))


def _page(job: Job, log: list[LogLine]) -> Page:
    took = duration(job.ended - job.created) if job.ended else ""
    facts = [ink.word(text, "dim") for text in (job.id, took, job.model or "")]
    page = [ink.word(job.title, "bold"), ink.dotted([_state(job), *facts])]
    page += [ink.prose(text, "red") for text in (job.attention, job.error) if text]
    if job.ended and job.result:
        page += [ink.prose("This result is partial.", "yellow")] * job.partial
        page += [BLANK, *_result(job)]
    if log:
        page += [BLANK, ink.word("Log", "bold")]
        page += [ink.fixed(ink.word(clock(x.at), "dim"), " ", ink.word(x.text)) for x in log]
    return page


def _result(job: Job) -> Iterator[Text]:
    match result := job.result:
        case ReviewResult():
            yield from _review(job, result)
        case DisputeResult():
            yield ink.labelled("Objection:", result.objection)
            if result.ruling:
                yield ink.labelled(f"{result.ruling.capitalize()}:", result.reason)
            for place in result.evidence:
                yield from (BLANK, ink.word(place_of(place)), ink.prose(place.quote, "cyan"))
                yield ink.prose(place.body or place.title)
        case TaskResult():
            yield from _task(job, result)
        case ChatResult():
            yield ink.prose(result.answer)


def _review(job: Job, result: ReviewResult) -> Iterator[Text]:
    yield ink.labelled(f"{wording.outcome(job, result)}:", wording.summary(job, result))
    for finding in result.findings:
        yield ink.dotted(
            [ink.severity(finding), *map(ink.word, (place_of(finding), finding.title))]
        )
        yield ink.prose(finding.body, "dim")
    yield from map(ink.prose, wording.review_caveats(result))


def _task(job: Job, result: TaskResult) -> Iterator[Text]:
    if result.work:
        yield ink.prose(_WORK[result.work], "bold")
    if result.review:
        yield from _review(job, result.review)
    if result.fixed:
        yield ink.labelled("Fixed:", ", ".join(result.fixed))
    yield from (ink.prose(doubt, "yellow") for doubt in wording.work_doubts(result))
    yield from (ink.labelled("Declined:", request) for request in result.declined)
    notes = *wording.commands(result), *wording.work_caveats(result)
    yield from map(ink.prose, (*notes, result.answer))
    yield from ink.diff(result.diff)
