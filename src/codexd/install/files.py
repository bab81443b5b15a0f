"""Writing installed files, and running the tools that register them."""

import os
import subprocess
from pathlib import Path

from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.text import one_line

_DEADLINE = 60


def write(path: Path, data: bytes, mode: int | None = None) -> None:
    """Atomically, through a link if there is one, and not at all if nothing would change."""
    path = path.resolve()
    if path.is_file() and path.read_bytes() == data:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.touch(0o600)
    draft.write_bytes(data)
    draft.chmod(mode or (path.stat().st_mode if path.exists() else 0o644))
    draft.replace(path)


def run(*command: str) -> str:
    """A command's output. Any failure is an error that quotes it."""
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
        raise CodexdError(
            Code.UNAVAILABLE, f"`{name}` failed: {one_line(done.stderr or done.stdout, 500)}"
        )
    return done.stdout
