"""Entering what came of a batch's changes: in the ledger, the queue, the mailbox and the logs."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

import anyio

from codexd.background.authors import Author
from codexd.background.journal import Journal
from codexd.background.notices import Notices
from codexd.background.pauses import Pauses
from codexd.background.queue import Queue, QueuedChange
from codexd.background.reading import TOO_LARGE, Due, Skipped
from codexd.codex import pause as rules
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
class BatchLog:
    """The account of one batch so far. `home` is the Codex home of the account that pays."""

    project: Project
    home: str
    journal: Journal
    review: Review
    unfinished: dict[str, QueuedChange]
    began: float = field(default_factory=time.monotonic)
    requests: list[Progress] = field(default_factory=list)

    @property
    def milliseconds(self) -> int:
        return round((time.monotonic() - self.began) * 1000)

    def next_request(self) -> Progress:
        def on_retry(cause: Failure, delay: float) -> None:
            details = {"reason": one_line(answers.clean(str(cause))), "model": progress.model}
            self.journal.write(
                self.project, verdict="retried", delayMs=round(delay * 1000), **details
            )

        def on_lookup(what: str) -> None:
            self.journal.write(self.project, level="info", lookup=what)

        self.requests.append(progress := Progress(on_retry=on_retry, on_lookup=on_lookup))
        return progress


@dataclass
class Outcomes:
    _store: Store
    _queue: Queue
    _ledger: Ledger
    _pauses: Pauses
    _journal: Journal
    _notices: Notices
    _post: Post
    _publish: Publish

    def begin(self, project: Project, home: str, batch: Sequence[QueuedChange]) -> BatchLog:
        review = Review(
            id=new_id(), project=project.key, at=0, files=[], outcome="clean", cached=True
        )
        self._publish(
            ReviewStarted(review.id, [change.path for change in batch], project=project.key)
        )
        return BatchLog(
            project, home, self._journal, review, {change.id: change for change in batch}
        )

    def end(self, log: BatchLog) -> None:
        review = log.review
        review.at, review.seconds = time.time(), log.milliseconds / 1000
        review.usage = sum((request.usage for request in log.requests), Usage())
        review.model = log.requests[-1].model if log.requests else None
        if review.files:
            with suppress(*CannotWrite):
                self._journal.add_review(review)
        self._publish(
            ReviewFinished(review.id, review if review.files else None, project=review.project)
        )

    def requeue(self, log: BatchLog) -> None:
        for change in log.unfinished.values():
            self._queue.put_back(change, "settling")

    def skip(self, log: BatchLog, skipped: Skipped) -> None:
        change, project = skipped.queued, log.project
        with self._store.transaction():
            self._journal.skipped(project, change.path, change.origin.tool, skipped.reason)
            if skipped.reason == TOO_LARGE:
                self._notices.add(project.key, f"{change.path} was not reviewed: {TOO_LARGE}.")
            self._queue.finish(change, skipped.text)
        del log.unfinished[change.id]

    def refused(self, log: BatchLog, file: Due, failure: Failure) -> None:
        """Skip a change that the provider will not read. That says nothing of the others."""
        reason = f"refused by the model's provider: {one_line(answers.clean(str(failure)), 300)}"
        self._notices.add(log.project.key, f"{file.change.path} was not reviewed: {reason}")
        self.skip(log, Skipped(file.queued, reason, file.change.after_id))

    async def enter(
        self,
        log: BatchLog,
        report: Report,
        reviewed: Sequence[Due],
        also: Callable[[], None] = lambda: None,
        cached: PaidReview | None = None,
    ) -> None:
        """Record an answer. On a full disk it is held until there is room, not paid for again."""
        while True:
            try:
                recorded = await self._ledger.entries.record(
                    report, partial(self._enter, log, reviewed, also, cached)
                )
                break
            except CannotWrite:
                await anyio.sleep(_RETRY_SECONDS)
        raised = [u.view for u in recorded if u.raised and u.view.status == "open"]
        review, ranks = log.review, [rank(finding.severity) for finding in raised]
        review.critical += ranks.count(0)
        review.high += ranks.count(0) + ranks.count(1)
        review.med += ranks.count(2)
        review.low += ranks.count(3)
        review.outcome = "findings" if ranks else review.outcome
        review.cached &= cached is not None
        for file in reviewed:
            review.files.append(file.change.path)
            del log.unfinished[file.queued.id]
        if reviewed[0].queued.pin:
            await self._tell_of_absent(log.project, report, raised)

    async def _tell_of_absent(
        self, project: Project, report: Report, raised: list[Finding]
    ) -> None:
        """Tell the user of findings in work that is no longer checked out. No agent hears those."""
        ids = [finding.id for finding in raised if not finding.unfinished]
        now = await self._ledger.sightings.current(report.files.checkout, ids)
        if absent := sum(finding.status == "absent" for finding in now):
            notice = f"{count(absent, 'finding')} in work that is not checked out."
            with suppress(*CannotWrite):
                self._notices.add(project.key, f"{notice} See `codexd findings --status absent`.")

    def _enter(
        self,
        log: BatchLog,
        reviewed: Sequence[Due],
        also: Callable[[], None],
        cached: PaidReview | None,
        updates: list[Update],
    ) -> None:
        project, by_path = log.project, {file.change.path: file for file in reviewed}
        everyone = list(
            dict.fromkeys(author for file in reviewed for author in file.queued.writers)
        )
        raised: dict[str, list[Finding]] = {path: [] for path in by_path}
        for update in updates:
            view, file = update.view, by_path.get(update.view.file)
            if view.status == "open":
                self._post.deliver(
                    project, update, file.authors_of(view.line, view.line_end) if file else everyone
                )
                # A finding in an unchanged file is logged with the first change of its request.
                raised[(file or reviewed[0]).change.path] += [view] * update.raised
        for path, file in by_path.items():
            self._queue.finish(file.queued, file.change.after_id)
            details: dict[str, object] = (
                {"verdict": "cached", "originalDurationMs": round(cached.seconds * 1000)}
                if cached
                else {
                    "verdict": "concerns" if raised[path] else "none",
                    "fellBack": any(r.fell_back for r in log.requests),
                }
            )
            details |= state_files.log_concerns(raised[path]) | {"durationMs": log.milliseconds}
            self._journal.write(project, path, tool=file.queued.origin.tool, **details)
        self._post.announce_fixes(project, updates)
        also()

    def succeed(self, log: BatchLog, notes: Sequence[str]) -> None:
        self._pauses.report(log.project, log.home)
        self._queue.retry_failed(log.project.key, only_outages=True)
        for note in notes:
            self._notices.add(log.project.key, f"{note}.", once=note)

    def fail(self, log: BatchLog, failure: Failure) -> None:
        project, review, changes = log.project, log.review, list(log.unfinished.values())
        cause = one_line(answers.clean(str(failure)), 500)
        review.outcome, review.cause, review.cached = "failed", cause, False
        review.files += [change.path for change in changes]
        if not project.root.is_dir():
            for change in changes:
                self._queue.finish(change, None)
            return
        reason = f"{rules.FAILURES_TO_PAUSE} reviews failed in a row, the last with: {cause}"
        pause = self._pauses.report(project, log.home, reason)
        details: dict[str, object] = {
            "verdict": _LOG_VERDICTS.get(failure.kind, "error"),
            "reason": cause,
            "durationMs": log.milliseconds,
        }
        if pause and pause.kind == "failures":
            details["autoPaused"] = "failures"
        else:
            what = changes[0].path if len(changes) == 1 else count(len(changes), "file")
            self._notices.add(project.key, f"the review of {what} failed: {cause}")
        for change in changes:
            change.failures, change.outage = change.failures + 1, failure.kind in _OUTAGES
            self._journal.write(project, change.path, tool=change.origin.tool, **details)
            self._queue.put_back(change, "failed")
        if "autoPaused" in details:
            self._queue.retry_failed(project.key)
