"""Each host's payloads to events, and replies to its output."""

import json
import os

import pytest

from codexd.background.authors import Author
from codexd.delivery.events import Edited, HookReply
from codexd.hosts import ADAPTERS


@pytest.fixture
def parse(tmp_path):
    def parse(host, name, env=None, **fields):
        common = {"session_id": str(tmp_path), "conversation_id": "c", "cwd": str(tmp_path)}
        payload = json.dumps(common | {"hook_event_name": name} | fields)
        return ADAPTERS[host].parse(payload.encode(), "hook", {"COPILOT_CLI": "1"} | (env or {}))

    return parse


@pytest.fixture
def patched(parse):
    def patched(*lines, hook="PostToolUse"):
        command = "\n".join(["*** Begin Patch", *lines, "*** End Patch\n"])
        event = parse("codex", hook, tool_name="apply_patch", tool_input={"command": command})
        return event and {os.path.basename(edit.file): edit.before for edit in event.edits}

    return patched


def test_a_patch_that_adds_moves_and_deletes(tmp_path, patched):
    for name in ("gone", "from"):
        (tmp_path / name).write_text(name)
    lines = (
        *("  *** Add File: new one", "+*** Delete File: text", "*** Delete File: gone\r"),
        *("*** Update File: from", "*** Move to: to", "@@", " *** Add File: x", "-a", "+b"),
        *(f"*** Update File: {tmp_path}/to", "@@", "-b", "+c"),
    )
    patched(*lines, hook="PreToolUse")
    assert patched(*lines) == {"new one": "", "gone": "gone", "from": "from", "to": "from"}
    # With no first hook, as after a restart, the earlier texts are not known.
    assert patched(*lines) == dict.fromkeys(["new one", "gone", "from", "to"])


def test_a_patch_with_no_file_is_reported(patched):
    with pytest.raises(ValueError, match="names no file"):
        patched("nonsense")


def test_codexs_commands_are_timed_each_by_itself(parse, monkeypatch):
    monkeypatch.setattr("codexd.worktree.stamps.file_clock", iter([1, 2, 4, 8]).__next__)
    calls = ("Pre", "a"), ("Pre", "b"), ("Post", "b"), ("Post", "a"), ("Post", "unseen")
    events = [parse("codex", f"{at}ToolUse", tool_name="Bash", tool_use_id=id) for at, id in calls]
    assert [event.seconds for event in events[2:]] == [2, 7, None]


@pytest.mark.parametrize(
    ("host", "name", "tool"),
    [
        ("claude", "PreToolUse", "Bash"),
        ("codex", "PreToolUse", "Bash"),
        ("gemini", "BeforeTool", "run_shell_command"),
        ("copilot", "PreToolUse", "Bash"),
        ("opencode", "tool.execute.before", "bash"),
    ],
)
def test_a_command_is_known_before_it_runs(parse, host, name, tool):
    event = parse(host, name, tool_name=tool, tool_input={"command": "git commit"})
    assert (event.kind, event.command) == ("shell_start", "git commit")


def test_codexs_subagents_type_nothing(parse):
    event = parse("codex", "UserPromptSubmit", prompt="do this", agent_id="helper")
    assert (event.author.agent, event.typed) == ("helper", False)
    assert not parse("codex", "UserPromptSubmit", prompt="<subagent_notification>done").typed


@pytest.mark.parametrize(
    ("host", "stop", "field", "prompt"),
    [
        ("codex", "Stop", "reason", "UserPromptSubmit"),
        ("gemini", "AfterAgent", "reason", "BeforeAgent"),
        ("cursor", "stop", "followup_message", "beforeSubmitPrompt"),
        ("copilot", "Stop", "reason", "UserPromptSubmit"),
        ("opencode", "session.idle", "reason", "chat.message"),
    ],
)
def test_our_own_follow_up_is_not_a_typed_prompt(parse, host, stop, field, prompt):
    render, event = ADAPTERS[host].render, parse(host, stop)
    said = json.loads(render(event, HookReply("a finding")).stdout)[field]
    assert said.endswith("a finding")
    assert not parse(host, prompt, prompt=f"Another hook's reason.\n{said}").typed
    assert parse(host, prompt, prompt="what did codexd find?").typed
    assert render(event, HookReply()) == (0, b"", b"")


def test_geminis_tools(parse, tmp_path):
    def after(tool, arguments, **response):
        fields = {"tool_name": tool, "tool_input": arguments, "tool_response": response}
        return parse("gemini", "AfterTool", **fields)

    file, corrected = {"file_path": "a"}, {"filePath": "/src/a", "originalContent": "old"}
    assert after("replace", file, returnDisplay=corrected).edits == (Edited("/src/a", "old"),)
    assert after("write_file", file).edits == (Edited(f"{tmp_path}/a", None),)
    assert after("replace", file, returnDisplay="No.", error={"message": "no"}).kind == "other_tool"
    assert after("run_shell_command", {"is_background": True}, returnDisplay=[[{}]]).detached


def test_what_gemini_puts_before_a_prompt_is_not_the_task(parse):
    prompt = "<hook_context>a finding</hook_context>\n\nadd refunds"
    assert parse("gemini", "BeforeAgent", prompt=prompt).prompt == "add refunds"


def test_copilots_subagents_belong_to_the_session_at_any_depth(parse):
    child = parse("copilot", "UserPromptSubmit", session_id="child", parent_agent_id="root")
    grandchild = parse("copilot", "Stop", session_id="grandchild", parent_agent_id="child")
    assert (child.author, child.typed) == (Author("root", "child"), False)
    assert (grandchild.author, grandchild.kind) == (Author("root", "grandchild"), "agent_end")


def test_copilots_tools(parse):
    def after(tool, arguments, text=""):
        fields = {"tool_input": arguments, "tool_result": {"text_result_for_llm": text}}
        return parse("copilot", "PostToolUse", tool_name=tool, **fields)

    assert not after("Bash", {}, "<shellId: 0 completed with exit code 3>").detached
    assert after("Bash", {}, "<command started in background with shellId: 1>").detached
    assert parse("copilot", "PostToolUseFailure", tool_name="files-save").kind == "shell_end"
    assert after("Edit", {"command": "view", "path": "/a"}).kind == "other_tool"
    assert after("Write", {"path": "/a"}).edits == (Edited("/a"),)
    assert not parse("copilot", "UserPromptSubmit", prompt="<system_notification>\nDone").typed


def test_copilots_hooks_ignore_vs_codes_chat():
    assert ADAPTERS["copilot"].parse(b'{"hookEventName": "Stop"}', "hook", {}) is None


def test_cursors_edits_are_undone_in_order(parse, tmp_path):
    (tmp_path / "f").write_text("mine three")
    edits = [
        {"old_string": "one", "new_string": "two"},
        {"old_string": "two", "new_string": "three"},
    ]
    event = parse("cursor", "afterFileEdit", cwd="", file_path=f"{tmp_path}/f", edits=edits)
    assert (event.edits, event.room) == ((Edited(f"{tmp_path}/f", "mine one"),), 0)


def test_cursors_tools(parse):
    def after(tool, arguments):
        return parse("cursor", "postToolUse", tool_name=tool, tool_input=arguments, duration=1500)

    assert after("Shell", {"command": "make"}).seconds == 1.5
    assert after("Delete", {"file_path": "/a"}).edits == (Edited("/a"),)
    assert after("MCP:save", "{}").kind == "shell_end"
    assert after("Grep", "{}").kind == "other_tool"


@pytest.mark.parametrize("status", ["aborted", "error"])
def test_a_turn_that_did_not_complete_is_not_continued(parse, status):
    assert parse("cursor", "stop", status=status) is None


def test_claudes_hooks_answer_claude_code_alone(parse):
    in_cursor = {"CURSOR_VERSION": "3"}
    assert parse("claude", "Stop", in_cursor) is None
    assert parse("claude", "Stop", in_cursor | {"CLAUDECODE": "1"}).kind == "stop"
    assert parse("claude", "UserPromptSubmit", prompt='"cursor_version": 1').kind == "prompt"


def test_claude_code_is_blocked_only_by_the_gate(parse):
    def said(reply):
        return json.loads(ADAPTERS["claude"].render(parse("claude", "Stop"), reply).stdout)

    assert said(HookReply("text", blocking=True)) == {"decision": "block", "reason": "text"}
    assert said(HookReply("text", ["notice"])) == {
        "systemMessage": "notice",
        "hookSpecificOutput": {"hookEventName": "Stop", "additionalContext": "text"},
    }


def apply_patch(project, old, new, text):
    """Play both of Codex's hooks around a patch that leaves `text` in the file `new`."""
    lines = [f"*** Update File: {old}", *[f"*** Move to: {new}"] * (old != new)]
    command = "\n".join(["*** Begin Patch", *lines, "*** End Patch"])
    fields = {"session_id": "s", "turn_id": "t", "tool_use_id": new, "cwd": str(project.root)}
    fields |= {"tool_name": "apply_patch", "tool_input": {"command": command}}
    for event in ("PreToolUse", "PostToolUse"):
        payload = json.dumps(fields | {"hook_event_name": event, "tool_response": "Exit code: 0"})
        project.world.run(*project.world.shim("codex"), input=payload)
        if event == "PreToolUse":
            (project.root / old).unlink()
            project.write(new, text)


def test_a_moved_file_takes_along_the_turns_earlier_patches(world):
    project = world.project(files={"from.py": "kept = 1\n"})
    apply_patch(project, "from.py", "from.py", "kept = 1\nfirst = 2\n")
    apply_patch(project, "from.py", "to.py", "kept = 1\nfirst = 2\nsecond = 3\n")
    project.settle()
    [request] = world.codex.requests
    assert list(request.files) == ["to.py"]
    assert request.changed_lines("to.py") == ["first = 2", "second = 3"]


def test_a_private_file_that_a_patch_moves_does_not_show_what_it_held(world):
    project = world.project(files={".gitignore": "local.txt\n"})
    for number, old in enumerate((".env", "local.txt")):
        project.write(old, "kept = 1\nHIDDEN = 2\n")
        apply_patch(project, old, f"{number}.ini", "kept = 1\n")
        project.settle()
    assert [list(request.files) for request in world.codex.requests] == [["0.ini"], ["1.ini"]]
    apply_patch(project, "1.ini", "again.ini", "kept = 1\n")
    project.settle()
    assert "HIDDEN" not in "".join(request.raw for request in world.codex.requests)
