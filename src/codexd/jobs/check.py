"""`check`: whether a branch is safe to merge. It sends only what no review has covered yet."""

import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple
from weakref import WeakValueDictionary

import anyio

from codexd.codex.caller import Caller
from codexd.findings.coverage import Coverage, ReviewedEdit
from codexd.findings.ledger import Ledger
from codexd.jobs import review, revisions
from codexd.jobs import target as targets
from codexd.jobs.review import ReviewPlan, Reviews
from codexd.jobs.revisions import Span
from codexd.jobs.runner import JobRecord, Run, Runner
from codexd.jobs.target import Target
from codexd.jobs.workspace import Workspace
from codexd.offload import blocking, in_thread
from codexd.project.change import RawChange
from codexd.project.files import ProjectFiles
from codexd.protocol.findings import Threshold
from codexd.protocol.jobs import Omission, ReviewResult, StartCheck
from codexd.review import prompts
from codexd.review.pipeline import Briefing
from codexd.store.texts import Texts
from codexd.worktree.snapshots import Snapshots

_FILES_AT_ONCE = 100


class _Assessment(NamedTuple):
    """`rest` is still to be reviewed. `conclude` takes the verdict from the ledger anew."""

    target: Target
    rest: list[RawChange]
    conclude: Callable[[], Awaitable[None]]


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
        self._runner, self._snapshots, self._texts, self._reviews = (
            runner,
            snapshots,
            texts,
            reviews,
        )
        self._ledger, self._coverage, self._finish_background = ledger, coverage, finish_background
        self._reviewing: WeakValueDictionary[Path, anyio.Lock] = WeakValueDictionary()

    async def start(self, caller: Caller, place: Workspace, request: StartCheck) -> JobRecord:
        span, loaded = await in_thread(revisions.of_check, place, request)
        place = replace(place, defaults=loaded.settings)
        fail_on = review.threshold(request.fail_on, loaded.settings.fail_on)
        settings = place.settings(request, "high", review.SECONDS)
        unknown = Omission(".", "the check ended before the branch was read")
        result = ReviewResult(target=span.label, pinned=span.new or "", unreviewed=[unknown])

        async def check_in_turn(run: Run) -> None:
            """It waits for the folder's other reviews, or both would pay for the same change."""
            async with self._reviewing.setdefault(place.root, anyio.Lock()):
                await self._finish_background(place.root)
                await check(run)

        async def check(run: Run) -> None:
            target, rest, conclude = await self._assess(place, span, result, fail_on)
            if not (rest and request.review):
                return
            requests = await in_thread(targets.prepare, rest, self._texts, settings.max_file_bytes)
            committed = span._replace(new=span.new or target.files.head)
            paths = [change.path for change in rest]
            commits = await in_thread(revisions.messages, place.git, committed, paths=paths)
            briefing = Briefing(
                caller=caller,
                settings=settings,
                files=target.files,
                rules=target.rules(agent_files=settings.agent_files, by_base=True),
                instructions=prompts.text("reviewer"),
                lead=commits and prompts.fence("commits", commits),
            )
            # Until the ledger has been asked again, every finding counts against the branch.
            so_far = partial(review.conclude, result, "code", fail_on)
            try:
                plan = ReviewPlan(briefing, requests, "check")
                await self._reviews.review_all(run, plan, result, so_far)
            finally:
                with anyio.move_on_after(10, shield=True):
                    await conclude()

        work = check_in_turn if request.review else check
        seconds = settings.timeout_ms / 1000 if request.review else math.inf
        return self._runner.start(
            "check", span.label, str(place.root), request.session, result, work, seconds
        )

    async def state(self, place: Workspace, request: StartCheck) -> ReviewResult:
        """What a check that sends nothing would say. It is no job, and so leaves no trace."""
        span, loaded = await in_thread(revisions.of_check, place, request)
        result = ReviewResult(target=span.label, pinned="")
        await self._assess(
            place, span, result, review.threshold(request.fail_on, loaded.settings.fail_on)
        )
        return result

    async def _assess(
        self, place: Workspace, span: Span, result: ReviewResult, fail_on: Threshold
    ) -> _Assessment:
        """Fill in all that is known with no request."""
        target = await in_thread(targets.of_span, self._snapshots, place, span)
        await self._ledger.follow_moves(target.files)
        checkout, rest, reviewed_as = target.files.checkout, [], set[tuple[str, str]]()
        for start in range(0, len(target.raw), _FILES_AT_ONCE):
            some = target.raw[start : start + _FILES_AT_ONCE]
            edits = [self._coverage.edits(checkout, change) for change in some]
            edits = await in_thread(_without_copies, target.files, some, edits)
            rest += await in_thread(self._uncovered, some, edits)
            reviewed_as |= {
                (change.path, name)
                for change, own in zip(some, edits, strict=True)
                for edit in own
                if (name := edit.path.removeprefix(checkout.prefix)) != change.path
            }
        open_paths = {change.path for change in rest}
        result.pinned, result.excluded, result.notes = target.pinned, target.excluded, target.notes
        result.notes += [f"{note}." for note in target.files.cut_short]
        result.notes += await in_thread(_on_the_base, target)
        result.covered = [change.path for change in target.raw if change.path not in open_paths]
        result.unreviewed = target.unreviewed + [
            Omission(c.path, "no review has covered this change") for c in rest
        ]

        async def conclude() -> None:
            found = await self._ledger.brought_in(
                target.files, target.base, target.paths, target.renamed, reviewed_as
            )
            result.findings = [finding for finding in found if finding.status == "open"]
            result.dismissed_by_agent = [finding for finding in found if finding.status != "open"]
            review.conclude(result, "code", fail_on)
            if result.verdict == "NOTHING_REVIEWED":
                result.verdict = "NOTHING_TO_REVIEW"

        await conclude()
        return _Assessment(target, rest, conclude)

    @blocking
    def _uncovered(
        self, changes: Sequence[RawChange], edits: Sequence[Sequence[ReviewedEdit]]
    ) -> list[RawChange]:
        reached = map(self._coverage.reviewed_text, changes, edits)
        return [
            replace(change, before=text)
            for change, text in zip(changes, reached, strict=True)
            if text.removesuffix("\n") != change.after.removesuffix("\n")
        ]


@blocking
def _without_copies(
    files: ProjectFiles, changes: Sequence[RawChange], edits: Sequence[list[ReviewedEdit]]
) -> list[list[ReviewedEdit]]:
    """A file that moves takes its reviews and findings along. A copy has neither."""
    prefix = files.checkout.prefix
    others = [
        {edit.path.removeprefix(prefix) for edit in own} - {change.path, change.old_path}
        for change, own in zip(changes, edits, strict=True)
    ]
    still_there = files.tree.entries(path for paths in others for path in paths).keys()
    return [
        [edit for edit in own if edit.path.removeprefix(prefix) not in copied]
        for own, copied in zip(edits, (paths & still_there for paths in others), strict=True)
    ]


@blocking
def _on_the_base(target: Target) -> list[str]:
    """With no remote, work on `main` is its own base, and must not look as if it had passed."""
    span, files = target.span, target.files
    if span.new or not span.old or span.old != files.head:
        return []
    branch = files.scope.git.symbolic("HEAD")
    if not (branch and span.label.startswith(f"{branch}...")):
        return []
    return [f"{branch} is the base itself, so its commits are not checked. Give --base for that."]
