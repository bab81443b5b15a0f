"""The adapter for Cursor's agent, in the editor and on the command line."""

from codecs import BOM_UTF8
from collections.abc import Mapping
from dataclasses import replace

import msgspec

from codexd.background.authors import Author
from codexd.delivery.events import Edited, HookReply, HostEvent
from codexd.hosts import earlier
from codexd.hosts.adapter import (
    NOTHING,
    Output,
    absolute,
    as_prompt,
    decode_input,
    edited_file,
    follow_up,
    json_output,
)

READS_FILES = True


class _Sender(msgspec.Struct):
    cursor_version: object = None
    workspace_roots: object = None


class _Swap(msgspec.Struct):
    old_string: str = ""
    new_string: str = ""


class _CursorPayload(msgspec.Struct):
    hook_event_name: str
    conversation_id: str
    workspace_roots: list[str] = []
    cwd: str | None = None
    prompt: str = ""
    file_path: str = ""
    edits: list[_Swap] = []
    tool_name: str = ""
    tool_input: msgspec.Raw = NOTHING
    duration: float | None = None
    status: str = "completed"


_decode = msgspec.json.Decoder(_CursorPayload).decode
_decode_sender = msgspec.json.Decoder(_Sender).decode


def is_sender(payload: bytes, env: Mapping[str, str]) -> bool:
    """Whether Cursor sent this. A Claude Code started from Cursor has the variables of both."""
    if "CURSOR_VERSION" in env and not env.keys() & {"CLAUDECODE", "CLAUDE_PID"}:
        return True
    return _decode_sender(payload.removeprefix(BOM_UTF8)) != _Sender()


def parse(payload: bytes, mode: str, env: Mapping[str, str]) -> HostEvent | None:
    given = _decode(payload.removeprefix(BOM_UTF8))
    name, tool = given.hook_event_name, given.tool_name
    # A window may have no folder open, and then only an edited file can point to a project.
    cwd = given.cwd or next(iter(given.workspace_roots), "")
    event = HostEvent(
        "other_tool",
        Author(given.conversation_id),
        cwd and absolute(cwd),
        name=name,
        tool=tool,
        # Nothing tells a headless run apart, and only `stop` can start another turn.
        attended=False,
        shows_notices=False,
    )
    match name:
        case "sessionStart":
            return replace(event, kind="start")
        case "beforeSubmitPrompt":
            return as_prompt(replace(event, room=0), given.prompt)
        case "afterFileEdit":
            return replace(event, kind="edit", tool="Write", edits=(_edited(given, cwd),), room=0)
        case "postToolUse" | "postToolUseFailure" if tool == "Shell" or tool.startswith("MCP:"):
            command = decode_input(given.tool_input).command if tool == "Shell" else ""
            seconds = None if given.duration is None else given.duration / 1000
            return replace(event, kind="shell_end", command=command, seconds=seconds)
        case "postToolUse" if tool in ("Delete", "Write") and (
            path := decode_input(given.tool_input).file_path
        ):
            # `afterFileEdit` has reported a write, but only this hook can bring its review back.
            event = replace(event, edits=(Edited(absolute(cwd, path)),))
            return replace(event, kind="edit") if tool == "Delete" else event
        case "postToolUse":
            return event
        case "stop" if given.status == "completed":  # A turn that the user stopped stays stopped.
            return replace(event, kind="stop")
        case "sessionEnd":
            return replace(event, kind="end")
    return None


def _edited(given: _CursorPayload, cwd: str) -> Edited:
    file = edited_file(cwd, given.file_path)
    swaps = [(edit.old_string, edit.new_string) for edit in given.edits]
    return Edited(file, earlier.undo(earlier.text_of(file), swaps) if swaps else None)


def render(event: HostEvent | None, reply: HookReply) -> Output:
    fields: dict[str, object]
    if event and event.kind == "prompt":
        fields = {"continue": True}
    elif prompt := follow_up(event, reply):
        fields = {"followup_message": prompt}
    else:
        fields = {"additional_context": reply.context}
    # Cursor has no field for the user. It keeps stderr in its log of hooks.
    return json_output(fields)._replace(stderr="\n".join(reply.notices).encode())
