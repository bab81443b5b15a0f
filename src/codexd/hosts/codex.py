"""The adapter for Codex, as the agent that edits."""

from collections.abc import Mapping
from dataclasses import replace

import msgspec

from codexd.delivery.events import HostEvent
from codexd.hosts import patch
from codexd.hosts.adapter import HookPayload, as_boundary, as_prompt, relayed_by
from codexd.hosts.adapter import render as render
from codexd.hosts.calls import call_of

READS_FILES = True
# Codex inlines about 10,000 bytes of a hook's text, and puts more in a file.
_ROOM = 8000
_MACHINE_MADE = ("<hook_prompt", "<subagent_notification")

_decode = msgspec.json.Decoder(HookPayload).decode


def parse(payload: bytes, mode: str, env: Mapping[str, str]) -> HostEvent | None:
    given = _decode(payload)
    name, tool = given.hook_event_name, given.tool_name
    is_mcp = tool.startswith("mcp__")
    command = given.arguments(known=not is_mcp).command
    event = replace(given.event("" if tool == "apply_patch" else command), room=_ROOM)
    call = call_of(given.session_id, given.tool_use_id)
    match name, tool:
        case "UserPromptSubmit", _:
            return as_prompt(event, given.prompt, *_MACHINE_MADE)
        case "PreToolUse", "apply_patch":
            call.before_edit(patch.files(command, given.cwd))
        case "PostToolUse", "apply_patch":
            return call.after_edit(event, patch.files(command, given.cwd))
        case "PreToolUse", _ if tool == "Bash" or is_mcp:
            return call.before_command(event)
        case "PostToolUse", _ if tool == "Bash" or is_mcp:
            relayed = relayed_by(command, given.tool_response)
            return call.after_command(replace(event, relayed=relayed))
    return as_boundary(event)
