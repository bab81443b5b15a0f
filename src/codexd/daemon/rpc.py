"""One JSON-RPC connection. A bad line gets an error, and the connection stays usable."""

import inspect
import itertools
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import anyio
import msgspec
import structlog
from anyio.abc import SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream

from codexd import paths
from codexd.codex.caller import Caller
from codexd.codex.failures import Failure
from codexd.daemon.app import App
from codexd.daemon.events import json_rpc_line
from codexd.offload import heavy, in_thread
from codexd.project import marker
from codexd.protocol.api import ABSOLUTE
from codexd.protocol.hosts import AGENT_VARIABLES
from codexd.protocol.rpc import MAX_NESTING, MAX_REQUEST_BYTES, Code, CodexdError, Method
from codexd.worktree import spelling

P = TypeVar("P")
R = TypeVar("R")
Id = int | float | str | None

_MAX_IN_FLIGHT = 64
_STRINGS = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?', re.DOTALL)
log = structlog.get_logger()


class _Request(msgspec.Struct):
    method: str
    jsonrpc: str = "2.0"
    id: Id | msgspec.UnsetType = msgspec.UNSET
    params: msgspec.Raw = msgspec.Raw(b"{}")


class _WithId(msgspec.Struct):
    id: Id = None


@dataclass
class Call:
    """What a handler is given besides its parameters."""

    app: App
    connection: "Connection"
    after_reply: list[Callable[[bool], None]] = field(default_factory=list)
    """What to call after the reply, with whether it was written."""
    path: str | None = None
    """The file or folder that the request is about."""
    started: anyio.Event = field(default_factory=anyio.Event)

    def let_others_in(self) -> None:
        """Let the connection's next request start. A handler calls this before a long wait."""
        self.started.set()

    @property
    def _project(self) -> str | None:
        return self.path and marker.root_of(spelling.real_path(self.path))

    @property
    def env(self) -> dict[str, str]:
        own = self.connection.env
        return self.app.codex.callers.lend(self._project) if own is None else own

    @property
    def by_agent(self) -> bool:
        """Tell whether the client runs in a coding agent's shell, or on its behalf."""
        return any(map((self.connection.env or {}).get, AGENT_VARIABLES))

    @property
    def caller(self) -> Caller:
        caller = self.app.codex.callers.register(self.env)
        if self.connection.env is not None and (project := self._project):
            self.app.codex.callers.note(caller.account, [project])
        return caller


class Handler(NamedTuple):
    method: Method[Any, Any]
    run: Callable[[Call, Any], Any]
    waits: bool


def handles(
    method: Method[P, R], *, waits: bool = False
) -> Callable[[Callable[[Call, P], R | Awaitable[R]]], Handler]:
    """Make a function a method's handler. One that `waits` does not hold up later requests."""
    return lambda function: Handler(method, function, waits)


def error_line(id: Id, error: CodexdError) -> bytes:
    return json_rpc_line(id=id, error={"code": error.code, "message": str(error)})


class Connection:
    def __init__(self, app: App, stream: SocketStream, handlers: Mapping[str, Handler]) -> None:
        self._app, self._stream, self._handlers = app, stream, handlers
        self._sending = anyio.Lock(fast_acquire=True)
        self._slots = anyio.Semaphore(_MAX_IN_FLIGHT, fast_acquire=True)
        self._subscription = anyio.CancelScope()
        self._reading = True
        self.env: dict[str, str] | None = None

    async def serve(self, incoming: BufferedByteReceiveStream) -> None:
        """Answer requests until the client hangs up. They start in order."""
        async with anyio.create_task_group() as self._tasks:
            with suppress(anyio.IncompleteRead, anyio.EndOfStream, anyio.BrokenResourceError):
                while True:
                    if line := await self._read_line(incoming):
                        await self._slots.acquire()
                        self._tasks.start_soon(self._answer, call := Call(self._app, self), line)
                        await call.started.wait()
            # A client that has only closed its sending side still gets its answers.
            self._reading = False
            await self._end(self._subscription)
            if incoming.buffer.strip():
                await self._slots.acquire()
                await self._answer(Call(self._app, self), incoming.buffer)

    async def _read_line(self, incoming: BufferedByteReceiveStream) -> bytes:
        try:
            return (await incoming.receive_until(b"\n", MAX_REQUEST_BYTES)).strip()
        except anyio.DelimiterNotFound:
            message = f"The line is over the request size limit of {MAX_REQUEST_BYTES >> 20} MB."
            await self.send(error_line(None, CodexdError(Code.LIMIT, message)))
        # What follows the line's end may be in the buffer already, and must be kept.
        while (end := incoming.buffer.find(b"\n")) < 0:
            await incoming.receive_exactly(len(incoming.buffer))
            incoming.feed_data(await self._stream.receive())
        await incoming.receive_exactly(end + 1)
        return b""

    async def send(self, data: bytes) -> bool:
        try:
            async with self._sending:
                await self._stream.send(data)
        except anyio.BrokenResourceError:
            self._tasks.cancel_scope.cancel()
            return False
        return True

    def subscribe(self, cursor: str, project: str | None) -> None:
        """Start sending events, in place of any earlier subscription."""
        previous, scope = self._subscription, anyio.CancelScope()

        async def feed() -> None:
            await self._end(previous)
            with scope:
                await self._app.events.feed(self.send, cursor, project)

        if self._reading:
            self._subscription = scope
            self._tasks.start_soon(feed)

    async def _end(self, subscription: anyio.CancelScope) -> None:
        async with self._sending:  # or half a line could be left on the wire
            subscription.cancel()

    async def _answer(self, call: Call, line: bytes) -> None:
        written = False
        id: Id = None
        wants_reply = True
        try:
            try:
                await _check_nesting(line)
                with suppress(msgspec.DecodeError, UnicodeError):
                    id = msgspec.json.decode(line, type=_WithId).id
                request = _parse(line)
                wants_reply = request.id is not msgspec.UNSET
                reply = json_rpc_line(id=id, result=await self._run(call, request))
            except CodexdError as error:
                reply = error_line(id, error)
            call.let_others_in()
            written = wants_reply and await self.send(reply)
        finally:
            call.let_others_in()
            self._slots.release()
            for callback in call.after_reply:
                callback(written)

    async def _run(self, call: Call, request: _Request) -> object:
        handler = self._handlers.get(request.method)
        if not handler:
            message = f"There is no method {request.method[:100]!r}. `codexd schema` lists them."
            raise CodexdError(Code.METHOD_NOT_FOUND, message)
        try:
            given = b"{}" if bytes(request.params) in (b"null", b"[]") else request.params
            params = msgspec.json.decode(given, type=handler.method.params)
        except (msgspec.DecodeError, UnicodeError) as error:
            cause = str(error).replace(f"`str` matching regex {ABSOLUTE!r}", "an absolute path")
            raise CodexdError(Code.INVALID_PARAMS, f"{request.method}: {cause}") from None
        call.path = getattr(params, "path", None) or getattr(params, "cwd", None)
        if handler.waits:
            call.let_others_in()
        try:
            result = handler.run(call, params)
            return await result if inspect.isawaitable(result) else result
        except CodexdError:
            raise
        except Failure as failure:
            raise CodexdError(Code.UNAVAILABLE, str(failure)) from None
        except Exception as error:
            log.exception("method_failed", method=request.method)
            message = f"{request.method} failed: {error}. See {paths.log()}."
            raise CodexdError(Code.INTERNAL_ERROR, message) from None


def _parse(line: bytes) -> _Request:
    try:
        msgspec.json.decode(line, type=msgspec.Raw)
        request = msgspec.json.decode(line, type=_Request)
    except msgspec.ValidationError as error:
        raise CodexdError(
            Code.INVALID_REQUEST, f"Send one request object a line: {error}"
        ) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise CodexdError(Code.PARSE_ERROR, str(error)) from None
    if bytes(memoryview(request.params)[:1]) not in b"{[n":
        raise CodexdError(Code.INVALID_REQUEST, "`params` must be an object.")
    if request.jsonrpc != "2.0":
        raise CodexdError(Code.INVALID_REQUEST, '`jsonrpc` must be "2.0".')
    return request


async def _check_nesting(line: bytes) -> None:
    if line.count(b"[") + line.count(b"{") > MAX_NESTING and await in_thread(_is_too_deep, line):
        raise CodexdError(Code.LIMIT, f"The line is over the nesting limit of {MAX_NESTING}.")


@heavy
def _is_too_deep(line: bytes) -> bool:
    brackets = re.sub(rb"[^][{}]+", b"", _STRINGS.sub(b"", line))
    depths = itertools.accumulate(1 if byte in b"[{" else -1 for byte in brackets)
    return any(depth > MAX_NESTING for depth in depths)
