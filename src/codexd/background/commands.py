"""When a shell command ran, and whether what it changed can be its author's work."""

import re
import sys
import time
from dataclasses import dataclass

from codexd.background.queue import Origin

# Between a command's end and its hook's arrival, perhaps through a cold start.
_SHELL_HOOK_LAG = 2.0
SAME_MOMENT = 0.02
"""Seconds by which two readings of a command's start may differ."""
_LINUX_COARSE_CLOCK = 5
_MOVES_FILES_ONLY = re.compile(
    r"\s*((cd|head|tail|grep|echo|true)\b[^<>`$]*|git\s+(-C\s+\S+\s+)?(checkout|switch|restore|reset|pull|fetch|merge|rebase|stash"
    r"|status|log|branch)\b[^<>`$]*(2>&1)?\s*|)"
)


def file_clock() -> float:
    """No later than the ctime of any file that is changed from now on."""
    return time.clock_gettime(_LINUX_COARSE_CLOCK) if sys.platform == "linux" else time.time()


def command_start(now: float, duration: float | None, previous_hook: float | None) -> float:
    """The earliest that a command which just ended can have begun."""
    if duration is None:
        return previous_hook or now - _SHELL_HOOK_LAG
    return max(now - duration - _SHELL_HOOK_LAG, min(previous_hook or 0, now - duration))


def only_moves_files(command: str) -> bool:
    """True of a command that does nothing but check out, pull or stash."""
    steps = re.split(r"&&|[;|\n]", command) if len(command) < 2000 else [""]
    return "git" in "".join(steps) and all(map(_MOVES_FILES_ONLY.fullmatch, steps))


@dataclass
class Window:
    """The time in which a shell command ran. One that ends before it starts claims nothing."""

    origin: Origin
    start: float
    end: float
    urgent: bool = False
