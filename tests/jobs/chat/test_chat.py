"""The real Codex TUI, asked through the real daemon."""

import os
import shutil
import threading

import pytest

from tests.support.codex_tui import PLACEHOLDER
from tests.support.rpc import RpcError
from tests.support.world import eventually

ESCALATED = {"sandbox_permissions": "require_escalated", "justification": "To leave a note"}


def hold(desk, prompt, **step):
    """The model answers `prompt` once the event is set."""
    release = threading.Event()
    desk.replies[prompt] = {"until": release, "text": f"Late: {prompt}", **step}
    return release


def test_two_prompts_get_their_exact_answers_however_wide(desk, pane):
    wide = f"**Bold** {'word ' * 60}end\n\n```py\n\tif a:  \n        b('é')\n```\n| a | b |"
    desk.replies["first"] = {"say": "Let me see.", "text": wide}
    first = desk.json("first")
    assert (first["answer"], first["source"], first["pane"]) == (wide, "record", pane)
    assert first["usage"]["output"] == 10

    second = desk.cli("second")
    id = second.stderr.split()[1]
    footer = f"Pane {pane}, job {id}: exact, from Codex's record of the turn."
    assert second.stdout.splitlines() == ["Re: second", "", footer]
    assert f"[codexd {id}]" in desk.tmux.screen(pane)
    assert desk.asked == ["first", "second"]
    assert not desk.world.workers()
    assert not (desk.world.home / ".codex/packages").exists()


def test_many_prompts_are_each_submitted_once_and_matched(desk, pane):
    """Each takes a third of a second. CODEXD_TEST_PROMPTS=50 makes a longer run of it."""
    half = int(os.environ.get("CODEXD_TEST_PROMPTS", "12")) // 2
    prompts = [f"question {number}" for number in range(2 * half)]
    # Half come one after the other's answer; the rest all at once, and take turns.
    results = [desk.answer(desk.send(prompt)) for prompt in prompts[:half]]
    results += map(desk.answer, [desk.send(prompt) for prompt in prompts[half:]])
    assert [(r["answer"], r["source"]) for r in results] == [
        (f"Re: {p}", "record") for p in prompts
    ]
    assert desk.asked == prompts


def test_any_text_arrives_as_text_and_nothing_else_is_touched(desk, pane):
    tmux = desk.tmux
    tmux("join-pane", "-d", "-l", "3", "-s", desk.own, "-t", pane)
    tmux("set-option", "-w", "-t", pane, "synchronize-panes", "on")
    tmux("set-buffer", "the user's own")
    prompts = [
        "/quit",
        "!touch ran",
        "a 'b' \"c\" `d` $(e) #{pane_id} \\;\n\n\tf 日本語 👩‍💻\n\u203a 1. Yes @README $skill",
        "line\n" * 80,
        "".join(f"{number:>6} é {'x' * 40}\n" for number in range(2100)),
    ]
    for prompt in prompts[:-1]:
        desk.answer(desk.send(prompt))
    assert len(prompts[-1]) > 100_000
    desk.cli("-", input=prompts[-1])
    assert desk.asked == prompts

    token = "ghp_" + "a1" * 18
    desk.replies["a\ufffd[201~\ufffd\nb [masked]"] = {"text": f"\x1b[2J {token}"}
    shown = desk.cli(f"a\x1b[201~\x03\r\nb {token}").stdout
    assert "\ufffd[2J [masked]\n" in shown
    assert all(note in shown for note in ("Control characters", "the prompt was", "the answer was"))
    assert tmux("list-buffers", "-F", "#{buffer_sample}") == "the user's own"
    assert tmux("display-message", "-p", "-t", desk.own, "#{cursor_x},#{cursor_y}") == "0,0"


def test_a_pane_that_is_not_ready_is_sent_nothing_until_it_is(desk, pane):
    release = hold(desk, "the user's")
    desk.say(pane, "the user's")
    eventually(lambda: desk.asked)
    refusal = desk.cli("refused", check=3).stderr
    assert "is working, so nothing was sent" in refusal and "to interrupt" in refusal

    desk.draft(pane, "half a thought")
    release.set()
    eventually(lambda: desk.states()[pane] == "draft")
    refusal = desk.cli("refused", check=3).stderr
    assert "half-typed input" in refusal and "half a thought" in refusal

    waiting = desk.json("--wait", "--timeout", "0.2", "patient", check=3)
    assert (waiting["state"], waiting["sent"]) == ("queued", False)
    desk.tmux("copy-mode", "-t", pane)
    assert desk.states()[pane] == "blocked"
    desk.tmux("send-keys", "-t", pane, "-X", "cancel")
    desk.world.kill_daemon()
    desk.press(pane, "C-u")
    assert desk.answer(waiting["id"])["answer"] == "Re: patient"
    assert desk.asked == ["the user's", "patient"]


def test_an_approval_is_left_to_the_user(desk, pane):
    note = desk.project.root / "note"
    desk.replies["go"] = [{"shell": "touch note", "args": ESCALATED}, {"text": "Noted."}]
    stopped = desk.cli("go", check=3)
    id = stopped.stderr.split()[1]
    for text in ("Would you like to run", "$ touch note", "1. Yes", f"codexd wait {id}"):
        assert text in stopped.stderr
    assert "To leave a note" in desk.wait(id)["attention"]
    with pytest.raises(RpcError, match="shows a dialog"):
        desk.send("refused")
    assert not note.exists()

    desk.press(pane, "y")
    eventually(lambda: desk.wait(id)["ended"])
    assert desk.answer(id)["answer"] == "Noted."
    assert "Noted." in desk.project.cli("wait", id).stdout
    assert note.exists()


def test_a_turn_that_ends_badly_fails_its_job_and_no_other(desk, pane):
    hold(desk, "interrupted", say="So far")
    id = desk.begin("interrupted")
    desk.tmux.expect(pane, "So far")
    desk.press(pane, "Escape")
    job = desk.project.json("wait", id, check=3)
    assert (job["answer"], job["partial"]) == ("So far", True)
    assert "interrupted" in job["error"]

    desk.replies["refused"] = {"status": 400, "error": {"message": "not today"}}
    assert "not today" in desk.wait(desk.send("refused", wait=True))["error"]

    hold(desk, "closed")
    ids = desk.begin("closed"), desk.send("behind it")
    desk.tmux("kill-pane", "-t", pane)
    for job in map(desk.wait, ids):
        assert job["state"] == "failed" and "closed" in job["error"]
    assert desk.asked == ["interrupted", "refused", "closed"]


def test_a_late_answer_outlives_its_client_and_the_daemon(desk, pane):
    release = hold(desk, "slow")
    job = desk.json("--timeout", "0.1", "slow", check=3)
    assert job["ended"] is None
    eventually(lambda: desk.asked)
    desk.world.kill_daemon()
    release.set()
    # The answer is drawn before its turn is over, and a prompt in between would join that turn.
    records = desk.world.home / ".codex/sessions"
    eventually(lambda: any("task_complete" in f.read_text() for f in records.rglob("*.jsonl")))
    desk.say(pane, "a later turn")
    desk.tmux.expect(pane, "Re: a later turn")
    job = desk.project.json("wait", job["id"])
    assert (job["answer"], job["source"], job["notes"]) == ("Late: slow", "record", [])
    assert desk.asked == ["slow", "a later turn"]


def test_the_pane_is_never_guessed(desk):
    assert "No other pane" in desk.cli("hello", check=3).stderr
    home = desk.world.base / "another home"
    home.mkdir()
    shutil.copy(desk.world.home / ".codex/config.toml", home)
    one, two = desk.open(), desk.open(env={"CODEX_HOME": home})
    foreign = desk.tmux.start("cat", cwd=desk.project.root)

    refusal = desk.cli("hello", check=3).stderr
    assert all(text in refusal for text in ("2 panes", "--pane", f"{one} ", f"{two} "))
    listed = [(pane["id"], pane["state"]) for pane in desk.json("--list")]
    assert listed == [(desk.own, None), (one, "idle"), (two, "idle")]
    assert "not in this tmux session" in desk.cli("--pane", foreign, "hello", check=2).stderr
    for name, problem in {desk.own: "you are in", "%99": "not in this"}.items():
        with pytest.raises(RpcError, match=problem):
            desk.send("hello", pane=name)

    result = desk.answer(desk.send("hello", pane="0:2.0"))
    assert (result["pane"], result["source"]) == (two, "record")
    assert list(home.glob(f"sessions/*/*/*/*{result['thread']}.jsonl"))
    assert desk.asked == ["hello"]


def test_a_suspended_codex_is_not_asked(desk):
    pane = desk.window("bash", "--norc")
    desk.tmux.type(pane, "codex --no-daemon --no-alt-screen")
    desk.ready(pane)
    assert desk.answer(desk.send("inline"))["answer"] == "Re: inline"
    desk.press(pane, "C-z")
    eventually(lambda: desk.states()[pane] is None)
    with pytest.raises(RpcError, match="does not run Codex"):
        desk.send("touch ran", pane=pane)


def test_a_turn_on_a_shared_server_is_followed_even_without_its_pane(desk):
    world = desk.world
    socket = world.base / "server.sock"
    desk.window("codex", "app-server", "--listen", f"unix://{socket}")
    eventually(socket.exists)
    pane = desk.open("--remote", f"unix://{socket}")
    release = hold(desk, "shared")
    id = desk.begin("shared")
    eventually(lambda: world.call("jobs.get", id=id)["result"]["thread"])
    desk.tmux("kill-pane", "-t", pane)
    assert world.call("jobs.wait", id=id, timeout=1)["state"] == "running"
    release.set()
    result = desk.answer(id)
    assert (result["answer"], result["source"]) == ("Late: shared", "record")


def test_without_a_record_the_screen_is_read_and_labelled(desk):
    # Codex still runs when it cannot write its sessions.
    (desk.world.home / ".codex/sessions").write_text("")
    pane = desk.open()
    desk.say(pane, "earlier")
    desk.tmux.expect(pane, "Re: earlier")
    desk.replies["now"] = {"say": "Let me see.", "text": "One.\n\nTwo."}
    shown = desk.cli("--wait", "now").stdout
    assert shown.startswith("One.\n\nTwo.\n\nPane") and "best effort" in shown
    assert "earlier" not in shown and PLACEHOLDER not in shown


def test_wrong_use_is_explained(desk):
    assert "not a tmux pane" in desk.project.cli("chat", "hello", check=3).stderr
    assert "either a prompt or --list" in desk.cli(check=2).stderr
    for prompt, problem in {" \n": "is empty", "x" * 500_001: "500000"}.items():
        with pytest.raises(RpcError, match=problem):
            desk.send(prompt)
    desk.own = "%99"
    with pytest.raises(RpcError, match="no pane %99"):
        desk.states()
