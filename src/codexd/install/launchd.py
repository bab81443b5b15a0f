"""A launchd agent, which keeps the daemon running from login."""

import os
import plistlib
import re
import time
from pathlib import Path

from codexd import client, paths
from codexd.install import files, service
from codexd.protocol.rpc import CodexdError

_DOMAIN = f"gui/{os.getuid()}"
_LETTING_GO = 25.0
"""How long to wait for the old job, which launchd gives 20 s to end before it kills it."""
_STILL_THERE = re.compile(r"Bootstrap failed: (5|37):")


def location() -> Path:
    return Path.home() / "Library/LaunchAgents/codexd.plist"


def is_installed() -> bool:
    return location().is_file()


def problem() -> str | None:
    if files.attempt("launchctl", "print", f"{_DOMAIN}/codexd") is None:
        return "The agent is not loaded. Run: codexd install launchd"
    return None


def _unload() -> bool:
    """Unload the job. Returns whether there was one, even if it was on its way out."""
    was_loaded = not problem()
    files.attempt("launchctl", "bootout", f"{_DOMAIN}/codexd")
    return was_loaded


def _load(patience: float) -> None:
    """Load the job, retrying while launchd still holds the label that `bootout` gave up."""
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
