"""Reviewing one batch of changes, from the queue to the ledger."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from codexd.background import pins
from codexd.background.authors import Author
from codexd.background.outcomes import BatchOutcome
from codexd.background.queue import Queue, QueuedChange
from codexd.background.reading import TOO_LARGE, ChangeReader, Due, Skipped
from codexd.changes.change import FileChange
from codexd.codex.caller import Caller
from codexd.codex.failures import Failure, Paused
from codexd.findings.ledger import Ledger
from codexd.findings.report import Report
from codexd.offload import blocking, in_thread
from codexd.project.marker import Project
from codexd.protocol.findings import Finding
from codexd.protocol.rpc import CodexdError
from codexd.review import answers, memory, packing, prompts
from codexd.review.memory import PaidReview, ReviewMemory
from codexd.review.packing import Part
from codexd.review.pipeline import Briefing, for_each
from codexd.review.reporting import Reporter
from codexd.review.rules import Rules
from codexd.scope import files
from codexd.scope.files import ProjectFiles
from codexd.scope.scope import Scope
from codexd.worktree import source
from codexd.worktree.git import GitError
from codexd.worktree.snapshots import Snapshots

MAX_PARTS = 8
_FRESH_SECONDS = 2.0
_MAX_SQUASHED = 50
_LONGEST_COMMIT = 60
_NO_TEXT = source.digest("")

_Key = Callable[[FileChange, str], str]
"""Makes the key under which a review of one of a file's texts is remembered."""


class AgentTurns(Protocol):
    """What the sessions know of their authors."""

    def task_of(self, id: str) -> str: ...
    def is_in_turn(self, author: Author) -> bool: ...


@dataclass
class BatchReviewer:
    _reporter: Reporter
    _snapshots: Snapshots
    _queue: Queue
    _reader: ChangeReader
    _ledger: Ledger
    _paid: ReviewMemory
    _begin: Callable[[Project, str, list[QueuedChange]], BatchOutcome]
    _turns: AgentTurns

    async def run(self, project: Project, caller: Caller, batch: list[QueuedChange]) -> None:
        """Review a batch. Every change ends up reviewed, skipped, failed or back in the queue."""
        outcome = self._begin(project, caller.account.home, batch)
        try:
            found, verdicts = await self._read(project, batch)
            for skipped in (verdict for verdict in verdicts if isinstance(verdict, Skipped)):
                outcome.skip(skipped)
            if found and (due := [verdict for verdict in verdicts if isinstance(verdict, Due)]):
                await self._review(outcome, await self._brief(project, caller, found, due), due)
        except Paused:
            outcome.requeue()
        except (Failure, CodexdError) as error:
            outcome.fail(error if isinstance(error, Failure) else Failure("error", str(error)))
        except Exception as error:
            outcome.fail(Failure("error", f"codexd could not run the review: {error!r}"))
            raise
        finally:
            outcome.end()

    async def _read(
        self, project: Project, batch: list[QueuedChange]
    ) -> tuple[ProjectFiles | None, list[Due | Skipped]]:
        """Read the changes and the files around them, from their pin or else from the disk."""
        scope, pin = Scope(project.root, project.variables), batch[0].pin
        found = await in_thread(pins.files_of, self._snapshots, scope, pin) if pin else None
        verdicts = await self._reader.examine(scope, batch, found.tree if found else None)
        if not found and any(isinstance(verdict, Due) for verdict in verdicts):
            # A turn's end takes a snapshot anyway, and batches that come due together can share it.
            due = (max(min(change.due, change.deadline), change.last) for change in batch)
            since = min(max(time.time() - _FRESH_SECONDS, *due), time.time())
            found = await in_thread(files.in_scope, self._snapshots, scope, since)
        if not pin and (pin := (self._queue.get(batch[0].id) or batch[0]).pin):
            # A commit began meanwhile, so the disk may have been read on another branch.
            for change in batch:
                change.pin = pin
            return await self._read(project, batch)
        return found, verdicts

    async def _brief(
        self, project: Project, caller: Caller, found: ProjectFiles, due: list[Due]
    ) -> Briefing:
        first = due[0].queued
        writers = {author for file in due for author in file.queued.writers}
        blocks = {
            "task": self._turns.task_of(first.session) if project.settings.share_task else "",
            "commits": await in_thread(_commit_messages, found, due),
        }
        return Briefing(
            caller=caller,
            settings=project.settings,
            files=found,
            rules=Rules(found, agent_files=project.settings.agent_files),
            instructions=prompts.text("reviewer"),
            lead="\n".join(prompts.fence(tag, text) for tag, text in blocks.items() if text),
            background=True,
            mid_turn=any(map(self._turns.is_in_turn, writers)) or self._queue.has_more_of(first),
        )

    async def _review(self, outcome: BatchOutcome, briefing: Briefing, due: list[Due]) -> None:
        await self._ledger.follow_moves(briefing.files)
        rules = await in_thread(_rules_by_file, briefing, due)

        def key(change: FileChange, text: str) -> str:
            return memory.key(briefing, change.path, text, rules[change.path])

        by_path = {file.change.path: file for file in due}
        known = await self._ledger.entries.to_tell(briefing.files, [f.change for f in due])
        parts = [p for file in due for p in await self._parts(outcome, briefing, file, known, key)]
        briefing = replace(briefing, changes=packing.changes_in(parts))

        async def ask(unit: Sequence[Sequence[Part]]) -> None:
            told = known if len(packing.changes_in(unit[0])) == len(due) else None
            try:
                report = await self._reporter.report(
                    briefing, unit, "background", outcome.next_request, known=told
                )
            except Failure as failure:
                if failure.kind != "refused":
                    raise
                if len(unit[0]) == 1:
                    outcome.refused(by_path[unit[0][0].change.path], failure)
                else:  # Halving finds the file, and gets the others reviewed.
                    for half in packing.halve(unit[0]):
                        await ask([half])
                return
            shown = [by_path[change.path] for change in report.changes]
            await outcome.enter(report, shown, partial(self._remember, outcome, shown, key))

        await for_each(packing.units(packing.pack(parts)), ask, keep_going=False)
        outcome.succeed([*briefing.rules.notes, *briefing.files.notes])

    async def _parts(
        self, outcome: BatchOutcome, briefing: Briefing, file: Due, known: list[Finding], key: _Key
    ) -> list[Part]:
        """Choose what to show of a file. One that needs no request ends here."""
        change, tables = file.change, self._ledger.tables
        # Only a reviewer can say what has become of these, whatever is known of the text.
        has_doubts = any(f.stale and change.path in tables.tracked(f.id).files for f in known)
        root = briefing.files.root
        of_job = memory.key_of_job(root, change.path, change.before_id, change.after_id)
        paid = None if has_doubts else self._paid_for(change, key)
        if paid := self._paid.get(of_job) or paid:
            report = Report(files=briefing.files, changes=[change], source="background")
            await outcome.enter(report, [file], cached=paid)
            return []
        lines = tuple(f.line for f in known if f.file == change.path and f.status == "open")
        parts = await in_thread(packing.parts_of, change, briefing.settings.max_file_bytes, lines)
        if len(parts) <= MAX_PARTS:
            return parts
        outcome.skip(Skipped(file.queued, TOO_LARGE, change.after_id))
        return []

    def _paid_for(self, change: FileChange, key: _Key) -> PaidReview | None:
        """Find an earlier review of this whole text, of this very change, or of its reverse."""
        paid = self._paid.get(key(change, change.after_id))
        if not paid or paid.before in (_NO_TEXT, change.before_id):
            return paid
        # A squash makes one change of several that were each reviewed.
        step = self._paid.get(key(change, paid.before))
        for _ in range(_MAX_SQUASHED):
            if step and step.before == change.before_id:
                return paid
            step = step and self._paid.get(key(change, step.before))
        reverse = self._paid.get(key(change, change.before_id))
        return paid if reverse and reverse.before == change.after_id else None

    def _remember(self, outcome: BatchOutcome, reviewed: Sequence[Due], key: _Key) -> None:
        for change, queued in ((file.change, file.queued) for file in reviewed):
            # Whoever changed the file after the last edit may yet report it, and is owed a review.
            if change.after_id == queued.latest:
                id, seconds = key(change, change.after_id), outcome.milliseconds / 1000
                self._paid.put(PaidReview(id, seconds=seconds, before=change.before_id))


@blocking
def _commit_messages(found: ProjectFiles, due: Sequence[Due]) -> str:
    """The messages of the commits that have taken in these changes, on whatever branch."""
    pin, first = due[0].queued.pin, min(file.queued.first for file in due)
    if not (pin or any(file.queued.origin.commits for file in due)):
        return ""
    older = [f"^{pin.head}"] if pin and pin.head else ["--max-count=1"]
    options = "-z", "--format=commit %h%n%B", f"--since=@{int(first) - _LONGEST_COMMIT}", *older
    paths = (f":(literal){file.change.path}" for file in due)
    with suppress(GitError):
        messages = found.scope.git.fields("log", *options, "HEAD", "--branches", "--", *paths)
        return answers.clean("\n".join(messages))
    return ""


@blocking
def _rules_by_file(briefing: Briefing, due: Sequence[Due]) -> dict[str, str]:
    paths = [file.change.path for file in due]
    briefing.rules.for_paths(paths)  # This reads them all in one go.
    return {path: briefing.rules.text([path]) for path in paths}
