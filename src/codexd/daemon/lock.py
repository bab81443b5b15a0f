"""Becoming the one daemon: the lock decides, and its holder has the socket."""

import errno
import fcntl
import os
import signal
import socket
import stat
import time
from contextlib import suppress
from pathlib import Path

from codexd import paths

HANDOVER = "CODEXD_HANDOVER"
_PATIENCE = 5.0
_FIRST_ACTIVATED_FD = 3


class DaemonLock:
    def __init__(
        self, lock: int, listener: socket.socket, *, bound: bool, handed_over: bytes
    ) -> None:
        self._lock, self.listener, self.bound = lock, listener, bound
        self.handed_over = handed_over
        """What the daemon before this one handed over."""
        self._inode = _inode(paths.socket())

    def sign(self) -> None:
        with suppress(OSError):  # a full disk must not keep hooks from being told of it
            os.pwrite(self._lock, str(os.getpid()).encode(), 0)

    def withdraw(self) -> None:
        """Remove the socket, unless it is a service manager's or by now another daemon's."""
        if self.bound and _inode(paths.socket()) == self._inode:
            paths.socket().unlink(missing_ok=True)


def acquire(*, replace: bool) -> DaemonLock | None:
    """Take the lock, or return None if another daemon serves and is not to be replaced."""
    for folder in {paths.home(), paths.socket().parent}:
        _make_private(folder)
    listener, bound, handed_over = _inherited()
    lock = os.open(paths.lock(), os.O_RDWR | os.O_CREAT, 0o600)
    replace |= listener is not None
    began, asked = time.monotonic(), False
    while not _try_lock(lock):
        waited = time.monotonic() - began
        if not replace and _answers():
            return None
        # The holder is starting or ending. If it is neither, its socket was removed or replaced.
        if not asked and (replace or waited > 2):
            asked = True
            with suppress(ValueError, OSError):
                os.kill(int(os.pread(lock, 20, 0)), signal.SIGTERM)
        if waited > _PATIENCE:
            raise TimeoutError(f"another process holds {paths.lock()} and does not answer")
        time.sleep(0.01)
    with suppress(OSError):
        os.ftruncate(lock, 0)
    return DaemonLock(lock, listener or _bind(), bound=bound, handed_over=handed_over)


def _make_private(folder: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.stat() if folder == paths.home() else folder.lstat()
    if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode):
        raise PermissionError(f"{folder} belongs to another user")
    if stat.S_IMODE(status.st_mode) != 0o700:
        folder.chmod(0o700)


def _inherited() -> tuple[socket.socket | None, bool, bytes]:
    """Take over a socket from the last daemon or systemd, and say if it is ours to remove."""
    activated = os.environ.pop("LISTEN_PID", None) == str(os.getpid())
    if handed := os.environ.pop(HANDOVER, None):
        descriptor, pipe, bound = map(int, handed.split())
        with open(pipe, "rb") as file:
            handed_over = file.read()
    elif activated:
        descriptor, bound, handed_over = _FIRST_ACTIVATED_FD, False, b""
    else:
        return None, True, b""
    os.set_inheritable(descriptor, False)
    return socket.socket(fileno=descriptor), bool(bound), handed_over


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _answers() -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        failed = probe.connect_ex(str(paths.socket()))
    if failed in (errno.EACCES, errno.EPERM):  # a sandbox is no reason to end a live daemon
        raise OSError(failed, os.strerror(failed), str(paths.socket()))
    return not failed


def _bind() -> socket.socket:
    path, listener = paths.socket(), socket.socket(socket.AF_UNIX)
    path.unlink(missing_ok=True)
    listener.bind(str(path))
    path.chmod(0o600)
    listener.listen(512)
    return listener


def _inode(path: Path) -> int | None:
    try:
        return path.lstat().st_ino
    except OSError:
        return None
