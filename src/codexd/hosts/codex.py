"""Codex, as the agent that edits."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache

import msgspec

from codexd.background.authors import Author
from codexd.delivery.events import Edited, HookReply, HostEvent
from codexd.hosts import earlier, patch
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
from codexd.worktree import stamps

# Codex inlines about 10,000 bytes of a hook's text, and puts more in a file.
_ROOM = 8000
_MACHINE_MADE = ("<hook_prompt", "<subagent_notification")


class _CodexPayload(HookPayload):
    turn_id: str = ""
    agent_id: str | None = None
    transcript_path: str | None = None
    tool_use_id: str = ""


class _Thread(msgspec.Struct):
    source: object


class _FirstRecord(msgspec.Struct):
    payload: _Thread


@dataclass
class _Turn:
    """This is what Codex's later hooks leave out. Losing it in a restart costs only precision."""

    started: dict[str, float] = field(default_factory=dict)
    """Each running command began at this time."""
    found: dict[str, dict[str, str | None]] = field(default_factory=dict)
    """Each patch under way found these texts in its files."""
    first: dict[str, str | None] = field(default_factory=dict)
    """Each file had this text before the turn first patched it."""


@lru_cache(maxsize=16)
def _turn(session: str, id: str) -> _Turn:
    return _Turn()


_decode = msgspec.json.Decoder(_CodexPayload).decode


def parse(payload: bytes, mode: str, env: Mapping[str, str]) -> HostEvent | None:
    given = _decode(payload)
    name, tool = given.hook_event_name, given.tool_name
    is_mcp = tool.startswith("mcp__")
    command = "" if is_mcp else decode_input(given.tool_input).command
    author, call = Author(given.session_id, given.agent_id or ""), given.tool_use_id
    event = HostEvent("other_tool", author, absolute(given.cwd), name=name, tool=tool, room=_ROOM)
    turn = _turn(given.session_id, given.turn_id)
    match name, tool:
        case "UserPromptSubmit", _:
            ours = given.prompt.lstrip().startswith(_MACHINE_MADE) or is_follow_up(given.prompt)
            typed = not (ours or author.agent)
            return replace(event, kind="prompt", prompt=given.prompt, typed=typed)
        case "PreToolUse", "apply_patch":
            files = {section.source for section in patch.sections(command, given.cwd)}
            turn.found[call] = {file: earlier.text_of(file) for file in files}
        case "PostToolUse", "apply_patch":
            edits = _edits(patch.sections(command, given.cwd), turn, call)
            return replace(event, kind="edit", edits=edits)
        case "PreToolUse", _ if tool == "Bash" or is_mcp:
            turn.started[call] = stamps.file_clock()
            # No hook closes a patch applied through the shell, or a command that runs on.
            event = replace(event, command=command, detached=True)
            return replace(event, kind="shell_start", room=0, shows_notices=False)
        case "PostToolUse", _ if tool == "Bash" or is_mcp:
            began = turn.started.pop(call, None)
            seconds = None if began is None else stamps.file_clock() - began
            event = replace(event, relayed=relayed_by(command, given.tool_response))
            return replace(event, kind="shell_end", command=command, seconds=seconds)
        case "Stop", _:
            return replace(event, kind="stop", attended=_is_attended(given.transcript_path))
        case _ if name in SESSION_EVENTS:
            return replace(event, kind=SESSION_EVENTS[name], shows_notices=name == "SessionStart")
    return None


def _edits(applied: list[patch.Section], turn: _Turn, call: str) -> tuple[Edited, ...]:
    if not applied:
        raise ValueError("the patch names no file")
    # The daemon may have exited since the first hook, while the patch waited for approval.
    found = turn.found.pop(call, None) or patch.undo(applied)
    befores: dict[str, str | None] = {}
    for section in applied:
        before = befores.setdefault(section.source, found.get(section.source))
        first = turn.first.setdefault(section.source, before)
        # Edits still queued under a moved file's old name will never be reviewed there.
        befores.setdefault(section.target, first)
        turn.first.setdefault(section.target, first)
    sources = {s.target: s.source for s in applied if s.target != s.source}
    return tuple(Edited(file, before, sources.get(file)) for file, before in befores.items())


def _is_attended(transcript: str | None) -> bool:
    """Whether a person started the thread. Only the transcript says, and there may be none."""
    if transcript and os.path.isfile(transcript):
        with suppress(OSError, ValueError), open(transcript, "rb") as file:
            record = msgspec.json.decode(file.readline(1 << 20), type=_FirstRecord)
            return record.payload.source in ("cli", "vscode")
    return False


def render(event: HostEvent | None, reply: HookReply) -> Output:
    return nested_output(event, reply, follow_up(event, reply))
