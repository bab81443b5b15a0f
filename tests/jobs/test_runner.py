"""Jobs outlive their client, and end exactly once."""

import signal
import threading

import pytest

from tests.support.models import flag_markers
from tests.support.world import eventually

STUCK = [{"shell": "echo x >> runs"}, {"say": "Halfway there.", "hang": True}]


@pytest.fixture
def project(world):
    return world.project(files={"src/pay.py": "x\n"}, marker=False)


def stuck_job(world, project, *options):
    world.codex.script = STUCK
    id = project.cli("task", "--mode", "implement", "--background", *options, "go").stdout.strip()
    eventually(lambda: "writing" in project.cli("jobs", id).stdout)
    return id


def test_the_id_comes_first_and_progress_goes_to_stderr(world, project):
    world.codex.script = [{"read": {"path": "src/pay.py"}}, {"text": "The answer."}]
    project.write("src/pay.py", "pay()\n")
    done = project.cli("task", "why")
    assert done.stdout == "The answer.\n"
    assert done.stderr.startswith(f"Job {project.json('jobs')[0]['id']}\n")
    assert "read src/pay.py:1-1" in done.stderr


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_job_outlives_its_client(world, project, how):
    released = threading.Event()
    world.codex.script = {"text": "Late.", "until": released}
    client = world.spawn("codexd", "task", "why", cwd=project.root)
    id = client.stderr.readline().split()[1]
    assert "starting" in client.stderr.readline()
    client.send_signal(how)
    if how == signal.SIGINT:
        assert client.wait() == 130
        assert f"codexd wait {id}" in client.stderr.read()
    assert "still running" in project.cli("wait", id, "--timeout", "0.1", check=3).stderr
    released.set()
    assert project.cli("wait", id).stdout == project.cli("wait", id).stdout == "Late.\n"


@pytest.mark.parametrize("victim", ["worker", "daemon"])
def test_a_job_that_writes_is_not_run_again_after_a_crash(world, project, victim):
    id = stuck_job(world, project)
    waiting = world.spawn("codexd", "wait", id)
    world.kill_daemon() if victim == "daemon" else world.workers()[-1].kill()
    assert waiting.wait() == 3
    job = project.json("result", id, check=3)
    assert (job["state"], job["partial"]) == ("failed", True)
    assert ("daemon stopped" if victim == "daemon" else "Codex exited") in job["error"]
    assert (project.root / "runs").read_text() == "x\n"
    assert len(world.codex.requests) == 2


def test_cancelling_keeps_the_partial_output(world, project):
    id = stuck_job(world, project)
    job = project.json("cancel", id)
    assert (job["state"], job["answer"], job["files_changed"]) == (
        "cancelled",
        "Halfway there.",
        ["runs"],
    )
    assert "Partial result" in project.cli("result", id, check=3).stdout
    assert project.json("cancel", id)["ended"] == job["ended"]
    eventually(lambda: not world.workers())


def test_stopping_the_daemon_keeps_the_partial_output(world, project):
    id = stuck_job(world, project)
    world.cli("stop")
    job = project.json("result", id, check=3)
    assert (job["state"], job["answer"]) == ("failed", "Halfway there.")
    assert job["files_changed"] == ["runs"]


def test_a_job_ends_at_its_deadline(world, project):
    world.codex.script = {"hang": True}
    assert "did not finish in 1 s" in project.json("task", "--timeout", "1", "x", check=3)["error"]


def test_a_result_that_nobody_fetched_is_announced_once_to_its_session(project):
    env, session = {"CLAUDE_CODE_SESSION_ID": "mine"}, project.session("mine")
    project.cli("task", "fetched", env=env)
    id = project.cli("task", "--background", "unread", env=env).stdout.strip()
    eventually(lambda: project.json("jobs")[0]["state"] == "done")
    assert project.session("other").prompt().stdout == session.stop().stdout == ""
    assert (
        session.prompt().context
        == f'codexd: job {id} ("unread") has finished. See: codexd result {id}'
    )
    assert session.prompt().stdout == ""


def test_jobs_that_write_never_hold_every_slot(world, project):
    world.codex.script = lambda r: {"hang": True} if "build" in r.prompt else {"text": "Quick."}
    for _ in range(4):
        world.call("jobs.task", cwd=project.root, mode="implement", prompt="build")
    eventually(lambda: len(world.codex.requests) == 2)
    assert "Quick." in project.cli("task", "why").stdout


def test_a_job_and_a_review_outlive_another_session_s_end(world):
    project, released = world.project("marked"), threading.Event()
    world.codex.script = lambda r: {"say": "Reading.", "until": released, **flag_markers(r)}
    mine, other = project.session("mine"), project.session("other")
    other.prompt()
    id = world.call("jobs.task", cwd=project.root, prompt="why", session="mine")["id"]
    mine.edit("a.py", "x = 1  # BUG:high:Boom\n")
    mine.stop()
    eventually(lambda: len(world.codex.requests) == 2)
    other.end()
    released.set()
    assert world.call("jobs.wait", id=id)["state"] == "done"
    assert "Boom" in mine.wait().context
    assert len(world.codex.requests) == 2


def test_a_worker_cannot_start_a_job(world, project):
    world.codex.script = [
        {"shell": "echo marks=$CODEXD_WORKER$CODEX_PAIR_DISABLED"},
        {"text": "ok"},
    ]
    project.cli("task", "--mode", "implement", "go")
    assert "marks=11" in world.codex.requests[1].outputs[0]
    assert (
        "cannot start jobs" in project.cli("task", "x", env={"CODEXD_WORKER": "1"}, check=3).stderr
    )
