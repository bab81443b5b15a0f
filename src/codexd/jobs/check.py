"""`check`: whether a branch may be merged. It sends only what no review has covered yet."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

import anyio

from codexd.changes.coverage import Coverage
from codexd.codex.caller import Caller
from codexd.findings.gate import BranchFindings
from codexd.findings.ledger import Ledger
from codexd.jobs import review, revisions
from codexd.jobs import target as targets
from codexd.jobs.branch import Branch
from codexd.jobs.review import ReviewPlan, Reviews
from codexd.jobs.revisions import Span
from codexd.jobs.runner import JobRecord, Run, Runner
from codexd.jobs.workspace import Workspace
from codexd.offload import in_thread
from codexd.protocol.findings import Threshold, reaches
from codexd.protocol.jobs import Omission, ReviewResult, StartCheck
from codexd.review import prompts
from codexd.review.pipeline import Briefing
from codexd.store.texts import Texts
from codexd.worktree.snapshots import Snapshots


class Checks:
    def __init__(
        self,
        runner: Runner,
        snapshots: Snapshots,
        texts: Texts,
        reviews: Reviews,
        ledger: Ledger,
        coverage: Coverage,
        finish_background: Callable[[Path], Awaitable[None]],
    ) -> None:
        """`finish_background` returns when the background reviews under a folder are done."""
        self._runner, self._snapshots, self._texts = runner, snapshots, texts
        self._reviews, self._ledger, self._coverage = reviews, ledger, coverage
        self._finish_background = finish_background
        self._reviewing: WeakValueDictionary[Path, anyio.Lock] = WeakValueDictionary()

    async def start(self, caller: Caller, place: Workspace, request: StartCheck) -> JobRecord:
        span, loaded = await in_thread(revisions.of_check, place, request)
        place = replace(place, defaults=loaded.settings)
        fail_on = review.threshold(request.fail_on, loaded.settings.fail_on)
        settings = place.settings(request, "high", review.SECONDS)
        unknown = Omission(".", "the check ended before the branch was read")
        result = ReviewResult(target=span.label, pinned=span.new or "", unreviewed=[unknown])
        result.notes = list(loaded.problems)

        async def check_in_turn(run: Run) -> None:
            """Wait for the folder's other reviews first, or both would pay for the same change."""
            async with self._reviewing.setdefault(place.root, anyio.Lock()):
                await self._finish_background(place.root)
                await check(run)

        async def check(run: Run) -> None:
            branch, standing = await self._assess(place, span, request, result, fail_on)
            target, rest = branch.target, branch.unread
            if not (request.review and (rest or standing.to_ask)):
                return
            briefing = Briefing(
                caller=caller,
                settings=settings,
                files=target.files,
                rules=target.rules(agent_files=settings.agent_files, by_base=True),
                instructions=prompts.text("reviewer"),
            )
            try:
                if rest:
                    await self._read_the_rest(run, briefing, branch, result, fail_on)
                    await branch.trace_reviews()
                    standing = await branch.standing()
                if standing.to_ask:
                    await self._reviews.settle(run, briefing, standing.to_ask, branch.relied_on)
            finally:
                with anyio.move_on_after(10, shield=True):
                    await branch.trace_reviews()
                    await _conclude(branch, result, fail_on)

        work = check_in_turn if request.review else check
        seconds = settings.timeout_ms / 1000 if request.review else math.inf
        return self._runner.start(
            "check", span.label, str(place.root), request.session, result, work, seconds
        )

    async def state(self, place: Workspace, request: StartCheck) -> ReviewResult:
        """Say what a check that sends nothing would say. It is no job, and so leaves no trace."""
        span, loaded = await in_thread(revisions.of_check, place, request)
        result = ReviewResult(target=span.label, pinned="", notes=list(loaded.problems))
        fail_on = review.threshold(request.fail_on, loaded.settings.fail_on)
        await self._assess(place, span, request, result, fail_on)
        return result

    async def _assess(
        self,
        place: Workspace,
        span: Span,
        request: StartCheck,
        result: ReviewResult,
        fail_on: Threshold,
    ) -> tuple[Branch, BranchFindings]:
        """Fill in all that is known with no request."""
        target = await in_thread(targets.of_span, self._snapshots, place, span)
        branch = Branch(self._snapshots, self._ledger, self._coverage, target)
        await branch.load(request)
        unread = [change.path for change in branch.unread]
        result.pinned, result.excluded = target.pinned, target.excluded
        result.notes += [*target.notes, *(f"{note}." for note in target.files.cut_short)]
        result.covered = sorted({change.path for change in target.raw}.difference(unread))
        result.unreviewed = target.unreviewed + [
            Omission(path, "no review has covered this change") for path in unread
        ]
        result.dismissed_by_branch = await branch.own_dismissals()
        return branch, await _conclude(branch, result, fail_on)

    async def _read_the_rest(
        self, run: Run, briefing: Briefing, branch: Branch, result: ReviewResult, fail_on: Threshold
    ) -> None:
        rest, target = branch.unread, branch.target
        size = briefing.settings.max_file_bytes
        requests = await in_thread(targets.prepare, rest, self._texts, size)
        committed = target.span._replace(new=target.span.new or target.files.head)
        paths = [change.path for change in rest]
        commits = await in_thread(
            revisions.messages, target.files.scope.git, committed, paths=paths
        )
        briefing = replace(briefing, lead=commits and prompts.fence("commits", commits))
        # Until the ledger has been asked again, every finding counts against the branch.
        so_far = partial(review.conclude, result, "code", fail_on)
        await self._reviews.review_all(run, ReviewPlan(briefing, requests, "check"), result, so_far)


async def _conclude(branch: Branch, result: ReviewResult, fail_on: Threshold) -> BranchFindings:
    """Take the verdict from the ledger."""
    standing = await branch.standing()
    result.findings = standing.open
    result.unconfirmed = [f for f in standing.unconfirmed if reaches(f.severity, fail_on)]
    result.dismissed_by_agent = standing.dismissed_by_agent
    notes = await branch.notes_on_uncommitted_fixes(standing)
    result.notes += [note for note in notes if note not in result.notes]
    review.conclude(result, "code", fail_on)
    if result.verdict == "NOTHING_REVIEWED":
        result.verdict = "NOTHING_TO_REVIEW"
    return standing
