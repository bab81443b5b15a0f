"""Opens a line in the person's editor."""

import os
import shlex
import subprocess

from codexd.protocol.rpc import Code, CodexdError

_WITH_GOTO = {"code", "code-insiders", "codium", "cursor", "windsurf"}
_WITH_COLON = {"hx", "helix", "subl", "zed"}
_WITH_OPTION = {"idea", "pycharm", "webstorm", "goland", "clion", "kate", "mate"}


def command(editor: str, file: str, line: int) -> list[str]:
    """Build the command that opens a line. `file` is absolute, so it never reads as an option."""
    words = shlex.split(editor)
    name = os.path.basename(words[0])
    if name in _WITH_GOTO:
        return [*words, "--goto", f"{file}:{line}"]
    if name in _WITH_COLON:
        return [*words, f"{file}:{line}"]
    if name in _WITH_OPTION:
        return [*words, "--line", str(line), file]
    return [*words, f"+{line}", file]


def open_at(file: str, line: int) -> None:
    editor = (os.environ.get("VISUAL") or os.environ.get("EDITOR") or "").strip() or "vi"
    if not os.path.isfile(file):
        raise CodexdError(Code.NOT_FOUND, f"{file} is not in this checkout.")
    try:
        code = subprocess.run(command(editor, file, line), check=False).returncode
    except (OSError, ValueError) as error:
        raise CodexdError(
            Code.UNAVAILABLE, f"Set $EDITOR: {editor} cannot run ({error})."
        ) from None
    if code:
        raise CodexdError(Code.UNAVAILABLE, f"{editor} ended with exit code {code}.")
