"""Telling that a file has changed, without reading it."""

import os
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

_LINUX_COARSE_CLOCK = 5
_FINE_GRAIN, _WHOLE_SECONDS_GRAIN = 0.02, 2.0


class Stamp(NamedTuple):
    inode: int
    size: int
    mtime: float
    ctime: float


class MountClock(NamedTuple):
    """How far a file system's clock is behind ours: by some time from `least` to `most`."""

    device: int
    least: float
    most: float

    def keeps_time_in(self, folder: Path) -> bool:
        try:
            return folder.stat().st_dev == self.device
        except OSError:
            return False


def mount_clock(folder: Path) -> MountClock | None:
    """Read the clock that stamps the files in `folder`, by making a file that has no name."""
    try:
        before = file_clock()
        with tempfile.TemporaryFile(dir=folder) as file:
            stamp, after = of(file.fileno(), follow=True), time.time()
        device = folder.stat().st_dev
    except OSError:
        return None
    if not stamp:
        return None
    least, most = before - latest_time(stamp.ctime), after - stamp.ctime
    is_right = least <= _FINE_GRAIN and most >= 0
    return MountClock(device, 0, 0) if is_right else MountClock(device, least, most)


def file_clock() -> float:
    """A time that is no later than the ctime of any file that changes from now on."""
    return time.clock_gettime(_LINUX_COARSE_CLOCK) if sys.platform == "linux" else time.time()


def latest_time(ctime: float) -> float:
    """The latest that a change can have been. Some file systems keep only whole seconds."""
    return ctime + _WHOLE_SECONDS_GRAIN if ctime % 1 == 0 else ctime


def is_settled(stamp: Stamp) -> bool:
    """Whether any further change to the file is sure to move its stamp."""
    return latest_time(stamp.ctime) + _FINE_GRAIN < time.time()


def of(path: Path | str | int, *, follow: bool = False) -> Stamp | None:
    """Take a stamp that moves whenever anything is done to a file, or None if there is no file."""
    try:
        status = os.stat(path, follow_symlinks=follow)
    except OSError:
        return None
    return Stamp(status.st_ino, status.st_size, status.st_mtime, status.st_ctime)


def content_stamp(path: Path | str) -> str:
    """Take a stamp that moves with a file's content, and not when it gets another hard link."""
    found = of(path, follow=True)
    return f"{path}:{found.inode}:{found.mtime}:{found.size}" if found else ""
