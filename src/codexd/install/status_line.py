"""codexd's line in Claude Code's status bar. A line of the user's own is never touched."""

import shlex
import sys
from pathlib import Path

from codexd.install import files, jsonc
from codexd.protocol.rpc import Code, CodexdError

KEY = "statusLine"
_ARGUMENTS = ["-I", "-m", "codexd", "status", "--line"]
# Claude Code would otherwise redraw it only when the conversation moves.
_REFRESH_SECONDS = 10


def add(file: Path) -> None:
    command = shlex.join([sys.executable, *_ARGUMENTS])
    line = {"type": "command", "command": command, "refreshInterval": _REFRESH_SECONDS}
    try:
        text = file.read_bytes().decode()
        if KEY not in jsonc.loads(text):
            files.write(file, jsonc.add(text, [KEY], line).encode())
    except (OSError, ValueError) as error:
        raise CodexdError(Code.UNAVAILABLE, f"{file} could not be changed: {error}.") from None


def remove(file: Path, settings: dict[str, object]) -> None:
    line = settings.get(KEY)
    if isinstance(line, dict) and str(line.get("command")).endswith(shlex.join(_ARGUMENTS)):
        files.write(file, jsonc.remove(file.read_bytes().decode(), [KEY]).encode())
