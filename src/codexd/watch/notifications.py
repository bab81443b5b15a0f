"""What the system says of changes in folders.

watchfiles cannot add a folder to a running watch, and does not say when the kernel has dropped
events. So on Linux, where each folder takes a watch of its own, inotify is used directly.
"""

import ctypes
import errno
import os
import select
import struct
import sys
import time
from collections.abc import Generator, Iterable
from typing import NamedTuple

import watchfiles

QUIET_SECONDS = 0.25

# These are from <sys/inotify.h>.
_MODIFY, _ATTRIB, _MOVED_FROM, _MOVED_TO, _CREATE, _DELETE = 0x2, 0x4, 0x40, 0x80, 0x100, 0x200
_MOVE_SELF, _OVERFLOW, _ONLY_FOLDER, _NO_UNLINKED = 0x800, 0x4000, 0x1000000, 0x4000000
_CAME_OR_WENT = _MOVED_FROM | _MOVED_TO | _CREATE | _DELETE
_WANTED = _MODIFY | _ATTRIB | _CAME_OR_WENT | _MOVE_SELF | _ONLY_FOLDER | _NO_UNLINKED
_HEADER = struct.Struct("iIII")


class FileEvent(NamedTuple):
    path: str
    came_or_went: bool


class EventsLost(Exception):
    """The system has dropped events, so anything may have changed."""


def notifier(trees: Iterable[str]) -> "Inotify | Watchfiles":
    """Choose how to watch on this system. `trees` hold every folder that will be added."""
    # This is the rule of watchfiles. WSL reports no changes on Windows drives.
    forced = os.environ.get("WATCHFILES_FORCE_POLLING", "").lower()
    is_wsl = "microsoft-standard" in os.uname().release.lower()
    if forced not in ("false", "disable", "disabled") and (forced or is_wsl):
        return Watchfiles()
    return Inotify() if sys.platform == "linux" else Watchfiles(trees)


class Inotify:
    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None, use_errno=True)
        descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        self._file = os.fdopen(descriptor, "rb", buffering=0)
        self._poll = select.poll()
        self._poll.register(self._file, select.POLLIN)
        self._folders: dict[int, str] = {}
        self._watches: dict[str, int] = {}

    def add(self, folder: str) -> None:
        """Watch the folder that is at this path now. It raises OSError at the system's limit."""
        watch = self._libc.inotify_add_watch(self._file.fileno(), os.fsencode(folder), _WANTED)
        if watch < 0 and ctypes.get_errno() in (errno.ENOSPC, errno.ENOMEM):
            raise OSError("the system has no more watches")
        # Any other failure means that the folder has gone or is closed to us.
        if self._watches.get(folder) != watch:
            self.remove(folder)
        if watch >= 0:
            self._folders[watch], self._watches[folder] = folder, watch

    def remove(self, folder: str) -> None:
        watch = self._watches.pop(folder, -1)
        # A watch follows a folder that is moved, and may have been added under its new name.
        if self._folders.get(watch) == folder:
            del self._folders[watch]
            self._libc.inotify_rm_watch(self._file.fileno(), watch)

    def read(self) -> set[FileEvent]:
        """Wait for events. It returns none only after a quiet spell."""
        if not self._poll.poll(QUIET_SECONDS * 1000):
            return set()
        time.sleep(0.01)  # The kernel merges the writes to one file meanwhile.
        data, offset, found = self._file.read(1 << 20) or b"", 0, set()
        while offset < len(data):
            watch, mask, _, length = _HEADER.unpack_from(data, offset)
            offset += _HEADER.size + length
            if mask & _OVERFLOW:
                raise EventsLost
            if (folder := self._folders.get(watch)) and (length or mask & _MOVE_SELF):
                name = os.fsdecode(data[offset - length : offset].rstrip(b"\0"))
                path = f"{folder}/{name}" if name else folder
                found.add(FileEvent(path, bool(mask & (_CAME_OR_WENT | _MOVE_SELF))))
        return found

    def close(self) -> None:
        self._file.close()


class Watchfiles:
    """Watches whole `trees`, which macOS does at no cost, or else polls the added folders."""

    def __init__(self, trees: Iterable[str] = ()) -> None:
        self._folders = set(trees)
        self._polls = not self._folders
        self._bursts: Generator[set[tuple[watchfiles.Change, str]], None, None] | None = None

    def add(self, folder: str) -> None:
        if self._polls and folder not in self._folders:
            self._folders.add(folder)
            self.close()

    def remove(self, folder: str) -> None:
        if self._polls:
            self._folders.discard(folder)
            self.close()

    def read(self) -> set[FileEvent]:
        try:
            if self._bursts:
                modified = watchfiles.Change.modified
                return {FileEvent(path, kind != modified) for kind, path in next(self._bursts)}
            self._bursts = watchfiles.watch(
                *self._folders,
                watch_filter=None,
                recursive=not self._polls,
                force_polling=self._polls,
                step=int(QUIET_SECONDS * 1000),
                rust_timeout=1,
                yield_on_timeout=True,
            )
            # Only after this is the watch in place, and anything may have changed before.
            next(self._bursts)
        except (OSError, RuntimeError) as error:
            self.close()
            # A folder that has just gone ends the watch, and so does a name that is not UTF-8.
            if not (isinstance(error, FileNotFoundError) or "Unable to decode" in str(error)):
                raise OSError(str(error)) from None
        raise EventsLost

    def close(self) -> None:
        if self._bursts:
            self._bursts.close()
        self._bursts = None
