"""The plugin for OpenCode, which loads every file in its `plugins` folder."""

import json
import os
from pathlib import Path

from codexd import paths
from codexd.install import files, shim
from codexd.protocol.rpc import Code, CodexdError

first_step = "It loads when OpenCode next starts."


def location() -> Path:
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return config / "opencode/plugins/codexd.js"


def _render() -> bytes:
    commands = {mode: shim.command("opencode", mode) for mode in ("hook", "wait")}
    values = {"@WAITING@": shim.WAITING, '"@COMMANDS@"': json.dumps(commands)}
    return files.filled(paths.shipped("clients/opencode/codexd.js"), values).encode()


def is_installed() -> bool:
    return location().is_file() and shim.NAME.encode() in location().read_bytes()


def is_current() -> bool:
    return shim.is_current() and files.holds(location(), _render())


def install() -> list[str]:
    if location().exists() and not is_installed():
        raise CodexdError(Code.CONFLICT, f"{location()} is not codexd's. Move it, and try again.")
    when = "already" if is_current() else "now"
    shim.install()
    files.write(location(), _render())
    return [f"codexd's plugin is {when} in {location()}.", first_step]


def obstacle() -> str | None:
    return None


def uninstall() -> list[str]:
    if is_installed():
        location().unlink()
    return [f"codexd's plugin is removed from {location().parent}."]
