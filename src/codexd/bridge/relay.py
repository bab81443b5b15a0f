"""A command that a sandbox stopped leaves a note in its output, for the next hook to act on."""

import json
import os
import re
from typing import NamedTuple

from codexd.bridge import access

MARK = "codexd-relay:"
_NOTE = re.compile(rf"{MARK} (\[.*\])")


class Relayed(NamedTuple):
    cwd: str
    args: list[str]


def note(cwd: str, args: list[str]) -> str:
    return f"{MARK} {json.dumps([cwd, *args])}"


def notes(command: str, output: str) -> tuple[Relayed, ...]:
    """Find the notes that `command` itself left, and none from a file that it printed."""
    found: list[Relayed] = []
    if "codexd" not in command:
        return ()
    for text in dict.fromkeys(_NOTE.findall(output)):
        try:
            cwd, *args = words = json.loads(text)
        except (ValueError, RecursionError):
            continue
        is_sound = all(isinstance(word, str) for word in words) and os.path.isabs(cwd)
        if is_sound and access.is_unprompted(args) and _is_in(command, args):
            found.append(Relayed(cwd, args))
    return tuple(found)


def _is_in(command: str, args: list[str]) -> bool:
    """Whether the command names the subcommand, and the finding if there is one."""
    ids = [word for word in args[1:2] if not word.startswith("-")]
    names_it = re.search(rf"""codexd['"]?\s+{args[0]}\b""", command)
    return bool(names_it) and all(id in command for id in ids)
