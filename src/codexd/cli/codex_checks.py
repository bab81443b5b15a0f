"""The checks of Codex itself. Each cause has its own name, and a fix for this platform."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from codexd import paths
from codexd.cli.checks import Check
from codexd.codex.caller import login_command
from codexd.protocol.status import Health, Obstacle

_APPARMOR = (
    "AppArmor restricts user namespaces here. Run `sudo apt install bubblewrap apparmor-profiles`, "
    "copy /usr/share/apparmor/extra-profiles/bwrap-userns-restrict to /etc/apparmor.d/, and run "
    "`sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`."
)
_KERNEL_SWITCHES = (
    ("kernel/apparmor_restrict_unprivileged_userns", "1", _APPARMOR),
    (
        "kernel/unprivileged_userns_clone",
        "0",
        "User namespaces are off. Run `sudo sysctl kernel.unprivileged_userns_clone=1`.",
    ),
    (
        "user/max_user_namespaces",
        "0",
        "User namespaces are off. Run `sudo sysctl user.max_user_namespaces=15000`.",
    ),
)


def codex(health: Health, model: str | None = None) -> Iterator[Check]:
    """Check Codex's binary, login, model and sandbox. `model` is from codexd's settings."""
    obstacle = health.obstacle
    if health.version:
        yield Check("codex", "ok", f"{health.version} at {health.binary}")
    if obstacle:
        yield Check(obstacle.cause, "fail", obstacle.message, _fix(obstacle))
    else:
        yield Check("login", "ok", "Codex is logged in, or its provider needs no login.")
    if health.models and (model := model or health.model) and model not in health.models:
        fix = f"Set `model` to one of {', '.join(health.models)}."
        yield Check("model", "fail", f"This ChatGPT login offers no model {model}.", fix)
    if health.sandbox:
        yield Check("sandbox", "ok", "Codex's sandbox starts.")
    elif not obstacle:  # Until that is fixed, a failure here says nothing of the sandbox.
        detail = f"{health.problem}\nThis stops only tasks that have a shell. Reviewers have none."
        yield Check("sandbox", "warn", detail, sandbox_fix())
    if health.tasks_forbidden:
        detail = (
            f"Reviews work, but a task that writes needs {health.tasks_forbidden}, which your "
            "organisation's requirements for Codex forbid."
        )
        yield Check("managed", "warn", detail, "Ask whoever manages Codex for your organisation.")


def _fix(obstacle: Obstacle) -> str:
    match obstacle.cause:
        case "login":
            return f"Run `{login_command(os.environ)}`."
        case "key":
            return "Put that right in the shell that starts your agent, and in this one."
        case "network":
            return "Check the connection, the provider's address, and any proxy or VPN."
        case "config":
            return f"Correct that in Codex's configuration, or `codexProfile` in {paths.config()}."
    if (home := os.environ.get("CODEX_HOME")) and not os.path.isdir(home):
        return "Create the folder that CODEX_HOME names, or unset that variable."
    return "Point codexBinary or PATH at a current Codex; `npm install -g @openai/codex` gets one."


def sandbox_fix(kernel: Path = Path("/proc/sys")) -> str:
    if sys.platform == "darwin":
        return "One sandbox cannot start inside another. Run `codexd stop` in a plain terminal."
    for name, blocking, fix in _KERNEL_SWITCHES:
        if (switch := kernel / name).is_file() and switch.read_text().strip() == blocking:
            return fix
    return "Install bubblewrap. In a container, allow user namespaces; under WSL, use WSL 2."
