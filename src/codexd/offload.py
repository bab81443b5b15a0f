"""Keeping slow work off the event loop, which every hook of every project shares."""

import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial, wraps
from importlib import import_module
from subprocess import PIPE
from typing import ParamSpec, TypeVar

import anyio.from_thread
import anyio.to_thread

P = ParamSpec("P")
R = TypeVar("R")

LARGE_TEXT = 300_000
# The loop waits this long for the interpreter after each system call, while a thread computes.
_SWITCH_SECONDS = 0.0002
_THREADS = 256
_CHILD = "from codexd.offload import _serve; _serve()"

_loop_thread: int | None = None


def protect_loop() -> None:
    """From now on, a `blocking` function that is called on this thread logs an error."""
    global _loop_thread
    _loop_thread = threading.get_ident()
    sys.setswitchinterval(_SWITCH_SECONDS)
    anyio.to_thread.current_default_thread_limiter().total_tokens = _THREADS


async def in_thread(function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
    return await anyio.to_thread.run_sync(partial(function, *args, **kwargs))


def blocking(function: Callable[P, R]) -> Callable[P, R]:
    """Marks a function that may take long, so that the daemon must call it from a thread."""

    @wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        if threading.get_ident() == _loop_thread:
            stack = traceback.format_stack(limit=8)
            logging.error("Traceback: %s blocked the event loop: %r", function.__name__, stack)
        return function(*args, **kwargs)

    return checked


def heavy(function: Callable[P, R]) -> Callable[P, R]:
    """Marks a pure function of texts, which gets a process of its own when they are large.

    A thread is not enough for those, because one regular expression or one split of a few
    megabytes holds the interpreter, and with it the loop, until it is done.
    """

    @wraps(function)
    def placed(*args: P.args, **kwargs: P.kwargs) -> R:
        if _loop_thread is None or _largest(args) < LARGE_TEXT:
            return function(*args, **kwargs)
        try:
            return in_process(partial(function, **kwargs), args)
        except TimeoutError:  # As an OSError it would pass for a full disk.
            raise RuntimeError(f"{function.__name__} did not finish") from None

    return blocking(placed)


def _largest(value: object) -> int:
    """Measure the longest text in an argument. An object may state its own `text_size`."""
    if isinstance(value, str | bytes):
        return len(value)
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return max(map(_largest, value), default=0)
    return getattr(value, "text_size", 0)


@blocking
def in_process(function: "partial[R]", args: Iterable[object] = (), seconds: int = 600) -> R:
    """Call a function of a module in a new process. Raises `TimeoutError` after `seconds`."""
    name = function.func.__module__, function.func.__name__
    call = name, (*function.args, *args), function.keywords, seconds
    command = [sys.executable, "-I", "-c", _CHILD]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE) as child:
        try:
            output, errors = _exchange(child, pickle.dumps(call))
        finally:
            child.kill()
    if child.returncode == -signal.SIGALRM:
        raise TimeoutError
    if child.returncode:
        raise RuntimeError(f"{name[1]} ended with status {child.returncode}: {errors[-500:]!r}")
    result: R | Exception = pickle.loads(output)
    if isinstance(result, Exception):
        raise result
    return result


def _exchange(child: subprocess.Popen[bytes], call: bytes) -> tuple[bytes, bytes]:
    """Wait for the child's output, unless the task that waits for this thread is cancelled."""
    assert child.stdin
    with suppress(BrokenPipeError):
        child.stdin.write(call)
    while True:
        with suppress(subprocess.TimeoutExpired):
            return child.communicate(timeout=0.1)
        with suppress(anyio.NoEventLoopError):  # No task waits for this thread.
            anyio.from_thread.check_cancelled()


def _serve() -> None:
    (module, name), args, kwargs, seconds = pickle.load(sys.stdin.buffer)
    # The child keeps its own deadline, so that it also ends if the daemon is killed.
    signal.alarm(seconds)
    os.nice(5)
    try:
        result = getattr(import_module(module), name)(*args, **kwargs)
    except Exception as error:
        result = error
    pickle.dump(result, sys.stdout.buffer)
