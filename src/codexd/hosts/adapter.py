"""What an adapter is. Each is a module with two functions, built from the parts below."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple, Protocol

import msgspec

from codexd.background.authors import Author
from codexd.bridge import relay
from codexd.delivery.events import EventKind, HookReply, HostEvent

NOTHING = msgspec.Raw(b"{}")
"""The default of a tool's fields. Their shapes vary, so they stay raw until the tool is known."""
_BOUNDARIES: dict[str, EventKind] = {
    "SessionStart": "start",
    "Stop": "stop",
    "SubagentStop": "agent_end",
    "SessionEnd": "end",
}
_OUR_PROMPT = "[An automatic message from codexd]\n"


class ToolInput(msgspec.Struct):
    """The arguments that we read from any host's own tools."""

    command: str = ""
    file_path: str | None = None
    notebook_path: str | None = None
    run_in_background: bool | None = None
    is_background: bool | None = None


decode_input = msgspec.json.Decoder(ToolInput).decode


class HookPayload(msgspec.Struct):
    """A hook's input. Claude Code defined these fields, and most other hosts send them too."""

    hook_event_name: str
    session_id: str
    cwd: str
    agent_id: str | None = None
    prompt: str = ""
    tool_name: str = ""
    tool_use_id: str = ""
    tool_input: msgspec.Raw = NOTHING
    tool_response: msgspec.Raw = NOTHING

    def arguments(self, *, known: bool) -> ToolInput:
        """Decode the tool's arguments, if it is `known` to be one of the host's own."""
        return decode_input(self.tool_input) if known else ToolInput()

    def event(self, command: str) -> HostEvent:
        """Make the plain event, which an adapter then narrows down."""
        author, cwd = Author(self.session_id, self.agent_id or ""), absolute(self.cwd)
        name, tool = self.hook_event_name, self.tool_name
        return HostEvent("other_tool", author, cwd, name=name, tool=tool, command=command)


class Output(NamedTuple):
    """What a hook gives its host: an exit code, and exactly these bytes."""

    code: int = 0
    stdout: bytes = b""
    stderr: bytes = b""


class Adapter(Protocol):
    READS_FILES: bool
    """Whether `parse` may read the user's files, and so must stay off the event loop."""

    def parse(self, payload: bytes, mode: str, env: Mapping[str, str]) -> HostEvent | None:
        """Make an event, or None of one that codexd ignores. Raises ValueError on nonsense."""

    def render(self, event: HostEvent | None, reply: HookReply) -> Output:
        """Put a reply in the host's form. With no event, the reply holds only notices."""


def json_output(fields: Mapping[str, object]) -> Output:
    """Write the fields that have a value as JSON. If none has, write nothing."""
    given = {name: value for name, value in fields.items() if value}
    return Output(stdout=msgspec.json.encode(given) + b"\n" if given else b"")


def nested_output(event: HostEvent | None, reply: HookReply, reason: str = "") -> Output:
    """Reply in Claude Code's format, which others share. A `reason` makes the turn go on."""
    fields: dict[str, object] = {"systemMessage": "\n".join(reply.notices)}
    if reason:
        fields |= {"decision": "block", "reason": reason}
    elif event and reply.context:
        context = {"hookEventName": event.name, "additionalContext": reply.context}
        fields["hookSpecificOutput"] = context
    return json_output(fields)


def follow_up(event: HostEvent | None, reply: HookReply) -> str:
    """Write the prompt that makes a turn go on, if there is one.

    It is marked as ours, because hosts hand it back as if the user had typed it.
    """
    has_ended = event and event.kind in ("stop", "wait")
    return _OUR_PROMPT + reply.context if has_ended and reply.context else ""


def render(event: HostEvent | None, reply: HookReply) -> Output:
    """Reply as most hosts expect. Only a prompt can make a turn that has ended go on."""
    return nested_output(event, reply, follow_up(event, reply))


def as_prompt(event: HostEvent, prompt: str, *machine_made: str) -> HostEvent:
    """Make a prompt's event. One that begins with a `machine_made` mark was typed by nobody."""
    # A host may have joined our own prompt to what other hooks said.
    is_made = _OUR_PROMPT.strip() in prompt or prompt.lstrip().startswith(machine_made)
    return replace(event, kind="prompt", prompt=prompt, typed=not (is_made or event.author.agent))


def as_boundary(event: HostEvent, **own_names: EventKind) -> HostEvent | None:
    """Make the event for a start or an end, if the hook has Claude Code's name or its own."""
    kind = own_names.get(event.name) or _BOUNDARIES.get(event.name)
    return kind and replace(event, kind=kind, shows_notices=kind in ("start", "stop"))


def relayed_by(command: str, *outputs: msgspec.Raw) -> tuple[relay.Relayed, ...]:
    """Find the commands that a shell command left for the hook, anywhere in its result."""
    marked = (raw for raw in outputs if "codexd" in command and relay.MARK.encode() in bytes(raw))
    texts = (text for raw in marked for text in _texts(msgspec.json.decode(raw)))
    return relay.notes(command, "\n".join(texts))


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _texts(member)


def edited_file(cwd: str, path: str | None) -> str:
    if not path:
        raise ValueError("the edit names no file")
    return absolute(cwd, path)


def absolute(cwd: str, path: str = "") -> str:
    joined = os.path.join(cwd, path) if path else cwd
    if not os.path.isabs(joined) or "\0" in joined or len(joined) > 4096:
        raise ValueError(f"{joined[:80]!r} is not an absolute path")
    return joined
