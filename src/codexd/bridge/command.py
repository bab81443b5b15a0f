"""One run of the `codexd` command on an agent's behalf."""

import os
import select
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

LONGEST_RUN = 600.0
"""The seconds after which a command is interrupted. Its job goes on, and can be waited for."""
_GRACE = 2.0
_POLL = 0.1
_MAX_OUTPUT = 500_000


def run(
    args: list[str],
    *,
    cwd: str,
    env: dict[str, str],
    stdin: str = "",
    cancelled: threading.Event | None = None,
    seconds: float = LONGEST_RUN,
) -> tuple[int, str]:
    """Run `codexd ARGS`. Returns the exit code, and all that a terminal would have shown."""
    try:
        child = subprocess.Popen(
            [sys.executable, "-I", "-m", "codexd", *args],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=cwd,
            env=env | {"NO_COLOR": "1", "COLUMNS": "120", "CODEXD_AGENT": "1"},
            start_new_session=True,  # It must not find the user's terminal and ask there.
        )
    except (OSError, ValueError) as error:
        return 3, f"codexd could not be started: {error}"
    threading.Thread(target=_feed, args=(child, stdin), daemon=True).start()
    deadline = time.monotonic() + seconds
    output = _collect(child, cancelled or threading.Event(), deadline)
    text = output[:_MAX_OUTPUT].decode(errors="replace").strip()
    if time.monotonic() > deadline:
        text += f"\n[The command was interrupted after {seconds:.3g} s.]"
    return child.wait(), text + ("\n[The rest is cut.]" if len(output) > _MAX_OUTPUT else "")


def _feed(child: subprocess.Popen[bytes], text: str) -> None:
    assert child.stdin
    with suppress(OSError), child.stdin:
        child.stdin.write(text.encode(errors="replace"))


def _collect(child: subprocess.Popen[bytes], cancelled: threading.Event, deadline: float) -> bytes:
    """Read all the output. A command that is late or unwanted is interrupted, and then killed."""
    assert child.stdout
    output, signals = bytearray(), [signal.SIGINT, signal.SIGKILL]
    with child.stdout:
        while signals:
            unwanted = cancelled.is_set() or len(output) > _MAX_OUTPUT
            if time.monotonic() > deadline or (unwanted and signal.SIGINT in signals):
                child.send_signal(signals.pop(0))
                deadline = time.monotonic() + _GRACE
            if select.select([child.stdout], [], [], _POLL)[0]:
                if not (chunk := os.read(child.stdout.fileno(), 1 << 16)):
                    break
                if len(output) <= _MAX_OUTPUT:
                    output += chunk
    return bytes(output)
