"""The real Codex as the agent that edits, and as its reviewer."""

import json
import re
import shlex
import threading

import pytest

from tests.support import file_server
from tests.support.models import flag_markers
from tests.support.world import eventually

BUG = "y = 3  # BUG:high:Wrong-y"


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


ADD_BUG = patch("*** Add File: a.py", f"+{BUG}")


class Agent:
    """One scripted model serves both sides. Only the reviewer asks for an answer in a schema."""

    def __init__(self, world):
        self.world, self.steps, self.requests, self.reviews = world, [], [], []
        self.reviewer = flag_markers
        world.codex.script = self._script

    def _script(self, request):
        if (request.body.get("text") or {}).get("format"):
            self.reviews += [request] if request.files else []
            return self.reviewer(request)
        self.requests.append(request.raw)
        step = self.steps.pop(0) if self.steps else {"text": "Done."}
        return [step(request) if callable(step) else step] * (len(request.outputs) + 1)

    def approve_hooks(self, tables=""):
        """What Codex's own dialog does."""
        server = self.world.spawn("codex", "app-server")
        client = {"clientInfo": {"name": "test", "version": "0"}}
        for id, (method, params) in enumerate([("initialize", client), ("hooks/list", {})]):
            print(json.dumps({"id": id, "method": method, "params": params}), file=server.stdin)
            server.stdin.flush()
            reply = next(line for line in map(json.loads, server.stdout) if line.get("id") == id)
        server.stdin.close()
        server.wait()
        for hook in reply["result"]["data"][0]["hooks"]:
            tables += f'[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"\n'
        self.world.codex_config(tables=tables)

    def run(self, project, *steps):
        self.steps = list(steps)
        command = "codex", "exec", "-s", "danger-full-access", "go"
        return self.world.run(*command, cwd=project.root, check=0)

    def run_attended(self, project):
        """One turn in the sandbox, for a user who allows everything. Returns what was asked."""
        server, asked = self.world.spawn("codex", "app-server", cwd=project.root), []

        def exchange(id, method, params, until=None):
            print(json.dumps({"id": id, "method": method, "params": params}), file=server.stdin)
            while True:
                server.stdin.flush()
                message = json.loads(server.stdout.readline())
                if message.get("method", "").endswith("requestApproval"):
                    asked.append(message["params"]["command"])
                    allowed = {"id": message["id"], "result": {"decision": "accept"}}
                    print(json.dumps(allowed), file=server.stdin)
                elif message.get("method") == until and (until or message["id"] == id):
                    return message.get("result")

        exchange(0, "initialize", {"clientInfo": {"name": "test", "version": "0"}})
        policy = {"sandbox": "workspace-write", "approvalPolicy": "on-request"}
        thread = exchange(1, "thread/start", policy)["thread"]["id"]
        turn = {"threadId": thread, "input": [{"type": "text", "text": "go"}]}
        exchange(2, "turn/start", turn, until="turn/completed")
        server.stdin.close()
        server.wait()
        return asked


@pytest.fixture
def agent(world):
    """The user has a hook of their own, which lists the sessions that Codex runs hooks for."""
    spy = {"type": "command", "command": f"cat >> {shlex.quote(str(world.base / 'spied'))}"}
    hooks = {"hooks": {"UserPromptSubmit": [{"hooks": [spy]}]}}
    (world.home / ".codex/hooks.json").write_text(json.dumps(hooks))
    world.cli("install", "codex")
    agent = Agent(world)
    agent.approve_hooks()
    return agent


def test_it_hears_of_its_own_patch_and_the_reviewer_runs_no_hook(world, agent):
    committed = {"a.py": "x = 1\ny = 2\nz = 0\n", "old.py": "k = 1\nm = 1\n", "gone.py": "g = 1\n"}
    project = world.project(files=committed, debounceMs=0)
    project.write("a.py", "x = 100\ny = 2\nz = 0\n")
    project.write("old.py", "k = 100\nm = 1\n")
    edit = patch(
        *("*** Update File: a.py", "@@", "-y = 2", f"+{BUG}", "@@", "-z = 0"),
        *("*** Update File: old.py", "*** Move to: lib/new.py", "@@", "-m = 1", "+m = 2"),
        *("*** Add File: b c.py", "+b = 1", "*** Delete File: gone.py"),
    )
    done = agent.run(project, {"patch": edit})
    assert "[high] a.py:2 Wrong-y" in agent.requests[1]
    assert len(agent.requests) == 2
    assert {path: view for review in agent.reviews for path, view in review.files.items()} == {
        "a.py": f"1|x = 100\n-|y = 2\n-|z = 0\n2+|{BUG}",
        "lib/new.py": "1|k = 100\n-|m = 1\n2+|m = 2",
        "b c.py": "1+|b = 1",
        "gone.py": "This file was deleted. It defined: g",
    }
    skipped = {entry["file"].rpartition("/")[2] for entry in project.log("skipped")}
    assert skipped == {"old.py"}
    assert json.loads((world.base / "spied").read_text())["prompt"] == "go"
    assert "Failed" not in done.stderr
    assert "hooks.json" not in done.stderr


def test_a_headless_run_hears_of_shell_edits_before_it_exits(project, agent):
    agent.run(
        project,
        {"shell": "echo 'b = 1  # BUG:high:By-shell' > b.py; exit 1"},
        {"shell": "mkdir lib"},
        {"shell": f"cd lib && apply_patch <<'END'\n{ADD_BUG}\nEND"},
    )
    assert agent.requests[-1].count("Why: By-shell") == 1
    assert agent.requests[-1].count("[high] lib/a.py:1 Wrong-y") == 1


def test_in_its_sandbox_it_dismisses_unasked_and_reviews_once_allowed(world, agent):
    project = world.project(debounceMs=0)
    codexd = world.bin / "codexd"  # Codex's login shell sets a PATH of its own

    def dismiss(request):
        id = re.search(r"Wrong-y \(id (\w+)\)", request.raw)[1]
        return {"shell": f'cd . && {codexd} ack {id} --reason "it\'s meant"'}

    escalated = {"sandbox_permissions": "require_escalated", "justification": "A review."}
    agent.steps = [
        {"patch": ADD_BUG},
        dismiss,
        {"shell": f"{codexd} review"},
        {"shell": f"{codexd} review", "args": escalated},
    ]
    asked = agent.run_attended(project)
    assert [found["reason"] for found in project.findings("dismissed")] == ["it's meant"]
    assert "Dismissed" in agent.requests[2]
    assert "require_escalated" in json.loads(agent.requests[3])["input"][-1]["output"]
    assert len(asked) == 1 and "codexd review" in asked[0]
    assert [(job["id"][:6], job["state"]) for job in project.json("jobs")] == [("review", "done")]


def test_a_sandbox_that_leaves_the_socket_open_starts_no_task_that_writes(world, project, agent):
    codexd = world.bin / "codexd"
    agent.steps = [{"shell": f"{codexd} jobs; {codexd} task --mode implement go; {codexd} fix k7"}]
    sandbox = "-s", "workspace-write", "-c", "sandbox_workspace_write.network_access=true"
    world.run("codex", "exec", *sandbox, "go", cwd=project.root, check=0)
    assert "No jobs here" in agent.requests[1]
    assert agent.requests[1].count("outside this sandbox") == 2
    assert project.json("jobs") == []


def test_an_edit_by_an_mcp_tool_is_reviewed(world, project, agent):
    program, *args = file_server.COMMAND
    server = f"[mcp_servers.files]\ncommand = {json.dumps(program)}\nargs = {json.dumps(args)}\n"
    agent.approve_hooks(f'{server}required = true\ndefault_tools_approval_mode = "approve"\n')
    agent.run(project, {"mcp": ("files", "save"), "args": file_server.saving(project, "a.py", BUG)})
    assert "Why: Wrong-y" in agent.requests[-1]
    assert [entry["tool"] for entry in project.log()] == ["mcp__files__save"]


def test_the_gate_blocks_three_times_at_most(world, agent):
    agent.run(world.project(blockOn="high"), {"patch": ADD_BUG})
    assert len(agent.requests) == 2 + 3
    assert "Stop gate is holding this turn" in agent.requests[2]
    assert len(agent.reviews) == 1


def test_an_attended_turn_waits_for_its_review(world, project, agent, tmux):
    released = threading.Event()
    agent.reviewer = lambda request: {**flag_markers(request), "until": released}
    agent.approve_hooks(f'[projects."{project.root}"]\ntrust_level = "trusted"\n')
    agent.steps = [{"patch": ADD_BUG}]
    command = "codex", "--no-daemon", "-s", "danger-full-access", "write it"
    pane = tmux.start(*command, cwd=project.root)
    eventually(lambda: agent.reviews)
    tmux.expect(pane, "waiting for the review of this turn")
    assert not any("Why: Wrong-y" in request for request in agent.requests)
    released.set()
    eventually(lambda: "Why: Wrong-y" in agent.requests[-1])
    tmux.expect(pane, "codexd: 1 finding (1 high)")
