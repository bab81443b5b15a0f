"""Work in a process of its own."""

import os
import time
from functools import partial

import anyio
import psutil
import pytest

from codexd import offload
from codexd.offload import in_process, in_thread
from tests.support.world import eventually


def test_a_cancelled_task_ends_its_process_and_does_not_wait_for_it():
    before = psutil.Process().children()

    async def cancel():
        with anyio.move_on_after(0.3) as scope:
            await in_thread(in_process, partial(time.sleep, 60), seconds=30)
        return scope.cancelled_caught

    assert anyio.run(cancel)
    assert set(psutil.Process().children()) <= set(before)
    assert in_process(partial(len, "x" * 3_000_000)) == 3_000_000


def test_a_process_serves_one_call_after_another_and_then_leaves(monkeypatch):
    monkeypatch.setattr(offload, "_REST_SECONDS", 60)
    first = in_process(partial(os.getpid))
    with pytest.raises(ValueError, match="invalid literal"):
        in_process(partial(int, "x"))
    monkeypatch.setattr(offload, "_REST_SECONDS", 0)
    assert in_process(partial(os.getpid)) == first
    eventually(lambda: not psutil.pid_exists(first))


def test_a_process_that_died_or_ran_out_of_time_is_replaced(monkeypatch):
    monkeypatch.setattr(offload, "_REST_SECONDS", 60)
    resting = psutil.Process(in_process(partial(os.getpid)))
    resting.kill()
    eventually(lambda: resting.status() == psutil.STATUS_ZOMBIE)
    with pytest.raises(TimeoutError):
        in_process(partial(time.sleep, 60), seconds=1)
    with pytest.raises(RuntimeError, match="_exit ended with status 7"):
        in_process(partial(os._exit, 7))
    monkeypatch.setattr(offload, "_REST_SECONDS", 0)
    assert in_process(partial(len, "abc")) == 3
