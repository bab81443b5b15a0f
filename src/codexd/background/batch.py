"""Reviewing one batch of changes, from triage to the ledger."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

from codexd.background.left_behind import LeftBehind
from codexd.background.outcomes import BatchLog, Outcomes
from codexd.background.queue import QueuedChange
from codexd.background.triage import TOO_LARGE, Due, Skipped, Triage
from codexd.codex.caller import Caller
from codexd.codex.failures import Failure, Paused
from codexd.findings.ledger import Ledger
from codexd.findings.report import Report
from codexd.offload import blocking, in_thread
from codexd.project import files
from codexd.project.change import FileChange
from codexd.project.files import ProjectFiles
from codexd.project.marker import Project
from codexd.project.scope import Scope
from codexd.protocol.rpc import CodexdError
from codexd.review import memory, packing, prompts
from codexd.review.memory import PaidReview, ReviewMemory
from codexd.review.packing import Part
from codexd.review.pipeline import Briefing, ReviewOutcome
from codexd.review.reporting import Reporter
from codexd.review.rules import Rules
from codexd.worktree import source
from codexd.worktree.snapshots import Snapshots

MAX_PARTS = 8
_FRESH_SECONDS = 2.0
_MAX_SQUASHED = 50
_NO_TEXT = source.digest("")

_Key = Callable[[FileChange, str], str]
"""It gives what stands for a review of a file's text, by its id, under the present rules."""


class BatchReviewer:
    def __init__(
        self,
        reporter: Reporter,
        snapshots: Snapshots,
        triage: Triage,
        ledger: Ledger,
        paid: ReviewMemory,
        outcomes: Outcomes,
        task_of: Callable[[str], str],
    ) -> None:
        """`task_of` gives the latest prompt of a session, if it may be shared."""
        self._reporter, self._snapshots, self._triage = reporter, snapshots, triage
        self._ledger, self._paid, self._outcomes, self._task_of = ledger, paid, outcomes, task_of

    async def run(self, project: Project, caller: Caller, batch: list[QueuedChange]) -> None:
        """Every change ends up reviewed, skipped, failed or back in the queue."""
        log = self._outcomes.begin(project, caller.account.home, batch)
        try:
            due, scope = [], Scope(project.root, project.variables)
            for commit in {queued.commit for queued in batch} - {""}:
                await in_thread(scope.obey, commit)
            for verdict in await self._triage.examine(scope, batch):
                if isinstance(verdict, Skipped):
                    self._outcomes.skip(log, verdict)
                elif isinstance(verdict, LeftBehind):
                    self._outcomes.split(log, verdict)
                else:
                    due.append(verdict)
            for commit in dict.fromkeys(file.queued.commit for file in due):
                found = await in_thread(self._files, scope, commit, batch)
                briefing = _brief(project, caller, found, self._task_of(batch[0].session))
                await self._review(log, briefing, [f for f in due if f.queued.commit == commit])
        except Paused:
            self._outcomes.requeue(log)
        except (Failure, CodexdError) as error:
            self._outcomes.fail(
                log, error if isinstance(error, Failure) else Failure("error", str(error))
            )
        except Exception as error:
            self._outcomes.fail(
                log, Failure("error", f"codexd could not run the review: {error!r}")
            )
            raise
        finally:
            self._outcomes.end(log)

    @blocking
    def _files(self, scope: Scope, commit: str, batch: list[QueuedChange]) -> ProjectFiles:
        if commit:
            return files.of_commit(self._snapshots, scope, commit)
        # A turn's end takes a snapshot anyway, and batches that come due together can share one.
        since = max(time.time() - _FRESH_SECONDS, *(max(c.due, c.last) for c in batch))
        return files.in_scope(self._snapshots, scope, since)

    async def _review(self, log: BatchLog, briefing: Briefing, due: list[Due]) -> None:
        await self._ledger.follow_moves(briefing.files)
        rules = await in_thread(_rules_by_file, briefing, due)

        def key(change: FileChange, text: str) -> str:
            return memory.key(briefing, change.path, text, rules[change.path])

        parts = [part for file in due for part in await self._parts(log, briefing, file, key)]
        by_path = {file.change.path: file for file in due}
        units, answered = deque(packing.units(packing.pack(parts))), False
        while units:
            unit = units.popleft()
            try:
                report = await self._reporter.report(briefing, unit, "background", log.next_request)
            except Failure as failure:
                if failure.kind != "refused":
                    raise
                if len(unit[0]) > 1:  # Halving finds the file, and gets the others reviewed.
                    units.extend([half] for half in packing.halve(unit[0]))
                else:
                    self._outcomes.refused(log, by_path[unit[0][0].change.path], failure)
                continue
            shown, answered = [by_path[change.path] for change in report.changes], True
            await self._outcomes.enter(log, report, shown, partial(self._remember, log, shown, key))
        if answered:
            self._outcomes.succeed(log, [*briefing.rules.notes, *briefing.files.notes])

    async def _parts(self, log: BatchLog, briefing: Briefing, file: Due, key: _Key) -> list[Part]:
        """What to show of a file. One that needs no request ends here."""
        change = file.change
        of_job = memory.key_of_job(log.project.root, change.path, change.before_id, change.after_id)
        if paid := self._paid.recall(of_job) or self._paid_for(change, key):
            report = Report(files=briefing.files, changes=[change], source="background")
            await self._outcomes.enter(log, report, [file], cached=paid)
            return []
        known = await self._ledger.to_tell(briefing.files, [change])
        own = [
            finding for finding in known if finding.file == change.path and finding.status == "open"
        ]
        skipped = Skipped(file.queued, "reverted", change.after_id, file.undone)
        if not await self._ledger.is_undone_by(change, own):
            lines = tuple(finding.line for finding in own if not finding.stale)
            parts = await in_thread(
                packing.parts_of, change, briefing.settings.max_file_bytes, lines
            )
            if len(parts) <= MAX_PARTS:
                return parts
            skipped = skipped._replace(reason=TOO_LARGE)
        self._outcomes.skip(log, skipped)
        return []

    def _paid_for(self, change: FileChange, key: _Key) -> PaidReview | None:
        """An earlier review of this text that read all of it, this very change, or its reverse."""
        paid = self._paid.recall(key(change, change.after_id))
        if not paid or paid.before in (_NO_TEXT, change.before_id):
            return paid
        # A squash makes one change of several that were each reviewed.
        step: PaidReview | None = paid
        for _ in range(_MAX_SQUASHED):
            if not (step := step and self._paid.recall(key(change, step.before))):
                break
            if step.before == change.before_id:
                return paid
        reverse = self._paid.recall(key(change, change.before_id))
        return paid if reverse and reverse.before == change.after_id else None

    def _remember(self, log: BatchLog, reviewed: Sequence[Due], key: _Key) -> None:
        for change, queued in ((file.change, file.queued) for file in reviewed):
            # Whoever changed the file after the last edit may yet report it, and is owed a review.
            if change.after_id == queued.latest:
                seconds = time.monotonic() - log.began
                self._paid.keep(
                    key(change, change.after_id),
                    ReviewOutcome([]),
                    seconds=seconds,
                    before=change.before_id,
                )


def _brief(project: Project, caller: Caller, found: ProjectFiles, task: str) -> Briefing:
    return Briefing(
        caller=caller,
        settings=project.settings,
        files=found,
        rules=Rules(found, agent_files=project.settings.agent_files),
        instructions=prompts.text("reviewer"),
        lead=prompts.fence("task", task) if task and project.settings.share_task else "",
        background=True,
    )


@blocking
def _rules_by_file(briefing: Briefing, due: Sequence[Due]) -> dict[str, str]:
    paths = [file.change.path for file in due]
    briefing.rules.for_paths(paths)  # This reads them all in one go.
    return {path: briefing.rules.text([path]) for path in paths}
