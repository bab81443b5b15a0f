"""The real Gemini CLI and the real Codex, with codexd between them."""

import threading

import pytest

from tests.support import file_server
from tests.support.gemini import BINARY, Gemini, call
from tests.support.models import flag_markers
from tests.support.world import eventually

pytestmark = pytest.mark.skipif(
    not BINARY, reason="`gemini` is not on PATH, and CODEXD_TEST_GEMINI is not set"
)

BUG = "y = 3  # BUG:high:Wrong-y"


@pytest.fixture
def gemini(world):
    model = Gemini(world)
    world.cli("install", "gemini")
    yield model
    model.close()


def test_a_headless_run_hears_of_each_kind_of_edit_and_is_blocked_three_times(world, gemini):
    project = world.project(files={"a.py": "x = 1\ny = 2\n"}, debounceMs=0, blockOn="high")
    project.write("a.py", "x = 100\ny = 2\n")
    gemini.steps = [
        call("replace", file_path="a.py", instruction="y", old_string="y = 2", new_string=BUG),
        call("write_file", file_path="b.py", content="b = 1  # BUG:med:Written\n"),
        {"text": "Over."},
        call("run_shell_command", command="echo 'c = 1  # BUG:high:By-shell' > c.py"),
    ]
    gemini.headless(project)
    assert world.codex.requests[0].changed_lines("a.py") == [BUG]
    assert "[high] a.py:2 Wrong-y" in gemini.requests[1]
    assert "[med] b.py:1 Written" in gemini.requests[2]
    assert "[high] c.py:1 By-shell" in gemini.requests[-1]
    assert gemini.requests[-1].count("Stop gate is holding this turn") == 3


def test_an_edit_by_an_mcp_tool_is_reviewed(world, project, gemini):
    world.run("gemini", "mcp", "add", "--scope=user", "files", *file_server.COMMAND, check=0)
    gemini.steps = [call("mcp_files_save", **file_server.saving(project, "a.py", BUG))]
    gemini.headless(project)
    assert "Why: Wrong-y" in gemini.requests[-1]
    assert [entry["tool"] for entry in project.log()] == ["mcp_files_save"]


def test_an_attended_turn_waits_for_its_review(world, project, gemini, tmux):
    released = threading.Event()
    world.codex.script = lambda request: {**flag_markers(request), "until": released}
    gemini.steps = [call("write_file", file_path="a.py", content=f"{BUG}\n")]
    pane = tmux.start("gemini", "--yolo", "-i", "write it", cwd=project.root)
    eventually(lambda: world.codex.requests)
    tmux.expect(pane, "codexd")
    assert len(gemini.requests) == 2
    released.set()
    eventually(lambda: len(gemini.requests) == 3)
    assert "Why: Wrong-y" in gemini.requests[2]
