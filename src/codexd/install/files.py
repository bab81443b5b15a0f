"""Writing installed files, and running the tools that register them."""

import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from codexd import paths
from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.text import one_line

_DEADLINE = 60


def holds(path: Path, data: bytes) -> bool:
    return path.is_file() and path.read_bytes() == data


def write(path: Path, data: bytes, mode: int | None = None) -> None:
    """Replace a file in one step, through any link. It is left alone if nothing would change."""
    if holds(path := path.resolve(), data):
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    paths.write(path, data, mode or (path.stat().st_mode if path.exists() else 0o644))


def run(*command: str) -> str:
    """Run a command and return its output. Any failure is an error that quotes it."""
    name = " ".join([Path(command[0]).name, *command[1:]])
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_DEADLINE,
        )
    except subprocess.TimeoutExpired:
        raise CodexdError(Code.UNAVAILABLE, f"`{name}` did not finish in {_DEADLINE} s.") from None
    except OSError as error:
        raise CodexdError(Code.UNAVAILABLE, f"`{name}` could not run: {error.strerror}.") from None
    if done.returncode:
        cause = one_line(done.stderr or done.stdout, 500)
        raise CodexdError(Code.UNAVAILABLE, f"`{name}` failed: {cause}")
    return done.stdout


def attempt(*command: str) -> str | None:
    """Run a command and return its output, or None if it fails."""
    with suppress(CodexdError):
        return run(*command)
    return None


def filled(template: Path, values: Mapping[str, str]) -> str:
    """Read a template, and put each value in place of its key."""
    text = template.read_text(encoding="utf-8")
    for placeholder, value in values.items():
        text = text.replace(placeholder, value)
    return text
