"""Reviewing one batch of changes, and entering what comes of it."""

import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
from msgspec import Struct

from codexd.codex import pause as rules
from codexd.codex.ask import Access, Ask, Progress
from codexd.codex.caller import Caller, file_stamp
from codexd.codex.failures import Failure, Paused
from codexd.pair import briefing, delivery
from codexd.pair.changes import Change
from codexd.pair.ledger import Entry
from codexd.project import git, scope, source, state_files
from codexd.project.marker import Project
from codexd.protocol.events import ReviewFinished, ReviewStarted
from codexd.protocol.findings import rank
from codexd.protocol.status import Review
from codexd.protocol.text import count, one_line
from codexd.review import answers, diff, masked, requests, tree
from codexd.review.answers import Answer, Placed
from codexd.review.views import FileChange
from codexd.store import new_id

if TYPE_CHECKING:
    from codexd.pair.service import Pair

MAX_PARTS = 8
# Seconds between a file's being written and the arrival of its hook.
_HOOK_LAG = 0.5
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
class _Subject:
    change: Change
    baseline: str
    text: str
    parts: list[requests.Part] = field(default_factory=list)
    reported: list[Placed] = field(default_factory=list)
    fixed: set[str] = field(default_factory=set)


def _ruled_out(project: Project, paths: list[str]) -> dict[str, str]:
    """Why not to review each of those that are out of scope. The rules may have changed."""
    by_name = {path: scope.excluded(path, project.ignore, project.include) for path in paths}
    reasons = git.ignored(project.root, paths) | scope.linked_secrets(project.root)
    return reasons | {path: reason for path, reason in by_name.items() if reason}


class Batch:
    def __init__(
        self, pair: "Pair", project: Project, caller: Caller, changes: list[Change]
    ) -> None:
        self._pair, self._project, self._caller = pair, project, caller
        self._unsettled = {change.path: change for change in changes}
        self._progress = Progress(on_retry=self._log_retry)
        self._began = time.monotonic()
        self._review = Review(
            id=new_id(), project=project.key, at=0, files=[], outcome="clean", cached=True
        )

    async def run(self) -> None:
        """Every change ends up reviewed, skipped, failed or back in the queue."""
        pair, review = self._pair, self._review
        pair.publish(ReviewStarted(review.id, list(self._unsettled), project=review.project))
        try:
            await self._send(await self._prepare())
        except Paused:
            for change in self._unsettled.values():
                pair.changes.put_back(change, "waiting")
        except Failure as failure:
            self._fail(failure)
        except Exception as error:
            self._fail(Failure("error", f"codexd could not run the review: {error!r}"))
            raise
        finally:
            review.at, review.seconds = time.time(), time.monotonic() - self._began
            review.model, review.usage = self._progress.model, self._progress.usage
            if review.files:
                pair.journal.reviews.put(review)
            pair.publish(
                ReviewFinished(review.id, review if review.files else None, project=review.project)
            )

    async def _prepare(self) -> list[_Subject]:
        """The files that need a request. The others are settled here."""
        project, files = self._project, []
        ruled_out = await anyio.to_thread.run_sync(_ruled_out, project, list(self._unsettled))
        for change in list(self._unsettled.values()):
            if reason := ruled_out.get(change.path):
                self._skip(change, reason, None)
                continue
            if not (file := await self._read(change)):
                continue
            self._follow_rename(file)
            known = self._pair.ledger.known(project.key, change.path, file.text)
            digest = source.digest(file.text)
            verdict = self._pair.verdicts.get(self._verdict_id(file))
            if file.text == file.baseline:
                self._skip(change, "unchanged", file.text)
            elif not verdict and any(e.origin == digest and e.status != "dismissed" for e in known):
                self._skip(change, "reverted", file.text)
            elif verdict:
                file.reported, file.fixed = verdict.findings, {entry.id for entry in known}
                self._enter(file, verdict)
            elif await self._view(file, known):
                files.append(file)
        return files

    async def _text_of(self, change: Change) -> str | None:
        """The file now, unless it holds a later edit: that one has its own author and review."""
        pair, root = self._pair, self._project.root
        text = source.read(root, change.path)
        if text == change.latest:
            return text

        def is_overtaken() -> bool:
            later = "project = ? AND path = ? AND state != 'running'"
            return bool(pair.changes.count(later, change.project, change.path))

        if written := tree.stamp(root / change.path):
            left = min(written.ctime + _HOOK_LAG - time.time(), _HOOK_LAG)
            await pair.changed.until(is_overtaken, max(left, 0))
        return change.latest if is_overtaken() else source.read(root, change.path)

    async def _read(self, change: Change) -> _Subject | None:
        try:
            text = await self._text_of(change)
        except source.NotText as unreadable:
            self._skip(change, str(unreadable), None)
            return None
        if text is None:
            self._skip(change, "unreadable: the file was deleted", None, deleted=True)
        elif reason := scope.excluded_text(text):
            self._skip(change, reason, None)
        else:
            return _Subject(change, diff.carry(change.baseline, change.latest, text), text)
        return None

    def _follow_rename(self, file: _Subject) -> None:
        """A file that is new to us may be one whose findings we hold under another name."""
        pair, project, path = self._pair, self._project.key, file.change.path
        if file.baseline and pair.changes.settled_text(project, path) is not None:
            return
        missing = pair.ledger.missing_files(project)
        texts = {old: pair.changes.settled_text(project, old) or "" for old in missing}
        if old := diff.most_alike(file.text, texts):
            pair.ledger.rename(project, old, path, file.text)
            file.baseline = file.baseline or texts[old]

    async def _view(self, file: _Subject, known: list[Entry]) -> bool:
        path, limit = file.change.path, self._project.settings.max_file_bytes
        lines = tuple(entry.line for entry in known if entry.status == "open")

        def view() -> list[requests.Part]:
            change = replace(
                FileChange.of(path, file.baseline, file.text), earlier=briefing.earlier(known)
            )
            return requests.parts_of(change, limit, lines)

        file.parts = await anyio.to_thread.run_sync(view)
        shown = file.parts[0].change
        masked.update(self._pair.store, self._project.root, [path] * shown.masked)
        if not shown.hunks:
            self._skip(
                file.change, "unchanged, but for masked secrets or a final newline", file.text
            )
        elif len(file.parts) > MAX_PARTS:
            reason = (
                f"the change would need more than {MAX_PARTS} requests. Run `codexd review` on it"
            )
            self._pair.mailbox.notify(self._project.key, f"{path} was not reviewed: {reason}.")
            self._skip(file.change, reason, file.text)
        return path in self._unsettled

    async def _send(self, files: list[_Subject]) -> None:
        pair, project = self._pair, self._project
        by_path = {file.change.path: file for file in files}
        for parts in requests.pack([part for file in files for part in file.parts]):
            shown = requests.changes_in(parts)
            session = pair.sessions.get(by_path[shown[0].path].change.session)
            ask = Ask(
                caller=self._caller,
                root=project.root,
                settings=project.settings,
                access=Access(hidden=masked.update(pair.store, project.root)),
                background=True,
            )
            ask = briefing.brief(ask, project, session.task if session else "", shown)
            for answer in await self._answers(ask, parts):
                for placed in answers.place(answer.findings, shown, project.root):
                    by_path[placed.problem.file].reported.append(placed)
                for change in shown:
                    by_path[change.path].fixed.update(answer.fixed)
            for part in parts:
                if part is by_path[part.change.path].parts[-1]:
                    self._enter(by_path[part.change.path], None)
        if files:
            pair.pauses.report(project, self._caller.account.home, rules.Succeeded())
            pair.scheduler.retry_failed(project.key, only_outages=True)
            if reason := self._progress.no_shell:
                notice = f"the reviewer sees the changes but cannot read other files. {reason}."
                pair.mailbox.notify(project.key, notice, once=notice)

    async def _answers(self, ask: Ask, parts: list[requests.Part]) -> list[Answer]:
        # If a later part of a split file fails, the retry does not pay for the earlier ones again.
        key = "answer:" + source.digest(
            ask.prompt, str(ask.settings.model), *(p.block() for p in parts)
        )
        split = any(part.label for part in parts)
        if split and (kept := self._pair.store.fact(key, list[Answer])):
            return kept
        found = await requests.review(self._pair.codex, ask, parts, self._progress, Answer)
        if split:
            self._pair.store.remember(key, found)
        return found

    def _verdict_id(self, file: _Subject) -> str:
        project, settings = self._project, self._project.settings
        model = settings.model or file_stamp(Path(self._caller.account.home, "config.toml"))
        where = project.key, file.change.path
        return source.digest(*where, file.text, project.context, model, settings.reasoning_effort)

    def _enter(self, file: _Subject, cached: Verdict | None) -> None:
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
                    "fellBack": self._progress.fell_back,
                }
            )
            details |= state_files.log_concerns([entry.problem() for entry in raised])
            details["durationMs"] = round(seconds * 1000)
            pair.journal.write(project, change.path, tool=change.origin.tool, **details)
        del self._unsettled[change.path]

    def _address(self, file: _Subject, raised: list[Entry], still_open: list[Entry]) -> None:
        settings, mailbox = self._project.settings, self._pair.mailbox
        lines, baseline = source.lines(file.text), source.digest(file.baseline)
        for entry in raised:
            if delivery.is_told(entry.severity, settings):
                writers = file.change.writers_of(lines[entry.line - 1 : entry.line_end])
                # Where nobody wrote the line, all who had a hand in the change hear.
                authors = writers or [claim.author for claim in file.change.claims]
                # A second author may report the same change after its review.
                again = bool(writers) and entry.origin == baseline
                mailbox.post(entry, authors, caused=not entry.survived or again)
        for entry in still_open:
            if entry.survived == delivery.REMIND_AFTER:
                mailbox.remind(entry)

    def _skip(
        self, change: Change, reason: str, text: str | None, *, deleted: bool = False
    ) -> None:
        pair = self._pair
        pair.journal.skipped(self._project, change.path, change.origin.tool, reason)
        pair.changes.finish(change, text, deleted=deleted)
        del self._unsettled[change.path]
        condition = "project = ? AND status = 'open' AND file = ?"
        pair.ledger.look(pair.ledger.where(condition, change.project, change.path))

    def _fail(self, failure: Failure) -> None:
        pair, project, review = self._pair, self._project, self._review
        cause, changes = one_line(answers.clean(str(failure)), 500), list(self._unsettled.values())
        review.outcome, review.cause, review.cached = "failed", cause, False
        review.files += self._unsettled
        if not project.root.is_dir():
            for change in changes:
                pair.changes.finish(change, None)
            return
        event = rules.Failed(
            f"{rules.FAILURES_TO_PAUSE} reviews failed in a row, the last with: {cause}"
        )
        pause = pair.pauses.report(project, self._caller.account.home, event)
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
        details = {"reason": one_line(answers.clean(str(cause))), "model": self._progress.model}
        self._pair.journal.write(
            self._project, None, verdict="retried", delayMs=round(delay * 1000), **details
        )
