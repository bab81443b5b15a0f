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
from codexd.hosts.turn import turn_of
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
    turn, call = turn_of(given.session_id), source.digest(bytes(given.tool_input).decode())
    match name:
        case "UserPromptSubmit":
            turn.clear()
            return as_prompt(event, given.prompt, _MACHINE_MADE)
        case "PreToolUse" if tool in _EDIT_TOOLS:
            turn.before_edit(call, _sections(given))
        case "PostToolUse" if tool in _EDIT_TOOLS:
            sections = _sections(given)
            return turn.after_edit(event, call, sections) if sections else event
        case "PreToolUse":
            return turn.before_command(event, call)
        case "PostToolUse":
            # A command that outlasts the agent's patience runs on in the background.
            detached = tool == "Bash" and _FINISHED not in bytes(given.tool_result)
            relayed = relayed_by(command, given.tool_result)
            return turn.after_command(replace(event, detached=detached, relayed=relayed), call)
        case "PostToolUseFailure":  # It may have changed files first. No context is read here.
            return turn.after_command(replace(event, room=0), call)
        case "Stop" if parent:
            _sessions.pop(author.agent, None)
            return replace(event, kind="agent_end", shows_notices=False)
    return as_boundary(event)


def _sections(given: _CopilotPayload) -> list[patch.Section]:
    """Find what an edit tool changes. GPT models send a patch, and one tool can also just view."""
    match _decode_edit(given.tool_input):
        case str(text):
            return patch.sections(text, given.cwd)
        case _EditInput(command="view"):
            return []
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
