"""One `codex app-server` process, and the conversation with it."""

import itertools
import os
import re
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import anyio
import msgspec
import structlog
from anyio.abc import UNIXSocketStream
from anyio.streams.buffered import BufferedByteReceiveStream

from codexd import __version__
from codexd.codex import config_files, log_database, wire
from codexd.codex.caller import WORKER_MARK, Caller
from codexd.codex.failures import CallRefused, Failure
from codexd.offload import in_thread
from codexd.project.settings import KILL_SWITCH
from codexd.protocol.text import one_line
from codexd.pulse import Pulse

T = TypeVar("T")
OnLimits = Callable[[str, wire.RateLimitSnapshot], None]
"""What to call with a Codex home and the quota that Codex has reported for it."""

# At each turn Codex runs git in the project, outside the sandbox, which would execute the
# repository's filters and send its remotes upstream. Commands do not inherit this.
NO_GIT = {"GIT_DIR": os.devnull}
# These keep what a worker runs from coming back to us as an edit or a job.
_MARKS = {KILL_SWITCH: "1", WORKER_MARK: "1"}
# Up to 0.167 the permission profile lets a reviewer read what it must not.
OLDEST_CODEX = (0, 169, 0)
CALL_DEADLINE = 30.0
_MAX_LINE = 64 * 1024 * 1024
_decode = msgspec.json.Decoder(wire.Message).decode
log = structlog.get_logger()


class Worker:
    """A worker for a `caller`. One that may write is given the `project` to run in."""

    def __init__(
        self, caller: Caller, stamp: str, project: Path | None, on_limits: OnLimits
    ) -> None:
        self.binary, self.home = caller.binary(), caller.account.home
        self.stamp: str | None = stamp
        """The stamp of the callers that it serves, or None once it takes no more turns."""
        self.served = 0
        self.idle_since = anyio.current_time()
        self.setting_up = anyio.Lock()
        self.version = ""
        self.began = time.time()
        self.forks: list[str] = []
        self.databases = caller.env.get("CODEX_SQLITE_HOME") or self.home
        """The folder of Codex's databases, until its configuration names another."""
        self.login_file = config_files.login_stamp(self.home)
        """The stamp that `auth.json` had at the start. A later login is not this one's."""
        self.listeners: dict[str | None, Callable[[wire.Message], None]] = {}
        """What to call with each thread's messages, by the thread's id."""
        self.changed = Pulse()
        self.death: Failure | None = None
        self._on_limits = on_limits
        self._ids = itertools.count(1)
        self._replies: dict[int | str | None, wire.Message | None] = {}
        self._sending = anyio.Lock()
        self._stream: UNIXSocketStream | None = None
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        self._socket, theirs = socket.socketpair()
        try:
            # If the daemon is killed, the closed socket ends the worker. A group within our
            # session means that the kernel hangs up even one that is stopped.
            self._process = subprocess.Popen(
                [self.binary, "app-server", *caller.arguments()],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=self._stderr,
                env=(caller.whole_env if project else caller.env) | _MARKS | NO_GIT,
                cwd=project or "/",
                process_group=0,
            )
        except (OSError, ValueError) as error:
            self._socket.close()
            self._stderr.close()
            raise Failure("spawn_failed", f"{self.binary} could not start: {error}") from None
        finally:
            theirs.close()

    async def serve(self) -> None:
        """Route what the process says until it ends, then leave nothing of it."""
        log.info("worker_started", pid=self._process.pid)
        try:
            async with await UNIXSocketStream.from_socket(self._socket) as stream:
                self._stream = stream
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._greet)
                    tasks.start_soon(self._hang_up_once_dead)
                    await self._listen(BufferedByteReceiveStream(stream))
                    tasks.cancel_scope.cancel()
        finally:
            with anyio.CancelScope(shield=True):
                await self._reap()

    async def _greet(self) -> None:
        try:
            client = {
                "clientInfo": {"name": "codexd", "version": __version__},
                "capabilities": {"experimentalApi": True},  # Our own tools need this.
            }
            agent = await self.call("initialize", client, str, "userAgent")
            found = re.search(r"/(\d+)\.(\d+)\.(\d+)", agent)
            version = tuple(map(int, found.groups())) if found else (0, 0, 0)
            dotted = ".".join(map(str, version))
            if any(version) and version < OLDEST_CODEX:  # A build from source is 0.0.0.
                oldest = ".".join(map(str, OLDEST_CODEX))
                message = f"{self.binary} is Codex {dotted}; codexd needs {oldest} or later."
                raise Failure("spawn_failed", f"{message} Upgrade Codex.")
            await self.send({"method": "initialized"})
            self.version = dotted
            self.changed.fire()
        except Failure as failure:
            self.end(failure)

    async def _hang_up_once_dead(self) -> None:
        """Close the socket of a process that has died, since a child of its may hold it open."""
        while self._process.poll() is None:
            await anyio.sleep(1)
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    @property
    def is_starting(self) -> bool:
        return not (self.version or self.death)

    async def ready(self) -> None:
        await self.changed.until(lambda: not self.is_starting)
        if self.death:
            raise self.death

    async def _listen(self, lines: BufferedByteReceiveStream) -> None:
        with suppress(anyio.IncompleteRead, anyio.BrokenResourceError, anyio.DelimiterNotFound):
            while True:
                line = await lines.receive_until(b"\n", _MAX_LINE)
                try:
                    await self._route(_decode(line))
                except Exception as error:  # One odd message must not end the other turns.
                    log.warning("codex_message_dropped", error=repr(error))
                self.changed.fire()

    async def _route(self, message: wire.Message) -> None:
        if message.method is None:
            if message.id in self._replies:
                self._replies[message.id] = message
        elif message.method == "account/rateLimits/updated":
            limits = wire.decode(message.params, wire.RateLimitSnapshot, "rateLimits")
            self._on_limits(self.home, limits)
        else:
            listener = self.listeners.get(wire.decode(message.params, wire.Addressed).thread_id)
            if message.id is not None and not (listener and message.method == "item/tool/call"):
                await self.send({"id": message.id, **_refusal(message.method)})
            if listener:
                listener(message)

    async def send(self, message: Mapping[str, object]) -> None:
        assert self._stream
        # This is shielded, because half a line would break every other turn of this worker.
        with anyio.move_on_after(CALL_DEADLINE, shield=True) as scope:
            with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async with self._sending:
                    await self._stream.send(msgspec.json.encode(message) + b"\n")
        if scope.cancelled_caught:
            self.end(Failure("crashed", "Codex stopped reading its input"))

    async def call(
        self,
        method: str,
        params: Mapping[str, object],
        result: type[T],
        field: str = "",
        seconds: float = CALL_DEADLINE,
    ) -> T:
        """Send a request and decode its reply. A worker that is late is wedged, and is ended."""
        id = next(self._ids)
        self._replies[id] = None
        try:
            await self.send({"id": id, "method": method, "params": params})
            await self.changed.until(lambda: self._replies[id] or self.death, seconds)
        finally:
            reply = self._replies.pop(id)
        if reply is None:
            raise self.end(Failure("crashed", f"Codex did not answer {method} in {seconds:g} s"))
        if reply.error is not None:
            raise CallRefused(method, reply.error)
        try:
            return wire.decode(reply.result, result, field)
        except msgspec.DecodeError as error:
            raise Failure(
                "error", f"Codex's reply to {method} was not understood: {error}"
            ) from None

    async def unload(self, thread: str) -> None:
        """Free a thread's memory, and end any command that it still runs."""
        with suppress(Failure):
            await self.call("thread/unsubscribe", {"threadId": thread}, object, seconds=5)

    def retire(self) -> None:
        """Take no more turns. The pool ends the worker once its running ones have ended."""
        self.stamp = None

    def end(self, cause: Failure | None = None) -> Failure:
        """Close the worker's input. App-server then ends its commands and exits."""
        self.death = self.death or cause or Failure("crashed", "the Codex worker was retired")
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self.changed.fire()
        return self.death

    async def _reap(self) -> None:
        with anyio.move_on_after(1):
            while self._process.poll() is None:
                await anyio.sleep(0.01)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        code = await anyio.to_thread.run_sync(self._process.wait)
        with self._stderr as stderr:
            stderr.seek(max(0, stderr.seek(0, os.SEEK_END) - 600))
            said = re.sub(r"\x1b\[[\d;]*m", "", stderr.read().decode(errors="replace"))
        # What a running worker logs is noise; what one that never started says is the cause.
        detail = "" if self.version else f": {one_line(said, 600)}"
        self.end(Failure("crashed", f"Codex exited with status {code}{detail}"))
        await in_thread(
            log_database.remove_rows, self.databases, self._process.pid, self.began, self.forks
        )
        log.info("worker_ended", pid=self._process.pid, status=code)


def _refusal(method: str) -> dict[str, object]:
    if method in ("item/commandExecution/requestApproval", "item/fileChange/requestApproval"):
        return {"result": {"decision": "decline"}}
    return {"error": {"code": -32601, "message": "codexd declines requests"}}
