"""Whatever a host sends, an adapter answers or refuses it in a way that the daemon reports."""

import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from codexd.delivery.events import HookReply
from codexd.hosts import ADAPTERS

PATCH = "*** Begin Patch\n*** Update File: a\n*** Move to: b\n@@\n-x\n+y\n*** End Patch"
WHERE = {"cwd": "/nonexistent", "session_id": "s", "conversation_id": "s", "duration": 1}
INPUT = {"file_path": "a", "path": "a", "filePath": "a", "command": PATCH}
EVENTS = {
    "claude": "UserPromptSubmit Stop PreToolUse:Bash PostToolUse:Bash PostToolUse:Edit",
    "codex": "UserPromptSubmit Stop PreToolUse:Bash PreToolUse:apply_patch PostToolUse:apply_patch",
    "gemini": "BeforeAgent AfterAgent AfterTool:replace AfterTool:run_shell_command",
    "cursor": "beforeSubmitPrompt stop afterFileEdit postToolUse:Shell postToolUse:Delete",
    "copilot": "UserPromptSubmit Stop PreToolUse:Edit PostToolUse:Edit PostToolUse:Bash",
    "opencode": "chat.message session.idle tool.execute.before:edit tool.execute.after:edit",
}
FIELDS = """cwd prompt tool_input tool_response transcript_path file_path command edits old_string
new_string duration duration_ms workspace_roots returnDisplay filePath status agent_id path
patchText parent_agent_id tool_result pid""".split()

odd = st.sampled_from(["\0", "/", "\ud83d", "/" + "x" * 300, "/dev/null", "9" * 5000, "²", ""])
patches = st.permutations(PATCH.split("\n")).map("\n".join)
texts = odd | patches | st.text(max_size=8)
keys = st.sampled_from(FIELDS)
values = st.recursive(
    texts | st.none() | st.booleans() | st.integers() | st.floats(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=2),
    max_leaves=3,
)
environments = st.dictionaries(st.sampled_from(["CLAUDE_PID"]), odd)


def survives(host, payload, env):
    adapter = ADAPTERS[host]
    try:
        event = adapter.parse(payload, "hook", env | {"COPILOT_CLI": "1"})
    except (ValueError, RecursionError):
        event = None
    output = adapter.render(event, HookReply("a finding", ["a notice"]))
    return output.code == 0 and isinstance(json.loads(output.stdout.splitlines()[-1]), dict)


@settings(max_examples=60)
@given(st.binary() | values.map(lambda value: json.dumps(value).encode()))
@example(b'{"a":' * 100_000)
@example(b'{"hook_event_name": "\xff"}')
def test_any_bytes_and_any_json(payload):
    assert all(survives(host, payload, {}) for host in ADAPTERS)


@pytest.mark.parametrize("host", ADAPTERS)
@settings(max_examples=60)
@given(
    st.dictionaries(keys, values, max_size=2),
    st.dictionaries(keys, texts, max_size=1),
    environments,
)
def test_real_events_with_any_fields(host, fields, arguments, env):
    for name, _, tool in (event.partition(":") for event in EVENTS[host].split()):
        real = {"hook_event_name": name, "tool_name": tool, "tool_input": INPUT | arguments}
        payload = WHERE | {"file_path": "a"} | real | fields
        assert survives(host, json.dumps(payload).encode(), env)
