"""A launchd agent, which keeps the daemon running from login."""

import os
import plistlib
import re
import time
from contextlib import suppress
from pathlib import Path

from codexd import client, paths
from codexd.install import files, service
from codexd.protocol.rpc import CodexdError

_DOMAIN = f"gui/{os.getuid()}"
_LETTING_GO = 25.0
"""Seconds. launchd gives a job 20 to end before it kills it."""
_STILL_THERE = re.compile(r"Bootstrap failed: (5|37):")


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


def _unload() -> bool:
    """Whether there was a job to unload, or one that is already on its way out."""
    was_loaded = not problem()
    with suppress(CodexdError):
        files.run("launchctl", "bootout", f"{_DOMAIN}/codexd")
    return was_loaded


def _load(patience: float) -> None:
    """`bootout` returns before launchd has let go of the label, and until then this fails."""
    deadline = time.monotonic() + patience
    while True:
        try:
            files.run("launchctl", "bootstrap", _DOMAIN, str(location()))
            return
        except CodexdError as error:
            if time.monotonic() >= deadline or not _STILL_THERE.search(str(error)):
                raise
        time.sleep(0.25)


def install() -> list[str]:
    agent = plistlib.loads(paths.shipped("launchd/codexd.plist").read_bytes())
    agent["ProgramArguments"] = client.daemon_command("--stay", "--replace")
    agent["EnvironmentVariables"] = service.environment()
    agent["StandardErrorPath"] = str(paths.errors())
    paths.home().mkdir(mode=0o700, parents=True, exist_ok=True)
    files.write(location(), plistlib.dumps(agent))
    try:
        _load(_LETTING_GO if _unload() else 0)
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
