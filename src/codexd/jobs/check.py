"""`check`: whether a branch may be merged. It sends only what no review has covered yet."""

import math
from dataclasses import dataclass, replace

import anyio

from codexd.changes.change import RawChange
from codexd.findings.gate import BranchFindings
from codexd.jobs import review, revisions
from codexd.jobs import target as targets
from codexd.jobs.branch import Branch
from codexd.jobs.context import Context
from codexd.jobs.review import Reviewing
from codexd.jobs.runner import JobRecord, Run
from codexd.offload import in_thread
from codexd.protocol.findings import reaches
from codexd.protocol.jobs import Omission, ReviewResult, StartCheck
from codexd.protocol.text import one_line
from codexd.review import prompts


async def start(context: Context, request: StartCheck) -> JobRecord:
    check = await _Check.of(context, request)
    if not request.review:
        return context.start("check", check.span.label, check.result, check.assess, math.inf)
    # A folder's checks take turns, or both would pay for the same change.
    queue = f"check {context.place.root}"
    return context.start("check", check.span.label, check.result, check.run, review.SECONDS, queue)


async def state(context: Context, request: StartCheck) -> ReviewResult:
    """Say what a check that sends nothing would say. It is no job, and so leaves no trace."""
    check = await _Check.of(context, request)
    await check.assess()
    return check.result


def _why_unread(change: RawChange) -> str:
    only = "" if change.has_text else f": {one_line('; '.join(change.notes))}"
    return f"no review has covered this change{only}"


@dataclass
class _Check:
    context: Context
    request: StartCheck
    span: revisions.Span
    result: ReviewResult

    @classmethod
    async def of(cls, context: Context, request: StartCheck) -> "_Check":
        span, loaded = await in_thread(revisions.of_check, context.place, request)
        result = ReviewResult(
            target=span.label,
            pinned=span.new or "",
            fail_on=review.threshold(request.fail_on, loaded.settings.fail_on),
            unreviewed=[Omission(".", "the check ended before the branch was read")],
            notes=list(loaded.problems),
        )
        place = replace(context.place, defaults=loaded.settings)
        return cls(replace(context, place=place), request, span, result)

    async def assess(self, run: Run | None = None) -> tuple[Branch, BranchFindings]:
        """Fill in all that is known with no request."""
        context, result = self.context, self.result
        target = await in_thread(targets.of_span, context.snapshots, context.place, self.span)
        branch = Branch(context, target)
        await branch.load(self.request)
        unread = [change.path for change in branch.unread]
        result.pinned, result.excluded = target.pinned, target.excluded
        result.notes += [*target.notes, *(f"{note}." for note in target.files.cut_short)]
        result.covered = sorted({change.path for change in target.raw}.difference(unread))
        result.unreviewed = target.unreviewed + [
            Omission(change.path, _why_unread(change)) for change in branch.unread
        ]
        result.dismissed_by_branch = await branch.own_dismissals()
        return branch, await self._conclude(branch)

    async def run(self, run: Run) -> None:
        """Have a reviewer read what is unread, and then settle the findings that are in doubt."""
        context = self.context
        await context.finish_background(context.place.root)
        branch, standing = await self.assess()
        target, rest = branch.target, branch.unread
        if not (rest or standing.to_ask):
            return
        briefing = review.brief(context, target, prompts.text("reviewer"), by_base=True)
        reviewing = Reviewing(context, briefing, self.result, "check")
        try:
            if rest:
                requests = await in_thread(review.prepare, context, rest)
                span = target.span._replace(new=target.span.new or target.files.head)
                paths = [change.path for change in rest if change.has_text]  # These have a limit.
                commits = await in_thread(revisions.messages, context.place.git, span, paths=paths)
                lead = commits and prompts.fence("commits", commits)
                # Until the ledger has been asked again, every finding counts against the branch.
                await reviewing.read(run, requests, lead)
                await branch.trace_reviews()
                standing = await branch.standing()
            if standing.to_ask:
                await reviewing.settle(run, standing.to_ask, branch.relied_on)
        finally:
            with anyio.move_on_after(10, shield=True):
                await branch.trace_reviews()
                await self._conclude(branch)

    async def _conclude(self, branch: Branch) -> BranchFindings:
        """Take the verdict from the ledger."""
        result, standing = self.result, await branch.standing()
        result.findings, result.dismissed_by_agent = standing.open, standing.dismissed_by_agent
        result.unconfirmed = [
            f for f in standing.unconfirmed if reaches(f.severity, result.fail_on)
        ]
        review.add_notes(result, await branch.notes_on_uncommitted_fixes(standing))
        review.conclude(result)
        if result.verdict == "NOTHING_REVIEWED":
            result.verdict = "NOTHING_TO_REVIEW"
        return standing
