"""Installing the shim, and the command line that a host runs it with."""

import os
import re
import shlex
import sys
from pathlib import Path

from codexd import paths
from codexd.install import files

NAME = "codexd_shim"
HOOK_TIMEOUT = 900
"""The timeout, in seconds, of a hook that the daemon may hold. The shim gives up far sooner."""
WAITING = "codexd: waiting for the review of this turn"
"""What a host shows while the end of a turn is held."""

_SYSTEM_PYTHON = Path("/usr/bin/python3")
# Python exits 2 for a missing script, which hosts read as "block". A missing module exits 1.
_LAUNCH = f"import sys;sys.path[:0]=sys.argv[1:2];import {NAME};{NAME}.main(*sys.argv[2:])"
# Gemini CLI reads every exit code above 1 as "block", such as 127 for an interpreter that is gone.
_GUARD = '"$@" || exit 1'


def location() -> Path:
    """Locate the shim's copy, which can still speak if the package is removed."""
    return paths.home() / "shim" / f"{NAME}.py"


def is_current() -> bool:
    return files.holds(location(), paths.shipped(f"clients/{NAME}.py").read_bytes())


def install() -> None:
    paths.home().mkdir(mode=0o700, parents=True, exist_ok=True)
    files.write(location(), paths.shipped(f"clients/{NAME}.py").read_bytes())


def _interpreter() -> str:
    """Choose a Python that outlives codexd's environment. A distribution's starts soonest."""
    version = re.fullmatch(r"python3\.(\d+)", _SYSTEM_PYTHON.resolve().name)
    if sys.platform == "linux" and version and int(version[1]) >= 11:
        return str(_SYSTEM_PYTHON)
    return os.path.abspath(getattr(sys, "_base_executable", sys.executable))


def command(host: str, mode: str = "hook") -> list[str]:
    arguments = str(location().parent), host, mode, sys.executable, str(paths.home())
    return [_interpreter(), "-I", "-S", "-c", _LAUNCH, *arguments]


def shell_command(host: str, mode: str = "hook", *more: str) -> str:
    """Write the hook as one simple command, which suits any shell and any way of piping."""
    words = " ".join(map(_quote, [*command(host, mode), *more]))
    return f"/bin/sh -c {shlex.quote(_GUARD)} codexd {words}"


def _quote(word: str) -> str:
    """Quote a word, also for Gemini CLI, which expands `$NAME`, and fish, which reads `\\`."""
    pieces = filter(None, re.split(r"([$\\])", word))
    return "".join(f"\\{p}''" if p in ("$", "\\") else shlex.quote(p) for p in pieces)
