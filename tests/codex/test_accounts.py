"""Whose key a review goes out with. A warm daemon would share its salt with the next one."""

import pytest

from codexd.codex.caller import Callers
from tests.support import models
from tests.support.world import eventually, files_with

pytestmark = pytest.mark.cold


@pytest.fixture
def keys(monkeypatch):
    """It lists the key of each request, in order."""
    seen, post = [], models._CodexHandler.do_POST

    def noting(handler):
        seen.append(handler.headers["Authorization"].removeprefix("Bearer "))
        post(handler)

    monkeypatch.setattr(models._CodexHandler, "do_POST", noting)
    return seen


def test_after_a_restart_queued_work_waits_for_its_own_key(world, keys):
    project = world.project(debounceMs=60_000)
    work = project.session("work", env={"SCRIPTED_KEY": "key-of-the-employer"})
    work.edit("work.py", "a = 1\n")
    world.kill_daemon()
    project.session("own", env={"SCRIPTED_KEY": "key-of-my-own"}).reviewed("own.py", "b = 1\n")
    assert keys == ["key-of-my-own"] and project.status()["waiting"] == ["work.py"]

    # Another shell with that key will do, whatever else differs.
    elsewhere = {"SCRIPTED_KEY": "key-of-the-employer", "TZ": "Asia/Tokyo", "no_proxy": "*"}
    project.session("third", env=elsewhere).prompt()
    project.session("later", env={"SCRIPTED_KEY": "key-of-my-own"}).prompt()
    project.settle()
    eventually(lambda: len(project.log("none")) == 2)
    assert keys == ["key-of-my-own", "key-of-the-employer"]
    assert list(world.codex.requests[1].files) == ["work.py"]
    assert not files_with("key-of-", world.state)


def test_a_client_without_an_environment_borrows_the_key_of_its_projects_latest_client(world, keys):
    def review(project):
        with world.connect() as rpc:
            rpc.call("file.review", path=project.write("new.py", f"{project.root.name} = 1\n"))
            rpc.call("flush", wait=30)
        return keys[-1]

    work, own, unused = (world.project(name) for name in ("work", "own", "unused"))
    work.session("work", env={"SCRIPTED_KEY": "key-of-the-employer"}).prompt()
    own.session("own", env={"SCRIPTED_KEY": "key-of-my-own"}).prompt()
    assert review(unused) == "key-of-my-own"
    assert review(work) == "key-of-the-employer"
    assert review(own) == "key-of-my-own"


def test_of_another_clients_variables_only_codexs_and_those_that_hide_files_are_lent(world):
    kept = {"SCRIPTED_KEY": "key", "CLAUDE_CONFIG_DIR": "/claude", "XDG_CONFIG_HOME": "/config"}
    others = {"DATABASE_URL": "db", "ASK_CODEX_MODEL": "m", "CODEX_PAIR_DISABLED": "1"}
    with world.inside():
        (callers := Callers()).register(world.env | kept | others)
        lent = callers.lend(None)
    assert kept.items() <= lent.items() and lent["PATH"] and not others.keys() & lent.keys()
