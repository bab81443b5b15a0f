"""Codex, as the agent that edits."""

from collections.abc import Mapping
from dataclasses import replace

import msgspec

from codexd.background.authors import Author
from codexd.delivery.events import HookReply, HostEvent
from codexd.hosts import patch
from codexd.hosts.adapter import (
    SESSION_EVENTS,
    HookPayload,
    Output,
    absolute,
    decode_input,
    follow_up,
    is_follow_up,
    nested_output,
    relayed_by,
)
from codexd.hosts.turn import turn_of

READS_FILES = True
# Codex inlines about 10,000 bytes of a hook's text, and puts more in a file.
_ROOM = 8000
_MACHINE_MADE = ("<hook_prompt", "<subagent_notification")


class _CodexPayload(HookPayload):
    turn_id: str = ""
    agent_id: str | None = None
    tool_use_id: str = ""


_decode = msgspec.json.Decoder(_CodexPayload).decode


def parse(payload: bytes, mode: str, env: Mapping[str, str]) -> HostEvent | None:
    given = _decode(payload)
    name, tool = given.hook_event_name, given.tool_name
    is_mcp = tool.startswith("mcp__")
    command = "" if is_mcp else decode_input(given.tool_input).command
    author, call = Author(given.session_id, given.agent_id or ""), given.tool_use_id
    event = HostEvent("other_tool", author, absolute(given.cwd), name=name, tool=tool, room=_ROOM)
    turn = turn_of(given.session_id, given.turn_id)
    match name, tool:
        case "UserPromptSubmit", _:
            ours = given.prompt.lstrip().startswith(_MACHINE_MADE) or is_follow_up(given.prompt)
            typed = not (ours or author.agent)
            return replace(event, kind="prompt", prompt=given.prompt, typed=typed)
        case "PreToolUse", "apply_patch":
            turn.before_edit(call, patch.sections(command, given.cwd))
        case "PostToolUse", "apply_patch":
            return turn.after_edit(event, call, patch.sections(command, given.cwd))
        case "PreToolUse", _ if tool == "Bash" or is_mcp:
            return turn.before_command(replace(event, command=command), call)
        case "PostToolUse", _ if tool == "Bash" or is_mcp:
            relayed = relayed_by(command, given.tool_response)
            return turn.after_command(replace(event, command=command, relayed=relayed), call)
        case "Stop", _:
            return replace(event, kind="stop")
        case _ if name in SESSION_EVENTS:
            return replace(event, kind=SESSION_EVENTS[name], shows_notices=name == "SessionStart")
    return None


def render(event: HostEvent | None, reply: HookReply) -> Output:
    return nested_output(event, reply, follow_up(event, reply))
