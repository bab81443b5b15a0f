"""A task handed to Codex, with the narrowest access that does the work."""

import os
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import anyio.lowlevel

from codexd import paths
from codexd.codex.failures import Failure
from codexd.codex.request import Access, Progress, TurnRequest
from codexd.codex.service import Codex
from codexd.jobs import commands, dispute, review
from codexd.jobs.confinement import Confinement
from codexd.jobs.context import Context
from codexd.jobs.runner import JobRecord, Run, Runner
from codexd.jobs.work import verdict
from codexd.jobs.work.backup import Backup, names
from codexd.jobs.work.describing import describe
from codexd.jobs.workspace import Workspace
from codexd.masking import secrets
from codexd.offload import blocking, in_thread
from codexd.project import marker
from codexd.protocol.findings import Finding
from codexd.protocol.jobs import Mode, StartFix, StartTask, TaskResult
from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.text import printable
from codexd.review import answers, prompts
from codexd.review.rules import Rules
from codexd.review.tools import ReviewerTools
from codexd.scope import files
from codexd.scope.files import ProjectFiles, mask
from codexd.worktree import source

_TASK_SHOWN = 12_000
_IMAGES = (".png", ".jpg", ".jpeg", ".webp", ".gif")


# Each mode's access, and the minutes that it has.
MODES: dict[Mode, tuple[Access, int]] = {
    "ask": (Access("none"), 5),
    "rescue": (Access(), 20),
    "research": (Access("none", web_search=True), 20),
    "implement": (Access("write"), 10),
    "unattended": (Access("write", web_search=True), 60),
    "image": (Access("write", images=True), 10),
    "unsandboxed": (Access("everything", network=True, web_search=True), 60),
}


async def fix(context: Context, request: StartFix) -> JobRecord:
    """Start a fix, which is a task in a worktree whose prompt is the findings."""
    found = await context.present_files()
    findings = await dispute.open_findings(context.ledger, found, request.ids)
    prompt = "\n".join(map(dispute.fenced, findings))
    task = StartTask(cwd=request.cwd, prompt=prompt, mode="implement", worktree=True)
    return await start(context, task, findings, found)


async def start(
    context: Context,
    request: StartTask,
    to_fix: Sequence[Finding] = (),
    found: ProjectFiles | None = None,
) -> JobRecord:
    (access, minutes), place = MODES[request.mode], context.place
    _check(request, access, place)
    context.caller.binary()
    found = found or await context.present_files()
    problem = found.problem or await in_thread(found.scope.obstacle)
    if problem and (access.files != "everything" or request.worktree):
        raise CodexdError(Code.UNAVAILABLE, f"{problem}.")
    on_disk = partial(files.on_disk, context.snapshots, place.root, place.variables)
    turn = TurnRequest(
        caller=context.caller,
        root=place.root,
        settings=context.settings("xhigh", minutes * 60),
        prompt=await in_thread(_prompt, "fix" if to_fix else request.mode, request, place, found),
        # Every mode gets the tools, since a thread may be resumed in one that has no shell.
        tools=ReviewerTools((lambda: found) if access.files == "none" else on_disk),
        access=replace(access, network=access.network or request.network),
        keep=True,
        resume=_thread_of(context.runner, request.resume, place) if request.resume else None,
    )
    ids = [finding.id for finding in to_fix]
    result = TaskResult(
        mode=request.mode, thread=turn.resume, worktree=request.worktree, to_fix=ids
    )

    async def work(run: Run) -> None:
        run.note("starting")
        if not access.writes:
            reading = replace(turn.access, hidden=Confinement(place, result).in_place)
            await _run(context.codex, replace(turn, access=reading), run, result)
        else:
            backup = await _write(context, turn, run, result, found)
            if request.worktree and result.work:
                asked = prompts.fence("task", answers.clean(request.prompt, _TASK_SHOWN))
                lead = f"The change was made for this:\n{asked}"
                await verdict.review_work(context, run, backup, found, result, lead)
        if not (result.answer or result.files_changed):
            raise Failure("parse_failed", "Codex ended its turn without an answer.")

    title = "; ".join(f"{f.id} {f.title}" for f in to_fix) or request.prompt
    seconds = minutes * 60 + review.SECONDS * request.worktree
    return context.start("fix" if to_fix else "task", title, result, work, seconds)


async def _write(
    context: Context, turn: TurnRequest, run: Run, result: TaskResult, found: ProjectFiles
) -> Backup:
    """Run a turn that writes, and record what it wrote, however it ends."""
    folder, tmp = paths.backups() / run.job.id, turn.caller.env.get("TMPDIR", "")
    variables, access = dict(context.place.variables), turn.access
    backup = await in_thread(Backup.create, folder, found, variables, tmp, copy=result.worktree)

    async def begin() -> None:
        if found.problem:
            result.notes = [f"This cannot be undone: {found.problem}."]
        elif too_large := await in_thread(backup.begin):
            run.note(f"too large to copy for undo: {names(too_large, 5)}")

    if access.files == "everything":
        result.notes = ["What it changed outside the project's files, or in .git, stays."]
    try:
        with backup.heartbeat():
            if result.worktree:
                run.note("copying the project")
            turn = await in_thread(Confinement(context.place, result).for_writing, turn, backup)
            progress = await _run(context.codex, turn, run, result, begin)
            if access.images:
                await in_thread(_fetch_images, progress.images, backup, run.job.id)
    finally:
        with anyio.CancelScope(shield=True):
            await in_thread(backup.finish)
            await in_thread(describe, backup, result)
    if access.images and not any(f.lower().endswith(_IMAGES) for f in result.files_changed):
        raise Failure("error", "No image was made. Your Codex may not offer the image tool.")
    return backup


def _check(request: StartTask, access: Access, place: Workspace) -> None:
    mistakes = {
        f"{place.root} holds your whole home folder. Run this in a project.": (
            access.files != "everything" and marker.holds_home(place.root)
        ),
        "The prompt is empty.": not request.prompt.strip(),
        f"--network is for modes that write, and {request.mode} does not.": (
            request.network and not access.writes
        ),
        "--tried, --repro and --ruled-out go with --mode rescue.": (
            request.mode != "rescue" and (request.tried or request.repro or request.ruled_out)
        ),
        "--method goes with a mode that writes.": request.method and not access.writes,
        "--worktree goes with a mode that writes, such as --mode implement.": (
            request.worktree and not access.writes
        ),
        "A thread stays in its folder, so --resume does not go with --worktree.": (
            request.worktree and request.resume
        ),
    }
    for message, made in mistakes.items():
        if made:
            raise CodexdError(Code.INVALID_PARAMS, message)
    if access.files == "everything" and not place.defaults.allow_unsandboxed:
        message = f"This mode needs `allowUnsandboxed = true` in {paths.config()}."
        raise CodexdError(Code.UNAVAILABLE, message)


def _thread_of(runner: Runner, id: str, place: Workspace) -> str:
    earlier = runner.get(id)
    if not (isinstance(earlier.result, TaskResult) and (thread := earlier.result.thread)):
        raise CodexdError(Code.INVALID_PARAMS, f"{id} is not a task with a thread to resume.")
    if earlier.result.worktree:
        message = f"{id} ran in a worktree, which is gone. Apply its work, and start a new task."
        raise CodexdError(Code.INVALID_PARAMS, message)
    if earlier.project != str(place.root):
        raise CodexdError(Code.INVALID_PARAMS, f"{id} ran in {earlier.project}. Resume it there.")
    for job in runner.running():
        if isinstance(job.result, TaskResult) and job.result.thread == thread:
            raise CodexdError(Code.CONFLICT, f"{job.id} is still using that thread. Wait for it.")
    return thread


@blocking
def _prompt(purpose: str, request: StartTask, place: Workspace, found: ProjectFiles) -> str:
    rules = Rules(found, agent_files=place.defaults.agent_files)
    is_confined = MODES[request.mode][0].files in ("read", "write")
    here = os.path.relpath(place.folder / "file", place.root)
    try:
        method = place.read_named(request.method) if request.method else ""
    except source.NotText as reason:
        message = f"{request.method} cannot be sent: {reason}."
        raise CodexdError(Code.INVALID_PARAMS, message) from None
    blocks = [
        *(("tried", text) for text in request.tried),
        *(("ruled-out", text) for text in request.ruled_out),
        ("repro", request.repro),
        ("method", method),
    ]
    pieces = [
        prompts.text(f"task-{purpose}"),
        prompts.text("task-worktree") if request.worktree else "",
        prompts.text("task-shell") if is_confined and not request.worktree else "",
        "" if request.resume else rules.text([here]),
        *(prompts.fence(tag, mask(text)) for tag, text in blocks if text),
        mask(request.prompt),
    ]
    return "\n\n".join(filter(None, pieces))


async def _run(
    codex: Codex,
    turn: TurnRequest,
    run: Run,
    result: TaskResult,
    begin: Callable[[], Awaitable[None]] = anyio.lowlevel.checkpoint,
) -> Progress:
    def update_result() -> None:
        result.answer = _cleaned("\n\n".join(filter(None, progress.said)))
        result.thread, result.declined = progress.thread or result.thread, progress.declined

    progress: Progress = run.progress(update_result)
    progress.on_slot = begin
    try:
        answer = await codex.run(turn, progress)
    finally:
        update_result()
        result.commands = commands.listed(progress.commands.values())
    result.answer = _cleaned(answer)
    return progress


def _cleaned(text: str) -> str:
    return printable(secrets.mask(text)).strip()


@blocking
def _fetch_images(images: Sequence[Path], backup: Backup, job: str) -> None:
    """Copy in the images that the model left in Codex's home, if it saved none itself."""
    if not any(path.lower().endswith(_IMAGES) for path in backup.written_so_far()):
        for number, image in enumerate(images, 1):
            with (backup.job_root / f"{job}-{number}{image.suffix}").open("xb") as copy:
                copy.write(image.read_bytes())
