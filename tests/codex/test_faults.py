"""Upstream errors, bad answers, hangs and dead workers."""

import shutil
import threading

import anyio
import pytest

from codexd.codex import pool
from codexd.codex.caller import caller_from
from tests.support.models import answer, flag_markers, in_turn
from tests.support.world import CODEX, eventually

BUG = "x = 1  # BUG:high:Boom\n"


def verdicts(project):
    return [entry["verdict"] for entry in project.log() if "verdict" in entry]


@pytest.mark.parametrize(
    "fault",
    [
        {"status": 429},
        {"status": 500},
        {"status": 503, "error": {"code": "server_is_overloaded"}},
        {"fail": {"code": "rate_limit_exceeded", "message": "slow down"}},
    ],
)
def test_a_passing_fault_is_retried(world, project, session, fault):
    world.codex.script = in_turn(fault, flag_markers)
    session.reviewed("a.py", BUG)
    assert verdicts(project) == ["retried", "concerns"]


def test_a_cut_stream_is_retried_after_codexs_own_retries(world, project, session):
    world.codex_config(provider='env_key = "SCRIPTED_KEY"\nstream_max_retries = 1')
    world.codex.script = in_turn({"cut": True}, {"cut": True}, flag_markers)
    session.reviewed("a.py", BUG)
    assert verdicts(project) == ["retried", "concerns"]


@pytest.mark.parametrize("text", ["Looks fine.", '{"findings": [{"file', "", "{}"])
def test_a_bad_answer_is_retried_once_and_is_never_clean(world, project, session, text):
    world.codex.script = {"text": text}
    session.reviewed("a.py", "a = 1\n")
    assert verdicts(project) == ["retried", "parse_failed"]
    assert "the review of a.py failed" in session.prompt().notice
    world.codex.script = flag_markers
    session.reviewed("a.py", "a = 1\nb = 2\n")
    assert world.codex.requests[2].changed_lines("a.py") == ["a = 1", "b = 2"]


def test_a_request_too_large_for_the_model_is_split(world, project, session):
    refusal = {"status": 400, "error": {"code": "context_length_exceeded"}}
    world.codex.script = lambda r: refusal if len(r.prompt) > 5000 else flag_markers(r)
    session.edit("a.py", "".join(f"value_{n} = {n}\n" for n in range(400)) + BUG)
    session.reviewed("b.py", BUG)
    assert {found["file"] for found in project.findings()} == {"a.py", "b.py"}


def test_a_retry_does_not_send_an_answered_part_again(world):
    project = world.project(maxFileBytes=2000)
    world.codex.script = in_turn(answer(), {"status": 400}, answer())
    project.session().reviewed("a.py", "".join(f"value_{n} = {n}\n" for n in range(150)))
    project.cli("resume")
    eventually(lambda: project.log("none"))
    first, failed, again = (request.prompt for request in world.codex.requests)
    assert first != failed == again


def sleeping(world):
    return [p for p in world.processes() if p.info["cmdline"] == ["sleep", "321"]]


def test_past_its_deadline_a_turn_is_interrupted_and_its_commands_end(world):
    project = world.project()
    project.session().reviewed("warm.py", "x = 1\n")  # or set-up would use up the deadline
    project.configure(timeoutMs=6000)
    sleep = {"shell": "sleep 321", "args": {"yield_time_ms": 30000}}
    world.codex.script = lambda request: {"hang": True} if request.files else [sleep]
    project.cli("task", "--background", "--mode", "rescue", "--timeout", "6", "why")
    session = project.session()
    session.edit("a.py", BUG)
    session.stop()
    eventually(lambda: sleeping(world))
    eventually(lambda: project.log("timeout"))
    eventually(lambda: not sleeping(world))


def test_a_silent_turn_is_interrupted_and_tried_once_more(world, project, session):
    world.config(stallTimeoutMs=4000)
    world.codex.script = in_turn({"hang": True}, flag_markers)
    session.reviewed("a.py", BUG)
    assert verdicts(project)[-2:] == ["retried", "concerns"]
    eventually(lambda: world.codex.requests[0].hung_up)


@pytest.mark.parametrize("harm", ["kill", "suspend"])
def test_a_dead_or_wedged_worker_is_replaced_and_all_its_turns_run_again(world, project, harm):
    """A wedged worker is found out when it ignores an interrupt, as after a cancel or a stall."""
    world.codex.script = {"say": "Reading.", "hang": True}
    for name in "ab":
        session = project.session(name)
        session.edit(f"{name}.py", BUG)
        session.stop()
    task = world.call("jobs.task", cwd=project.root, prompt="why")
    eventually(lambda: len(world.codex.requests) == 3)
    world.codex.script = flag_markers
    old = world.workers()[-1]
    getattr(old, harm)()
    world.call("jobs.cancel", id=task["id"])
    eventually(lambda: len(project.findings()) == 2)
    eventually(lambda: old.pid not in [worker.pid for worker in world.workers()])


def test_a_dead_worker_is_noticed_though_its_child_holds_the_socket(world, project, session):
    (script := world.bin / "parent").write_text(f'#!/bin/sh\nsleep 600 &\nexec "{CODEX}" "$@"\n')
    script.chmod(0o755)
    world.config(codexBinary=str(script))
    world.codex.script = {"hang": True}
    session.edit("a.py", BUG)
    session.stop()
    eventually(lambda: world.codex.requests)
    world.codex.script = flag_markers
    world.workers()[-1].kill()
    eventually(project.findings)
    # The harness repeats its signal, which would end the daemon before it has tidied up.
    world.cli("stop")
    eventually(lambda: not world.processes())


def test_a_deleted_project_ends_its_review(world, project, session):
    world.codex.script = {"hang": True}
    session.edit("a.py", BUG)
    session.stop()
    eventually(lambda: world.codex.requests)
    shutil.rmtree(project.root)
    eventually(lambda: world.codex.requests[0].hung_up)
    assert world.call("flush", wait=30) == {"pending": 0}
    assert not project.root.exists()


def test_a_missing_codex_is_a_named_failure(world, project, session):
    world.config(codexBinary="/nowhere/codex")
    session.reviewed("a.py", BUG)
    assert "/nowhere/codex" in project.log("spawn_failed")[0]["reason"]


def test_the_pool_is_bounded_fair_and_keeps_a_slot_for_requests(world, project):
    first = threading.Event()
    reviewer = in_turn(*[{**answer(), "until": first}] * 3, {"hang": True})
    world.codex.script = lambda r: reviewer(r) if r.files else {"text": "hi"}
    other = world.project("other")
    for place, name in [*((project, f"f{n}") for n in range(7)), (other, "other")]:
        session = place.session(name)
        session.edit(f"{name}.py", "x = 1\n")
        session.stop()
    eventually(lambda: len(world.codex.requests) == 3 and other.status()["running"])
    assert "hi" in project.cli("task", "hello").stdout
    assert len(world.codex.requests) == 4
    assert world.call("hello")["daemon"]["workers"] == 1
    first.set()
    eventually(lambda: len(world.codex.requests) == 7)
    assert "other.py" in [path for request in world.codex.requests for path in request.files]


def test_after_idleness_one_turn_of_a_codex_home_goes_first(world, project):
    """Each job that writes has a worker of its own, and only the first meets the spent quota."""
    world.codex.script = {"status": 429, "error": {"type": "usage_limit_reached"}}
    job = {"cwd": project.root, "mode": "implement", "prompt": "build"}
    with world.connect() as rpc:
        rpc.call("hello", env=world.env)
        ids = [reply["id"] for reply in rpc.together(("jobs.task", job), ("jobs.task", job))]
    assert all("The pause ends" in world.call("jobs.wait", id=id)["error"] for id in ids)
    assert len(world.codex.requests) == 1


def test_workers_of_a_codex_home_start_one_at_a_time(world):
    async def start_two():
        async def use():
            async with workers.worker(caller_from(world.env), world.home, "writing"):
                ready.append(workers.size)

        async with anyio.create_task_group() as tasks:
            workers, ready = pool.Pool(tasks, lambda home, limits: None), []
            tasks.start_soon(use)
            tasks.start_soon(use)
            while not workers.size:
                await anyio.sleep(0)
            for _ in range(3):  # too few rounds of the loop for a handshake
                await anyio.sleep(0)
            assert workers.size == 1
        return ready

    with world.inside():
        assert len(anyio.run(start_two)) == 2


def test_a_final_error_ends_a_turn_that_never_completes(world, project, session):
    world.relay("turn.completed", "turn.vanished")
    world.codex.script = {"status": 400, "error": {"message": "no such model"}}
    session.reviewed("a.py", BUG)
    assert project.log("error")[0]["reason"] == "no such model"


def test_each_set_of_credentials_has_its_own_worker_within_the_bound(world, project):
    world.config(maxWorkers=2)
    for number in range(4):
        project.session(env={"SCRIPTED_KEY": f"key-{number}"}).reviewed("a.py", f"a = {number}\n")
        assert world.call("hello")["daemon"]["workers"] <= 2
    assert {worker.environ()["SCRIPTED_KEY"] for worker in world.workers()} == {"key-2", "key-3"}


def test_an_idle_worker_retires(world, session):
    world.config(workerIdleMs=50)
    session.reviewed("a.py", BUG)
    eventually(lambda: not world.workers())


def test_a_change_that_met_an_outage_is_reviewed_once_codex_works_again(world, project, session):
    world.config(codexBinary="/nowhere/codex")
    session.reviewed("a.py", BUG)
    assert "cannot review" in project.cli("status", "--line").stdout
    world.config()
    session.reviewed("b.py", "fine\n")
    assert eventually(project.findings)[0]["file"] == "a.py"


def test_a_change_that_comes_due_while_the_project_is_off_is_logged_and_kept(
    world, project, session
):
    session.edit("a.py", BUG)
    project.write(".codex-pair/ignore", b"\0")
    world.call("flush", wait=50)
    assert project.log("skipped")[0]["reason"].startswith("off: ")
    project.write(".codex-pair/ignore", "")
    session.reviewed("a.py", BUG + "more\n")
    assert project.findings()


def test_a_pause_is_of_one_codex_home(world, project, session):
    other = world.home / "other-codex"
    shutil.copytree(world.home / ".codex", other)
    world.codex.script = in_turn(
        {"status": 429, "error": {"type": "usage_limit_reached"}}, flag_markers
    )
    session.reviewed("a.py", BUG)
    project.session("other", env={"CODEX_HOME": str(other)}).reviewed("b.py", BUG)
    assert [found["file"] for found in project.findings()] == ["b.py"]
    assert project.status()["waiting"] == ["a.py"]


def test_a_worker_retires_after_many_turns(world):
    async def count_workers():
        seen = set()
        async with anyio.create_task_group() as tasks:
            workers = pool.Pool(tasks, lambda home, limits: None)
            for _ in range(pool.TURNS_PER_WORKER + 1):
                async with workers.worker(caller_from(world.env), world.home, "background") as one:
                    seen.add(one)
            assert [worker.death is None for worker in seen].count(True) == 1
            tasks.cancel_scope.cancel()
        return len(seen)

    with world.inside():
        assert anyio.run(count_workers) == 2
