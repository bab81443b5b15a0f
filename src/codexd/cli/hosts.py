"""The part of `init` that hooks codexd into the agents on this machine."""

import shutil

import click

from codexd import install, paths
from codexd.cli import output
from codexd.cli.checks import Check
from codexd.install import claude, files
from codexd.protocol.hosts import HOSTS
from codexd.protocol.rpc import CodexdError


def set_up(*, ask: bool) -> list[Check]:
    """Install Claude Code's plugin, update what is installed, and offer each other host found."""
    results = []
    for name, known in HOSTS.items():
        declined = paths.home() / "hosts" / f"{name}.declined"
        if install.host(name).is_installed() or (name == "claude" and claude.find_binary()):
            results.append(_install(name))
        elif declined.exists() or not any(map(shutil.which, known.programs)):
            continue
        elif not ask:
            detail = f"If you write code with {known.title}, run `codexd install {name}`."
            results.append(Check(name, "note", detail))
        # Everybody has Codex, since it is the reviewer, so that says little about who edits.
        elif click.confirm(f"Review the edits of {known.title}?", name != "codex" or not results):
            results.append(_install(name))
        else:
            files.write(declined, b"")
    return results


def _install(name: str) -> Check:
    host, done = install.host(name), f"{HOSTS[name].title} is already hooked."
    try:
        with output.working("setting up"):
            if not (host.is_installed() and host.is_current()):
                done = " ".join(host.install())
            obstacle = host.obstacle()
    except CodexdError as error:
        return Check(name, "warn", str(error), f"Then run `codexd install {name}`.")
    return Check(name, "warn" if obstacle else "ok", obstacle or done)
