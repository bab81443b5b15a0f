"""The adapter for Claude Code."""

from collections.abc import Mapping
from dataclasses import replace

import msgspec

from codexd.bridge import names
from codexd.delivery.events import Edited, HookReply, HostEvent
from codexd.hosts import cursor
from codexd.hosts.adapter import (
    NOTHING,
    HookPayload,
    Output,
    as_boundary,
    edited_file,
    nested_output,
    relayed_by,
)

READS_FILES = False
_EDIT_TOOLS = {"Edit", "Write", "MultiEdit", "NotebookEdit"}
_MCP = "mcp__"
# Claude Code inlines 10,000 UTF-16 units of a hook's context, and puts more in a file.
_ROOM = 10_000
_MACHINE_MADE = "<task-notification>"
_WAKE = 2


class _ClaudeToolResult(msgspec.Struct):
    type: str | None = None
    original: str | None = msgspec.field(name="originalFile", default=None)
    original_notebook: str | None = msgspec.field(name="original_file", default=None)
    background_task: str | None = msgspec.field(name="backgroundTaskId", default=None)


class _ClaudePayload(HookPayload):
    error: msgspec.Raw = NOTHING
    duration_ms: float | None = None


_decode = msgspec.json.Decoder(_ClaudePayload).decode
_decode_response = msgspec.json.Decoder(_ClaudeToolResult | str | None).decode


def parse(payload: bytes, mode: str, env: Mapping[str, str]) -> HostEvent | None:
    if cursor.is_sender(payload, env):
        return None  # Cursor runs Claude Code's hooks too, but is answered through its own.
    given = _decode(payload)
    name, tool, pid = given.hook_event_name, given.tool_name, env.get("CLAUDE_PID", "")
    is_mcp, attended = tool.startswith(_MCP), _is_attended(env)
    arguments = given.arguments(known=not is_mcp)
    response = None if is_mcp else _decode_response(given.tool_response)
    response = response if isinstance(response, _ClaudeToolResult) else _ClaudeToolResult()
    event = replace(
        given.event(arguments.command),
        attended=bool(attended),
        pid=int(pid) if pid.isdecimal() and len(pid) < 10 else None,
        room=_ROOM,
        # A program that drives Claude Code takes the result and leaves, whatever a waiter says.
        has_waiter=attended is not False,
        bridge=names.in_claude_code(names.WRITE) if env.get("CLAUDE_PLUGIN_ROOT") else "",
    )
    match name:
        case "UserPromptSubmit":
            typed = not given.prompt.lstrip().startswith(_MACHINE_MADE)
            return replace(event, kind="prompt", prompt=given.prompt, typed=typed)
        case "PostToolUse" if tool in _EDIT_TOOLS:
            file = edited_file(given.cwd, arguments.file_path or arguments.notebook_path)
            before = response.original_notebook if response.original is None else response.original
            edit = Edited(file, "" if response.type == "create" else before)
            return replace(event, kind="edit", edits=(edit,))
        case "PreToolUse" if tool == "Bash" or is_mcp:
            return replace(event, kind="shell_start", room=0, shows_notices=False)
        case "PostToolUse" | "PostToolUseFailure" if tool == "Bash" or is_mcp:
            return replace(
                event,
                kind="shell_end",
                seconds=None if given.duration_ms is None else given.duration_ms / 1000,
                detached=bool(arguments.run_in_background or response.background_task),
                relayed=relayed_by(arguments.command, given.tool_response, given.error),
            )
        case "Stop" if mode == "wait":
            return replace(event, kind="wait", shows_notices=False) if event.has_waiter else None
    return as_boundary(event)


def _is_attended(env: Mapping[str, str]) -> bool | None:
    """Whether a person is present, or None if the environment does not tell."""
    if said := env.get("CLAUDE_CODE_SESSION_ATTENDED"):
        return said == "1"
    entry = env.get("CLAUDE_CODE_ENTRYPOINT")
    return not entry.startswith("sdk") if entry else None


def render(event: HostEvent | None, reply: HookReply) -> Output:
    if event and event.kind == "wait":
        return Output(_WAKE, stderr=reply.context.encode()) if reply.context else Output()
    return nested_output(event, reply, reply.context if reply.blocking else "")
