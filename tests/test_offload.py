"""Work in a process of its own."""

import time
from functools import partial

import anyio
import psutil

from codexd.offload import in_process, in_thread


def test_a_cancelled_task_ends_its_process_and_does_not_wait_for_it():
    before = psutil.Process().children()

    async def cancel():
        with anyio.move_on_after(0.3) as scope:
            await in_thread(in_process, partial(time.sleep, 60), seconds=30)
        return scope.cancelled_caught

    assert anyio.run(cancel)
    assert set(psutil.Process().children()) <= set(before)
    assert in_process(partial(len, "x" * 3_000_000)) == 3_000_000
