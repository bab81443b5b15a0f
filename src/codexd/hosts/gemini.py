"""The adapter for Gemini CLI."""

import re
from collections.abc import Mapping
from dataclasses import replace

import msgspec

from codexd.delivery.events import Edited, HostEvent
from codexd.hosts.adapter import HookPayload, ToolInput, as_boundary, as_prompt, edited_file
from codexd.hosts.adapter import render as render

READS_FILES = False
_EDIT_TOOLS = {"write_file", "replace"}
_SHELL = "run_shell_command"
# A headless run puts what the SessionStart hooks said before the user's prompt.
_ADDED_CONTEXT = re.compile(r"\A<hook_context>[^<]*</hook_context>\s*")


class _Display(msgspec.Struct, rename="camel"):
    file_path: str = ""
    original_content: str | None = None
    is_new_file: bool = False


class _GeminiToolResult(msgspec.Struct, rename="camel"):
    return_display: _Display | str | list[msgspec.Raw] | None = None
    error: object = None


_decode = msgspec.json.Decoder(HookPayload).decode
_decode_response = msgspec.json.Decoder(_GeminiToolResult).decode


def parse(payload: bytes, mode: str, env: Mapping[str, str]) -> HostEvent | None:
    given = _decode(payload)
    name, tool = given.hook_event_name, given.tool_name
    is_mcp = tool.startswith("mcp_")
    arguments = given.arguments(known=not is_mcp)
    event = given.event(arguments.command)
    match name:
        case "BeforeAgent":
            return as_prompt(event, _ADDED_CONTEXT.sub("", given.prompt))
        case "BeforeTool" if tool == _SHELL or is_mcp:
            return replace(event, kind="shell_start", room=0, shows_notices=False)
        case "AfterTool" if tool == _SHELL or is_mcp:
            return replace(event, kind="shell_end", detached=bool(arguments.is_background))
        case "AfterTool" if tool in _EDIT_TOOLS:
            if (response := _decode_response(given.tool_response)).error:
                return event
            return replace(event, kind="edit", edits=(_edited(given, arguments, response),))
        case "AfterTool":
            return event
    return as_boundary(event, AfterAgent="stop")


def _edited(given: HookPayload, arguments: ToolInput, response: _GeminiToolResult) -> Edited:
    shown = response.return_display
    shown = shown if isinstance(shown, _Display) else _Display()
    # Gemini CLI corrects a path that the model got wrong, and shows the one that it used.
    file = edited_file(given.cwd, shown.file_path or arguments.file_path)
    return Edited(file, "" if shown.is_new_file else shown.original_content)
