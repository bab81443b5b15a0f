"""The real Claude Code and the real Codex, with codexd between them."""

import json
import os
import sys
import threading
import time

import pytest

from tests.support import claude, file_server
from tests.support.models import flag_markers
from tests.support.world import eventually

BUGGY = "def refund(total):\n    return total * 1.1  # BUG:high:Refund-exceeds-total\n"
TURN_SECONDS = int(os.environ.get("CODEXD_TEST_TURN_SECONDS", 0))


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


def start_in_a_terminal(project, tmux):
    claude.skip_first_run_dialogs(project)
    options = "--permission-mode", "acceptEdits", "--allowedTools=Bash"
    pane = tmux.start("claude", *options, cwd=project.root)
    tmux.expect(pane, "accept edits")
    tmux.type(pane, "write it")
    return pane


def test_a_turn_costs_one_request_and_its_med_finding_wakes_the_agent(world, project, tmux):
    def later(step):
        return lambda _: time.sleep(TURN_SECONDS / 2) or step

    released = threading.Event()
    world.codex.script = lambda request: {**flag_markers(request), "until": released}
    world.claude.steps = [
        claude.write(project, "edge.py", "x = 1  # BUG:med:Edge-case\n"),
        later(claude.write(project, "b.py", "b = 1\n")),
        later(claude.bash("echo c = 1 > c.py")),
        {"text": "First turn over."},
    ]
    pane = start_in_a_terminal(project, tmux)
    eventually(lambda: len(world.claude.requests) == 4, 40 + TURN_SECONDS)
    tmux.expect(pane, "First turn over.")
    [request] = eventually(lambda: world.codex.requests)
    assert sorted(request.files) == ["b.py", "c.py", "edge.py"]

    world.claude.steps = [
        claude.write(project, "edge.py", "x = 2\n"),
        {"text": "Second turn over."},
    ]
    released.set()
    tmux.expect(pane, "Second turn over.")
    assert "Why: Edge-case" in world.claude.requests[4]
    tmux.expect(pane, "codexd: 1 finding (1 med): edge.py:1 Edge-case")

    eventually(lambda: project.findings("fixed"))
    eventually(lambda: not any("wait" in p.info["cmdline"] for p in world.processes()))
    assert (len(world.claude.requests), len(world.codex.requests)) == (6, 2)
    tmux.type(pane, "anything else")
    tmux.expect(pane, "codexd: the finding is fixed.")


def test_escape_in_mid_turn_loses_no_edit(world, project, tmux):
    command = "echo 'y = 1  # BUG:high:Cut' > cut.py; sleep 60"
    world.claude.steps = [claude.write(project, "pay.py", BUGGY), claude.bash(command)]
    pane = start_in_a_terminal(project, tmux)
    eventually((project.root / "cut.py").exists)
    tmux("send-keys", "-t", pane, "Escape")
    tmux.expect(pane, "Interrupted")
    tmux.type(pane, "never mind")
    eventually(lambda: all(f"Why: {w}" in world.claude.requests[-1] for w in ("Cut", "Refund")))
    assert len(world.codex.requests) == 1


def test_a_commit_and_a_switch_in_one_command_lose_no_edit(world, project):
    project.sh("git switch -qc work")
    command = "git add -A && git commit -qm 'Add refunds' && git switch -q main"
    world.claude.steps = [claude.write(project, "pay.py", BUGGY), claude.bash(command)]
    claude.headless(project)
    [request] = world.codex.requests
    assert list(request.files) == ["pay.py"] and "Add refunds" in request.prompt
    assert [found["title"] for found in project.findings("absent")] == ["Refund-exceeds-total"]
