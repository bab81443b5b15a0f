"""The adapter for GitHub Copilot CLI. We install its hooks under Claude Code's names."""

from collections.abc import Mapping
from dataclasses import replace

import msgspec

from codexd.background.authors import Author
from codexd.delivery.events import HookReply, HostEvent
from codexd.hosts import patch
from codexd.hosts.adapter import (
    NOTHING,
    HookPayload,
    Output,
    as_boundary,
    as_prompt,
    follow_up,
    json_output,
    relayed_by,
)
from codexd.hosts.calls import call_of
from codexd.worktree import source

READS_FILES = True
_ROOM = 8000
_EDIT_TOOLS = ("Edit", "Write")
_MACHINE_MADE = "<system_notification>"
_FINISHED = b" completed with exit code "


class _CopilotPayload(HookPayload):
    parent_agent_id: str | None = None
    tool_result: msgspec.Raw = NOTHING


class _EditInput(msgspec.Struct):
    path: str = ""
    command: str = ""


_decode = msgspec.json.Decoder(_CopilotPayload).decode
_decode_edit = msgspec.json.Decoder(_EditInput | str).decode
_sessions: dict[str, str] = {}
"""The session of each running subagent, whose hooks name only its parent."""


def parse(payload: bytes, mode: str, env: Mapping[str, str]) -> HostEvent | None:
    if "COPILOT_CLI" not in env:
        return None  # VS Code's chat runs these hooks too, but has other tools.
    given = _decode(payload)
    name, tool, author = given.hook_event_name, given.tool_name, Author(given.session_id)
    if parent := given.parent_agent_id:
        author = Author(_sessions.get(parent, parent), given.session_id)
        _sessions[author.agent] = author.session
    command = given.arguments(known=tool == "Bash").command
    event = replace(given.event(command), author=author, room=_ROOM)
    # A call has no id, but both of its hooks repeat its arguments.
    call = call_of(given.session_id, source.digest(bytes(given.tool_input).decode()))
    match name:
        case "UserPromptSubmit":
            return as_prompt(event, given.prompt, _MACHINE_MADE)
        case "PreToolUse" if tool in _EDIT_TOOLS:
            call.before_edit(_files(given))
        case "PostToolUse" if tool in _EDIT_TOOLS:
            files = _files(given)
            return call.after_edit(event, files) if files else event
        case "PreToolUse":
            return call.before_command(event)
        case "PostToolUse":
            # A command that outlasts the agent's patience runs on in the background.
            detached = tool == "Bash" and _FINISHED not in bytes(given.tool_result)
            relayed = relayed_by(command, given.tool_result)
            return call.after_command(replace(event, detached=detached, relayed=relayed))
        case "PostToolUseFailure":  # It may have changed files first. No context is read here.
            return call.after_command(replace(event, room=0))
        case "Stop" if parent:
            _sessions.pop(author.agent, None)
            return replace(event, kind="agent_end", shows_notices=False)
    return as_boundary(event)


def _files(given: _CopilotPayload) -> patch.Sources:
    """Find what an edit tool changes. GPT models send a patch, and one tool can also just view."""
    match _decode_edit(given.tool_input):
        case str(text):
            return patch.files(text, given.cwd)
        case _EditInput(command="view"):
            return {}
        case arguments:
            return patch.whole_file(arguments.path, given.cwd)


def render(event: HostEvent | None, reply: HookReply) -> Output:
    """Reply with notices as lines of progress, since Copilot CLI shows the user nothing else."""
    lines = (line for notice in reply.notices for line in notice.splitlines())
    shown = b"".join(json_output({"type": "progress", "message": line}).stdout for line in lines)
    said = {"additionalContext": reply.context}
    if reason := follow_up(event, reply):
        said = {"decision": "block", "reason": reason}
    return Output(stdout=shown + json_output(said).stdout)
