"""Cursor's side of the hooks, played from its documentation through the installed commands."""

import json

import pytest

from tests.support.projects import Said

pytestmark = pytest.mark.no_codex
BUG = "y = 3  # BUG:high:Wrong-y"


def test_a_finding_is_told_once_though_claudes_hooks_run_too(world):
    project = world.project(files={"a.py": "x = 1\ny = 2\n"}, wakeOn="high")
    world.cli("install", "cursor")
    hooks = json.loads((world.home / ".cursor/hooks.json").read_text())["hooks"]

    def hook(name, **fields):
        common = {"conversation_id": "c", "workspace_roots": [str(project.root)], "cwd": ""}
        payload = "\ufeff" + json.dumps(common | {"hook_event_name": name} | fields)
        claudes = world.run(*world.shim("claude"), input=payload, check=0)
        assert claudes.stdout + claudes.stderr == ""
        return Said(world.run("sh", "-c", hooks[name][0]["command"], input=payload, check=0)).json

    assert hook("beforeSubmitPrompt", prompt="go") == {"continue": True}
    file = project.write("a.py", f"x = 100\n{BUG}\n")
    edits = [{"old_string": "y = 2", "new_string": BUG}]
    assert hook("afterFileEdit", file_path=str(file), edits=edits) == {}
    told = hook("stop", status="completed")["followup_message"]
    assert "[high] a.py:2 Wrong-y" in told
    assert world.codex.requests[0].changed_lines("a.py") == [BUG]

    project.sh("echo 'b = 1  # BUG:med:By-shell' > b.py")
    hook("postToolUse", tool_name="Shell", tool_input={"command": "make b.py"}, duration=100)
    assert hook("stop", status="completed") == {}
    assert hook("beforeSubmitPrompt", prompt="more") == {"continue": True}
    told = hook("postToolUse", tool_name="Read")["additional_context"]
    assert "By-shell" in told
    assert "Wrong-y" not in told


def test_a_headless_run_has_no_prompt_and_no_stop(world):
    project = world.project(files={"a.py": "x = 1\ny = 2\n"}, debounceMs=0)
    project.write("a.py", "x = 100\ny = 2\n")

    def hook(name, id="c", **fields):
        payload = {"conversation_id": id, "cwd": str(project.root), "hook_event_name": name}
        done = world.run(*world.shim("cursor"), input=json.dumps(payload | fields), check=0)
        return Said(done).json.get("additional_context", "")

    hook("sessionStart")
    file = str(project.write("b.py", "b = 1  # BUG:med:Written\n"))
    hook("afterFileEdit", file_path=file, edits=[])
    assert "Why: Written" in hook("postToolUse", tool_name="Write", tool_input={"file_path": file})
    project.write("a.py", f"x = 100\n{BUG}\n")
    hook("postToolUse", tool_name="MCP:save", duration=100)
    hook("sessionEnd")
    project.settle()
    assert world.codex.requests[-1].changed_lines("a.py") == [BUG]
    assert "Why: Wrong-y" in hook("sessionStart", id="next")
