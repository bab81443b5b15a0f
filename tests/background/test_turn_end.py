"""Waking, the Stop gate, and the cap on both."""

import threading

import pytest

from tests.support.models import flag_markers
from tests.support.world import eventually

BUG = "x = 1  # BUG:high:Boom\n"
ATTENDED = {"CLAUDE_CODE_SESSION_ATTENDED": "1"}


@pytest.mark.no_codex
def test_a_ready_finding_continues_the_turn(session):
    session.reviewed("a.py", BUG)
    assert "Boom" in session.stop().json["hookSpecificOutput"]["additionalContext"]
    assert session.wait().code == 0


@pytest.mark.no_codex
def test_the_waiter_wakes_for_what_would_stop_a_push(session):
    session.edit("a.py", "x = 1  # BUG:low:Minor\n")
    assert (session.wait().code, session.stop().stdout) == (0, "")
    session.edit("b.py", "x = 1  # BUG:med:Edge\n")
    woken = session.wait()
    assert woken.code == 2 and "Edge" in woken.stderr


@pytest.mark.no_codex
def test_waking_can_be_kept_for_high(world):
    session = world.project(wakeOn="high").session()
    session.edit("a.py", "x = 1  # BUG:med:Minor\n")
    assert (session.wait().code, session.stop().stdout) == (0, "")
    assert "Minor" in session.edit("b.py", BUG).context
    woken = session.wait()
    assert woken.code == 2
    assert "Boom" in woken.stderr


@pytest.mark.no_codex
def test_waking_can_be_switched_off(world):
    session = world.project(wakeOn="off").session()
    session.reviewed("a.py", BUG)
    assert (session.stop().stdout, session.wait().code) == ("", 0)
    assert "Boom" in session.prompt().context


def test_an_unattended_waiter_gives_up_after_stop_wait(world):
    project = world.project(stopWaitMs=100)
    world.codex.script = {"hang": True}
    session = project.session()
    session.edit("a.py", BUG)
    assert session.wait().code == 0
    eventually(lambda: project.status()["running"] == ["a.py"])


@pytest.mark.no_codex
def test_a_session_has_one_waiter(world):
    project, released = world.project(stopWaitMs=1), threading.Event()
    world.codex.script = lambda request: {**flag_markers(request), "until": released}
    session = project.session(env=ATTENDED)
    session.edit("a.py", BUG)
    waiters = [world.spawn(*world.shim(mode="wait"), env=ATTENDED) for _ in range(2)]
    for waiter in waiters:
        waiter.stdin.write(session.payload("Stop"))
        waiter.stdin.close()
    eventually(lambda: any(waiter.poll() == 0 for waiter in waiters))
    released.set()
    assert sorted(waiter.wait() for waiter in waiters) == [0, 2]


@pytest.mark.no_codex
def test_the_gate_waits_for_the_review_and_blocks_until_the_finding_is_dealt_with(world):
    project = world.project(blockOn="HIGH")
    session = project.session()
    session.edit("a.py", BUG)
    first, second = session.stop(), session.stop()
    assert first.json["decision"] == second.json["decision"] == "block"
    assert all(text in first.context for text in ("Fix: Mend: Boom", "codexd ack", "blockOn: off"))
    assert "Still open: [high] a.py:1 Boom" in second.context
    assert project.session("other").stop().stdout == ""
    project.cli("ack", project.findings()[0]["id"], "--reason", "fine")
    assert session.stop().stdout == ""
    assert len(world.codex.requests) == 1


def test_a_review_that_could_not_run_never_blocks(world):
    world.codex.script = {"status": 429, "error": {"type": "usage_limit_reached"}}
    session = world.project(blockOn="low").session()
    session.edit("a.py", BUG)
    said = [session.hook("Stop", stop_hook_active=n > 0) for n in range(10)] + [session.wait()]
    assert {(s.code, s.context) for s in said} == {(0, "")}


@pytest.mark.no_codex
def test_wakes_and_blocks_are_capped_for_each_typed_prompt(world):
    session = world.project(blockOn="critical").session()

    def round(number):
        session.prompt("<task-notification>\nmachine-made")
        session.edit(f"{number}.py", f"x = 1  # BUG:{'high' if number % 2 else 'critical'}:B\n")
        return bool(session.stop().context or session.wait().context)

    assert [round(number) for number in range(5)] == [True, True, True, False, False]
    world.cli("stop")
    assert not round(5)
    session.prompt("a person types")
    assert round(6)
