"""When a shell command ran, and whether what it changed can be its author's work."""

import re

from msgspec import Struct, field

from codexd.background.authors import Origin
from codexd.store import new_id

# A hook may arrive this long after its command's end, if the daemon has to start first.
_SHELL_HOOK_LAG = 2.0
SAME_MOMENT = 0.02
"""Two readings of a command's start may differ by this many seconds."""
MAX_COMMAND = 2000
"""A longer command is not parsed, and is taken to be able to write."""
_MOVES_FILES_ONLY = re.compile(
    r"\s*((cd|head|tail|grep|echo|true)\s[^<>`$&]*|true|head|tail"
    r"|(git\s+(-C\s+\S+\s+)?(checkout|switch|restore|reset|pull|fetch|merge|rebase|stash|status|log|branch)"
    r"|jj\s+(new|edit|next|prev|rebase|restore|abandon|undo|sparse|git\s+fetch|status|st|log))"
    r"(\s[^<>`$&]*)?(2>&1)?\s*|)"
)
# Taking one side of a conflict is a resolution, and drops all that the other side changed.
_DOES_MORE = re.compile(r"\s(-x|--exec|--output|--ours|--theirs)")


def command_start(now: float, duration: float | None, previous_hook: float | None) -> float:
    """The earliest that a command which just ended can have begun."""
    if duration is None:
        return previous_hook or now - _SHELL_HOOK_LAG
    return max(now - duration - _SHELL_HOOK_LAG, min(previous_hook or 0, now - duration))


def only_moves_files(command: str) -> bool:
    """True of a command that does nothing but check out, pull or stash."""
    steps = re.split(r"&&|[;|\n]", command) if len(command) <= MAX_COMMAND else [""]
    is_plain = re.search(r"\b(git|jj)\b", "\n".join(steps)) and not _DOES_MORE.search(command)
    return bool(is_plain) and all(map(_MOVES_FILES_ONLY.fullmatch, steps))


class Window(Struct):
    """The time in which a command ran. One that ends before it starts claims nothing."""

    project: str
    origin: Origin
    start: float
    end: float
    id: str = field(default_factory=new_id)
    urgent: bool = False
    """Its author's turn is over, so what it wrote is due at once."""
    over_the_cap: int = 0
