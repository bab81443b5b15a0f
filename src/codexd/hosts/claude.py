"""Claude Code."""

from collections.abc import Mapping
from dataclasses import replace

import msgspec

from codexd.background.authors import Author
from codexd.delivery.events import Edited, EventKind, HookReply, HostEvent
from codexd.hosts import cursor
from codexd.hosts.adapter import Output, absolute, nested_output

_EDIT_TOOLS = {"Edit", "Write", "MultiEdit", "NotebookEdit"}
_PLAIN_EVENTS: dict[str, EventKind] = {
    "SessionStart": "start",
    "SessionEnd": "end",
    "SubagentStop": "agent_end",
}
# Claude Code inlines 10,000 UTF-16 units of a hook's context, and files anything longer.
_ROOM = 10_000
_MACHINE_MADE = "<task-notification>"
_WAKE = 2


class _Input(msgspec.Struct):
    file_path: str | None = None
    notebook_path: str | None = None
    command: str = ""
    run_in_background: bool | None = None


class _Response(msgspec.Struct):
    type: str | None = None
    original: str | None = msgspec.field(name="originalFile", default=None)
    original_notebook: str | None = msgspec.field(name="original_file", default=None)
    background_task: str | None = msgspec.field(name="backgroundTaskId", default=None)


class _Payload(msgspec.Struct):
    hook_event_name: str
    session_id: str
    cwd: str
    agent_id: str | None = None
    prompt: str = ""
    tool_name: str = ""
    tool_input: _Input = msgspec.field(default_factory=_Input)
    tool_response: _Response | str | None = None
    duration_ms: float | None = None


_decode = msgspec.json.Decoder(_Payload).decode


def parse(payload: bytes, mode: str, env: Mapping[str, str]) -> HostEvent | None:
    if cursor.is_sender(payload, env):
        return None  # Cursor runs Claude Code's hooks too, but is answered through its own
    given = _decode(payload)
    name, tool, pid = given.hook_event_name, given.tool_name, env.get("CLAUDE_PID", "")
    response = given.tool_response if isinstance(given.tool_response, _Response) else _Response()
    event = HostEvent(
        "other_tool",
        Author(given.session_id, given.agent_id or ""),
        absolute(given.cwd),
        name=name,
        tool=tool,
        attended=env.get("CLAUDE_CODE_SESSION_ATTENDED") == "1",
        pid=int(pid) if pid.isdecimal() and len(pid) < 10 else None,
        room=_ROOM,
        has_waiter=True,
    )
    match name:
        case "UserPromptSubmit":
            typed = not given.prompt.lstrip().startswith(_MACHINE_MADE)
            return replace(event, kind="prompt", prompt=given.prompt, typed=typed)
        case "PostToolUse" if tool in _EDIT_TOOLS:
            path = given.tool_input.file_path or given.tool_input.notebook_path
            if not path:
                raise ValueError(f"the {tool} event names no file")
            before = response.original_notebook if response.original is None else response.original
            edit = Edited(absolute(given.cwd, path), "" if response.type == "create" else before)
            return replace(event, kind="edit", edits=(edit,))
        case "PreToolUse" if tool == "Bash":
            return replace(event, kind="shell_start", room=0, shows_notices=False)
        case "PostToolUse" | "PostToolUseFailure" if tool == "Bash":
            return replace(
                event,
                kind="shell_end",
                command=given.tool_input.command,
                seconds=None if given.duration_ms is None else given.duration_ms / 1000,
                detached=bool(given.tool_input.run_in_background or response.background_task),
            )
        case "Stop" if mode == "wait":
            return replace(event, kind="wait", shows_notices=False)
        case "Stop":
            return replace(event, kind="stop")
        case _ if name in _PLAIN_EVENTS:
            return replace(event, kind=_PLAIN_EVENTS[name], shows_notices=name == "SessionStart")
    return None


def render(event: HostEvent | None, reply: HookReply) -> Output:
    if event and event.kind == "wait":
        return Output(_WAKE, stderr=reply.context.encode()) if reply.context else Output()
    return nested_output(event, reply, reply.context if reply.blocking else "")
