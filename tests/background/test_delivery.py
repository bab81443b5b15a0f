"""Who hears a finding, when, and how often."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.models import answer, finding, flag_markers

pytestmark = pytest.mark.no_codex
BUG = "x = 1  # BUG:high:Boom\n"


def titles(said):
    return re.findall(r"^\[\w+\] \S+ (\S+) \(id", said.context, re.M)


def test_a_finding_is_told_once_in_full_and_the_user_sees_a_headline(project, session):
    session.reviewed("a.py", BUG + "y = 2  # BUG:low:Quiet\n")
    said, id = session.prompt(), project.findings()[0]["id"]
    assert f"[high] a.py:1 Boom (id {id})\nWhy: Boom\nFix: Mend: Boom" in said.context
    assert "a reviewer's opinions" in said.context
    assert "Quiet" not in said.context
    assert said.notice.split("\n") == [
        "codexd: 1 finding (1 high): a.py:1 Boom",
        "codexd: that makes 2 open (1 high, 1 low). See `codexd tui`.",
    ]
    assert session.prompt().stdout == ""


def test_eight_sessions_hear_their_own_findings_only(project):
    sessions = [project.session(f"s{number}") for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda s: s.edit(f"{s.id}.py", f"x = 1  # BUG:high:{s.id}\n"), sessions))
        project.settle()
        heard = list(pool.map(lambda s: titles(s.prompt()), sessions))
    assert heard == [[session.id] for session in sessions]


def test_two_sessions_in_one_file_hear_of_their_own_lines(project):
    one, two = project.session("one"), project.session("two")
    one.edit("a.py", "a = 1  # BUG:high:First\n")
    two.reviewed("a.py", "a = 1  # BUG:high:First\nb = 2  # BUG:high:Second\n")
    assert (titles(one.prompt()), titles(two.prompt())) == (["First"], ["Second"])


def test_sixty_findings_all_arrive_worst_first_within_the_hosts_limit(world, project, session):
    severities = ["med", "critical", "high"] * 20
    body = {"body": "🐛" * 200}
    found = (finding("a.py", f"v{n} = 0", s, f"{s}{n}") | body for n, s in enumerate(severities))
    world.codex.script = answer(*found)
    session.reviewed("a.py", "".join(f"v{n} = 0\n" for n in range(60)))
    heard = []
    while (said := session.prompt()).context:
        assert len(said.context.encode("utf-16-le")) // 2 <= 10_000
        heard += titles(said)
        assert (f"{60 - len(heard)} more finding" in said.context) == (len(heard) < 60)
    assert len(set(heard)) == len(heard) == 60
    assert [title.rstrip("0123456789") for title in heard] == sorted(severities)


def test_parallel_hooks_do_not_both_get_it(project, session):
    session.reviewed("a.py", BUG)
    with ThreadPoolExecutor(6) as pool:
        heard = list(pool.map(lambda _: titles(session.prompt()), range(6)))
    assert sorted(heard) == [[]] * 5 + [["Boom"]]


def test_it_is_not_delivered_until_the_shim_has_written_it(world, project, session):
    session.reviewed("a.py", BUG)
    shim = world.spawn(*world.shim())
    shim.stdout.close()
    shim.stdin.write(session.payload("UserPromptSubmit"))
    shim.stdin.close()
    assert shim.wait() == 0
    assert titles(session.prompt()) == ["Boom"]


def test_its_line_is_brought_up_to_date(project, session):
    session.reviewed("a.py", BUG)
    assert "a.py:3 Boom" in session.edit("a.py", "\n\n" + BUG).context


def test_one_whose_code_has_changed_waits_for_the_next_review(project, session):
    session.reviewed("a.py", BUG)
    id = project.findings()[0]["id"]
    assert session.edit("a.py", BUG.replace("x = 1", "x = 2")).context == ""
    project.settle()
    assert f"Boom (id {id})" in session.prompt().context


def test_one_reminder_follows_three_more_reviews(project, session):
    session.reviewed("a.py", BUG)
    said = [session.prompt().context]
    for number in range(5):
        session.reviewed("a.py", f"{BUG}y = {number}\n")
        said.append(session.prompt().context)
    assert [bool(text) for text in said] == [True, False, False, True, False, False]
    assert "Still open: [high] a.py:1 Boom" in said[3]
    assert "Why:" not in said[3]


def test_a_subagents_open_findings_reach_the_parent_when_it_ends(project, session):
    subagent = project.session(agent="sub")
    subagent.reviewed("a.py", BUG)
    subagent.reviewed("b.py", "y = 1  # BUG:high:Mended\n")
    assert titles(session.prompt()) == []
    subagent.reviewed("b.py", "y = 2\n")
    subagent.edit("c.py", "z = 1  # BUG:high:Late\n")
    subagent.hook("SubagentStop")
    project.settle()
    assert titles(session.prompt()) == ["Boom", "Late"]


def test_what_an_ended_session_never_heard_goes_to_the_next_that_starts(project, session):
    bystander, heir = project.session("bystander"), project.session("heir")
    bystander.edit("b.py", "y = 1  # BUG:high:Other\n")
    session.reviewed("a.py", BUG)
    session.end()
    assert titles(bystander.prompt()) == ["Other"]
    assert titles(heir.start()) == ["Boom"]
    assert titles(project.session("later").start()) == []


def test_a_review_that_ends_after_a_clear_reaches_the_new_session(world, project, session):
    released = threading.Event()
    world.codex.script = lambda request: {**flag_markers(request), "until": released}
    session.edit("a.py", BUG)
    session.end()
    heir = project.session("heir")
    heir.start()
    released.set()
    assert titles(heir.wait()) == ["Boom"]


def test_nothing_depends_on_session_end(world, project):
    host = world.spawn("cat")
    project.session(env={"CLAUDE_PID": str(host.pid)}).reviewed("a.py", BUG)
    assert titles(project.session("too-early").start()) == []
    host.kill()
    host.wait()
    assert titles(project.session("heir").start()) == ["Boom"]


def test_a_session_that_starts_above_the_project_inherits_when_it_gets_there(
    world, project, session
):
    session.reviewed("a.py", BUG)
    session.end()
    heir = project.session("heir")
    heir.hook("SessionStart", cwd=str(world.home))
    assert titles(heir.edit("b.py", "y = 1\n")) == ["Boom"]


def test_a_subagent_that_is_heard_from_no_more_leaves_its_findings_to_the_parent(
    world, project, session
):
    project.session(agent="sub").reviewed("a.py", BUG)
    assert titles(session.prompt()) == []
    world.cli("stop")
    assert titles(session.prompt()) == ["Boom"]


def test_a_lowered_wake_on_lowers_what_is_told(world):
    session = world.project(wakeOn="low").session()
    session.edit("a.py", "x = 1  # BUG:low:Small\n")
    assert titles(session.wait()) == ["Small"]


def test_an_edit_that_lands_as_a_review_begins_stays_its_own_authors(project):
    one, two = project.session("one"), project.session("two")
    one.edit("a.py", "a = 1\n")
    with project.world.connect() as rpc:
        project.write("a.py", "a = 2  # BUG:high:Boom\n")
        edit = {"path": project.root / "a.py", "session": "two", "before": "a = 1\n"}
        rpc.together(("flush", {}), ("edit", edit))
    project.settle()
    assert (titles(one.prompt()), titles(two.prompt())) == ([], ["Boom"])
