"""The daemon's end of the shim's framing.

shim:    NUL "host mode env-size payload-size" LF, the environment, the payload
daemon:  "." each second while it holds the hook
daemon:  "code stdout-size stderr-size" LF, stdout, stderr
shim:    "!" once it has written them out
"""

import asyncio
import os
import re
import time
from contextlib import suppress
from dataclasses import replace

import anyio
import structlog
from anyio.abc import SocketAttribute, SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream

from codexd import paths
from codexd.daemon.app import App
from codexd.delivery.events import HookReply, HostEvent
from codexd.delivery.hook_call import own_command
from codexd.hosts import ADAPTERS, relayed
from codexd.hosts.adapter import Adapter, Output
from codexd.offload import LARGE_TEXT, in_thread
from codexd.project import settings
from codexd.protocol.rpc import MAX_REQUEST_BYTES
from codexd.protocol.text import one_line
from codexd.store import CannotWrite

MAGIC = b"\0"
_PATIENCE = 5.0
_HEARD_IS_STORED_EVERY = 60
_ESCAPES = re.compile(rb"\\(?:\\|ud[89ab]..\\ud[c-f]..|(?P<half>ud[89a-f]..))")
log = structlog.get_logger()


async def serve(app: App, stream: SocketStream, incoming: BufferedByteReceiveStream) -> None:
    try:
        with anyio.fail_after(_PATIENCE):
            header = await incoming.receive_until(b"\n", 100)
            host, mode, *numbers = header[len(MAGIC) :].decode().split()
            adapter, (env_size, size) = ADAPTERS[host], map(int, numbers)
            body = await _receive(incoming, env_size + size)
    except (ValueError, KeyError, TimeoutError, anyio.DelimiterNotFound):
        log.warning("hook_framing_not_understood")
        return
    event, reply, written = None, HookReply(), False
    app.arriving.add(stream)
    try:
        try:
            if body is None:
                raise ValueError(
                    f"it is over the request size limit of {MAX_REQUEST_BYTES >> 20} MB"
                )
            env = dict(
                entry.partition("=")[::2] for entry in os.fsdecode(body[:env_size]).split("\0")
            )
            env.pop("", None)
            if env.get(settings.KILL_SWITCH) != "1":
                with anyio.CancelScope(shield=True):  # An edit that has arrived is not dropped.
                    event = await _parse(adapter, body[env_size:], mode, env)
            del body
        except RecursionError:
            reply = _off("this hook's payload is nested too deeply")
        except ValueError as error:
            reply = _off(f"this hook's payload was not understood ({error})")
        if not (event and event.edits):
            app.arriving.discard(stream)
        if event:
            await _hold(app, stream, host, event, env, reply)
        written = await _answer(stream, incoming, adapter, event, reply)
    except anyio.get_cancelled_exc_class():
        # Without an answer the shim would start the daemon again, which only a handover wants.
        if not app.successor:
            with anyio.move_on_after(0.2, shield=True), suppress(anyio.BrokenResourceError):
                await stream.send(_frame(Output()))
        raise
    finally:
        app.arrived(stream)
        reply.close(written)


async def _receive(incoming: BufferedByteReceiveStream, size: int) -> bytes | None:
    if 0 <= size <= MAX_REQUEST_BYTES:
        return await incoming.receive_exactly(size)
    while size > 0:  # the shim reads no reply until it has sent everything
        size -= len(await incoming.receive(1 << 20))
    return None


async def _parse(adapter: Adapter, data: bytes, mode: str, env: dict[str, str]) -> HostEvent | None:
    """Make the event. Most take less time than handing them to a thread would."""

    def parse() -> HostEvent | None:
        return adapter.parse(_whole_characters(data), mode, env)

    return await in_thread(parse) if adapter.READS_FILES or len(data) > LARGE_TEXT else parse()


def _whole_characters(payload: bytes) -> bytes:
    """JavaScript cuts text in the middle of a character, and the JSON decoder refuses the half."""
    if b"\\ud" not in payload:
        return payload
    return _ESCAPES.sub(lambda found: rb"\ufffd" if found["half"] else found[0], payload)


def _off(cause: str) -> HookReply:
    return HookReply(notices=[f"codexd: reviews are off for this event: {one_line(cause, 300)}."])


async def _hold(
    app: App,
    stream: SocketStream,
    host: str,
    event: HostEvent,
    env: dict[str, str],
    reply: HookReply,
) -> None:
    """Fill in `reply`, keeping the shim waiting for as long as that takes and it is there."""
    loop, connection = asyncio.get_running_loop(), stream.extra(SocketAttribute.raw_socket)

    timer: asyncio.TimerHandle

    # A timer and not a task, since nearly every hook is over long before it would first run.
    def keep_alive() -> None:
        nonlocal timer
        try:
            connection.send(b".")
            timer = loop.call_later(1, keep_alive)
        except OSError:
            scope.cancel()

    timer = loop.call_later(1, keep_alive)
    try:
        with anyio.CancelScope() as scope:
            # A relayed command's output gets all the room, since findings keep for the next hook.
            room = 0 if event.relayed else event.room
            reply.include(await app.hooks.handle(replace(event, room=room), env))
            if event.relayed:
                reply.include(await relayed.run(event, env))
            _add_daemons_news(app, host, event, env, reply)
    except Exception as error:
        log.exception("hook_failed", host=host, hook=event.name)
        reply.include(_off(f"{error} (see {paths.log()})"))
    finally:
        timer.cancel()


def _add_daemons_news(
    app: App, host: str, event: HostEvent, env: dict[str, str], reply: HookReply
) -> None:
    """Note that the hook works, and tell of finished jobs and of a damaged database."""
    name, now = f"{host} {event.name}", time.time()
    previous, app.heard[name] = app.heard.get(name, 0), now
    # At the end of a turn any context would make the turn go on, which a result must not.
    if event.room and not event.author.agent and event.kind not in ("stop", "wait", "end"):
        _announce_results(app, event, env, reply)
    if not app.sessions.get(event.author.session):
        return
    if previous // _HEARD_IS_STORED_EVERY != now // _HEARD_IS_STORED_EVERY:
        with suppress(*CannotWrite):
            app.store.remember("hooks-heard", app.heard)
    if event.shows_notices and (kept := app.store.set_aside):
        app.store.set_aside = None
        reply.notices.append(f"codexd: its database was damaged, and is kept as {kept}.")


def _announce_results(app: App, event: HostEvent, env: dict[str, str], reply: HookReply) -> None:
    for job in app.jobs.unread(event.author.session):
        command = own_command(env.get("PATH", ""))
        outcome = {"done": "has finished", "failed": "has failed"}.get(job.state, "needs the user")
        text = f'codexd: job {job.id} ("{job.title}") {outcome}. See: {command} result {job.id}'
        if len(f"{reply.context}\n\n{text}".encode("utf-16-le")) // 2 > event.room:
            return

        def close(written: bool, id: str = job.id) -> None:
            app.jobs.being_announced.discard(id)
            if written:
                with suppress(*CannotWrite):
                    app.jobs.mark_read(id)

        app.jobs.being_announced.add(job.id)
        reply.include(HookReply(text, on_close=[close]))


async def _answer(
    stream: SocketStream,
    incoming: BufferedByteReceiveStream,
    adapter: Adapter,
    event: HostEvent | None,
    reply: HookReply,
) -> bool:
    """Send the reply, and tell whether the shim wrote it out."""
    with anyio.move_on_after(_PATIENCE, shield=True):
        await stream.send(_frame(adapter.render(event, reply)))
        return await incoming.receive(1) == b"!"
    return False


def _frame(output: Output) -> bytes:
    sizes = b"%d %d %d\n" % (output.code, len(output.stdout), len(output.stderr))
    return sizes + output.stdout + output.stderr
