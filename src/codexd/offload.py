"""Keeping slow work off the event loop, which every hook of every project shares."""

import logging
import os
import pickle
import selectors
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial, wraps
from importlib import import_module
from subprocess import DEVNULL, PIPE
from typing import Any, ClassVar, ParamSpec, TypeVar

import anyio.from_thread
import anyio.to_thread

P = ParamSpec("P")
R = TypeVar("R")

LARGE_TEXT = 300_000
# The loop waits this long for the interpreter after each system call, while a thread computes.
_SWITCH_SECONDS = 0.0002
_THREADS = 256
_REST_SECONDS = 5
_CHILD = "from codexd.offload import _serve; _serve()"

_loop_thread: int | None = None
shared: dict[str, Any] = {}
"""Values that the helper processes see too. They go with each call, by a pipe."""


def protect_loop() -> None:
    """Make each `blocking` function log an error if it is called on this thread."""
    global _loop_thread
    _loop_thread = threading.get_ident()
    sys.setswitchinterval(_SWITCH_SECONDS)
    anyio.to_thread.current_default_thread_limiter().total_tokens = _THREADS


async def in_thread(function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
    return await anyio.to_thread.run_sync(partial(function, *args, **kwargs))


def blocking(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a function that may take long, so that the daemon must call it from a thread."""

    @wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        if threading.get_ident() == _loop_thread:
            stack = traceback.format_stack(limit=8)
            logging.error("Traceback: %s blocked the event loop: %r", function.__name__, stack)
        return function(*args, **kwargs)

    return checked


def heavy(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a pure function of texts, which runs in a helper process when they are large.

    A thread is not enough for those, because one regular expression or one split of a few
    megabytes holds the interpreter, and with it the loop, until it is done.
    """

    @wraps(function)
    def placed(*args: P.args, **kwargs: P.kwargs) -> R:
        if _loop_thread is None or _largest(args) < LARGE_TEXT:
            return function(*args, **kwargs)
        try:
            return in_process(partial(function, *args, **kwargs))
        except TimeoutError:  # As an OSError it would pass for a full disk.
            raise RuntimeError(f"{function.__name__} did not finish") from None

    return blocking(placed)


def kept_if_large(read: Callable[..., R]) -> Callable[..., R]:
    """Keep the last readings of large texts, since each step of a review asks for the same.

    Only a short-lived helper process sees such a text, so they hold no memory for long.
    """
    kept = lru_cache(maxsize=4)(read)
    return lambda *texts: (kept if _largest(texts) >= LARGE_TEXT else read)(*texts)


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
def in_process(function: "partial[R]", seconds: int = 600) -> R:
    """Call a function of a module in another process. Raises `TimeoutError` after `seconds`."""
    name = function.func.__module__, function.func.__name__
    call = pickle.dumps((name, function.args, function.keywords, seconds, dict(shared)))
    helper = _Helper.take()
    try:
        result: R | Exception = helper.ask(call)
    except (BrokenPipeError, EOFError, pickle.UnpicklingError):
        if (status := helper.end()) == -signal.SIGALRM:
            raise TimeoutError from None
        raise RuntimeError(f"{name[1]} ended with status {status}") from None
    except BaseException:
        helper.end()
        raise
    helper.rest()
    if isinstance(result, Exception):
        raise result
    return result


class _Helper:
    """A process that runs one call at a time.

    Starting one takes longer than most calls do, so it stays a little while for the next.
    """

    _resting: ClassVar[dict["_Helper", threading.Timer]] = {}
    _lock = threading.Lock()

    def __init__(self) -> None:
        command = [sys.executable, "-I", "-c", _CHILD]
        self._process = subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL)

    @classmethod
    def take(cls) -> "_Helper":
        with cls._lock:
            while cls._resting:
                helper, timer = cls._resting.popitem()
                timer.cancel()
                if helper._process.poll() is None:
                    return helper
                helper.end()
        return cls()

    def ask(self, call: bytes) -> Any:
        """Wait for the result, unless the task that waits for this thread is cancelled."""
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(call)
        self._process.stdin.flush()
        with selectors.DefaultSelector() as output:
            output.register(self._process.stdout, selectors.EVENT_READ)
            while not output.select(0.1):
                with suppress(anyio.NoEventLoopError):  # No task waits for this thread.
                    anyio.from_thread.check_cancelled()
        return pickle.load(self._process.stdout)

    def rest(self) -> None:
        with self._lock:
            self._resting[self] = timer = threading.Timer(_REST_SECONDS, self._retire)
            timer.daemon = True
            timer.start()

    def _retire(self) -> None:
        with self._lock:
            is_resting = self._resting.pop(self, None)
        if is_resting:
            self.end()

    def end(self) -> int:
        with suppress(BrokenPipeError), self._process:
            self._process.kill()
        return self._process.wait()


def _serve() -> None:
    """Answer calls in the helper process. It ends with its input, and so with the daemon."""
    os.nice(5)
    while True:
        (module, name), args, kwargs, seconds, values = pickle.load(sys.stdin.buffer)
        shared.update(values)
        # It keeps its own deadline, in case the daemon is killed during a call.
        signal.alarm(seconds)
        try:
            result = getattr(import_module(module), name)(*args, **kwargs)
        except Exception as error:
            result = error
        signal.alarm(0)
        pickle.dump(result, sys.stdout.buffer)
        sys.stdout.buffer.flush()
