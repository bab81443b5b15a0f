"""From a held lock to exit: logging, signals, the idle timer and handing over after an upgrade."""

import gc
import logging
import logging.handlers
import math
import os
import resource
import signal
import socket
import sqlite3
import sys
import time
from contextlib import closing, suppress

import anyio
import msgspec
import structlog

from codexd import __version__, offload, paths
from codexd.daemon import housekeeping, server
from codexd.daemon.app import App
from codexd.daemon.lock import HANDOVER, DaemonLock
from codexd.project import settings
from codexd.protocol.rpc import CodexdError
from codexd.store import Store

_LOG_BYTES = 2_000_000
_DESCRIPTORS = 1024
_PIPE_BYTES = 16_000
log = structlog.get_logger()


def serve(lock: DaemonLock, *, stay: bool) -> int:
    try:
        _log_to_file()
        store = Store(paths.database())
    except (CodexdError, OSError, sqlite3.Error) as error:
        print(f"codexd cannot open its state in {paths.home()}: {error}", file=sys.stderr)
        lock.withdraw()
        return 3
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < _DESCRIPTORS <= hard:  # macOS starts with fewer than the connection limit needs
        resource.setrlimit(resource.RLIMIT_NOFILE, (_DESCRIPTORS, hard))
    log.info("started", version=__version__, pid=os.getpid())
    with closing(store):
        app = anyio.run(_run, lock, store, stay)
    log.info("stopped", successor=app.successor)
    if app.successor:
        _become(app.successor, lock, app)
    return 0


async def _run(lock: DaemonLock, store: Store, stay: bool) -> App:
    async with anyio.create_task_group() as tasks:
        app = App(store, tasks)
        offload.protect_loop()
        inherited = msgspec.json.decode(lock.handed_over or b"[]", type=list[dict[str, str]])
        for env in (dict(os.environ), *inherited):
            app.codex.callers.register(env)
        tasks.start_soon(server.serve, app, lock.listener.dup())
        tasks.start_soon(app.scheduler.run)
        tasks.start_soon(app.shell.recover)
        tasks.start_soon(housekeeping.run, app)
        tasks.start_soon(_stop_on_signal, app)
        if not stay:
            tasks.start_soon(_stop_when_idle, app)
        gc.freeze()
        _tell_systemd()
        await app.stopping.wait()
        if not app.successor:
            lock.withdraw()  # first, so that no client finds a daemon that is ending
        tasks.cancel_scope.cancel()
    return app


async def _stop_on_signal(app: App) -> None:
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
        async for _ in signals:
            app.stop()


async def _stop_when_idle(app: App) -> None:
    while True:
        limit = settings.load({}).settings.idle_exit_ms / 1000 or math.inf
        with suppress(sqlite3.Error):
            if app.connections or app.has_work:
                app.last_active = time.monotonic()
            elif time.monotonic() >= app.last_active + limit:
                app.stop()
        await anyio.sleep(min(limit / 4, 60))


def _become(python: str, lock: DaemonLock, app: App) -> None:
    """Replace this process. The socket stays open, and callers' keys go through a pipe."""
    reading, writing = os.pipe()
    envs = app.codex.callers.environments()
    while len(handed_over := msgspec.json.encode(envs)) > _PIPE_BYTES:
        del envs[0]
    os.write(writing, handed_over)
    for descriptor in (reading, lock.listener.fileno()):
        os.set_inheritable(descriptor, True)
    env = {**os.environ, HANDOVER: f"{lock.listener.fileno()} {reading} {lock.bound:d}"}
    options = [option for option in sys.argv[1:] if option != "--detach"]
    os.execve(python, [python, "-I", "-m", "codexd.daemon", *options], env)


def _log_to_file() -> None:
    logging.raiseExceptions = False
    logger = logging.getLogger()
    logger.addHandler(
        logging.handlers.RotatingFileHandler(paths.log(), "a", _LOG_BYTES, 2, "utf-8")
    )
    logger.setLevel(logging.INFO)
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso"),
            structlog.processors.format_exc_info,
            structlog.processors.JSONRenderer(),
        ],
        logger_factory=lambda *_: logger,
        cache_logger_on_first_use=True,
    )


def _tell_systemd() -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.sendto(b"READY=1", "\0" + address[1:] if address[0] == "@" else address)
