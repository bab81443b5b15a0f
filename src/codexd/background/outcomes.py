"""What comes of each change in a batch: it is reviewed, skipped, failed or back in the queue."""

import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from msgspec import Struct

from codexd.background.queue import Change
from codexd.codex import pause as rules
from codexd.codex.failures import Failure
from codexd.codex.request import Progress
from codexd.delivery import messages
from codexd.findings.ledger import Entry
from codexd.project import state_files
from codexd.project.marker import Project
from codexd.protocol.events import ReviewFinished, ReviewStarted
from codexd.protocol.findings import rank
from codexd.protocol.status import Review
from codexd.protocol.text import count, one_line
from codexd.review import answers, requests
from codexd.review.answers import Placed
from codexd.store import new_id
from codexd.worktree import source, stamps

if TYPE_CHECKING:
    from codexd.background.service import Pair

_LOG_VERDICTS = {
    "timeout": "timeout",
    "stalled": "timeout",
    "spawn_failed": "spawn_failed",
    "parse_failed": "parse_failed",
}


class Verdict(Struct):
    """All that was open on a text after its review, so that the text is never sent again."""

    id: str
    at: float
    seconds: float
    findings: list[Placed]


@dataclass
class Subject:
    """A change as it is reviewed, and what the reviewer has said of it so far."""

    change: Change
    baseline: str
    text: str
    parts: list[requests.Part] = field(default_factory=list)
    reported: list[Placed] = field(default_factory=list)
    fixed: set[str] = field(default_factory=set)


class Outcomes:
    def __init__(self, pair: "Pair", project: Project, home: str, changes: list[Change]) -> None:
        """`home` is the Codex home of the account that pays."""
        self._pair, self._project, self._home = pair, project, home
        self.unsettled = {change.path: change for change in changes}
        self.progress = Progress(on_retry=self._log_retry)
        self._began = time.monotonic()
        self._review = Review(
            id=new_id(), project=project.key, at=0, files=[], outcome="clean", cached=True
        )
        pair.publish(ReviewStarted(self._review.id, list(self.unsettled), project=project.key))

    def close(self) -> None:
        pair, review = self._pair, self._review
        review.at, review.seconds = time.time(), time.monotonic() - self._began
        review.model, review.usage = self.progress.model, self.progress.usage
        if review.files:
            pair.journal.reviews.put(review)
        pair.publish(
            ReviewFinished(review.id, review if review.files else None, project=review.project)
        )

    def requeue(self) -> None:
        for change in self.unsettled.values():
            self._pair.changes.put_back(change, "waiting")

    def earlier_verdict(self, file: Subject) -> Verdict | None:
        return self._pair.verdicts.get(self._verdict_id(file))

    def _verdict_id(self, file: Subject) -> str:
        project, settings = self._project, self._project.settings
        model = settings.model or stamps.content_stamp(f"{self._home}/config.toml")
        where = project.key, file.change.path
        return source.digest(*where, file.text, project.context, model, settings.reasoning_effort)

    def enter(self, file: Subject, cached: Verdict | None) -> None:
        pair, project, change, review = self._pair, self._project, file.change, self._review
        seconds = time.monotonic() - self._began
        with pair.store.transaction():
            raised, still_open = pair.ledger.settle(
                project.key, change.path, file.baseline, file.text, file.reported, file.fixed
            )
            self._address(file, raised, still_open)
            # Whoever changed the file after the last edit may yet report it, and is owed a review.
            if not cached and file.text == change.latest:
                found = [Placed(entry.problem(), entry.anchor, entry.id) for entry in still_open]
                pair.verdicts.put(Verdict(self._verdict_id(file), time.time(), seconds, found))
            pair.changes.finish(change, file.text)
            ranks = [rank(entry.severity) for entry in raised]
            review.high += ranks.count(0) + ranks.count(1)
            review.med += ranks.count(2)
            review.low += ranks.count(3)
            review.files.append(change.path)
            review.outcome = "findings" if raised else review.outcome
            review.cached &= cached is not None
            details: dict[str, object] = (
                {"verdict": "cached", "originalDurationMs": round(cached.seconds * 1000)}
                if cached
                else {
                    "verdict": "concerns" if raised else "none",
                    "fellBack": self.progress.fell_back,
                }
            )
            details |= state_files.log_concerns([entry.problem() for entry in raised])
            details["durationMs"] = round(seconds * 1000)
            pair.journal.write(project, change.path, tool=change.origin.tool, **details)
        del self.unsettled[change.path]

    def _address(self, file: Subject, raised: list[Entry], still_open: list[Entry]) -> None:
        settings, mailbox = self._project.settings, self._pair.mailbox
        lines, baseline = source.lines(file.text), source.digest(file.baseline)
        for entry in raised:
            if messages.is_told(entry.severity, settings):
                writers = file.change.writers_of(lines[entry.line - 1 : entry.line_end])
                # Where nobody wrote the line, all who had a hand in the change hear.
                authors = writers or [claim.author for claim in file.change.claims]
                # A second author may report the same change after its review.
                again = bool(writers) and entry.origin == baseline
                mailbox.post(entry, authors, caused=not entry.survived or again)
        for entry in still_open:
            if entry.survived == messages.REMIND_AFTER:
                mailbox.remind(entry)

    def skip(self, change: Change, reason: str, text: str | None, *, deleted: bool = False) -> None:
        pair = self._pair
        pair.journal.skipped(self._project, change.path, change.origin.tool, reason)
        pair.changes.finish(change, text, deleted=deleted)
        del self.unsettled[change.path]
        condition = "project = ? AND status = 'open' AND file = ?"
        pair.ledger.look(pair.ledger.where(condition, change.project, change.path))

    def fail(self, failure: Failure) -> None:
        pair, project, review = self._pair, self._project, self._review
        cause, changes = one_line(answers.clean(str(failure)), 500), list(self.unsettled.values())
        review.outcome, review.cause, review.cached = "failed", cause, False
        review.files += self.unsettled
        if not project.root.is_dir():
            for change in changes:
                pair.changes.finish(change, None)
            return
        event = rules.Failed(
            f"{rules.FAILURES_TO_PAUSE} reviews failed in a row, the last with: {cause}"
        )
        pause = pair.pauses.report(project, self._home, event)
        details: dict[str, object] = {
            "verdict": _LOG_VERDICTS.get(failure.kind, "error"),
            "reason": cause,
            "durationMs": round((time.monotonic() - self._began) * 1000),
        }
        if pause and pause.kind == "failures":
            details["autoPaused"] = "failures"
        else:
            what = changes[0].path if len(changes) == 1 else count(len(changes), "file")
            pair.mailbox.notify(project.key, f"the review of {what} failed: {cause}")
        for change in changes:
            change.failures += 1
            change.outage = failure.kind in ("transient", "crashed", "stalled", "spawn_failed")
            pair.journal.write(project, change.path, tool=change.origin.tool, **details)
            pair.changes.put_back(change, "failed")
        if "autoPaused" in details:
            pair.scheduler.retry_failed(project.key)

    def _log_retry(self, cause: Failure, delay: float) -> None:
        details = {"reason": one_line(answers.clean(str(cause))), "model": self.progress.model}
        self._pair.journal.write(
            self._project, None, verdict="retried", delayMs=round(delay * 1000), **details
        )
