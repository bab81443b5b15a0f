"""The real OpenCode and the real Codex, with codexd between them on its default settings."""

import json
import threading

from tests.support import file_server
from tests.support.claude import results
from tests.support.hosts import call, set_up_opencode
from tests.support.models import flag_markers
from tests.support.world import eventually

BUG = "y = 3  # BUG:med:Wrong-y"


def test_a_headless_run_hears_of_each_kind_of_edit_and_fixes_one(world):
    project = world.project(files={"a.py": "x = 1\ny = 2\n"})
    set_up_opencode(world)
    project.write("a.py", "x = 100\ny = 2\n")
    world.claude.steps = [
        call("edit", filePath="a.py", oldString="not there", newString="y"),
        call("edit", filePath="a.py", oldString="y = 2", newString=BUG),
        call("bash", command="echo 'b = 1  # BUG:med:By-shell' > b.py", description="Write"),
        call("files_save", **file_server.saving(project, "c.py", "c = 1  # BUG:med:By-MCP")),
        call("task", subagent_type="general", description="d", prompt="SUBTASK"),
        {"text": "Over."},
        call("edit", filePath="a.py", oldString=BUG, newString="y = 4"),
        {"text": "Fixed."},
    ]
    by_subagent = call("write", filePath="d.py", content="d = 1  # BUG:med:By-helper\n")
    world.claude.tracks = {"SUBTASK": [by_subagent]}
    done = world.run("opencode", "run", "--format", "json", "go", cwd=project.root, check=0)
    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert [e["part"]["text"] for e in events if e["type"] == "text"] == ["Over.", "Fixed."]
    first = next(request for request in world.codex.requests if "a.py" in request.files)
    assert first.changed_lines("a.py") == [BUG]
    for title in ("Wrong-y", "By-shell", "By-MCP", "By-helper"):
        assert f"Why: {title}" in world.claude.requests[-1]
    assert [finding["title"] for finding in project.findings("fixed")] == ["Wrong-y"]
    [check] = (check for check in project.json("doctor")["checks"] if check["name"] == "opencode")
    assert "tool.execute.after" in check["detail"]


def test_in_a_terminal_the_turn_ends_at_once_and_a_finding_wakes_it(world, tmux):
    project, released = world.project(files={"a.py": "y = 2\n"}), threading.Event()
    set_up_opencode(world)
    world.codex.script = lambda request: {**flag_markers(request), "until": released}
    lines = "*** Update File: a.py", "@@", "-y = 2", f"+{BUG}", "+z = 1  # BUG:low:Small"
    patch = "\n".join(["*** Begin Patch", *lines, "*** End Patch"])
    world.claude.steps = [
        call("apply_patch", patchText=patch),
        {"text": "Over."},
        {"text": "Heard."},
    ]
    pane = tmux.start("opencode", "-m", "anthropic/gpt-5", "--prompt", "go", cwd=project.root)
    tmux.expect(pane, "Over.")
    eventually(lambda: world.codex.requests and "interrupt" not in tmux.screen(pane))
    released.set()
    tmux.expect(pane, "Heard.")
    tmux.expect(pane, "a.py:1 Wrong-y  ")  # This is the toast, which has a border after it.
    assert "Why: Wrong-y" in world.claude.requests[2]
    assert len(world.codex.requests) == 1

    project.configure(debounceMs=0)
    added = "*** Begin Patch\n*** Add File: b.py\n+b = 1  # BUG:med:At-once\n*** End Patch"

    def after_a_review(seen):
        project.settle()
        return call("files_save", **file_server.saving(project, "d.py", "d = 1"))

    world.claude.steps = [
        call("apply_patch", patchText=added),
        call("bash", command="echo 'c = 1  # BUG:med:Later' > c.py", description="Write"),
        after_a_review,
        {"text": "Second turn over."},
    ]
    tmux.type(pane, "add more")
    tmux.expect(pane, "Second turn over.")
    *_, patched, _, saved = results(world)
    assert "Why: At-once" in patched and "Why: Later" in saved
