"""Starts codexd's commands and its daemon as forks of a process that has already imported them.

Importing is most of what a start costs, and the tests make thousands. A fork gets its caller's
arguments, environment, folder and standard streams, and shares no state with another.
"""

import ctypes
import gc
import marshal
import os
import pkgutil
import runpy
import shlex
import signal
import socket
import subprocess
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import msgspec

_ROOM, _ROOM_BYTES = b"ROOM", 16_000
# It stands for the interpreter, in `python -I -m MODULE ...`.
_LAUNCHER = """
import _socket, marshal, posix, sys
server = _socket.socket(_socket.AF_UNIX)
server.connect(sys.argv[1])
streams = b"".join(number.to_bytes(4, sys.byteorder) for number in range(3))
server.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
server.sendall(marshal.dumps((sys.argv[4:], posix.environ, posix.getcwd())))
posix._exit((server.recv(1) or [255])[0])
"""


class WarmPython:
    """`path` is the program to run in place of the interpreter."""

    def __init__(self, folder):
        self.path, address = Path(folder, "python"), f"{folder}/socket"
        launch = shlex.join([sys.executable, "-I", "-S", "-c", _LAUNCHER, address])
        self.path.write_text(f'#!/bin/sh\nexec {launch} "$@"\n')
        self.path.chmod(0o755)
        with socket.create_server(address, family=socket.AF_UNIX, backlog=128) as listener:
            self._server = subprocess.Popen(
                [sys.executable, "-I", __file__, self.path],
                stdin=listener.fileno(),
                stdout=subprocess.PIPE,
                env={"LANG": "C.UTF-8", _ROOM: "." * _ROOM_BYTES},
            )
        assert self._server.stdout.readline(), "codexd cannot be imported"

    def close(self):
        with self._server:
            self._server.kill()


def _import_codexd(launcher):
    sys.modules["rich"] = None  # As in the daemon.
    for name in ("codexd.daemon.lifecycle", "anyio._backends._asyncio"):
        import_module(name)
    del sys.modules["rich"]
    for module in pkgutil.iter_modules(import_module("codexd.cli").__path__, "codexd.cli."):
        import_module(module.name)
    client = import_module("codexd.client")
    cold = client.daemon_command
    client.daemon_command = lambda *options: [launcher, *cold(*options)[1:]]
    for struct in msgspec.Struct.__subclasses__():  # Each keeps what its first decoder works out.
        with suppress(TypeError, NameError):
            msgspec.json.Decoder(struct)
    runpy.run_path(str(Path(__file__).with_name("instant.py")))["install"]()
    gc.freeze()


def _serve(launcher):
    _import_codexd(launcher)
    libc = ctypes.CDLL(None)
    libc.getenv.restype = ctypes.c_void_p
    libc.prctl(1, signal.SIGKILL)  # PR_SET_PDEATHSIG: it ends with the tests, however they end.
    room = libc.getenv(_ROOM) - len(_ROOM) - 1
    listener = socket.socket(fileno=0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    print("ready", flush=True)
    while True:
        with listener.accept()[0] as caller:
            if not os.fork():
                try:
                    listener.detach()
                    caller.send(bytes([_run(_take_over(caller, room))]))
                finally:
                    os._exit(0)


def _take_over(caller, room):
    """Returns the module to run."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for target, descriptor in enumerate(socket.recv_fds(caller, 1, 3)[1]):
        os.dup2(descriptor, target)
        os.close(descriptor)
    with caller.makefile("rb") as request:
        sys.argv, env, folder = marshal.load(request)
    os.chdir(folder)
    os.environ.clear()
    os.environb.update(env)
    # Other processes read the environment from where it was at the start.
    shown = b"".join(b"%s=%s\0" % pair for pair in env.items())
    ctypes.memmove(room, shown.ljust(_ROOM_BYTES, b"\0"), _ROOM_BYTES)
    # The daemon closes this connection as it starts, so a parent has to report its exit code.
    if sys.argv[0] == "codexd.daemon":
        if child := os.fork():
            caller.send(bytes([os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) % 256]))
            os._exit(0)
        caller.close()
    return sys.argv[0]


def _run(module):
    code = 0
    try:
        runpy.run_module(module, run_name="__main__")
    except SystemExit as ending:
        code = ending.code or 0
    except BaseException:
        traceback.print_exc()
        code = 1
    sys.stdout.flush()
    return code


if __name__ == "__main__":
    _serve(sys.argv[1])
