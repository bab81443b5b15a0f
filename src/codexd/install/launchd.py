"""A launchd agent, which keeps the daemon running from login."""

import os
import plistlib
from contextlib import suppress
from pathlib import Path

from codexd import client, paths
from codexd.install import files, service
from codexd.protocol.rpc import CodexdError

_DOMAIN = f"gui/{os.getuid()}"


def location() -> Path:
    return Path.home() / "Library/LaunchAgents/codexd.plist"


def is_installed() -> bool:
    return location().is_file()


def problem() -> str | None:
    try:
        files.run("launchctl", "print", f"{_DOMAIN}/codexd")
    except CodexdError:
        return "The agent is not loaded. Run: codexd install launchd"
    return None


def _unload() -> None:
    with suppress(CodexdError):
        files.run("launchctl", "bootout", f"{_DOMAIN}/codexd")


def install() -> list[str]:
    agent = plistlib.loads(paths.shipped("launchd/codexd.plist").read_bytes())
    agent["ProgramArguments"] = client.daemon_command("--stay", "--replace")
    agent["EnvironmentVariables"] = service.environment()
    agent["StandardErrorPath"] = str(paths.errors())
    paths.home().mkdir(mode=0o700, parents=True, exist_ok=True)
    files.write(location(), plistlib.dumps(agent))
    _unload()
    try:
        files.run("launchctl", "bootstrap", _DOMAIN, str(location()))
    except CodexdError as error:
        return [
            f"Wrote {location()}, but {error}",
            f"In a macOS login session, run: launchctl bootstrap {_DOMAIN} '{location()}'",
            "Until then, codexd starts on demand.",
        ]
    return [f"Wrote {location()}. launchd now keeps codexd running."]


def uninstall() -> list[str]:
    if is_installed():
        _unload()
        location().unlink()
    return ["The launchd agent is removed. codexd starts on demand."]
