"""A task handed to Codex, with the narrowest access that does the work."""

import os
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import anyio.lowlevel

from codexd import paths
from codexd.codex.caller import Caller
from codexd.codex.failures import Failure
from codexd.codex.request import Access, Progress, TurnRequest
from codexd.codex.service import Codex
from codexd.findings.ledger import Ledger
from codexd.jobs import commands, dispute, review
from codexd.jobs.confinement import Confinement
from codexd.jobs.runner import JobRecord, Run, Runner
from codexd.jobs.work.backup import Backup, shown
from codexd.jobs.work.service import Backups
from codexd.jobs.work.verdict import Verdicts
from codexd.jobs.workspace import Workspace
from codexd.masking import secrets
from codexd.offload import blocking, in_thread
from codexd.project import marker
from codexd.protocol.findings import Finding
from codexd.protocol.jobs import Mode, Start, StartFix, StartTask, TaskResult
from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.text import listing, printable
from codexd.review import answers, prompts
from codexd.review.rules import Rules
from codexd.review.tools import ReviewerTools
from codexd.scope import files
from codexd.scope.files import ProjectFiles, mask
from codexd.worktree import source
from codexd.worktree.snapshots import Snapshots

_TASK_SHOWN = 12_000
_IMAGES = (".png", ".jpg", ".jpeg", ".webp", ".gif")


class _Terms(NamedTuple):
    access: Access
    minutes: int


MODES: dict[Mode, _Terms] = {
    "ask": _Terms(Access("none"), 5),
    "rescue": _Terms(Access(), 20),
    "research": _Terms(Access("none", web_search=True), 20),
    "implement": _Terms(Access("write"), 10),
    "unattended": _Terms(Access("write", web_search=True), 60),
    "image": _Terms(Access("write", images=True), 10),
    "unsandboxed": _Terms(Access("everything", network=True, web_search=True), 60),
}


class Tasks:
    def __init__(
        self,
        runner: Runner,
        codex: Codex,
        snapshots: Snapshots,
        ledger: Ledger,
        backups: Backups,
        verdicts: Verdicts,
    ) -> None:
        self._runner, self._codex, self._snapshots = runner, codex, snapshots
        self._ledger, self._backups, self._verdicts = ledger, backups, verdicts

    async def fix(self, caller: Caller, place: Workspace, request: StartFix) -> JobRecord:
        """Start a fix, which is a task in a worktree whose prompt is the findings."""
        found = await in_thread(self._present_files, place)
        findings = await dispute.open_findings(self._ledger, found, request.ids)
        options = {name: getattr(request, name) for name in Start.__struct_fields__}
        prompt = "\n".join(map(dispute.fenced, findings))
        task = StartTask(prompt=prompt, mode="implement", worktree=True, **options)
        return await self.start(caller, place, task, findings)

    async def start(
        self, caller: Caller, place: Workspace, request: StartTask, to_fix: Sequence[Finding] = ()
    ) -> JobRecord:
        access, minutes = MODES[request.mode]
        _check(request, access, place)
        caller.binary()
        present_files = partial(self._present_files, place)
        at_start = await in_thread(present_files)
        problem = at_start.problem or await in_thread(at_start.scope.obstacle)
        if problem and (access.files != "everything" or request.worktree):
            raise CodexdError(Code.UNAVAILABLE, f"{problem}.")
        purpose = "fix" if to_fix else request.mode
        turn = TurnRequest(
            caller=caller,
            root=place.root,
            settings=place.settings(request, "xhigh", minutes * 60),
            prompt=await in_thread(_prompt, purpose, request, place, at_start),
            # Every mode gets the tools, since a thread may be resumed in one that has no shell.
            tools=ReviewerTools((lambda: at_start) if access.files == "none" else present_files),
            access=replace(access, network=access.network or request.network),
            keep=True,
            resume=_thread_of(self._runner, request.resume, place) if request.resume else None,
        )
        ids = [finding.id for finding in to_fix]
        result = TaskResult(
            mode=request.mode, thread=turn.resume, worktree=request.worktree, to_fix=ids
        )

        async def work(run: Run) -> None:
            run.note("starting")
            if not access.writes:
                reading = replace(turn.access, hidden=Confinement(place, result).in_place)
                await _run(self._codex, replace(turn, access=reading), run, result)
            elif request.worktree:
                await self._in_worktree(run, turn, place, request, result)
            else:
                await self._write(run, turn, place, at_start, result)
            if not (result.answer or result.files_changed):
                raise Failure("parse_failed", "Codex ended its turn without an answer.")

        seconds = turn.settings.timeout_ms / 1000
        seconds += review.SECONDS if request.worktree and not request.timeout else 0
        kind = "fix" if to_fix else "task"
        title = "; ".join(f"{f.id} {f.title}" for f in to_fix) or request.prompt
        return self._runner.start(
            kind, title, str(place.root), request.session, result, work, seconds
        )

    def _present_files(self, place: Workspace) -> ProjectFiles:
        return files.on_disk(self._snapshots, place.root, place.variables)

    async def _in_worktree(
        self, run: Run, turn: TurnRequest, place: Workspace, request: StartTask, result: TaskResult
    ) -> None:
        start = await in_thread(self._present_files, place)
        backup = await self._write(run, turn, place, start, result)
        if result.work:
            settings = place.settings(request, "high", review.SECONDS)
            asked = prompts.fence("task", answers.clean(request.prompt, _TASK_SHOWN))
            lead = f"The change was made for this:\n{asked}"
            await self._verdicts.review_work(
                run, turn.caller, settings, backup, start, result, lead
            )

    async def _write(
        self, run: Run, turn: TurnRequest, place: Workspace, start: ProjectFiles, result: TaskResult
    ) -> Backup:
        """Run a turn that writes, with a copy of all that it could overwrite."""
        backup = await in_thread(
            Backup.create,
            self._backups.home / run.job.id,
            start,
            dict(place.variables),
            turn.caller.env.get("TMPDIR", ""),
            copy=result.worktree,
        )

        async def begin() -> None:
            if start.problem:
                result.notes = [f"This cannot be undone: {start.problem}."]
            elif too_large := await in_thread(backup.begin):
                run.note(f"too large to copy for undo: {listing(list(map(shown, too_large)), 5)}")

        access = turn.access
        if access.files == "everything":
            result.notes = ["What it changed outside the project's files, or in .git, stays."]
        async with self._backups.recording(backup, result):
            if result.worktree:
                run.note("copying the project")
            turn = await in_thread(Confinement(place, result).for_writing, turn, backup)
            progress = await _run(self._codex, turn, run, result, begin)
            if access.images:
                await in_thread(_fetch_images, progress.images, backup, run.job.id)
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
    is_confined = MODES[request.mode].access.files in ("read", "write")
    here = os.path.relpath(place.folder / "file", place.root)
    try:
        method = place.read_named(request.method) if request.method else ""
    except source.NotText as reason:
        raise CodexdError(
            Code.INVALID_PARAMS, f"{request.method} cannot be sent: {reason}."
        ) from None
    blocks = [
        *(("tried", text) for text in request.tried),
        *(("ruled-out", text) for text in request.ruled_out),
        ("repro", request.repro),
        ("method", method),
    ]
    return "\n\n".join(
        filter(
            None,
            [
                prompts.text(f"task-{purpose}"),
                prompts.text("task-shell") if is_confined and not request.worktree else "",
                prompts.text("task-worktree") if request.worktree else "",
                "" if request.resume else rules.text([here]),
                *(prompts.fence(tag, mask(text)) for tag, text in blocks if text),
                mask(request.prompt),
            ],
        )
    )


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
