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
from functools import partial, wraps
from importlib import import_module
from typing import ParamSpec, TypeVar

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
    """The length of the longest text in an argument. An object may state its own `text_size`."""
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
    done = subprocess.run(command, input=pickle.dumps(call), capture_output=True)
    if done.returncode == -signal.SIGALRM:
        raise TimeoutError
    if done.returncode:
        raise RuntimeError(f"{name[1]} ended with status {done.returncode}: {done.stderr[-500:]!r}")
    result: R | Exception = pickle.loads(done.stdout)
    if isinstance(result, Exception):
        raise result
    return result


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
