"""What a worker's end does to the daemon."""

import sys

import pytest

from tests.support.world import eventually


def review_and_end_the_worker(world, session, text):
    session.reviewed("a.py", text)
    eventually(lambda: not world.workers())


def test_the_daemon_outlives_its_workers(world, project, session):
    world.config(workerIdleMs=1)
    daemon = world.daemon()
    for text in ("a = 1\n", "a = 2\n"):
        review_and_end_the_worker(world, session, text)
    assert len(project.log("none")) == 2 and world.daemon() == daemon


@pytest.mark.logs_errors
def test_a_fault_in_a_workers_clean_up_does_not_end_the_daemon(world, project, session):
    world.config(workerIdleMs=1)
    fault = "import runpy, codexd.codex.log_database as logs; logs.remove_rows = None"
    daemon = world.spawn(
        sys.executable, "-c", f"{fault}; runpy.run_module('codexd.daemon', {{}}, '__main__')"
    )
    eventually(world.socket.exists)
    for text in ("a = 1\n", "a = 2\n"):
        review_and_end_the_worker(world, session, text)
    assert len(project.log("none")) == 2 and world.daemon().pid == daemon.pid
    daemon.terminate()
    assert "worker_failed" in daemon.communicate()[1] + str(world.crashes())
