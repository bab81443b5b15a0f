"""A task handed to Codex, with the narrowest access that does the work."""

import difflib
import math
import os
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import anyio

from codexd import paths
from codexd.codex.caller import Caller
from codexd.codex.failures import Failure
from codexd.codex.request import Access, Progress, TurnRequest
from codexd.codex.service import Codex
from codexd.jobs.runner import JobRecord, Run, Runner
from codexd.jobs.workspace import Workspace
from codexd.project import marker, secrets
from codexd.protocol.jobs import Mode, StartTask, TaskResult
from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.text import printable, shorten
from codexd.review import masked, prompts
from codexd.review.tree import Snapshot, Tree
from codexd.store import Store
from codexd.worktree import source

_MAX_DIFF = 1_000_000
_IMAGES = (".png", ".jpg", ".jpeg", ".webp", ".gif")


class _Terms(NamedTuple):
    access: Access
    minutes: int


MODES: dict[Mode, _Terms] = {
    "ask": _Terms(Access(), 5),
    "rescue": _Terms(Access(), 20),
    "research": _Terms(Access(web_search=True), 20),
    "implement": _Terms(Access("write"), 10),
    "unattended": _Terms(Access("write", web_search=True), 60),
    "image": _Terms(Access("write", images=True), 10),
    "unsandboxed": _Terms(Access("everything", network=True, web_search=True), 60),
}


def start(
    runner: Runner, codex: Codex, store: Store, caller: Caller, place: Workspace, request: StartTask
) -> JobRecord:
    access, minutes = MODES[request.mode]
    _check(request, access, place)
    caller.binary()
    ask = TurnRequest(
        caller=caller,
        root=place.root,
        settings=place.settings(request, "xhigh", minutes * 60),
        prompt=_prompt(request, place),
        access=replace(
            access,
            network=access.network or request.network,
            hidden=masked.update(store, place.root),
        ),
        keep=True,
        resume=_thread_of(runner, request.resume, place) if request.resume else None,
    )
    result = TaskResult(mode=request.mode, thread=ask.resume)

    async def work(run: Run) -> None:
        folder = caller.env.get("TMPDIR", "")
        folder = folder if os.path.isdir(folder) else tempfile.gettempdir()
        with tempfile.TemporaryDirectory(
            "", "codexd-", folder, ignore_cleanup_errors=True
        ) as scratch:
            access = replace(ask.access, scratch=os.path.realpath(scratch))
            await _run(codex, replace(ask, access=access), run, result)

    seconds = ask.settings.timeout_ms / 1000
    return runner.start(
        "task", request.prompt, str(place.root), request.session, result, work, seconds
    )


def _check(request: StartTask, access: Access, place: Workspace) -> None:
    mistakes = {
        f"{place.root} holds your whole home folder. Run this in a project.": (
            access.files != "everything" and marker.holds_home(place.root)
        ),
        "The prompt is empty.": not request.prompt.strip(),
        f"--network is for modes that write, and {request.mode} does not.": (
            request.network and access.files == "read"
        ),
        "--tried, --repro and --ruled-out go with --mode rescue.": (
            request.mode != "rescue" and (request.tried or request.repro or request.ruled_out)
        ),
        "--method goes with a mode that writes.": request.method and access.files == "read",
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


def _prompt(request: StartTask, place: Workspace) -> str:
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
                "" if request.resume else place.context(),
                *(prompts.fence(tag, secrets.mask(text)) for tag, text in blocks if text),
                secrets.mask(request.prompt),
            ],
        )
    )


async def _run(codex: Codex, ask: TurnRequest, run: Run, result: TaskResult) -> None:
    def take_stock() -> None:
        result.answer = _shown("\n\n".join(filter(None, progress.said)))
        result.thread, result.declined = progress.thread or result.thread, progress.declined

    progress: Progress = run.progress(take_stock)
    run.note("starting")
    tree: Tree | None = None

    async def snapshot() -> None:
        nonlocal tree
        fresh = Tree(ask.root, Snapshot.as_of(math.inf), discards=True)
        await anyio.to_thread.run_sync(fresh.scan_all, {})
        tree = fresh

    if ask.access.files != "read":
        progress.on_slot = snapshot
    try:
        answer = await codex.run(ask, progress)
    finally:
        take_stock()
        if tree and ask.root.is_dir():
            with anyio.CancelScope(shield=True):
                result.files_changed, result.diff = await anyio.to_thread.run_sync(
                    _changes, tree, ask.root
                )
    result.answer = _shown(answer)
    if ask.access.images and not any(
        file.lower().endswith(_IMAGES) for file in result.files_changed
    ):
        if not progress.images:
            raise Failure("error", "No image was made. Your Codex may not offer the image tool.")
        for number, image in enumerate(progress.images, 1):  # the model left them in Codex's home
            name = f"{run.job.id}-{number}{image.suffix}"
            with (ask.root / name).open("xb") as copy:
                copy.write(image.read_bytes())
            result.files_changed.append(name)
    if not (result.answer or result.files_changed):
        raise Failure("parse_failed", "Codex ended its turn without an answer.")


def _shown(text: str) -> str:
    return printable(secrets.mask(text)).strip()


def _changes(tree: Tree, root: Path) -> tuple[list[str], str]:
    """What changed while the task ran, by patch or by shell command."""
    observed = sorted(tree.scan_all({}))
    rows: list[str] = []
    for change in observed:
        if change.before is not None:
            texts = change.before, source.read(root, change.path) or ""
            before, after = (source.lines(secrets.mask(text)) for text in texts)
            names = (
                f"a/{change.path}" if before else "/dev/null",
                f"b/{change.path}" if change.stamp else "/dev/null",
            )
            rows += difflib.unified_diff(before, after, *names, lineterm="")
    diff = shorten(printable("".join(f"{row}\n" for row in rows)), _MAX_DIFF)
    return [change.path for change in observed], diff
