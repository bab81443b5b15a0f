"""Opens a thread that has no shell, or has one that is confined as its request says."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from codexd.codex import config_files, permissions, requirements, thread_config, wire
from codexd.codex.failures import CallRefused, Failure
from codexd.codex.permissions import Unconfined
from codexd.codex.request import TurnRequest
from codexd.codex.seeds import Seeds
from codexd.codex.setup import CodexSetup, read_config
from codexd.codex.worker import Worker
from codexd.masking import secrets
from codexd.offload import blocking, in_thread
from codexd.project import marker
from codexd.protocol.text import one_line
from codexd.scope.sandbox import has_token


class Sandbox(NamedTuple):
    problem: str | None
    codex_files: list[str]
    """The files that Codex needs inside the sandbox, to run a command there."""


async def probe_sandbox(worker: Worker) -> Sandbox:
    command = {"command": ["printenv", "PATH"], "cwd": "/", "sandboxPolicy": {"type": "readOnly"}}
    try:
        ran = await worker.call("command/exec", command, wire.CommandExecResponse)
    except CallRefused as refusal:
        ran = wire.CommandExecResponse(1, "", str(refusal))
    problem = f"Codex's sandbox cannot start: {one_line(ran.stderr)}" if ran.exit_code else None
    # Codex puts a folder of its package on PATH, which finds it behind any launcher.
    folders = map(Path, ran.stdout.strip().split(os.pathsep))
    packages = [str(folder.parent) for folder in folders if folder.name == "codex-path"]
    return Sandbox(problem, packages[:1] or [os.path.realpath(worker.binary)])


async def open_thread(
    worker: Worker, setup: CodexSetup, request: TurnRequest, model: str | None, seeds: Seeds | None
) -> wire.ThreadStartResponse:
    """Start or resume a thread. Without `seeds` it is a trial, which gets no turn."""
    if what := requirements.forbidden(request.access, setup.requirements):
        raise Failure(
            "error",
            f"This task needs {what}, which your organisation's requirements for Codex forbid.",
        )
    added = config_files.global_instructions(worker.home)
    if request.instructions:
        # A reviewer runs outside the project, so that no project's Codex settings reach it.
        cwd, chosen = "/", setup.config
        base = thread_config.without_personal_settings(setup, request.settings.service_tier)
    else:
        cwd, base = str(request.root), setup.profile
        chosen = await read_config(worker, cwd) | setup.profile
        added += map(Path, filter(None, [chosen.get("model_instructions_file")]))
        if own := chosen.get("developer_instructions"):
            base = base | {"developer_instructions": secrets.mask(own)}
    await in_thread(_refuse_secrets_in, added)
    tools = base | thread_config.isolated(request, chosen.get("mcp_servers") or {})
    if not request.instructions or "$" in request.prompt:
        tools |= await _without_skills(worker, cwd, only_secret=not request.instructions)
    # A task's requests come to us, to be declined and reported.
    policy = "never" if request.instructions else "on-request"
    params: dict[str, Any] = {
        "model": model or chosen.get("model"),
        "modelProvider": setup.profile.get("model_provider"),
        "baseInstructions": request.instructions,
        "approvalPolicy": requirements.approval_policy(setup.requirements, policy),
        "approvalsReviewer": "user",
    }
    # Given a cwd, a thread that can write marks the project trusted in the user's config.
    # Such a thread has a worker of its own, which runs in the project.
    if not request.access.writes:
        params["cwd"] = cwd
    if request.tools:
        params["dynamicTools"] = specifications = request.tools.specifications
        # A kept thread may go on with another model, which must still find its tools.
        if request.instructions and not request.keep and setup.is_current(params["model"]):
            namespace = {"type": "namespace", "name": "project", "description": ""}
            params["dynamicTools"] = [namespace | {"tools": specifications}]
            tools |= thread_config.NO_TOOLS_OF_CODEX
    if request.access.files == "none":
        tools["features.shell_tool"] = False
        params |= {"sandbox": "read-only", "environments": []}
    elif request.access.files == "everything":
        params["sandbox"] = "danger-full-access"
    else:
        tools |= await _confinement(worker, request)
    params["config"], kind = tools, wire.ThreadStartResponse
    if request.resume:
        resume = {"threadId": request.resume, "excludeTurns": True}
        started = await worker.call("thread/resume", params | resume, kind)
    elif request.keep or not seeds:
        started = await worker.call("thread/start", params | {"ephemeral": not seeds}, kind)
    else:
        origin = [setup.value(key) for key in ("model_provider", "features")]
        started = await seeds.fork(worker, params, origin)
    is_confirmed = started.active_permission_profile == wire.Identified(permissions.PROFILE)
    if request.access.files in ("read", "write") and not is_confirmed:
        await worker.unload(started.thread.id)
        raise Unconfined("Codex did not confirm the permission profile")
    return started


async def _confinement(worker: Worker, request: TurnRequest) -> dict[str, object]:
    if marker.holds_home(request.root):
        raise Unconfined(f"{request.root} is no project: it holds the whole home folder")
    sandbox = await probe_sandbox(worker)
    if sandbox.problem:
        raise Unconfined(sandbox.problem)
    return await in_thread(permissions.for_task, request, sandbox.codex_files)


@blocking
def _refuse_secrets_in(instructions: list[Path]) -> None:
    for file in instructions:
        if has_token(file.resolve()):
            problem = f"{file} has a key or password, and Codex would send that file unmasked"
            raise Failure("config", f"{problem}. Nothing was sent. Take the secret out of it.")


async def _without_skills(worker: Worker, cwd: str, *, only_secret: bool) -> dict[str, object]:
    """Turn off the user's skills. Codex sends one, unmasked, for any `$name` in a prompt."""
    wanted = {"cwds": [cwd], "forceReload": True}
    listed = await worker.call("skills/list", wanted, list[wire.SkillsListEntry], "data")
    paths = sorted(skill.path for folder in listed for skill in folder.skills)
    if only_secret:
        paths = [path for path in paths if await in_thread(has_token, Path(path).resolve())]
    off = [{"path": path, "enabled": False} for path in paths]
    return {"skills.config": off} if off else {}
