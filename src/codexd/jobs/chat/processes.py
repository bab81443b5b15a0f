"""Finds which terminal runs a Codex TUI, and where that Codex keeps its records."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from codexd.codex.caller import caller_from
from codexd.jobs.chat import programs

# npm's launcher is `node`, but it starts the real binary as its child.
_CODEX = re.compile(r"codex(-(x86_64|aarch64).*)?")
_HEADLESS = {"exec", "e", "review", "app-server", "mcp-server", "exec-server", "sandbox"}


class Process(NamedTuple):
    pid: int
    tty: str
    foreground: bool


@dataclass
class Processes:
    """The user's Codex processes at one moment."""

    _ps: str
    _found: list[Process]

    @classmethod
    async def list_with(cls, ps: str) -> "Processes":
        columns = (f"-o{name}=" for name in ("pid", "tty", "stat", "comm"))
        listing = await programs.run(ps, "-ww", "-U", str(os.getuid()), *columns)
        found = [
            Process(int(pid), f"/dev/{tty}", "+" in state and state[0] not in "TZ")
            for pid, tty, state, name in re.findall(r"(?m)^ *(\d+) +(\S+) +(\S+) +(.*)", listing)
            if _CODEX.fullmatch(os.path.basename(name))
        ]
        return cls(ps, found)

    async def tui_on(self, tty: str) -> int | None:
        """Find the Codex that reads what is typed there. A headless `codex exec` does not count."""
        for process in self._found:
            if process.tty == tty and process.foreground:
                words = pairwise(await self._read(process.pid, "cmdline"))
                if not any(word in _HEADLESS and before[:1] != "-" for before, word in words):
                    return process.pid
        return None

    async def homes(self, pid: int, folder: str, env: Mapping[str, str]) -> list[str]:
        """List the homes that may record its turns: its own, its server's and the caller's."""
        pids = [pid]
        if address := await self._socket_of(pid):
            pids += [p.pid for p in self._found if await self._socket_of(p.pid) == address]
        homes = []
        for each in dict.fromkeys(pids):
            pairs = (word.partition("=") for word in await self._read(each, "environ"))
            theirs = {name: value for name, _, value in pairs if name in ("HOME", "CODEX_HOME")}
            homes.append(caller_from(theirs).account.home)
        homes.append(caller_from(env).account.home)
        return list(dict.fromkeys(os.path.realpath(os.path.join(folder, home)) for home in homes))

    async def _socket_of(self, pid: int) -> str:
        """Read the PATH of `--remote unix://PATH` or `--listen unix://PATH`."""
        words = await self._read(pid, "cmdline")
        return next(filter(None, (word.partition("unix://")[2] for word in words)), "")

    async def _read(self, pid: int, part: str) -> list[str]:
        with suppress(OSError, programs.Refused):
            if os.path.exists("/proc/self"):
                return Path(f"/proc/{pid}/{part}").read_text(errors="replace").split("\0")
            # On macOS, values with spaces come apart. The caller's home is then the fallback.
            options = "-Eww" if part == "environ" else "-ww"
            return (await programs.run(self._ps, options, "-ocommand=", "-p", str(pid))).split()
        return []


def is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
