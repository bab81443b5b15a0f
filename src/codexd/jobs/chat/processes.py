"""Finds which terminal runs a Codex TUI, and where that Codex keeps its records."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from codexd.codex.caller import caller_from
from codexd.jobs.chat import programs

# npm's launcher is `node`, but it starts the real binary as its child.
_CODEX = re.compile(r"codex(-(x86_64|aarch64).*)?")
_HEADLESS = {"exec", "e", "review", "app-server", "mcp-server", "exec-server", "sandbox"}


async def tuis(ps: str) -> dict[str, int]:
    """Find the pid of the Codex that reads each terminal. A headless `codex exec` is none."""
    columns = (f"-o{name}=" for name in ("pid", "tty", "stat", "comm"))
    listing = await programs.run(ps, "-ww", "-U", str(os.getuid()), *columns)
    found: dict[str, int] = {}
    for pid, tty, state, name in re.findall(r"(?m)^ *(\d+) +(\S+) +(\S+) +(.*)", listing):
        is_in_front = "+" in state and state[0] not in "TZ"
        if is_in_front and _CODEX.fullmatch(os.path.basename(name)):
            words = pairwise(await _read(ps, int(pid), "cmdline"))
            if not any(word in _HEADLESS and before[:1] != "-" for before, word in words):
                found.setdefault(f"/dev/{tty}", int(pid))
    return found


async def homes(ps: str, pid: int, folder: str, env: Mapping[str, str]) -> list[str]:
    """List the homes that may record a Codex's turns: its own and the caller's."""
    pairs = (word.partition("=") for word in await _read(ps, pid, "environ"))
    theirs = {name: value for name, _, value in pairs if name in ("HOME", "CODEX_HOME")}
    both = (caller_from(variables).account.home for variables in (theirs, env))
    return list(dict.fromkeys(os.path.realpath(os.path.join(folder, home)) for home in both))


async def _read(ps: str, pid: int, part: str) -> list[str]:
    with suppress(OSError, programs.Refused):
        if os.path.exists("/proc/self"):
            return Path(f"/proc/{pid}/{part}").read_text(errors="replace").split("\0")
        # On macOS, values with spaces come apart. The caller's home is then the fallback.
        options = "-Eww" if part == "environ" else "-ww"
        return (await programs.run(ps, options, "-ocommand=", "-p", str(pid))).split()
    return []


def is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
