"""A task handed to Codex, with the narrowest access that does the work."""

import difflib
import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import anyio

from codexd import paths
from codexd.codex.caller import Caller
from codexd.codex.failures import Failure
from codexd.codex.request import Access, Progress, TurnRequest
from codexd.codex.service import Codex
from codexd.jobs.runner import JobRecord, Run, Runner
from codexd.jobs.workspace import Workspace
from codexd.offload import blocking, heavy, in_thread
from codexd.project import files, marker, secrets
from codexd.project.files import ProjectFiles, mask
from codexd.protocol.jobs import Mode, StartTask, TaskResult
from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.text import printable, shorten
from codexd.review import masked, prompts
from codexd.review.rules import Rules
from codexd.review.tools import ReviewerTools
from codexd.store import Store
from codexd.worktree import source, stamps
from codexd.worktree.snapshots import Snapshots
from codexd.worktree.tree import differences

_MAX_DIFF = 1_000_000
_FILES_AT_ONCE = 50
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
    def __init__(self, store: Store, runner: Runner, codex: Codex, snapshots: Snapshots) -> None:
        self._store, self._runner, self._codex, self._snapshots = store, runner, codex, snapshots

    async def start(self, caller: Caller, place: Workspace, request: StartTask) -> JobRecord:
        access, minutes = MODES[request.mode]
        _check(request, access, place)
        caller.binary()

        def present_files() -> ProjectFiles:
            return files.on_disk(self._snapshots, place.root, place.variables)

        at_start = await in_thread(present_files)
        if at_start.problem and access.files != "everything":
            raise CodexdError(Code.UNAVAILABLE, f"{at_start.problem}.")
        hidden = await masked.under(self._store, place.root)
        turn = TurnRequest(
            caller=caller,
            root=place.root,
            settings=place.settings(request, "xhigh", minutes * 60),
            prompt=await in_thread(
                _prompt, request, place, at_start, has_shell=access.files != "none"
            ),
            # A thread gets its tools only when it starts, and may be resumed in a mode with no
            # shell.
            tools=ReviewerTools((lambda: at_start) if access.files == "none" else present_files),
            access=replace(access, network=access.network or request.network, hidden=hidden),
            keep=True,
            resume=_thread_of(self._runner, request.resume, place) if request.resume else None,
        )
        result = TaskResult(mode=request.mode, thread=turn.resume)

        async def work(run: Run) -> None:
            folder = caller.env.get("TMPDIR", "")
            scratch = tempfile.mkdtemp("", "codexd-", folder if os.path.isdir(folder) else None)
            try:
                given = replace(
                    turn, access=replace(turn.access, scratch=os.path.realpath(scratch))
                )
                await _run(self._codex, given, run, result, present_files)
            finally:
                with anyio.CancelScope(shield=True):
                    await in_thread(shutil.rmtree, scratch, ignore_errors=True)

        seconds = turn.settings.timeout_ms / 1000
        return self._runner.start(
            "task", request.prompt, str(place.root), request.session, result, work, seconds
        )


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
    }
    for message, made in mistakes.items():
        if made:
            raise CodexdError(Code.INVALID_PARAMS, message)
    if access.files == "everything" and not place.defaults.allow_unsandboxed:
        message = f"This mode needs `allowUnsandboxed = true` in {paths.config()}."
        raise CodexdError(Code.UNAVAILABLE, message)


def _thread_of(runner: Runner, id: str, place: Workspace) -> str:
    earlier = runner.get(id)
    thread = earlier.result.thread if isinstance(earlier.result, TaskResult) else None
    if not thread:
        raise CodexdError(Code.INVALID_PARAMS, f"{id} is not a task with a thread to resume.")
    if earlier.project != str(place.root):
        raise CodexdError(Code.INVALID_PARAMS, f"{id} ran in {earlier.project}. Resume it there.")
    for job in runner.running():
        if isinstance(job.result, TaskResult) and job.result.thread == thread:
            raise CodexdError(Code.CONFLICT, f"{job.id} is still using that thread. Wait for it.")
    return thread


@blocking
def _prompt(request: StartTask, place: Workspace, found: ProjectFiles, *, has_shell: bool) -> str:
    # With a shell, Codex reads the agent files for itself.
    rules = Rules(found, agent_files=place.defaults.agent_files and not has_shell)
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
                prompts.text(f"task-{request.mode}"),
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
    present_files: Callable[[], ProjectFiles],
) -> None:
    def take_stock() -> None:
        result.answer = _shown("\n\n".join(filter(None, progress.said)))
        result.thread, result.declined = progress.thread or result.thread, progress.declined

    progress: Progress = run.progress(take_stock)
    run.note("starting")
    before: tuple[ProjectFiles, float] | None = None

    async def take_snapshot() -> None:
        nonlocal before
        before = await in_thread(present_files), stamps.file_clock()

    if turn.access.writes:
        progress.on_slot = take_snapshot
    try:
        answer = await codex.run(turn, progress)
    finally:
        take_stock()
        if (earlier := before) and turn.root.is_dir():
            with anyio.CancelScope(shield=True):
                result.files_changed, result.diff = await in_thread(
                    lambda: _changes(*earlier, present_files())
                )
    result.answer = _shown(answer)
    if turn.access.images and not any(
        file.lower().endswith(_IMAGES) for file in result.files_changed
    ):
        if not progress.images:
            raise Failure("error", "No image was made. Your Codex may not offer the image tool.")
        for number, image in enumerate(progress.images, 1):  # the model left them in Codex's home
            name = f"{run.job.id}-{number}{image.suffix}"
            with (turn.root / name).open("xb") as copy:
                copy.write(image.read_bytes())
            result.files_changed.append(name)
    if not (result.answer or result.files_changed):
        raise Failure("parse_failed", "Codex ended its turn without an answer.")


def _shown(text: str) -> str:
    return printable(secrets.mask(text)).strip()


@blocking
def _changes(before: ProjectFiles, began: float, after: ProjectFiles) -> tuple[list[str], str]:
    """What changed while the task ran, by patch or by shell command."""
    differing = (
        []
        if before.problem or after.problem
        else differences(after.tree.git, before.tree.id, after.tree.id)
    )
    unstored = {*before.withheld, *after.withheld}
    shown = [change.path for change in differing if change.path not in unstored]
    # Of a file that no snapshot may hold, only its time can tell.
    stamped = {path: stamps.of(after.root / path) for path in unstored}
    touched = [
        path
        for path, stamp in stamped.items()
        if not stamp or stamps.latest_time(stamp.ctime) >= began
    ]
    rows: list[str] = []
    size = 0
    for start in range(0, len(shown), _FILES_AT_ONCE):
        if size > _MAX_DIFF:
            break
        some = shown[start : start + _FILES_AT_ONCE]
        old, new = before.texts(some), after.texts(some)
        rows += (text := [_unified(path, old.get(path), new.get(path)) for path in some])
        size += sum(map(len, text))
    return sorted({*shown, *touched}), shorten(printable("".join(rows)[: _MAX_DIFF + 1]), _MAX_DIFF)


@heavy
def _unified(path: str, before: str | None, after: str | None) -> str:
    names = (
        "/dev/null" if before is None else f"a/{path}",
        "/dev/null" if after is None else f"b/{path}",
    )
    rows = difflib.unified_diff(
        source.lines(before or ""), source.lines(after or ""), *names, lineterm=""
    )
    return "".join(f"{row}\n" for row in rows)
