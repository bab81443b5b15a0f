"""A review on request: of uncommitted work, a branch, commits or files."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from msgspec.structs import replace as replace_fields

from codexd.changes.change import FileChange
from codexd.codex.caller import Caller
from codexd.codex.failures import Failure
from codexd.findings.ledger import Ledger, files_then
from codexd.findings.report import Report
from codexd.jobs import choosing, revisions
from codexd.jobs import target as targets
from codexd.jobs.runner import JobRecord, Run, Runner
from codexd.jobs.target import Target
from codexd.jobs.workspace import Workspace
from codexd.offload import blocking, in_thread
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
from codexd.scope.files import ProjectFiles
from codexd.store.texts import Texts
from codexd.worktree.git import GitError
from codexd.worktree.snapshots import Snapshots

SECONDS = 20 * 60
_MAX_FIXING_FILES = 200
_SETTLED_AT_ONCE = 20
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


@dataclass
class Reviews:
    _runner: Runner
    _snapshots: Snapshots
    _texts: Texts
    _reporter: Reporter
    _ledger: Ledger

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
        changes = packing.changes_in([part for parts in plan.requests for part in parts])
        plan = replace(plan, briefing=replace(plan.briefing, changes=changes))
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
        recorded = await self._ledger.entries.record(
            replace(report, fixed_by=await self._fixed_by(report))
        )
        if dismissed := sum(u.raised and u.view.status == "dismissed" for u in recorded):
            result.notes.append(f"Left out: {count(dismissed, 'finding')} that had been dismissed.")
        return [update.view for update in recorded if update.view.status == "open"] + others

    async def settle(
        self,
        run: Run,
        briefing: Briefing,
        findings: Sequence[Finding],
        relied_on: Mapping[str, Sequence[str]],
    ) -> None:
        """Put findings to a reviewer, who says of each whether it still holds."""
        briefing, found = replace(briefing, lead=prompts.text("settle")), briefing.files
        hidden = await in_thread(found.scope.withheld, [finding.file for finding in findings])
        findings = [finding for finding in findings if finding.file not in hidden]

        async def ask(start: int) -> None:
            some = findings[start : start + _SETTLED_AT_ONCE]
            run.note(f"asking whether {count(len(some), 'finding')} can be closed")
            parts = await in_thread(packing.around, found, some)
            others = await self._ledger.entries.to_tell(found, packing.changes_in(parts))
            known = [replace_fields(finding, stale=True) for finding in some]
            known += [finding for finding in others if finding.status == "dismissed"]
            report = await self._reporter.report(
                briefing, [parts], "check", run.progress, known=known
            )
            report = replace(report, fixed_by=await self._fixed_by(report), rests_on=relied_on)
            await self._ledger.entries.record(replace(report, changes=[], covered=[]))

        await for_each(range(0, len(findings), _SETTLED_AT_ONCE), ask)

    async def _fixed_by(self, report: Report) -> dict[str, list[FileChange]]:
        """Find what has changed since each fixed finding was raised. A target may hold both."""
        fixed = [self._ledger.tables.tracked(id) for id in report.fixed if id in report.told]
        shown = {change.path for change in report.changes}
        since = {
            moment: await in_thread(_changes_since, report.files, shown, *moment)
            for moment in {(finding.tree, finding.commit) for finding in fixed}
        }
        return {f.id: found for f in fixed if (found := since[f.tree, f.commit]) is not None}


@blocking
def _changes_since(
    now: ProjectFiles, shown: set[str], tree: str, commit: str | None
) -> list[FileChange] | None:
    """Compare the files with an earlier snapshot. Returns None if that is gone."""
    with suppress(GitError):
        if not (then := files_then(now, tree, commit)):
            return None
        changed = [change.path for change in now.tree.differences_from(then.tree)]
        # The fix is most likely in a file that the reviewer was shown.
        changed = sorted(changed, key=lambda path: path not in shown)[:_MAX_FIXING_FILES]
        old, new = then.texts(changed), now.texts(changed)
        return [FileChange(p, old.get(p, ""), new.get(p, ""), []) for p in old | new]
    return None


def _without_id(finding: Finding) -> Finding:
    """Strip a finding that enters no ledger of its id."""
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
    """Begin a result, in which each file is unreviewed until its answer is in."""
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
    # An agent's own word ends its reminders, but does not settle a serious finding.
    held = [found for found in result.dismissed_by_agent if reaches(found.severity, "high")]
    result.failing = any(reaches(found.severity, fail_on) for found in result.findings + held)
    good, bad = _VERDICTS[kind]
    if result.failing or any(reaches(found.severity, "med") for found in result.findings + held):
        result.verdict = bad
    elif result.unreviewed or result.unconfirmed:
        result.verdict = "INCOMPLETE"
    else:
        result.verdict = good if result.reviewed or result.covered else "NOTHING_REVIEWED"
