"""The real Claude Code and the real Codex, with codexd between them."""

import json
import sys
import threading

import pytest

from tests.support import claude, file_server
from tests.support.models import flag_markers
from tests.support.world import eventually

BUGGY = "def refund(total):\n    return total * 1.1  # BUG:high:Refund-exceeds-total\n"


@pytest.fixture(autouse=True)
def _installed(world):
    world.cli("install", "claude")


def test_a_finding_is_in_the_next_request(world):
    project = world.project(debounceMs=0)
    world.claude.steps = [claude.write(project, "pay.py", BUGGY)]
    claude.headless(project)
    assert "[high] pay.py:2 Refund-exceeds-total" in world.claude.requests[1]
    assert len(world.claude.requests) == 2
    assert list(world.codex.requests[0].files) == ["pay.py"]


def test_a_headless_run_hears_of_a_shell_edit_before_it_exits(world, project):
    world.claude.steps = [claude.bash(f"cat > pay.py <<'END'\n{BUGGY}END")]
    claude.headless(project)
    assert "Why: Refund-exceeds-total" not in world.claude.requests[1]
    assert world.claude.requests[-1].count("Why: Refund-exceeds-total") == 1


def test_an_edit_by_an_mcp_tool_is_reviewed(world, project):
    program, *args = file_server.COMMAND
    servers = json.dumps({"mcpServers": {"files": {"command": program, "args": args}}})
    saving = file_server.saving(project, "pay.py", BUGGY)
    world.claude.steps = [{"tool": "mcp__files__save", "input": saving}]
    claude.headless(project, "go", f"--mcp-config={servers}", allowed="mcp__files")
    assert "Why: Refund-exceeds-total" in world.claude.requests[-1]
    assert [entry["tool"] for entry in project.log()] == ["mcp__files__save"]


QUERY = """
import asyncio, claude_agent_sdk as sdk
async def main():
    options = sdk.ClaudeAgentOptions(
        cli_path="claude", permission_mode="acceptEdits", setting_sources=["user"]
    )
    async for message in sdk.query(prompt="go", options=options):
        if isinstance(message, sdk.ResultMessage):
            print(message.result)
asyncio.run(main())
"""


def test_the_agent_sdks_query_hears_before_its_result(world, project):
    write = claude.write(project, "pay.py", BUGGY)
    world.claude.steps = [write, {"text": "Written."}, {"text": "Heard."}]
    done = world.run(sys.executable, "-c", QUERY, cwd=project.root, check=0)
    assert "Why: Refund-exceeds-total" in world.claude.requests[-1]
    assert done.stdout == "Heard.\n"


def test_what_no_model_saw_goes_to_the_next_session_once(world, project):
    world.claude.steps = [claude.write(project, "pay.py", BUGGY)]
    limited = "claude", "-p", "go", "--permission-mode", "acceptEdits", "--max-turns", 2
    world.run(*limited, cwd=project.root, check=1)
    for _ in range(2):
        claude.headless(project)
    heard = ["Why: Refund-exceeds-total" in request for request in world.claude.requests]
    assert heard == [False, False, True, False]


def test_a_clean_review_costs_no_context(world, project):
    world.claude.steps = [claude.write(project, "fine.py", "x = 1\n")]
    claude.headless(project)
    assert [entry["verdict"] for entry in project.log()] == ["none"]
    assert len(world.claude.requests) == 2
    assert "Codex reviewed" not in world.claude.requests[-1]


def test_an_edit_shows_only_what_it_changed(world):
    project = world.project(files={"a.py": "x = 1\r\ny = 2\r\n"})
    file = {"file_path": str(project.root / "a.py")}
    world.claude.steps = [
        {"tool": "Read", "input": file},
        {"tool": "Edit", "input": {**file, "old_string": "y = 2", "new_string": "y = 3"}},
    ]
    claude.headless(project)
    assert world.codex.requests[0].files == {"a.py": "1|x = 1\n-|y = 2\n2+|y = 3"}


def test_the_gate_blocks_three_times_at_most(world):
    project = world.project(blockOn="high")
    world.claude.steps = [claude.write(project, "pay.py", BUGGY)]
    claude.headless(project)
    assert len(world.claude.requests) == 2 + 3
    assert "Stop gate is holding this turn" in world.claude.requests[2]
    assert len(world.codex.requests) == 1


def test_a_subagents_open_finding_reaches_the_parent(world, project):
    task = {"description": "sub", "prompt": "SUBTASK", "run_in_background": False}
    world.claude.steps = [{"tool": "Agent", "input": task}]
    world.claude.tracks = {"SUBTASK": [claude.write(project, "pay.py", BUGGY)]}
    claude.headless(project)
    parent = [c for c in world.claude.conversations if "SUBTASK" not in str(c[0])]
    assert "Why: Refund-exceeds-total" in str(parent[-1])


def test_an_idle_session_is_woken_by_high_but_not_by_med(world, project, tmux):
    claude.skip_first_run_dialogs(project)
    released = threading.Event()
    world.codex.script = lambda request: {**flag_markers(request), "until": released}
    world.claude.steps = [claude.write(project, "pay.py", BUGGY), {"text": "First turn over."}]
    pane = tmux.start("claude", "--permission-mode", "acceptEdits", cwd=project.root)
    tmux.expect(pane, "accept edits")
    tmux.type(pane, "write it")
    tmux.expect(pane, "First turn over.")
    eventually(lambda: world.codex.requests)
    assert len(world.claude.requests) == 2

    minor = "x = 1  # BUG:med:Edge-case\n"
    world.claude.steps = [claude.write(project, "edge.py", minor), {"text": "Second turn over."}]
    released.set()
    tmux.expect(pane, "Second turn over.")
    assert "Why: Refund-exceeds-total" in world.claude.requests[2]
    tmux.expect(pane, "codexd: 1 finding (1 high): pay.py:2 Refund-exceeds-total")

    eventually(lambda: len(project.findings()) == 2)
    eventually(lambda: not any("wait" in p.info["cmdline"] for p in world.processes()))
    assert len(world.claude.requests) == 4
    tmux.type(pane, "anything else")
    eventually(lambda: len(world.claude.requests) == 5)
    assert "Why: Edge-case" in world.claude.requests[4]
    tmux.expect(pane, "codexd: 1 finding (1 med)")
