"""Whose key a review goes out with. A warm daemon would share its salt with the next one."""

import pytest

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
