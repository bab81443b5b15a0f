"""The review of a worktree's work. The ledger hears of it only once the work is applied."""

import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import anyio

from codexd.changes import selection
from codexd.findings.report import Report
from codexd.jobs import review
from codexd.jobs.context import Context, Services
from codexd.jobs.revisions import Span
from codexd.jobs.runner import Run
from codexd.jobs.target import Target
from codexd.jobs.work.backup import Backup, HeldReview, shown
from codexd.jobs.work.describing import text_bytes
from codexd.jobs.work.inventory import Step
from codexd.offload import blocking, in_thread
from codexd.protocol.jobs import TaskResult
from codexd.review import memory
from codexd.review.packing import Part
from codexd.scope import files
from codexd.scope.files import ProjectFiles
from codexd.store import CannotWrite
from codexd.worktree import objects, source
from codexd.worktree.reasons import Reason
from codexd.worktree.snapshots import UNNAMED
from codexd.worktree.tree import EXECUTABLE, FOLDER


async def review_work(
    context: Context, run: Run, backup: Backup, start: ProjectFiles, result: TaskResult, lead: str
) -> None:
    """Review what the job wrote. `start` has the files that the worktree was made from."""
    target = await in_thread(_target, backup, start)
    requests = await in_thread(review.prepare, context, target.raw)
    verdict = result.review = review.result_for(target, "med")
    briefing = review.brief(context, target, review.instructions("code"), by_base=True)
    briefing, saving = replace(briefing, lead=lead), anyio.Lock()

    async def ask(unit: Sequence[Sequence[Part]]) -> None:
        report = await context.reporter.report(briefing, unit, "review", run.progress)
        foreseen = await context.ledger.entries.preview(report)
        paths = [change.path for change in report.changes]
        held = HeldReview(paths, list(report.findings), list(report.fixed), list(report.told))
        async with saving:
            backup.record.reviews.append(held)
            await in_thread(backup.save)
        for update in foreseen:
            found, id = update.view, update.finding.id
            if found.status == "fixed":
                result.fixed.append(id)
            elif found.status == "open" and (update.brought_in or id in result.to_fix):
                found.id = id
                verdict.findings.append(found)

    try:
        await review.cover(run, requests, verdict, ask)
    finally:
        review.conclude(verdict)
        if not verdict.unreviewed and set(result.to_fix) - set(result.fixed):
            verdict.verdict, verdict.failing = "NEEDS_CHANGES", True


async def enter_in_ledger(services: Services, backup: Backup) -> None:
    """Record the held reviews, once.

    The ledger goes by the code, so it follows an `undo` and a second `apply` by itself.
    """
    if backup.record.reviews:
        for report in await in_thread(_reports, services, backup):
            await services.ledger.entries.record(report)
        backup.record.reviews = []
        await in_thread(backup.save)


async def spare_review(services: Services, backup: Backup, steps: Sequence[Step]) -> None:
    """Mark these changes as reviewed, since an agent that runs `apply` or `undo` wrote none."""
    with suppress(*CannotWrite):  # They are then reviewed.
        for step in steps:
            if key := await in_thread(_key, backup, step):
                services.paid.put(memory.PaidReview(key))


@blocking
def _reports(services: Services, backup: Backup) -> list[Report]:
    now = files.on_disk(services.snapshots, backup.root, backup.record.variables)
    target = _target(backup, now)
    for change in target.raw:  # Coverage refers to them.
        services.texts.put(change.before)
        services.texts.put(change.after)
    reports = []
    for held in backup.record.reviews:
        changes = [change.shown() for change in target.raw if change.path in held.paths]
        read = Report(files=target.files, changes=changes, source="review", covered=changes)
        reports.append(replace(read, findings=held.findings, fixed=held.fixed, told=held.told))
    return reports


@blocking
def _key(backup: Backup, step: Step) -> str | None:
    try:
        sides = [text_bytes(side, backup.blobs) or b"" for side in (step.old, step.new)]
        before, after = (source.digest(source.decode(step.path, data)) for data in sides)
    except source.NotText:
        return None
    return memory.key_of_job(backup.root, shown(step.path), before, after)


@blocking
def _target(backup: Backup, around: ProjectFiles) -> Target:
    """Express the work as a change to the project, so that the project's scope applies."""
    steps = [step for step in backup.record.steps if step.ids]
    reasons = selection.left_out(around.scope, (shown(step.path) for step in steps), around.head)
    left_out: dict[str, Reason] = {}
    for step in steps:
        path = shown(step.path)
        try:
            if reason := reasons.get(path):
                raise source.NotText(reason)
            if path != step.path:
                raise source.NotText(UNNAMED)
            if text_bytes(step.new, backup.blobs) is None:
                text_bytes(step.old, backup.blobs)
        except source.NotText as why:
            left_out[path] = why.reason

    def layout(side: int) -> Iterator[bytes]:
        yield objects.put(FOLDER, around.tree.id, "")
        # A folder comes before its files, and so is not removed after they were put.
        for step in steps:
            if shown(step.path) not in left_out:
                entry, data = (step.old, step.new)[side], None
                with suppress(source.NotText):  # It was no text before, and so is read whole.
                    data = text_bytes(entry, backup.blobs)
                if entry and data is not None:
                    mode = EXECUTABLE if entry.mode & stat.S_IXUSR else "100644"
                    yield objects.put_data(mode, data, step.path)
                else:
                    yield objects.remove(step.path)

    store = around.store
    with store.lock:
        old, new = (store.tree(store.objects.add_tree(layout(side))) for side in (0, 1))
    span = Span("the worktree's work", None, None)
    target = Target(replace(around, tree=new), replace(around, tree=old), span=span)
    target.read(new.differences_from(old), left_out)
    return target
