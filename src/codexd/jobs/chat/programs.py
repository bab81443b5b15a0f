"""Runs tmux and ps."""

import os
import shutil
from collections.abc import Mapping

import anyio

from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.text import one_line

_DEADLINE = 10


class Refused(CodexdError):
    """The program ran and said no, as tmux does of a pane or a server that is gone."""


def find(name: str, env: Mapping[str, str]) -> str:
    """Find a program on the caller's PATH, since a tmux client must match its server."""
    folders = filter(os.path.isabs, f"{env.get('PATH', '')}:{os.defpath}".split(":"))
    if found := shutil.which(name, path=":".join(folders)):
        return found
    raise CodexdError(Code.UNAVAILABLE, f"`codexd chat` needs {name}, which is not on PATH.")


async def run(*command: str, stdin: str = "") -> str:
    name = os.path.basename(command[0])
    try:
        with anyio.fail_after(_DEADLINE):
            done = await anyio.run_process(command, input=stdin.encode() or None, check=False)
    except OSError as error:
        cause = error.strerror or f"no answer in {_DEADLINE} s"
        raise CodexdError(Code.UNAVAILABLE, f"{name} could not run: {cause}.") from None
    if done.returncode:
        said = one_line(done.stderr.decode(errors="replace"))
        raise Refused(Code.UNAVAILABLE, f"{name} failed: {said}.")
    return done.stdout.decode(errors="replace")
