"""A turn's work is reviewed together, when its agent says that it is ready."""

import sys
import threading

import pytest

from tests.support.models import answer, flag_markers
from tests.support.world import eventually

pytestmark = pytest.mark.no_codex
FILES = {"a.py": "one\ntwo\n", "b.py": "b\n"}
HALF = "total = Passes(1)  # BUG:high:Passes-is-undefined SOON\n"
MID_TURN = "still working"
COMMAND = {"tool_name": "Bash", "tool_input": {"command": "make edits"}}


@pytest.fixture
def project(world):
    return world.project(files=FILES)


@pytest.fixture
def session(project):
    session = project.session()
    session.prompt()
    return session


def sent(world):
    return [{path: r.changed_lines(path) for path in r.files} for r in world.codex.requests]


def test_a_turn_costs_one_request_and_only_its_end_starts_that(world, project, session):
    for number in range(20):
        session.edit(f"f{number}.py", f"x = {number}\n")
    session.shell("echo more >> b.py; true && make --version")
    helper = project.session(agent="helper")
    helper.edit("a.py", "one\n2\n")
    helper.hook("SubagentStop")
    eventually(lambda: len(project.status()["settling"]) == 22)
    assert session.wait().code == 0
    [request] = world.codex.requests
    assert len(request.files) == 22 and MID_TURN not in request.prompt


def test_each_part_of_a_large_turn_is_told_of_the_rest(world, session):
    for name in "ab":
        session.edit(f"{name}.py", "".join(f"{name}_{n} = compute({n})\n" for n in range(1500)))
    session.wait()
    for request in world.codex.requests:
        [other] = {"a.py", "b.py"} - request.files.keys()
        assert f"\n{other} +1500 -" in request.prompt
    assert len(world.codex.requests) == 2


def test_a_commit_and_a_switch_in_one_command_lose_nobodys_edit(world, project, session):
    project.sh("git switch -qc work")
    session.edit("a.py", "one\ntwo  # BUG:high:Left\n")
    session.shell("echo shell >> b.py")
    (other := project.session("other")).edit("c.py", "theirs\n")
    world.codex.script = lambda request: {**flag_markers(request), "until": released}
    released = threading.Event()
    session.shell("git add -A && git commit -qm 'Charge twice' && git switch -q main")
    eventually(lambda: world.codex.requests)
    world.kill_daemon()
    released.set()
    other.wait()
    project.settle()
    assert {"a.py": ["two  # BUG:high:Left"], "b.py": ["shell"]} in sent(world)[1:]
    assert {"c.py": ["theirs"]} in sent(world)
    assert all("Charge twice" in request.prompt for request in world.codex.requests)
    assert "not checked out" in session.prompt().notice
    assert "a.py:2 Left" in session.shell("git switch -q work").context


def test_an_edit_and_its_commit_in_one_command_are_reviewed_at_once(world, session):
    session.shell("sed -i s/two/2/ a.py && git commit -qam 'Use digits'")
    [request] = eventually(lambda: world.codex.requests)
    assert request.changed_lines("a.py") == ["2"] and "Use digits" in request.prompt


def test_an_unfinished_finding_that_the_turn_closes_is_never_heard(world, project, session):
    session.reviewed("a.py", HALF)
    [found] = project.findings()
    assert MID_TURN in world.codex.requests[0].prompt and found["unfinished"]
    assert project.status()["open_findings"] == {}
    said = [session.edit("elsewhere.py", "class Passes: ...\n"), project.session("new").start()]
    world.codex.script = answer(fixed=[found["id"]])
    said += session.stop(), session.wait(), session.prompt()
    assert {(s.code, s.stdout) for s in said} == {(0, "")}
    assert f"{found['id']} open, to settle" in world.codex.requests[1].prompt
    assert project.findings() == []


@pytest.mark.parametrize("later_edit", [True, False])
def test_an_unfinished_finding_that_stays_wakes_the_agent_in_the_end(project, session, later_edit):
    session.reviewed("a.py", HALF)
    assert session.shell("true").stdout == ""
    if later_edit:
        assert session.edit("b.py", "unrelated\n").stdout == ""
    woken = session.wait()
    assert woken.code == 2 and "Passes-is-undefined" in woken.stderr
    assert project.status()["open_findings"] == {"high": 1}


def test_a_killed_host_loses_neither_its_edits_nor_its_findings(world, project):
    host = world.spawn(sys.executable, "-c", "input()")
    killed = project.session("killed", env={"CLAUDE_PID": str(host.pid)})
    killed.prompt()
    killed.reviewed("a.py", HALF)
    eventually(lambda: world.call("scan", path=project.root, since=0))
    killed.hook("PreToolUse", **COMMAND)
    project.write("b.py", "cut short  # BUG:high:Cut\n")
    host.kill()
    host.wait()
    heard = (heir := project.session("heir")).start().context
    project.settle()
    heard += heir.prompt().context
    assert heard.count("Why: Passes-is-undefined") == heard.count("Why: Cut") == 1


def test_escape_during_a_command_loses_no_edit(world, project, session):
    session.edit("a.py", "one\n2\n")
    world.call("scan", path=project.root, since=0)
    session.hook("PreToolUse", **COMMAND)
    project.write("b.py", "cut short\n")
    session.prompt("no, do it another way")
    session.wait()
    assert sent(world) == [{"a.py": ["2"], "b.py": ["cut short"]}]


def test_a_turn_that_never_ends_is_reviewed_by_the_timer(world):
    session = world.project(debounceMaxMs=200).session()
    session.edit("a.py", "x = 1\n")
    assert MID_TURN in eventually(lambda: world.codex.requests)[0].prompt


def test_a_subagent_that_outlives_its_parents_turn_is_reviewed_when_it_ends(
    world, project, session
):
    (helper := project.session(agent="helper")).edit("a.py", "one\n2\n")
    assert (session.wait().code, project.status()["settling"]) == (0, ["a.py"])
    helper.hook("SubagentStop")
    eventually(lambda: world.codex.requests)


def test_the_user_is_told_once_when_all_that_they_heard_of_is_fixed(project, session):
    for name in "ab":
        session.edit(f"{name}.py", f"x = 1  # BUG:med:In-{name}\n")
    assert session.wait().code == 2
    session.reviewed("a.py", "x = 2\n")
    assert "fixed" not in session.edit("b.py", "x = 3\n").notice
    session.wait()
    said = session.prompt()
    assert (said.notice, said.context) == ("codexd: all 2 findings are fixed.", "")
    assert session.prompt().stdout == ""


@pytest.mark.parametrize("undo", ["git checkout -- a.py", "git stash -q", "git reset -q --hard"])
def test_the_user_is_told_once_when_a_finding_leaves_with_its_code(world, project, session, undo):
    session.edit("a.py", "x = 1  # BUG:med:In-a\n")
    assert session.wait().code == 2
    assert "no longer" not in session.hook("Stop").notice
    session.shell(undo)
    project.settle()
    said = session.hook("Stop")
    assert said.notice == "codexd: the finding is no longer open: its code has changed or gone."
    assert (said.context, session.prompt().stdout, len(world.codex.requests)) == ("", "", 1)


def test_only_what_a_reviewer_called_fixed_is_counted_as_fixed(project, session):
    for name in "ab":
        session.edit(f"{name}.py", f"x = 1  # BUG:med:In-{name}\n")
    assert session.wait().code == 2
    session.reviewed("a.py", "x = 2\n")
    project.sh("git checkout -- b.py")
    assert session.prompt().notice == (
        "codexd: 1 of the 2 findings is fixed. Any other was dismissed, or its code has changed."
    )


def test_a_finding_that_was_put_away_is_still_announced_when_it_is_fixed(project, session):
    session.edit("a.py", "x = 1  # BUG:med:In-a\n")
    assert session.wait().code == 2
    project.sh("git stash -q")
    assert "no longer open" in session.prompt().notice
    project.sh("git stash pop -q")
    session.edit("a.py", "x = 2\n")
    session.wait()
    assert session.prompt().notice == "codexd: the finding is fixed."


def test_a_finding_whose_file_the_user_has_moved_is_not_said_to_be_gone(project, session):
    session.edit("a.py", "one\ntwo  # BUG:med:In-a\n")
    assert session.wait().code == 2
    session.hook("Stop")
    project.sh("git mv a.py moved.py")
    assert session.prompt().notice == ""
