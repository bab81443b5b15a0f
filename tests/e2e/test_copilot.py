"""The real Copilot CLI and the real Codex, with codexd between them on its default settings."""

import threading

from tests.support import file_server
from tests.support.claude import results
from tests.support.hosts import call, set_up_copilot
from tests.support.models import flag_markers
from tests.support.world import eventually

BUG = "y = 3  # BUG:med:Wrong-y"


def test_a_headless_run_hears_of_each_kind_of_edit_and_fixes_one(world):
    project = world.project(files={"a.py": "x = 1\ny = 2\n"})
    set_up_copilot(project)
    file = str(project.write("a.py", "x = 100\ny = 2\n"))
    world.claude.steps = [
        call("edit", path=file, old_str="not there", new_str="y"),
        call("edit", path=file, old_str="y = 2", new_str=BUG),
        call("bash", command="echo 'b = 1  # BUG:med:By-shell' > b.py", description="Write"),
        call("files-save", **file_server.saving(project, "c.py", "c = 1  # BUG:med:By-MCP")),
        call("task", agent_type="general-purpose", name="n", description="d", prompt="SUBTASK"),
        {"text": "Over."},
        call("edit", path=file, old_str=BUG, new_str="y = 4"),
    ]
    by_subagent = {"path": str(project.root / "d.py"), "file_text": "d = 1  # BUG:med:By-helper\n"}
    world.claude.tracks = {"SUBTASK": [call("create", **by_subagent)]}
    world.run("copilot", "-p", "go", "--allow-all-tools", cwd=project.root, check=0)
    first = next(request for request in world.codex.requests if "a.py" in request.files)
    assert first.changed_lines("a.py") == [BUG]
    for title in ("Wrong-y", "By-shell", "By-MCP", "By-helper"):
        assert f"Why: {title}" in world.claude.requests[-1]
    assert (project.root / "a.py").read_text() == "x = 100\ny = 4\n"
    assert [finding["title"] for finding in project.findings("fixed")] == ["Wrong-y"]
    [check] = (check for check in project.json("doctor")["checks"] if check["name"] == "copilot")
    assert "PostToolUse" in check["detail"]


def test_in_a_terminal_the_turn_says_why_it_waits_and_goes_on(world, tmux):
    project, released = world.project(files={"a.py": "y = 2\n"}), threading.Event()
    set_up_copilot(project, model="gpt-5.2-codex")
    world.codex.script = lambda request: {**flag_markers(request), "until": released}
    patch = f"*** Begin Patch\n*** Update File: a.py\n@@\n-y = 2\n+{BUG}\n*** End Patch\n"
    world.claude.steps = [call("apply_patch", input=patch), {"text": "Over."}, {"text": "Heard."}]
    pane = tmux.start("copilot", "--allow-all-tools", "-i", "go", cwd=project.root)
    tmux.expect(pane, "codexd: waiting for the review of this turn")
    released.set()
    tmux.expect(pane, "Heard.")
    assert "Why: Wrong-y" in world.claude.requests[2]
    assert "● codexd" in tmux.screen(pane).partition("of this turn")[2]
    assert len(world.codex.requests) == 1

    eventually(lambda: "Working" not in tmux.screen(pane))
    project.configure(debounceMs=0)
    added = "*** Begin Patch\n*** Add File: b.py\n+b = 1  # BUG:med:At-once\n*** End Patch"
    world.claude.steps = [call("apply_patch", input=added), {"text": "Second turn over."}]
    tmux.type(pane, "add more")
    tmux.expect(pane, "Second turn over.")
    assert "Why: At-once" in results(world)[-1]
