"""The socket: who may connect, and whether a connection is a hook or speaks JSON-RPC."""

import os
import socket
import struct
import sys
import time
from contextlib import suppress

import anyio
import structlog
from anyio.abc import SocketAttribute, SocketListener, SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream

from codexd.daemon import hook, rpc
from codexd.daemon.app import App
from codexd.daemon.methods import HANDLERS
from codexd.protocol.rpc import MAX_CONNECTIONS, Code, CodexdError

_HUNG_UP = (anyio.EndOfStream, anyio.IncompleteRead, anyio.BrokenResourceError)
# Clients of the API can fill their share, and hooks still get through.
_ROOM_FOR_HOOKS = 256
log = structlog.get_logger()


async def serve(app: App, listening: socket.socket) -> None:
    listener = await SocketListener.from_socket(listening)
    async with listener, anyio.create_task_group() as tasks:
        while True:
            try:
                tasks.start_soon(_connection, app, await listener.accept())
            except OSError as error:  # out of descriptors, most likely
                log.warning("accept_failed", error=str(error))
                await anyio.sleep(0.1)


async def _connection(app: App, stream: SocketStream) -> None:
    app.connections += 1
    try:
        async with stream:
            with suppress(*_HUNG_UP):
                await _converse(app, stream)
    except Exception:
        log.exception("connection_failed")
    finally:
        app.connections -= 1
        app.last_active = time.monotonic()


async def _converse(app: App, stream: SocketStream) -> None:
    if peer_uid(stream.extra(SocketAttribute.raw_socket)) != os.getuid():
        log.warning("stranger_refused")
        return
    message = f"The daemon is at its limit of {MAX_CONNECTIONS} connections. Close some."
    refusal = CodexdError(Code.LIMIT, message)
    if app.connections > MAX_CONNECTIONS + _ROOM_FOR_HOOKS:
        await stream.send(rpc.error_line(None, refusal))
        return
    app.notice_upgrade()
    opening = await stream.receive()
    incoming = BufferedByteReceiveStream(stream)
    incoming.feed_data(opening)
    if opening.startswith(hook.MAGIC):
        await hook.serve(app, stream, incoming)
    elif app.connections > MAX_CONNECTIONS:
        await stream.send(rpc.error_line(None, refusal))
    else:
        await rpc.Connection(app, stream, HANDLERS).serve(incoming)


def peer_uid(connection: socket.socket) -> int:
    if sys.platform == "linux":
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    else:
        credentials = connection.getsockopt(0, 1, 76)  # SOL_LOCAL, LOCAL_PEERCRED
    # The uid is the second field of both Linux's ucred and macOS's xucred.
    return int(struct.unpack_from("iI", credentials)[1])
