"""Each kind of pause, through the real Codex."""

import json
import sqlite3
import time
from datetime import UTC, datetime

import pytest

from tests.support.models import answer, flag_markers
from tests.support.world import NO_RETRIES, eventually

BROKEN = {"status": 400, "error": {"message": "no such model"}}


def quota(used, reset):
    fields = {"used-percent": used, "window-minutes": 300, "reset-at": int(reset)}
    return {f"x-codex-primary-{name}": value for name, value in fields.items()}


def spent(reset=None):
    headers = quota(100, reset) if reset else {}
    return {"status": 429, "error": {"type": "usage_limit_reached"}, "headers": headers}


def sentinel(project):
    return project.root / ".codex-pair/state/paused"


def rewrite_facts(world, old, new):
    world.cli("stop")
    with sqlite3.connect(world.state / "state.db") as db:
        sql = "UPDATE facts SET data = CAST(replace(data, ?, ?) AS BLOB)"
        db.execute(sql, (old, new))


@pytest.mark.parametrize("how", ["command", "file", "all"])
def test_a_manual_pause_skips_edits_until_it_is_ended(world, project, session, how):
    if how == "file":
        project.write(".codex-pair/state/paused", "")
    else:
        project.cli("pause", *["--all"] * (how == "all"))
    assert "paused" in session.reviewed("a.py", "a = 1\n").notice
    assert session.prompt().notice == ""
    world.cli("stop")
    assert "codexd resume" in project.session("new").start().notice
    assert project.status()["state"] == "paused"
    assert [entry["reason"] for entry in project.log("skipped")] == ["paused"]
    if how == "file":
        sentinel(project).unlink()
    else:
        project.cli("resume", *["--all"] * (how == "all"))
    assert "resumed" in session.reviewed("a.py", "a = 1\nb = 2\n").notice
    assert [request.changed_lines("a.py") for request in world.codex.requests] == [["b = 2"]]


def test_quota_pauses_the_account_after_one_call_and_says_so_once(world, project, session):
    reset = time.time() + 3600
    world.codex.script = spent(reset)
    other = world.project("other")
    said = [session.edit(f"f{number}.py", "x = 1\n") for number in range(20)]
    project.settle()
    other.session("other").reviewed("a.py", "x = 1\n")
    said += [session.prompt(), session.prompt()]
    assert len(world.codex.requests) == 1
    assert ["paused" in s.notice for s in said].count(True) == 1
    world.cli("stop")
    for paused in (project, other):
        status = paused.status()
        assert (status["state"], status["pause"]["until"]) == ("auto-paused", int(reset))
        assert json.loads(sentinel(paused).read_text()).keys() >= {
            "kind",
            "reason",
            "at",
            "resetHint",
        }
    shown = project.cli("status").stdout + project.cli("doctor", check=3).stdout
    assert "(quota)" in shown and "The pause ends" in shown and "codexd resume" not in shown
    assert "The pause ends" in project.cli("task", "hello", check=3).stderr
    assert len(world.codex.requests) == 1


def test_edits_are_reviewed_in_their_latest_state_when_the_quota_resets(world, project, session):
    world.codex.script = lambda _: spent(time.time() + 6)
    session.reviewed("a.py", "a = 1\n")
    world.codex.script = flag_markers
    said = [session.edit("a.py", "a = 2\n"), session.stop()]
    eventually(lambda: project.log("none"))
    assert world.codex.requests[-1].files == {"a.py": "1+|a = 2"}
    assert not sentinel(project).exists()
    said += [session.prompt(), session.prompt()]
    assert ["resumed" in s.notice for s in said].count(True) == 1
    assert len(project.log("auto_resumed")) == 1


def test_without_a_reset_time_the_pause_lasts_its_ttl(world, project):
    world.codex.script = spent()
    project.session(env={"CODEX_PAIR_QUOTA_PAUSE_TTL_MS": "900000"}).reviewed("a.py", "a\n")
    pause = project.status()["pause"]
    assert round(pause["until"] - pause["since"], -2) == 900


def test_deleting_the_sentinel_resumes(world, project, session):
    world.codex.script = spent()
    session.reviewed("a.py", "a = 1\n")
    world.codex.script = flag_markers
    sentinel(project).unlink()
    eventually(lambda: project.log("none"))


def test_the_fallback_model_is_tried_and_then_kept(world):
    project = world.project(model="big", fallbackModel="small")
    full = spent(time.time() + 3600)
    world.codex.script = lambda r: full if r.body["model"] == "big" else answer()
    for text in ("a = 1\n", "a = 2\n"):
        project.session().reviewed("a.py", text)
    assert [request.body["model"] for request in world.codex.requests] == ["big", "small", "small"]
    assert [entry["fellBack"] for entry in project.log("none")] == [True, True]
    world.codex.script = full
    project.session().reviewed("a.py", "a = 3\n")
    assert project.status()["pause"]["kind"] == "quota"


def test_the_reserve_stops_background_reviews_only(world, project, session):
    world.codex.script = {**answer(), "headers": quota(95, time.time() + 3600)}
    session.reviewed("a.py", "a = 1\n")
    session.reviewed("a.py", "a = 2\n")
    status = project.status()
    assert (status["pause"]["kind"], status["waiting"]) == ("reserve", ["a.py"])
    assert "95% used" in project.cli("status").stdout
    project.cli("review")
    assert len(world.codex.requests) == 2
    project.cli("resume")
    eventually(lambda: len(project.log("none")) == 2)
    assert project.status()["state"] == "active"


def test_being_logged_out_pauses_at_no_cost_until_a_login(world, project, session):
    world.codex_config(provider=f"requires_openai_auth = true\n{NO_RETRIES}")
    session.reviewed("a.py", "a = 1\n")
    assert "codex login" in session.prompt().notice
    assert "codex login" in project.cli("doctor", check=3).stdout
    assert not world.codex.requests
    world.run("codex", "login", "--with-api-key", input="dummy-login-key", check=0)
    eventually(lambda: project.log("none"))
    assert project.status()["state"] == "active"


def test_a_refused_key_is_retried_once_and_then_pauses(world, project, session):
    world.codex.script = {"status": 401}
    session.reviewed("a.py", "a = 1\n")
    assert project.status()["pause"]["kind"] == "login"
    assert len(world.codex.requests) == 2


@pytest.fixture
def failing(world, project, session):
    world.codex.script = BROKEN
    for name in "abc":
        session.reviewed(f"{name}.py", "x = 1\n")
    assert [entry.get("autoPaused") for entry in project.log("error")] == [None, None, "failures"]
    return project


def test_three_failures_pause_the_project_only_and_resuming_clears_the_count(world, failing):
    assert json.loads(sentinel(failing).read_text())["kind"] == "failures"
    assert world.project("other").status()["state"] == "active"
    failing.cli("resume")
    eventually(lambda: len(failing.log("error")) == 6)
    assert failing.status()["state"] == "active"


def test_a_single_probe_doubles_the_wait_or_ends_the_pause(world, failing):
    failing.session("second").edit("d.py", "x = 1\n")

    def make_the_probe_due():
        rewrite_facts(world, f'"until":{failing.status()["pause"]["until"]}', '"until":1.0')

    failing.settle()
    make_the_probe_due()
    eventually(lambda: failing.status()["pause"]["probes"] == 1)
    assert len(world.codex.requests) == 4
    world.codex.script = flag_markers
    make_the_probe_due()
    eventually(lambda: failing.status()["state"] == "active" and len(failing.log("none")) == 4)


def test_a_change_of_settings_brings_the_probe_forward(world, failing):
    world.codex.script = flag_markers
    world.codex_config(top='model = "mended"')
    eventually(lambda: len(failing.log("none")) == 3)


def test_a_new_version_ends_a_failure_pause(world, failing):
    world.codex.script = flag_markers
    rewrite_facts(world, '"version":"', '"version":"0.0.')
    assert failing.status()["state"] == "active"


def test_an_automatic_pause_never_overwrites_a_manual_one(world, project):
    project.write(".codex-pair/state/paused", "")
    world.codex.script = spent()
    world.project("other").session().reviewed("a.py", "a\n")
    assert project.status()["state"] == "paused"
    assert sentinel(project).read_text() == ""


@pytest.mark.parametrize(
    ("kind", "age", "state"),
    [("quota", 60, "auto-paused"), ("quota", 7 * 3600, "active"), ("failures", 60, "auto-paused")],
)
def test_codex_pairs_sentinel_is_honoured(project, kind, age, state):
    at = datetime.fromtimestamp(time.time() - age, UTC).isoformat().replace("+00:00", "Z")
    left = {"v": 1, "kind": kind, "reason": "earlier", "pluginVersion": "0.18.0", "at": at}
    project.write(".codex-pair/state/paused", json.dumps(left))
    assert project.status()["state"] == state
    assert sentinel(project).exists() == (state != "active")


def test_the_hourly_limit_is_named_and_loses_nothing(world, project, session):
    world.config(maxRequestsPerHour=1)
    session.reviewed("a.py", "a = 1\n")
    session.reviewed("a.py", "a = 2\n")
    assert "maxRequestsPerHour" in session.prompt().notice
    assert project.status()["waiting"] == ["a.py"]
    world.config(maxRequestsPerHour=2)
    eventually(lambda: len(project.log("none")) == 2)
