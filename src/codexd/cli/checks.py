"""The checks that `doctor` runs, and that `init` ends with. None spends quota."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct

from codexd import install, paths
from codexd.cli import COULD_NOT_RUN, output
from codexd.codex.caller import login_command
from codexd.install import claude, launchd, shim, systemd
from codexd.protocol import wording
from codexd.protocol.hosts import HOSTS
from codexd.protocol.status import Health, Obstacle, Status
from codexd.protocol.text import count

_MARKS = {
    "ok": ("ok", "green"),
    "note": ("--", None),
    "warn": ("warn", "yellow"),
    "fail": ("FAIL", "red"),
}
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


class Check(Struct):
    """One result of `doctor`. Only `fail` stops reviews."""

    name: str
    result: Literal["ok", "note", "warn", "fail"]
    detail: str
    fix: str | None = None

    def show(self) -> None:
        mark, colour = _MARKS[self.result]
        label = output.join(output.style(f"{mark:<5}", colour, bold=True), f"{self.name:<9}")
        output.say(output.wrap(self.detail + (f"\nFix: {self.fix}" if self.fix else ""), 14, label))


def conclude(results: list[Check], as_json: bool, **facts: object) -> int:
    """Print the results, in JSON with further `facts`, and return the exit code for them."""
    is_healthy = all(check.result != "fail" for check in results)
    if as_json:
        output.say_json(facts | {"ok": is_healthy, "checks": results})
    else:
        for check in results:
            check.show()
    return 0 if is_healthy else COULD_NOT_RUN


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


def project(status: Status) -> Iterator[Check]:
    """Check that the project's reviews are on and working, and that its settings are valid."""
    if status.state == "off":
        yield Check("project", "fail" if status.project else "warn", str(status.reason))
    elif (pause := status.pause) and pause.kind != "login":  # that one has a check of its own
        fix = f"The pause ends {wording.ending(pause)}."
        yield Check("project", "fail", f"Reviews are paused: {pause.reason}", fix)
    elif not status.pause:
        yield Check("project", "ok", f"Reviews are on in {status.project}")
    latest = max(status.reviews, key=lambda review: review.at, default=None)
    if latest and latest.outcome == "failed" and not status.pause:
        detail = f"The last review failed, {output.ago(latest.at)}: {latest.cause}"
        yield Check("reviews", "warn", detail, "Once that is fixed, `codexd resume` tries again.")
    for problem in status.problems:
        yield Check("settings", "warn", problem, "Correct that line. The other settings hold.")
    if not status.problems:
        yield Check("settings", "ok", "Every setting was understood.")
    if status.waiting and not status.pause:
        files = count(len(status.waiting), "file")
        detail = f"The review of {files} waits for a client with the key that it was queued with."
        yield Check("queue", "warn", detail, "Run any codexd command from your agent's shell.")


def hooks(status: Status) -> Iterator[Check]:
    installed = _installed_hosts()
    if not installed:
        detail = "No agent has codexd's hooks, so only `codexd watch` and editors report edits."
        fix = f"Run `codexd install` with one of: {', '.join(HOSTS)}."
        yield Check("hooks", "warn", detail, fix)
    yield from (_host(name, status) for name in installed)


def codex_pair(status: Status) -> Iterator[Check]:
    if twice := claude.codex_pair_hook(Path(status.project or ".")):
        yield Check("hooks", "warn", twice)


def awaited(status: Status) -> str | None:
    """Say what has to happen before any agent's edits reach codexd, if anything does."""
    usable = [name for name in _installed_hosts() if not _obstacle(name)]
    if not usable:
        return "No agent is hooked yet, so none of its edits is reviewed."
    # Codex skips a hook in silence until it is approved, so only hearing one shows that it is.
    if usable == ["codex"] and not _heard("codex", status):
        return "Reviews begin once you approve the hooks in Codex, with /hooks."
    return None


def _installed_hosts() -> list[str]:
    return [name for name in HOSTS if install.host(name).is_installed()]


def _obstacle(name: str) -> Check | None:
    if not shim.location().is_file():
        detail = f"The hooks' program is gone: {shim.location()}"
        return Check(name, "fail", detail, f"Run `codexd install {name}`.")
    obstacle = install.host(name).obstacle()
    return Check(name, "warn", obstacle) if obstacle else None


def _heard(name: str, status: Status) -> dict[str, float]:
    return {k.partition(" ")[2]: at for k, at in status.hooks.items() if k.startswith(f"{name} ")}


def _host(name: str, status: Status) -> Check:
    if obstacle := _obstacle(name):
        return obstacle
    if not install.host(name).is_current():
        detail = "The hooks are from another installation of codexd."
        return Check(name, "warn", detail, f"Run `codexd install {name}`.")
    if heard := _heard(name, status):
        times = (f"{hook}: {output.ago(at)}" for hook, at in sorted(heard.items()))
        return Check(name, "ok", "\n".join(["Its hooks last ran:", *times]))
    detail = f"Installed, but no hook has run yet. {install.host(name).first_step}"
    return Check(name, "note", detail)


def service() -> Check:
    for name, manager in {"systemd": systemd, "launchd": launchd}.items():
        if manager.is_installed() and (fix := manager.problem()):
            detail = f"{name} is not running codexd, so it starts on demand."
            return Check("service", "warn", detail, fix)
        if manager.is_installed():
            return Check("service", "ok", f"{name} runs the daemon.")
    return Check("service", "note", "None, and none is needed: the daemon starts on demand.")
