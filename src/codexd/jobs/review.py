"""A review on request: of uncommitted work, a branch, commits or files."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from codexd.codex.caller import Caller
from codexd.codex.failures import Failure
from codexd.findings.ledger import Ledger
from codexd.findings.report import Report
from codexd.jobs import choosing, revisions
from codexd.jobs import target as targets
from codexd.jobs.runner import JobRecord, Run, Runner
from codexd.jobs.target import Target
from codexd.jobs.workspace import Workspace
from codexd.offload import blocking, in_thread
from codexd.project import files
from codexd.project.change import FileChange
from codexd.project.files import ProjectFiles
from codexd.protocol.findings import (
    Finding,
    Source,
    Threshold,
    parse_severity,
    reaches,
    worst_first,
)
from codexd.protocol.jobs import Omission, ReviewKind, ReviewResult, StartReview
from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.text import count
from codexd.review import answers, packing, prompts
from codexd.review.packing import Part
from codexd.review.pipeline import Briefing, for_each
from codexd.review.reporting import Reporter
from codexd.store import Store
from codexd.store.texts import Texts
from codexd.worktree.git import GitError
from codexd.worktree.snapshots import Snapshots

SECONDS = 20 * 60
_MAX_MENDING_FILES = 200
_VERDICTS = {
    "code": ("SAFE", "NEEDS_CHANGES"),
    "plan": ("PLAN_APPROVED", "REVISE_PLAN"),
    "doc": ("APPROVED", "REVISE"),
}


@dataclass(frozen=True)
class ReviewPlan:
    """The requests of one job. A plan's findings are advice, and so it has no `source`."""

    briefing: Briefing
    requests: list[list[Part]]
    source: Source | None
    again: bool = False


class Reviews:
    def __init__(
        self,
        store: Store,
        runner: Runner,
        snapshots: Snapshots,
        texts: Texts,
        reporter: Reporter,
        ledger: Ledger,
    ) -> None:
        self._store, self._runner, self._snapshots, self._texts = store, runner, snapshots, texts
        self._reporter, self._ledger = reporter, ledger

    async def start(self, caller: Caller, place: Workspace, request: StartReview) -> JobRecord:
        fail_on = threshold(request.fail_on, "off" if request.kind == "plan" else "med")
        caller.binary()
        target, plan = await in_thread(self._plan, caller, place, request)
        result = result_for(target, plan.requests)
        conclude(result, request.kind, fail_on)

        async def work(run: Run) -> None:
            await self.review_all(
                run, plan, result, partial(conclude, result, request.kind, fail_on)
            )

        seconds = plan.briefing.settings.timeout_ms / 1000
        return self._runner.start(
            "review", target.span.label, str(place.root), request.session, result, work, seconds
        )

    @blocking
    def _plan(
        self, caller: Caller, place: Workspace, request: StartReview
    ) -> tuple[Target, ReviewPlan]:
        target = choosing.choose(
            self._snapshots,
            place,
            request.paths,
            base=request.base,
            commit=request.commit,
            commits=request.range,
            staged=request.staged,
            text=request.text,
        )
        requests = targets.prepare(target.raw, self._texts, place.defaults.max_file_bytes)
        commits, focus = (
            revisions.messages(place.git, target.span),
            answers.clean(request.focus, 500_000),
        )
        lead = [
            commits and prompts.fence("commits", commits),
            focus and f"The user asks you to focus on this: {focus}",
        ]
        briefing = Briefing(
            caller=caller,
            settings=place.settings(request, "high", SECONDS),
            files=target.files,
            rules=target.rules(agent_files=place.defaults.agent_files),
            instructions=instructions(request.kind, adversarial=request.adversarial),
            lead="\n".join(filter(None, lead)),
        )
        is_advice = request.kind == "plan" or request.text is not None
        source: Source | None = None if is_advice else "review"
        return target, ReviewPlan(briefing, requests, source, request.again)

    async def review_all(
        self, run: Run, plan: ReviewPlan, result: ReviewResult, on_progress: Callable[[], None]
    ) -> None:
        """Ask, and keep `result` current, so that a job that ends early has something."""
        briefing, units = plan.briefing, packing.units(plan.requests)
        await self._ledger.follow_moves(briefing.files)

        async def cover(index: int) -> None:
            paths = {change.path for change in packing.changes_in(units[index][0])}
            run.note(f"reviewing part {index + 1} of {len(units)}")
            try:
                found = await self._review(run, plan, units[index], result)
            except (Failure, CodexdError) as failure:
                cause = answers.clean(str(failure), 300)
                result.unreviewed = [
                    Omission(o.file, cause) if o.file in paths else o for o in result.unreviewed
                ]
                raise
            result.unreviewed = [
                omission for omission in result.unreviewed if omission.file not in paths
            ]
            result.reviewed = sorted({*result.reviewed, *paths})
            ids = {finding.id for finding in found} - {""}
            result.findings = [
                finding for finding in result.findings if finding.id not in ids
            ] + found
            result.notes += [
                note
                for n in (*briefing.rules.notes, *briefing.files.notes)
                if (note := f"{n}.") not in result.notes
            ]
            on_progress()

        await for_each(range(len(units)), cover)

    async def _review(
        self, run: Run, plan: ReviewPlan, unit: Sequence[Sequence[Part]], result: ReviewResult
    ) -> list[Finding]:
        """The findings that are open in these files after their review."""
        briefing, asked = plan.briefing, run.requests
        report = await self._reporter.report(
            briefing, unit, plan.source or "review", run.progress, reuse=True, again=plan.again
        )
        note = "An earlier answer to the same review was used. Give --again to ask anew."
        if run.requests == asked and note not in result.notes:
            result.notes.append(note)

        def is_kept(path: str) -> bool:
            return plan.source is not None and not path.startswith("../")

        changes = [change for change in report.changes if is_kept(change.path)]
        kept = [finding for finding in report.findings if is_kept(finding.file)]
        others = [_without_id(finding) for finding in report.findings if not is_kept(finding.file)]
        if not (changes or kept):
            return others
        report = replace(report, changes=changes, covered=changes, findings=kept)
        recorded = await self._ledger.record(
            replace(report, mended_by=await self._mended_by(report))
        )
        if dismissed := sum(u.raised and u.view.status == "dismissed" for u in recorded.updates):
            result.notes.append(f"Left out: {count(dismissed, 'finding')} that had been dismissed.")
        return recorded.open + others

    async def _mended_by(self, report: Report) -> dict[str, list[FileChange]]:
        """A target may hold the fault as well as its fix, so the fix is what has changed since."""
        fixed = [self._ledger.tracked(id) for id in report.fixed if id in report.told]
        shown = {change.path for change in report.changes}
        since = {
            moment: await in_thread(_changes_since, self._snapshots, report.files, shown, *moment)
            for moment in {(finding.tree, finding.commit) for finding in fixed}
        }
        return {f.id: found for f in fixed if (found := since[f.tree, f.commit]) is not None}


@blocking
def _changes_since(
    snapshots: Snapshots, now: ProjectFiles, shown: set[str], tree: str, commit: str | None
) -> list[FileChange] | None:
    """If the snapshot is gone, its commit stands in. Returns None if that is gone too."""
    with suppress(GitError):
        if now.store.objects.git.objects([tree]):
            then = replace(now, tree=now.store.tree(tree))
        elif commit:
            then = files.of_commit(snapshots, now.scope, commit)
        else:
            return None
        changed = [change.path for change in now.tree.differences_from(then.tree)]
        # The fix is most likely in a file that the reviewer was shown.
        changed = sorted(changed, key=lambda path: path not in shown)[:_MAX_MENDING_FILES]
        old, new = then.texts(changed), now.texts(changed)
        return [FileChange(p, old.get(p, ""), new.get(p, ""), []) for p in old | new]
    return None


def _without_id(finding: Finding) -> Finding:
    """A finding that enters no ledger has no id."""
    finding.id, finding.source = "", "review"
    return finding


def instructions(kind: ReviewKind, *more: str, adversarial: bool = False) -> str:
    names = ["reviewer", f"kind-{kind}", *["adversarial"] * adversarial, *more]
    return "\n".join(map(prompts.text, names))


def threshold(given: str | None, default: Threshold) -> Threshold:
    try:
        return (
            default if given is None else "off" if given.lower() == "off" else parse_severity(given)
        )
    except ValueError as error:
        raise CodexdError(Code.INVALID_PARAMS, f"--fail-on: {error}, or off.") from None


def result_for(target: Target, requests: Sequence[Sequence[Part]]) -> ReviewResult:
    """Each file counts as unreviewed until its answer is in."""
    paths = dict.fromkeys(part.change.path for parts in requests for part in parts)
    waiting = [Omission(path, "the review ended before its turn") for path in paths]
    return ReviewResult(
        target=target.span.label,
        pinned=target.pinned,
        excluded=target.excluded,
        unreviewed=target.unreviewed + waiting,
        notes=target.notes,
    )


def conclude(result: ReviewResult, kind: ReviewKind, fail_on: Threshold) -> None:
    result.findings.sort(key=worst_first)
    result.fail_on = fail_on
    result.failing = any(reaches(found.severity, fail_on) for found in result.findings)
    good, bad = _VERDICTS[kind]
    if result.failing or any(reaches(found.severity, "med") for found in result.findings):
        result.verdict = bad
    elif result.unreviewed:
        result.verdict = "INCOMPLETE"
    else:
        result.verdict = good if result.reviewed or result.covered else "NOTHING_REVIEWED"
