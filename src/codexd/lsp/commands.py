"""What the person can ask for from an editor. A `uri` names any file or folder in a project."""

import asyncio
import os
import tempfile
from collections.abc import Callable, Coroutine
from functools import cache, wraps
from pathlib import Path
from typing import Any

from lsprotocol import types

from codexd import client
from codexd.lsp.buffers import on_disk, path_of
from codexd.lsp.connection import DIFF, INPUT, server
from codexd.project import marker
from codexd.protocol import api, jobs, wording
from codexd.protocol.findings import Finding
from codexd.protocol.jobs import DisputeResult, Job, ReviewResult, TaskResult
from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.text import listing

_Handler = Callable[..., Coroutine[Any, Any, None]]

fixing: dict[str, str] = {}
"""The running fix that was started here for each finding. Its id is "" at first."""


def _command(name: str) -> Callable[[_Handler], _Handler]:
    """Register a command. The editor is answered at once, since a job may take minutes."""

    def register(handler: _Handler) -> _Handler:
        server.command(f"codexd.{name}")(wraps(handler)(lambda *args: server.spawn(handler(*args))))
        return handler

    return register


@_command("dismiss")
async def dismiss(id: str, reason: str) -> None:
    if reason := reason or await _typed("Why do you dismiss it? Later reviews are told."):
        await server.ask(api.DISMISS, api.Dismiss(id=id, reason=reason))


@_command("dispute")
async def dispute(id: str, project: str, reason: str) -> None:
    if not (reason := reason or await _typed("Tell Codex why the finding is wrong.")):
        return
    request = jobs.StartDispute(id=id, reason=reason, path=project)
    job = await _follow("Disputing", await server.ask(jobs.DISPUTE, request))
    if isinstance(result := job.result, DisputeResult) and result.ruling:
        verb = "upholds" if result.ruling == "upheld" else "withdraws"
        text = f"Codex {verb} “{result.finding.title}”. {result.reason}"
        server.tell(text, warning=result.ruling == "upheld")


@_command("fix")
async def fix(id: str, project: str) -> None:
    if id in fixing:  # A double click must not pay twice.
        return
    fixing[id] = ""
    try:
        job = await server.ask(jobs.FIX, jobs.StartFix(cwd=project, ids=[id]))
        fixing[id] = job.id
        server.refresh_lenses()
        job = await _follow("Fixing", job)
    finally:
        del fixing[id]
        server.refresh_lenses()
    if job.state != "cancelled":
        await show_fix(job.id)


@_command("showFix")
async def show_fix(id: str) -> None:
    job, result = await _work_of(id)
    if not result.work:
        raise CodexdError(Code.CONFLICT, f"Codex changed no file. {result.answer}")
    if DIFF in server.handles:
        server.protocol.notify(DIFF, {"id": id, "project": job.project, "diff": result.diff})
    elif (window := server.client_capabilities.window) and window.show_document:
        (file := Path(_scratch().name, f"{job.id}.diff")).write_text(result.diff)
        server.window_show_document(types.ShowDocumentParams(file.as_uri(), take_focus=True))
    else:
        server.tell(f"`codexd result {id}` shows the diff.")
    review = result.review
    doubts = ["The job did not finish."] * job.partial
    if review and review.findings:
        doubts.append(f"Its review reports {_named(review.findings)}.")
    elif not review or review.unreviewed or set(result.to_fix) - set(result.fixed):
        doubts.append("No review has confirmed it.")
    tests = [command for command in result.commands if command.is_test]
    if tests and tests[-1].exit_code != 0:
        doubts.append(f"`{tests[-1].command}` did not pass.")
    if result.unsaved:
        doubts.append(f"It will lack {listing(result.unsaved, 5)}.")
    verdict = " ".join(["needs a close look.", *doubts]) if doubts else "passed its review."
    server.tell(f"the fix {verdict}{' Codex ran no test.' * (not tests)}", warning=bool(doubts))


@_command("apply")
async def apply(id: str) -> None:
    job, result = await _work_of(id)
    for buffer in list(server.buffers.values()):
        name = os.path.relpath(buffer.path, job.project)
        # The editor would later offer to overwrite the fix with what it holds.
        if name in result.files_changed and buffer.text != on_disk(buffer.path):
            raise CodexdError(Code.CONFLICT, f"save {name} first, then apply the fix.")
    await server.ask(jobs.APPLY, api.ById(id=id))
    _close_diff(job)
    files = listing(result.files_changed, 5)
    server.tell(f"applied the fix to {files}. `codexd undo {id}` takes it back.")


@_command("discard")
async def discard(id: str) -> None:
    _close_diff(await server.ask(jobs.DISCARD, api.ById(id=id)))


@_command("cancel")
async def cancel(id: str) -> None:
    await server.ask(jobs.CANCEL, api.ById(id=id))


@_command("review")
async def review(uri: str) -> None:
    answer = await server.ask(api.REVIEW_FILE, api.Edit(path=str(path_of(uri, real=False) or uri)))
    if not answer.queued:
        server.tell(f"the file is not reviewed: {answer.reason}", warning=True)


@_command("check")
async def check(uri: str) -> None:
    job = await server.ask(jobs.CHECK, jobs.StartCheck(cwd=_project(uri)))
    job = await _follow("Checking", job)
    if job.state == "cancelled" or not isinstance(result := job.result, ReviewResult):
        return
    verdict = {"Passed": "passes", "Failed": "fails"}.get(
        wording.outcome(job, result), "is incomplete"
    )
    found = [f"Open: {_named(result.findings)}."] * bool(result.findings)
    parts = wording.summary(job, result), *found, *wording.review_caveats(result, brief=True)
    server.tell(f"the check {verdict}: {' '.join(parts)}", warning=verdict != "passes")


@_command("pause")
async def pause(uri: str) -> None:
    await server.ask(api.PAUSE, api.OneOrAll(path=_project(uri)))


@_command("resume")
async def resume(uri: str) -> None:
    await server.ask(api.RESUME, api.OneOrAll(path=_project(uri)))


@_command("refresh")
async def refresh(uri: str) -> None:
    """Look again, after something that no hook reports, such as `codexd init` or a checkout."""
    for project in server.projects:
        server.refresh(project)
    if path := path_of(uri):
        server.open_project(path)


def _project(uri: str) -> str:
    path = path_of(uri)
    if not (path and (root := marker.root_of(str(path)))):
        raise CodexdError(Code.PROJECT_OFF, marker.missing(str(path or uri)))
    server.open_project(path)
    return root


async def _typed(prompt: str) -> str:
    """Ask the person for a line of text. It is empty if they back out."""
    answer = await server.protocol.send_request_async(INPUT, {"prompt": prompt})
    return answer.strip() if isinstance(answer, str) else ""


async def _follow(title: str, job: Job) -> Job:
    """Show a job as progress until it ends. Raises if it fails."""
    server.spawn(server.show_progress(title, job.title, finished := asyncio.Event()))
    try:
        while not job.ended:
            job = await client.ask(jobs.WAIT, jobs.Wait(id=job.id, timeout=60))
    finally:
        finished.set()
    if job.state == "failed":
        raise CodexdError(Code.UNAVAILABLE, f"the {job.kind} failed: {job.error}")
    return job


async def _work_of(id: str) -> tuple[Job, TaskResult]:
    job = await server.ask(jobs.PEEK, api.ById(id=id))
    if not isinstance(job.result, TaskResult):
        raise CodexdError(Code.INVALID_PARAMS, f"{id} is not a fix.")
    return job, job.result


def _close_diff(job: Job) -> None:
    if DIFF in server.handles:
        server.protocol.notify(DIFF, {"id": job.id, "project": job.project, "diff": ""})


def _named(findings: list[Finding]) -> str:
    return listing([f"“{f.title}” ({f.severity}, {f.file}:{f.line})" for f in findings], 3)


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    """Make a private folder for diffs, which is removed at exit."""
    return tempfile.TemporaryDirectory(prefix="codexd-lsp-")
