"""The way to the daemon for everything that people run. It starts the daemon on demand."""

import errno
import fcntl
import os
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Self

import msgspec

from codexd import __version__, paths
from codexd.protocol import api
from codexd.protocol.events import Event, Notification
from codexd.protocol.rpc import MAX_REQUEST_BYTES, Code, CodexdError, Method, P, R

# A daemon outlives its starter, so it is given none of the starter's secrets.
_INHERITED = ("HOME", "PATH", "CODEXD_HOME", "XDG_CONFIG_HOME", "TZ")
_PATIENCE = 30.0
LONG_PATIENCE = 600.0
"""The seconds allowed for work such as a large apply. A frozen daemon fails at the greeting."""
_RECONNECT_SECONDS = 0.5


class Disconnected(CodexdError):
    """The daemon went away. A new `Client` starts another."""

    def __init__(self) -> None:
        super().__init__(
            Code.UNAVAILABLE, f"The daemon went away. Try again, or see {paths.log()}."
        )


class Sandboxed(CodexdError):
    """A sandbox forbids every socket, so even a daemon that we started would be of no use."""

    def __init__(self) -> None:
        message = f"{paths.socket()} cannot be reached from inside this sandbox."
        super().__init__(Code.UNAVAILABLE, message)


class _Error(msgspec.Struct):
    code: int
    message: str


class _Message(msgspec.Struct):
    result: msgspec.Raw = msgspec.Raw(b"null")
    error: _Error | None = None
    params: msgspec.Raw = msgspec.Raw()


class Client:
    """One blocking connection, for one call at a time. Once subscribed, it only gives events."""

    def __init__(self, *, start: bool = True, env: dict[str, str] | None = None) -> None:
        """Connect, passing our environment with `env` added.

        Without `start`, a daemon that is not running stays so, and `Disconnected` is raised.
        """
        # We ask the lock, because connecting to a service manager's socket would start a daemon.
        if not start and running_pid() is None:
            raise Disconnected
        self._may_start, self._env = start, env or {}
        if _number(self._greet().version) < _number(__version__):
            handover = api.Shutdown(when_quiet=True, successor=sys.executable)
            if self.call(api.SHUTDOWN, handover).now:
                with suppress(Disconnected):
                    self._read()
                self.close()
                self._greet()

    def _greet(self) -> api.Welcome:
        env = {name: value for name, value in os.environ.items() if _is_text(name + value)}
        hello = api.Hello(client="codexd", env=env | self._env)
        for _ in range(3):  # A daemon that is ending may drop us.
            connection = _connect()
            if not (connection or self._may_start):
                raise Disconnected
            self._socket = connection or _start()
            self._incoming = self._socket.makefile("rb")
            try:
                return self.call(api.HELLO, hello)
            except Disconnected:
                self.close()
        raise CodexdError(Code.UNAVAILABLE, _last_words())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connection. A thread that is waiting on it raises `Disconnected`."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._incoming.close()
        self._socket.close()

    def call(self, method: Method[P, R], params: P, *, patience: float = _PATIENCE) -> R:
        request = {"jsonrpc": "2.0", "id": 1, "method": method.name, "params": params}
        try:
            line = msgspec.json.encode(request) + b"\n"
        except UnicodeError:
            raise CodexdError(Code.INVALID_PARAMS, "A name or text is not valid UTF-8.") from None
        if len(line) > MAX_REQUEST_BYTES:
            raise CodexdError(Code.LIMIT, f"The request is over {MAX_REQUEST_BYTES >> 20} MB.")
        try:
            self._socket.settimeout(patience)
            self._socket.sendall(line)
        except OSError:
            raise Disconnected from None
        reply = self._read()
        if reply.error:
            known = reply.error.code in list(Code)  # A newer daemon may have more.
            code = Code(reply.error.code) if known else Code.UNAVAILABLE
            raise CodexdError(code, reply.error.message)
        return msgspec.json.decode(reply.result, type=method.result)

    def events(self) -> Iterator[Notification]:
        """Yield the events of a subscription."""
        with suppress(OSError):
            self._socket.settimeout(None)
        while True:
            message = self._read()
            with suppress(msgspec.ValidationError):  # A newer daemon may have more kinds.
                yield msgspec.json.decode(message.params, type=Notification)

    def _read(self) -> _Message:
        try:
            line = self._incoming.readline()
        except TimeoutError:
            message = "The daemon does not answer. `codexd stop` ends it."
            raise CodexdError(Code.UNAVAILABLE, message) from None
        except (OSError, ValueError):
            raise Disconnected from None
        if not line.endswith(b"\n"):
            raise Disconnected
        return msgspec.json.decode(line, type=_Message)


def follow(tell: Callable[[Event | None], object]) -> Callable[[], None]:
    """Subscribe, then `tell` every event from a thread, and None whenever the daemon goes away.

    It waits for someone else to start the next daemon, so that `codexd stop` holds. Returns a
    function that ends it.
    """
    client: Client | None
    client, ended = Client(), threading.Event()
    cursor = client.call(api.SUBSCRIBE, api.Subscribe()).cursor

    def run() -> None:
        nonlocal client, cursor
        while not ended.is_set():
            with suppress(CodexdError), client or Client(start=False) as connected:
                if not client:
                    client = connected
                    client.call(api.SUBSCRIBE, api.Subscribe(cursor=cursor))
                for notification in client.events():
                    if ended.is_set():
                        return
                    cursor = notification.cursor
                    tell(notification.event)
            if client and not ended.is_set():
                client = None
                tell(None)
            ended.wait(_RECONNECT_SECONDS)

    def end() -> None:
        ended.set()
        if connected := client:
            connected.close()

    threading.Thread(target=run, daemon=True).start()
    return end


def call(method: Method[P, R], params: P, *, start: bool = True, patience: float = _PATIENCE) -> R:
    """Make one call on a new connection. This suits a program that outlives daemons."""
    with Client(start=start) as client:
        return client.call(method, params, patience=patience)


async def ask(method: Method[P, R], params: P, *, start: bool = False) -> R:
    """Call from an event loop. Only what a person does may `start` a daemon, so `stop` holds."""
    from anyio import to_thread

    work = partial(call, method, params, start=start, patience=LONG_PATIENCE)
    return await to_thread.run_sync(work, abandon_on_cancel=True)


def _number(version: str) -> list[int]:
    return [int(part) for part in version.split(".") if part.isdecimal()]


def _is_text(text: str) -> bool:
    return text.isascii() or not any("\ud800" <= char <= "\udfff" for char in text)


def _connect() -> socket.socket | None:
    """Connect to the socket. Returns None if nobody listens, and raises if it is forbidden."""
    path = paths.socket()
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            failed = connection.connect_ex(str(path))
            if failed != errno.EPERM and path.stat().st_uid != os.getuid():
                raise CodexdError(Code.UNAVAILABLE, f"{path} belongs to another user. Remove it.")
            if failed:
                raise OSError(failed, os.strerror(failed))
            return connection.dup()
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ECONNREFUSED):
            return None
        if error.errno == errno.EPERM:
            raise Sandboxed from None
        message = f"{path} cannot be reached: {error.strerror}."
        raise CodexdError(Code.UNAVAILABLE, message) from None


def daemon_command(*options: str) -> list[str]:
    return [sys.executable, "-I", "-m", "codexd.daemon", *options]


def _start() -> socket.socket:
    import subprocess

    started = subprocess.run(
        daemon_command("--detach"),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        env={name: os.environ[name] for name in _INHERITED if name in os.environ},
        start_new_session=True,
    )
    if connection := _connect():
        return connection
    raise CodexdError(Code.UNAVAILABLE, started.stderr.strip() or _last_words())


def _last_words() -> str:
    """Say why the daemon went away, with the last line of its errors if there is one."""
    with suppress(OSError, IndexError):
        return paths.errors().read_text(errors="replace").strip().splitlines()[-1]
    return str(Disconnected())


def running_pid() -> int | None:
    """Read the daemon's pid from its lock. It is 0 while the daemon is starting."""
    try:
        with paths.lock().open("rb") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(lock.read() or 0)
    except FileNotFoundError:
        pass
    return None


def stop() -> int | None:
    """End the daemon, even a frozen one, and wait for that. Returns its pid, if there was one."""
    import signal

    stopped, began = None, time.monotonic()
    while (pid := running_pid()) is not None and stopped in (None, pid):
        if pid and (not stopped or time.monotonic() - began > 10):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL if stopped else signal.SIGTERM)
                os.kill(pid, signal.SIGCONT)
            stopped = pid
        if time.monotonic() - began > 15:
            raise CodexdError(
                Code.UNAVAILABLE, f"The daemon that holds {paths.lock()} does not stop."
            )
        time.sleep(0.01)
    return stopped
