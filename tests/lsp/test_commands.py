"""Dismissing, disputing and fixing from an editor, its status bar, and its own saves."""

import threading
import time
from pathlib import Path
from unittest.mock import Mock

import pytest

from codexd.lsp.status import badge
from codexd.protocol.status import DaemonInfo, Pause, Status
from codexd.protocol.text import clock
from tests.lsp.editor import Editor
from tests.lsp.shop import BEFORE, CART, EXACT, FLOAT, shop
from tests.support.world import eventually

VS_CODE = {"reviewSaves": False, "handles": ["codexd/status", "codexd/input", "codexd/diff"]}


def test_findings_are_dismissed_disputed_and_fixed_while_the_status_keeps_up(world):
    project = shop(world)
    file, editor = project.root / "cart.py", Editor(world, project.root, VS_CODE)
    editor.status_is("all clear")
    go, script = threading.Event(), world.codex.script
    world.codex.script = lambda request: script(request) | {"until": go}
    project.session().edit("cart.py", CART)
    editor.status_is("1 file queued")
    world.call("flush", path=project.root)
    editor.status_is("reviewing")
    world.codex.script = script
    go.set()
    assert editor.status_is("3 findings")["detail"] == "Open: 1 high, 1 med, 1 low."
    editor.open(file)

    editor.choose(file, 12, "Dismiss")  # The person backs out.
    eventually(lambda: editor.heard("codexd/input"))
    editor.answer = " Carts are never empty. "
    editor.choose(file, 12, "Dismiss")
    editor.status_is("2 findings")
    [dismissed] = project.findings("dismissed")
    assert (dismissed["reason"], dismissed["dismissed_by"]) == ("Carts are never empty.", "user")

    editor.answer = "Refunds have their own page."
    editor.choose(file, 16, "Dispute")
    assert "[refunds] (command:" in editor.says("Codex withdraws")
    assert editor.answer in world.codex.requests[-1].prompt
    editor.shows(file, 8)

    fix = editor.lenses(file)["Fix"]
    editor.run(fix)
    editor.run(fix)
    editor.says("passed its review")
    [shown] = editor.heard("codexd/diff")
    assert f"+    return {EXACT}" in shown["diff"] and file.read_text() == CART
    assert [job["kind"] for job in world.call("jobs.list")].count("fix") == 1

    editor.type(file, f"{CART}unsaved = 1\n")
    editor.click(file, "Apply the fix")
    editor.says("save cart.py first")
    editor.type(file, CART)
    editor.click(file, "Apply the fix")
    editor.status_is("all clear")
    assert file.read_text() == CART.replace(FLOAT, EXACT)
    assert editor.heard("codexd/diff")[-1]["diff"] == ""

    editor.choose(file, 0, "Check the branch")
    editor.says("the check passes")
    editor.choose(file, 0, "Pause reviews")
    editor.status_is("paused")
    editor.choose(file, 0, "Resume reviews")
    editor.status_is("all clear")
    world.cli("stop")
    editor.status_is("stopped")
    editor.quit()


def test_a_plain_editor_gets_a_fix_as_a_file_and_can_stop_or_discard_it(world):
    project = shop(world)
    project.session().reviewed("cart.py", CART)
    file, editor, script = project.root / "cart.py", Editor(world, project.root), world.codex.script
    editor.open(file)
    editor.choose(file, 8, "Check the branch")
    assert "into a float” (high, cart.py:9)" in editor.says("the check fails")

    world.codex.script = {"hang": True}
    editor.choose(file, 8, "Fix")
    editor.choose(file, 8, "Stop fixing")
    eventually(lambda: world.call("jobs.list")[0]["state"] == "cancelled")
    world.codex.script = script
    editor.choose(file, 12, "Fix")  # Codex changes another line than the one that it was given.
    editor.says("Its review reports “An empty cart divides by zero”")
    [document] = editor.heard("window/showDocument")
    diff = Path(document["uri"].removeprefix("file://"))
    assert EXACT in diff.read_text()
    editor.choose(file, 12, "Discard the fix")
    eventually(lambda: "Apply the fix" not in editor.lenses(file))
    assert file.read_text() == CART
    world.codex.script = {"hang": True}
    editor.choose(file, 8, "Fix")
    eventually(lambda: "Stop fixing" in editor.lenses(file))
    editor.quit()  # It does not wait for the job.
    assert not diff.exists()
    assert not [m for m in editor.received if m.get("method", "").startswith("codexd/")]


@pytest.mark.no_codex
def test_saves_cost_nothing_unless_they_are_wanted(world):
    project = shop(world)
    project.session().reviewed("cart.py", CART)
    file, editor = project.root / "cart.py", Editor(world, project.root, VS_CODE)
    editor.open(file)
    editor.status_is("3 findings")
    editor.save(file, CART.replace(FLOAT, EXACT))
    editor.shows(file, 12, 16)
    eventually(lambda: editor.heard("codexd/status")[-1]["text"].startswith("2 findings"))
    project.settle()
    assert len(world.codex.requests) == 1
    editor.choose(file, 0, "Review this file now")
    assert EXACT in eventually(lambda: world.codex.requests[1:])[0].prompt


@pytest.mark.no_codex
def test_automatic_saves_wait_and_go_together_at_a_save_by_hand(world):
    world.config(debounceMs=0)
    project = shop(world)
    options = VS_CODE | {"reviewSaves": True}
    file, editor = project.root / "cart.py", Editor(world, project.root, options)
    editor.open(file)
    lines = ["a = 1", "b = 2", "c = 3"]
    for typed in range(1, 4):
        text = BEFORE + "".join(f"{line}\n" for line in lines[:typed])
        editor.save(file, text, automatic=True)
        editor.status_is("1 file queued")
        time.sleep(0.2)  # A pause in typing, far past the debounce.
    assert not world.codex.requests
    editor.save(file, text)
    editor.status_is("all clear")
    assert [request.changed_lines("cart.py") for request in world.codex.requests] == [lines]


def test_the_status_never_says_all_clear_while_reviews_are_held_up():
    def text(*findings, **fields):
        status = Status(**{"state": "active", "daemon": DaemonInfo(1, "", "", 0, 0)} | fields)
        return badge(status, list(findings)).text

    assert text(Mock(stale=True), Mock(stale=False, severity="low")) == "1 finding, 1 to recheck"
    until = time.time() + 3 * 86400
    assert text(pause=Pause("quota", "spent", 0, until)) == f"paused until {clock(until)}"
    assert text(pause=Pause("login", "logged out", 0, until)) == "paused"
    assert text(failed=["a.py"]) == "review failed"
    assert text(waiting=["a.py", "b.py"]) == "2 files queued"
    assert text(reason="Codex is not installed") == "cannot review"
    assert text(state="off", reason="git tracks the marker") == "off"
