"""A review on request: of uncommitted work, a branch, commits or files."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from msgspec.structs import replace as replace_fields

from codexd.changes import traits
from codexd.changes.change import FileChange, RawChange
from codexd.codex.failures import Failure
from codexd.findings.ledger import files_then
from codexd.findings.recording import Update
from codexd.findings.report import Report
from codexd.jobs import choosing, revisions
from codexd.jobs import target as targets
from codexd.jobs.context import Context, Services
from codexd.jobs.runner import JobRecord, Run
from codexd.jobs.target import Target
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
from codexd.review.rules import Rules
from codexd.scope.files import ProjectFiles
from codexd.worktree.git import GitError

SECONDS = 20 * 60
_MAX_FIXING_FILES = 200
_SETTLED_AT_ONCE = 20
_REUSED = "An earlier answer to the same review was used. Give --again to ask anew."
_VERDICTS = {
    "code": ("SAFE", "NEEDS_CHANGES"),
    "plan": ("PLAN_APPROVED", "REVISE_PLAN"),
    "doc": ("APPROVED", "REVISE"),
}


async def start(context: Context, request: StartReview) -> JobRecord:
    fail_on = threshold(request.fail_on, "off" if request.kind == "plan" else "med")
    context.caller.binary()
    target = await in_thread(choosing.choose, context.snapshots, context.place, request)
    requests = await in_thread(prepare, context, target.raw)
    lead = await in_thread(_lead, target, request.focus)
    result = result_for(target, fail_on)
    conclude(result, request.kind)
    briefing = brief(context, target, instructions(request.kind, adversarial=request.adversarial))
    source: Source | None = None if request.kind == "plan" or request.text else "review"
    reviewing = Reviewing(context, briefing, result, source, request.kind, request.again)
    work = partial(reviewing.read, requests=requests, lead=lead)
    return context.start("review", target.span.label, result, work, SECONDS)


@blocking
def _lead(target: Target, focus: str) -> str:
    commits = revisions.messages(target.files.scope.git, target.span)
    focus = answers.clean(focus, 500_000)
    lead = [
        commits and prompts.fence("commits", commits),
        focus and f"The user asks you to focus on this: {focus}",
    ]
    return "\n".join(filter(None, lead))


def brief(
    context: Context, target: Target, instructions: str, *, by_base: bool = False
) -> Briefing:
    """Brief the reviewer. Commits are judged by their base's rules, which they cannot rewrite."""
    settings = context.settings("high", SECONDS)
    by_base = by_base or bool(target.span.new)
    files, changed = (target.base, target.paths) if by_base else (target.files, [])
    return Briefing(
        caller=context.caller,
        settings=settings,
        files=target.files,
        rules=Rules(files, agent_files=settings.agent_files, changed=changed),
        instructions=instructions,
    )


async def cover(
    run: Run,
    requests: Sequence[Sequence[Part]],
    result: ReviewResult,
    ask: Callable[[Sequence[Sequence[Part]]], Awaitable[None]],
    kind: ReviewKind = "code",
) -> None:
    """Ask about each unit, and keep `result` current, in case the job ends early."""
    units = packing.units(requests)

    async def cover_one(index: int) -> None:
        paths = {change.path for change in packing.changes_in(units[index][0])}
        run.note(f"reviewing part {index + 1} of {len(units)}")
        try:
            await ask(units[index])
        except (Failure, CodexdError) as failure:
            cause = answers.clean(str(failure), 300)
            result.unreviewed = [
                Omission(o.file, cause) if o.file in paths else o for o in result.unreviewed
            ]
            raise
        result.unreviewed = [o for o in result.unreviewed if o.file not in paths]
        result.reviewed = sorted({*result.reviewed, *paths})
        conclude(result, kind)

    await for_each(range(len(units)), cover_one)


@dataclass
class Reviewing:
    """Reviews whose answers enter the ledger. With no `source`, as for a plan, they are advice."""

    _services: Services
    _briefing: Briefing
    _result: ReviewResult
    _source: Source | None
    _kind: ReviewKind = "code"
    _again: bool = False

    async def read(self, run: Run, requests: Sequence[Sequence[Part]], lead: str) -> None:
        """Review the requests, and add what is open in their files to the result."""
        changes = packing.changes_in([part for parts in requests for part in parts])
        briefing, result = replace(self._briefing, changes=changes, lead=lead), self._result
        await self._services.ledger.follow_moves(briefing.files)

        async def ask(unit: Sequence[Sequence[Part]]) -> None:
            asked, source = run.requests, self._source or "review"
            report = await self._services.reporter.report(
                briefing, unit, source, run.progress, reuse=True, again=self._again
            )
            if run.requests == asked:
                add_notes(result, [_REUSED])
            found = await self._enter(report)
            ids = {finding.id for finding in found} - {""}
            result.findings = [f for f in result.findings if f.id not in ids] + found
            add_notes(result, (f"{n}." for n in (*briefing.rules.notes, *briefing.files.notes)))

        await cover(run, requests, result, ask, self._kind)

    async def _enter(self, report: Report) -> list[Finding]:
        """Record a report, and return the findings that are then open in its files."""

        def is_kept(path: str) -> bool:
            return self._source is not None and not path.startswith("../")

        changes = [change for change in report.changes if is_kept(change.path)]
        kept = [finding for finding in report.findings if is_kept(finding.file)]
        others = [finding for finding in report.findings if not is_kept(finding.file)]
        for finding in others:
            finding.id, finding.source = "", "review"
        if not (changes or kept):
            return others
        report = replace(report, changes=changes, covered=changes, findings=kept)
        recorded = await self._services.ledger.entries.record(await self._with_fixes(report))
        self._note_closed(recorded)
        return [update.view for update in recorded if update.view.status == "open"] + others

    def _note_closed(self, recorded: Sequence[Update]) -> None:
        """Say what a review fixed and what it left out, and keep an agent's dismissals in view."""
        result, views = self._result, [update.view for update in recorded]
        fixed = (view for view in views if view.status == "fixed")
        add_notes(result, (f"Confirmed as fixed: {view.title} ({view.id})." for view in fixed))
        by_agent = {view.id: view for view in views if view.dismissed_by == "agent"}
        result.dismissed_by_agent = [
            *({f.id: f for f in result.dismissed_by_agent} | by_agent).values()
        ]
        raised = (u.view for u in recorded if u.raised and u.view.id not in by_agent)
        if dismissed := sum(view.status == "dismissed" for view in raised):
            result.notes.append(f"Left out: {count(dismissed, 'finding')} that had been dismissed.")

    async def settle(
        self, run: Run, findings: Sequence[Finding], relied_on: Mapping[str, Sequence[str]]
    ) -> None:
        """Put findings to a reviewer, who says of each whether it still holds."""
        briefing, found = replace(self._briefing, lead=prompts.text("settle")), self._briefing.files
        hidden = await in_thread(found.scope.withheld, [finding.file for finding in findings])
        findings = [finding for finding in findings if finding.file not in hidden]

        async def ask(start: int) -> None:
            some = findings[start : start + _SETTLED_AT_ONCE]
            run.note(f"asking whether {count(len(some), 'finding')} can be closed")
            parts = await in_thread(packing.around, found, some)
            others = await self._services.ledger.entries.to_tell(found, packing.changes_in(parts))
            known = [replace_fields(finding, stale=True) for finding in some]
            known += [finding for finding in others if finding.status == "dismissed"]
            report = await self._services.reporter.report(
                briefing, [parts], "check", run.progress, known=known
            )
            report = replace(await self._with_fixes(report), changes=[], covered=[])
            report = replace(report, rests_on=relied_on)
            self._note_closed(await self._services.ledger.entries.record(report))

        await for_each(range(0, len(findings), _SETTLED_AT_ONCE), ask)

    async def _with_fixes(self, report: Report) -> Report:
        """Add what has changed since each fixed finding was raised. A target may hold both."""
        tracked, shown = self._services.ledger.tables.tracked, {c.path for c in report.changes}
        fixed = [tracked(id) for id in report.fixed if id in report.told]
        since = {
            moment: await in_thread(_changes_since, report.files, shown, *moment)
            for moment in {(finding.tree, finding.commit) for finding in fixed}
        }
        fixes = {f.id: found for f in fixed if (found := since[f.tree, f.commit]) is not None}
        return replace(report, fixed_by=fixes)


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
        of_traits = [path + traits.SUFFIX for path in changed]
        old, new = (traits.with_texts(side, changed + of_traits) for side in (then, now))
        # Where a text has come or gone, its lines are evidence enough.
        paths = changed + [p + traits.SUFFIX for p in changed if (p in old) == (p in new)]
        texts = ((path, old.get(path, ""), new.get(path, "")) for path in paths)
        return [
            FileChange(path, before, after, []) for path, before, after in texts if before != after
        ]
    return None


@blocking
def prepare(context: Context, changes: Sequence[RawChange]) -> list[list[Part]]:
    return targets.prepare(changes, context.texts, context.place.defaults.max_file_bytes)


def instructions(kind: ReviewKind, *more: str, adversarial: bool = False) -> str:
    names = ["reviewer", f"kind-{kind}", *["adversarial"] * adversarial, *more]
    return "\n".join(map(prompts.text, names))


def threshold(given: str | None, default: Threshold) -> Threshold:
    if given is None:
        return default
    try:
        return "off" if given.lower() == "off" else parse_severity(given)
    except ValueError as error:
        raise CodexdError(Code.INVALID_PARAMS, f"--fail-on: {error}, or off.") from None


def result_for(target: Target, fail_on: Threshold) -> ReviewResult:
    """Begin a result, in which each file is unreviewed until its answer is in."""
    waiting = [Omission(c.path, "the review ended before its turn") for c in target.raw]
    return ReviewResult(
        target=target.span.label,
        pinned=target.pinned,
        fail_on=fail_on,
        excluded=target.excluded,
        unreviewed=target.unreviewed + waiting,
        notes=target.notes,
    )


def add_notes(result: ReviewResult, notes: Iterable[str]) -> None:
    result.notes = list(dict.fromkeys([*result.notes, *notes]))


def conclude(result: ReviewResult, kind: ReviewKind = "code") -> None:
    """Set the verdict from the findings and from what is unreviewed."""
    result.findings.sort(key=worst_first)
    # An agent's own word ends its reminders, but does not settle a serious finding.
    held = [found for found in result.dismissed_by_agent if reaches(found.severity, "high")]
    severities = {found.severity for found in result.findings + held}
    result.failing = any(reaches(severity, result.fail_on) for severity in severities)
    good, bad = _VERDICTS[kind]
    if result.failing or any(reaches(severity, "med") for severity in severities):
        result.verdict = bad
    elif result.unreviewed or result.unconfirmed:
        result.verdict = "INCOMPLETE"
    else:
        result.verdict = good if result.reviewed or result.covered else "NOTHING_REVIEWED"
