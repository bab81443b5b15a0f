"""The full-screen view against a real daemon: through Textual's pilot, and in a real terminal."""

import asyncio
import re
import sys
import threading
import time

import pytest
from textual.events import Key

from codexd.tui import editor
from codexd.tui.app import Viewer
from tests.background.test_pauses import spent
from tests.jobs.test_dispute_and_fix import AGENT, reports_fixed, worker
from tests.support.models import answer, finding
from tests.support.world import eventually

CART = "a = 1  # BUG:low:Small\nb = 2  # BUG:high:Serious\nc = 3  # BUG:med:Middling\n"


class Person:
    def __init__(self, pilot):
        self.pilot, self.press = pilot, pilot.press

    @property
    def screen(self):
        return "\n".join(row.text for row in self.pilot.app.screen._compositor.render_strips())

    async def sees(self, *texts, without=()):
        deadline = time.monotonic() + 40
        while not all(t in self.screen for t in texts) or any(t in self.screen for t in without):
            assert time.monotonic() < deadline, f"{texts} without {without}:\n{self.screen}"
            await asyncio.sleep(0.02)

    async def answers(self, key, text):
        """They come at once, as from a quick typist. The pilot would wait after each."""
        for letter in key + text:
            self.pilot.app.post_message(Key(letter, letter))
        await self.press("enter")


def play(project, scene, size=(80, 24)):
    async def run():
        async with Viewer(str(project.root)).run_test(size=size) as pilot:
            await scene(Person(pilot))

    with project.world.inside():
        asyncio.run(run())


def test_filters_dismissals_sending_and_a_restart(world, project, session):
    project.sh("git switch -qc side")
    session.reviewed("side.py", "s = 1  # BUG:med:Aside\n")
    project.sh("git add -A; git commit -qm side; git switch -qc work main")

    async def scene(you):
        await you.sees("No open findings", "1 open on side", "project on work", "? keys  q quit")
        session.edit("cart.py", CART)
        await you.sees("Queued cart.py", "check: 1 unreviewed")
        project.settle()
        await you.sees("check: fails", "▶ 2 │ b = 2", "Findings (3)")
        assert re.findall(r"^ (high|med|low)  ", you.screen, re.M) == ["high", "med", "low"]
        await you.press("enter")
        await you.sees("Not yet heard by session session-1", "Raised by a background review")
        session.prompt()
        await you.sees("Heard by session session-1")

        await you.press("escape")
        await you.pilot.click("RowList", offset=(4, 1))
        await you.sees("▶ 3 │ c = 3")
        await you.press("k")
        await you.sees("▶ 2 │ b = 2")

        await you.press("v")
        await you.sees("med+", "Middling", without=["low  "])
        for way_out in ("escape", "ctrl+c"):
            await you.press("/", *"seri")
            await you.sees("Search: seri", "Findings (1)")
            await you.press(way_out)
            await you.sees("Findings (2)", "q quit", without=["Search:"])
        await you.answers("/", "MIDDLING cart")
        await you.sees("Findings (1)", without=["high  "])
        await you.press("escape", "b", "b")
        await you.sees("open on side", "Aside", without=["Middling"])
        await you.press("escape")
        await you.answers("p", "*.js")
        await you.sees("No finding matches")

        await you.press("escape", "G", "s")
        await you.sees("to session session-1")
        assert re.search("The user asks you .* Small", session.prompt().context)

        await you.press("g", "space", "space")
        await you.answers("d", "so fix q")
        await you.sees("Dismissed 2 findings", "Findings (1)")
        assert [f["reason"] for f in project.findings("dismissed")] == ["so fix q"] * 2
        await you.press("u")
        await you.sees("Reopened 2 findings", "Findings (3)")

        world.cli("stop")
        await you.sees("The daemon has stopped", "Serious")
        assert not world.socket.exists()
        project.cli("ack", "--up-to", "low", "--reason", "trivial", env=AGENT)
        await you.sees("Findings (2)", without=["has stopped"])
        await you.press("t")
        await you.sees("[dismissed by agent] Small", "on the agent's own word")

        other = world.project("other")
        other.session("second").reviewed("far.py", "x = 1  # BUG:critical:Far\n")
        await you.press("escape", "w")
        await you.sees("all projects (2)", "other/far.py:1", "project/cart.py:2")
        world.codex.script = spent(time.time() + 3600)
        session.reviewed("late.py", "x = 1\n")
        await you.sees("Paused until", "quota 0% left")

    play(project, scene)


def test_a_dispute_and_a_fix_that_is_applied_and_undone(world, project, session):
    session.reviewed("cart.py", CART)

    async def scene(you):
        await you.sees("Findings (3)")
        world.codex.script = answer(ruling="withdraw", reason="It is never read.")
        await you.press("G")
        await you.answers("x", "unused")
        await you.sees("Findings (2)")
        await you.press("2")
        await you.sees("Objection: unused", "Withdrawn: It is never read.")

        world.codex.script = worker(
            "sed -i '2,3d' cart.py; echo 'safe = 1' >> cart.py", reports_fixed
        )
        await you.press("1", "a", "f")
        await you.sees("Jobs (2)")
        await you.sees("[fix waits] Serious")
        await you.press("2")
        await you.sees("+safe = 1", "Your files are unchanged", "Fixed:", "No test ran")
        await you.press("a", "n", "a", "y")
        await you.sees("This is in your files", "Findings (0)")
        assert "safe = 1" in (project.root / "cart.py").read_text()
        await you.press("u", "y")
        await you.sees("This was undone", "Findings (2)")
        assert (project.root / "cart.py").read_text() == CART

    play(project, scene, size=(140, 40))


@pytest.mark.no_codex
def test_the_message_about_a_check_follows_it_to_its_end(world, project):
    project.write("cart.py", CART)
    go, script = threading.Event(), world.codex.script
    world.codex.script = lambda request: script(request) | {"until": go}

    async def scene(you):
        await you.sees("check: 1 unreviewed")
        await you.press("3", "c")
        await you.sees("Checking project", "1 job running")
        go.set()
        await you.sees("The check has ended", "check: fails", without=["Checking project"])
        await you.press("2")
        await you.sees("Failed: 1 file reviewed", without=["has ended"])

    play(project, scene)


@pytest.mark.no_codex
def test_a_wide_screen_shows_long_titles_and_checks_do_not_bury_other_jobs(world, project, session):
    title = "The discount turns whole cents into a float, which the payment call then rejects"
    world.codex.script = answer(finding("cart.py", "b = 2", title=title, line=2))
    session.reviewed("cart.py", CART)
    project.cli("review", check=1)
    for _ in range(3):
        project.cli("check", check=1)

    async def scene(you):
        await you.sees(f"high     {title}", "Jobs (2)")
        await you.press("2")
        await you.sees("Failed: 1 file reviewed")
        assert re.findall(r"^ done +(\w+)", you.screen, re.M)[:2] == ["check", "review"]
        await you.pilot.resize_terminal(200, 40)
        await you.press("1")
        await you.sees(f"high     {title}")

    play(project, scene, size=(120, 40))


def test_in_a_terminal_text_stays_text_and_the_editor_opens(world, project, session, tmux):
    title = "[red]Loud[/] [@click=app.quit]x[/] \x1b[2J\x1b]0;owned\x07 [/nothing]"
    world.codex.script = answer(finding("a b.py", "y = 2", title=title, line=2))
    session.reviewed("a b.py", "x = 1\ny = 2\n")
    script = project.write("../edit", '#!/bin/sh\nprintf "%s\\n" "$@" > ~/opened\n')
    script.chmod(0o755)
    command = f"NO_COLOR=1 EDITOR={script} codexd tui; echo ended $?; cat"
    pane = tmux.start("sh", "-c", command, cwd=project.root, width=80, height=24)
    tmux.expect(pane, "▶ 2 │ y = 2")
    assert "[red]Loud[/] [@click=app.quit]x[/]" in tmux.screen(pane)
    assert tmux("display", "-p", "-t", pane, "#{pane_title}") != "owned"
    effects = re.findall(r"\x1b\[([\d;]*)m", tmux("capture-pane", "-ep", "-t", pane))
    assert {n for effect in effects for n in effect.split(";")} <= {
        "",
        "0",
        "1",
        "2",
        "7",
        "39",
        "49",
    }

    tmux("send-keys", "-t", pane, "e")
    opened = world.home / "opened"
    eventually(lambda: opened.exists() and opened.read_text() == f"+2\n{project.root}/a b.py\n")
    tmux.expect(pane, "d dismiss")
    # They come in one burst, and each letter of the reason is also a key.
    tmux("send-keys", "-t", pane, "d", "fix queuee", "BSpace", "Enter", "t")
    tmux.expect(pane, "[dismissed]")
    assert project.findings("dismissed")[0]["reason"] == "fix queue"
    tmux("send-keys", "-t", pane, "q")
    tmux.expect(pane, "ended 0")

    assert "needs a terminal" in project.cli("tui", check=2).stderr
    imports = world.run(sys.executable, "-X", "importtime", "-m", "codexd", "--help", check=0)
    assert "textual" not in imports.stderr


@pytest.mark.parametrize(
    ("name", "words"),
    [("code -w", "code -w --goto /a:7"), ("/bin/hx", "/bin/hx /a:7"), ("nvim", "nvim +7 /a")],
)
def test_each_editor_is_given_the_line_in_its_own_way(name, words):
    assert editor.command(name, "/a", 7) == words.split()


@pytest.mark.no_codex
def test_an_empty_list_names_what_still_fails_the_check(project, session):
    session.reviewed("cart.py", "b = 2  # BUG:high:Serious\n")
    project.cli("ack", project.findings()[0]["id"], "--reason", "meant", env=AGENT)
    play(project, lambda you: you.sees("check: fails", "No open findings", "Serious (high"))


@pytest.mark.no_codex
def test_the_projects_tab_and_the_keys(project, session):
    session.reviewed("cart.py", CART)

    async def scene(you):
        await you.sees("check: fails")
        await you.press("3")
        await you.sees("1 high, 1 med, 1 low", "Latest reviews", "cart.py")
        await you.press("z")
        await you.sees("paused")
        assert project.status()["state"] == "paused"
        await you.press("?")
        await you.sees("Anywhere")
        await you.press("escape")
        await you.sees("Latest reviews", without=["Anywhere"])

    play(project, scene, size=(120, 40))
