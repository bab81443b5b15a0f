"""The adapter for OpenCode. Its payloads come from our own plugin, in clients/opencode."""

from collections.abc import Mapping
from dataclasses import replace

import msgspec

from codexd.delivery.events import HostEvent
from codexd.hosts import patch
from codexd.hosts.adapter import HookPayload, as_prompt
from codexd.hosts.adapter import render as render
from codexd.hosts.calls import call_of

READS_FILES = True
_EDIT_TOOLS = ("edit", "write", "multiedit", "apply_patch")


class _OpenCodePayload(HookPayload):
    pid: int | None = None
    headless: bool = False


class _EditInput(msgspec.Struct, rename="camel"):
    file_path: str = ""
    patch_text: str = ""


_decode = msgspec.json.Decoder(_OpenCodePayload).decode
_decode_edit = msgspec.json.Decoder(_EditInput).decode


def parse(payload: bytes, mode: str, env: Mapping[str, str]) -> HostEvent | None:
    given = _decode(payload)
    name, tool, agent = given.hook_event_name, given.tool_name, given.agent_id
    event = given.event(given.arguments(known=tool == "bash").command)
    event = replace(
        event, attended=not given.headless, has_waiter=not given.headless, pid=given.pid
    )
    call = call_of(agent or given.session_id, given.tool_use_id)
    match name:
        case "session.start":
            return replace(event, kind="start")
        case "chat.message":
            event = as_prompt(event, given.prompt)
            return replace(event, typed=event.typed and bool(given.prompt))
        case "tool.execute.before" if tool in _EDIT_TOOLS:
            call.before_edit(_files(given))
        case "tool.execute.after" if tool in _EDIT_TOOLS:
            return call.after_edit(event, _files(given))
        case "tool.execute.before":
            return call.before_command(event)
        case "tool.execute.after":
            return call.after_command(event)
        case "session.idle" if agent:
            return replace(event, kind="agent_end", shows_notices=False)
        case "session.idle":
            return replace(event, kind="wait" if mode == "wait" else "stop")
        case "session.end":
            return replace(event, kind="end", shows_notices=False)
    return None


def _files(given: _OpenCodePayload) -> patch.Sources:
    arguments = _decode_edit(given.tool_input)
    if arguments.patch_text:
        return patch.files(arguments.patch_text, given.cwd)
    return patch.whole_file(arguments.file_path, given.cwd)
