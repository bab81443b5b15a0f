"""Entering what came of a batch's changes: in the ledger, the queue, the mailbox and the logs."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import InitVar, dataclass
from functools import partial
from typing import Protocol

import anyio

from codexd.background.authors import Author
from codexd.background.journal import Journal
from codexd.background.pauses import Pauses
from codexd.background.queue import Queue, QueuedChange
from codexd.background.reading import TOO_LARGE, Due, Skipped
from codexd.codex import pause as rules
from codexd.codex.accounts import Accounts
from codexd.codex.failures import Failure
from codexd.codex.request import Progress
from codexd.findings.ledger import Ledger
from codexd.findings.recording import Update
from codexd.findings.report import Report
from codexd.project import state_files
from codexd.project.marker import Project
from codexd.protocol.events import Publish, ReviewFinished, ReviewStarted
from codexd.protocol.findings import Finding, rank
from codexd.protocol.status import Review, Usage
from codexd.protocol.text import count, one_line
from codexd.review import answers
from codexd.review.memory import PaidReview
from codexd.store import CannotWrite, Store, new_id


class Post(Protocol):
    """Takes a review's news to the agent and the user."""

    def deliver(self, project: Project, update: Update, authors: Sequence[Author]) -> None: ...
    def announce_fixes(self, project: Project, updates: Sequence[Update]) -> None: ...


_LOG_VERDICTS = {
    "timeout": "timeout",
    "stalled": "timeout",
    "spawn_failed": "spawn_failed",
    "parse_failed": "parse_failed",
}
_OUTAGES = ("transient", "crashed", "stalled", "spawn_failed", "config")
_RETRY_SECONDS = 2.0


@dataclass
class BatchOutcome:
    """Keeps the account of one batch. `_home` is the Codex home of the account that pays."""

    _store: Store
    _queue: Queue
    _ledger: Ledger
    _accounts: Accounts
    _pauses: Pauses
    _journal: Journal
    _post: Post
    _publish: Publish
    _project: Project
    _home: str
    _batch: InitVar[Sequence[QueuedChange]]

    def __post_init__(self, batch: Sequence[QueuedChange]) -> None:
        key, self._began = self._project.key, time.monotonic()
        self._review = Review(
            id=new_id(), project=key, at=0, files=[], outcome="clean", cached=True
        )
        self._unfinished = {change.id: change for change in batch}
        self._requests: list[Progress] = []
        self._publish(ReviewStarted(self._review.id, [c.path for c in batch], project=key))

    @property
    def milliseconds(self) -> int:
        return round((time.monotonic() - self._began) * 1000)

    def next_request(self) -> Progress:
        log = partial(self._journal.write, self._project)

        def on_retry(cause: Failure, delay: float) -> None:
            reason = one_line(answers.clean(str(cause)))
            log(verdict="retried", delayMs=round(delay * 1000), reason=reason, model=progress.model)

        progress = Progress(
            on_retry=on_retry, on_lookup=lambda what: log(level="info", lookup=what)
        )
        self._requests.append(progress)
        return progress

    def end(self) -> None:
        review = self._review
        review.at, review.seconds = time.time(), self.milliseconds / 1000
        review.usage = sum((request.usage for request in self._requests), Usage())
        review.model = self._requests[-1].model if self._requests else None
        review.login = self._accounts.identity(self._home)
        if review.files:
            with suppress(*CannotWrite):
                self._journal.reviews.put(review)
        self._publish(
            ReviewFinished(review.id, review if review.files else None, project=review.project)
        )

    def requeue(self) -> None:
        for change in self._unfinished.values():
            self._queue.put_back(change, "settling")

    def skip(self, skipped: Skipped) -> None:
        change = skipped.queued
        with self._store.transaction():
            self._journal.skipped(self._project, change.path, change.origin.tool, skipped.reason)
            if skipped.reason == TOO_LARGE:
                self._notify(f"{change.path} was not reviewed: {TOO_LARGE}.")
            self._queue.finish(change, skipped.text)
        del self._unfinished[change.id]

    def _notify(self, text: str, *, once: bool = False) -> None:
        self._journal.notices.add(self._project.key, text, once=once)

    def refused(self, file: Due, failure: Failure) -> None:
        """Skip a change that the provider will not read. That says nothing of the others."""
        reason = f"refused by the model's provider: {one_line(answers.clean(str(failure)), 300)}"
        self._notify(f"{file.change.path} was not reviewed: {reason}")
        self.skip(Skipped(file.queued, reason, file.change.after_id))

    async def enter(
        self,
        report: Report,
        reviewed: Sequence[Due],
        also: Callable[[], None] = lambda: None,
        cached: PaidReview | None = None,
    ) -> None:
        """Record an answer. On a full disk it is held until there is room, not paid for again."""

        def with_the_ledger(updates: list[Update]) -> None:
            self._finish(reviewed, updates, cached)
            also()

        while True:
            try:
                recorded = await self._ledger.entries.record(report, with_the_ledger)
                break
            except CannotWrite:
                await anyio.sleep(_RETRY_SECONDS)
        raised = [u.view for u in recorded if u.raised and u.view.status == "open"]
        review, ranks = self._review, [rank(finding.severity) for finding in raised]
        review.critical += ranks.count(0)
        review.high += ranks.count(0) + ranks.count(1)
        review.med += ranks.count(2)
        review.low += ranks.count(3)
        review.outcome = "findings" if ranks else review.outcome
        review.cached &= cached is not None
        for file in reviewed:
            review.files.append(file.change.path)
            del self._unfinished[file.queued.id]
        if reviewed[0].queued.pin:
            await self._tell_of_absent(report, raised)

    async def _tell_of_absent(self, report: Report, raised: list[Finding]) -> None:
        """Tell the user of findings in work that is no longer checked out. No agent hears those."""
        ids = [finding.id for finding in raised if not finding.unfinished]
        now = await self._ledger.sightings.current(report.files.checkout, ids)
        if absent := sum(finding.status == "absent" for finding in now):
            notice = f"{count(absent, 'finding')} in work that is not checked out."
            with suppress(*CannotWrite):
                self._notify(f"{notice} See `codexd findings --status absent`.")

    def _finish(
        self, reviewed: Sequence[Due], updates: list[Update], cached: PaidReview | None
    ) -> None:
        """Post a review's findings, take its changes off the queue, and log each."""
        project, by_path = self._project, {file.change.path: file for file in reviewed}
        everyone = list(dict.fromkeys(a for file in reviewed for a in file.queued.writers))
        raised: dict[str, list[Finding]] = {path: [] for path in by_path}
        for update in updates:
            view, file = update.view, by_path.get(update.view.file)
            if view.status == "open":
                authors = file.authors_of(view.line, view.line_end) if file else everyone
                self._post.deliver(project, update, authors)
                # A finding in an unchanged file is logged with the first change of its request.
                raised[(file or reviewed[0]).change.path] += [view] * update.raised
            if view.status in ("open", "fixed") and not update.raised:
                state = "Fixed" if view.status == "fixed" else "Still open"
                reason = f"{state}: {view.title} ({view.id})"
                self._journal.write(project, view.file, level="info", reason=reason)
        for path, file in by_path.items():
            self._queue.finish(file.queued, file.change.after_id)
            details = state_files.log_concerns(raised[path]) | {"durationMs": self.milliseconds}
            if cached:
                details |= {"verdict": "cached", "originalDurationMs": round(cached.seconds * 1000)}
            else:
                details["verdict"] = "concerns" if raised[path] else "none"
                details["fellBack"] = any(request.fell_back for request in self._requests)
            self._journal.write(project, path, tool=file.queued.origin.tool, **details)
        self._post.announce_fixes(project, updates)

    def succeed(self, notes: Sequence[str]) -> None:
        """End any run of failures, if a request was sent. `notes` are for the user."""
        if self._review.cached:
            return
        self._pauses.report(self._project, self._home)
        self._queue.retry_failed(self._project.key, only_outages=True)
        for note in notes:
            self._notify(f"{note}.", once=True)

    def fail(self, failure: Failure) -> None:
        project, review, changes = self._project, self._review, list(self._unfinished.values())
        cause = one_line(answers.clean(str(failure)), 500)
        review.outcome, review.cause, review.cached = "failed", cause, False
        review.files += [change.path for change in changes]
        if not project.root.is_dir():
            for change in changes:
                self._queue.finish(change, None)
            return
        reason = f"{rules.FAILURES_TO_PAUSE} reviews failed in a row, the last with: {cause}"
        pause = self._pauses.report(project, self._home, reason)
        details: dict[str, object] = {
            "verdict": _LOG_VERDICTS.get(failure.kind, "error"),
            "reason": cause,
            "durationMs": self.milliseconds,
        }
        if pause and pause.kind == "failures":
            details["autoPaused"] = "failures"
        else:
            what = changes[0].path if len(changes) == 1 else count(len(changes), "file")
            self._notify(f"the review of {what} failed: {cause}")
        for change in changes:
            change.failures, change.outage = change.failures + 1, failure.kind in _OUTAGES
            self._journal.write(project, change.path, tool=change.origin.tool, **details)
            self._queue.put_back(change, "failed")
        if "autoPaused" in details:
            self._queue.retry_failed(project.key)
