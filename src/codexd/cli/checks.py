"""The checks that `doctor` runs, and that `init` ends with. None spends quota."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct

from codexd import install
from codexd.cli import output
from codexd.codex.caller import login_command
from codexd.install import launchd, rivals, shim, systemd
from codexd.protocol.status import Health, Status

_MARKS = {
    "ok": ("ok", "green"),
    "note": ("--", None),
    "warn": ("warn", "yellow"),
    "fail": ("FAIL", "red"),
}
_FIRST = {
    "claude": "They load with the next session.",
    "codex": "Approve them in Codex, with /hooks.",
    "gemini": "Gemini CLI runs them in trusted folders only.",
    "cursor": "They load with the next conversation.",
}


class Check(Struct):
    """Only `fail` stops reviews."""

    name: str
    result: Literal["ok", "note", "warn", "fail"]
    detail: str
    fix: str | None = None

    def show(self) -> None:
        mark, colour = _MARKS[self.result]
        label = output.join(output.style(f"{mark:<5}", colour, bold=True), f"{self.name:<9}")
        output.say(output.wrap(self.detail + (f"\nFix: {self.fix}" if self.fix else ""), 14, label))


def codex(health: Health) -> Iterator[Check]:
    if not health.version:
        fix = (
            "Point codexBinary or PATH at a current Codex; `npm install -g @openai/codex` gets one."
        )
        yield Check("codex", "fail", health.problem or "Codex did not start.", fix)
        return
    yield Check("codex", "ok", f"{health.version} at {health.binary}")
    if health.logged_in:
        yield Check("login", "ok", "Codex is logged in, or its provider needs no login.")
    else:
        yield Check("login", "fail", "Codex is logged out.", f"Run `{login_command(os.environ)}`.")
    if health.sandbox:
        yield Check("sandbox", "ok", "Codex's sandbox starts.")
    else:
        detail = f"{health.problem}\nReviews run without reading other files, and tasks do not run."
        yield Check("sandbox", "warn", detail, "Install bubblewrap and allow user namespaces.")


def project(status: Status) -> Iterator[Check]:
    if status.state == "off":
        yield Check("project", "fail" if status.project else "warn", str(status.reason))
    elif (pause := status.pause) and pause.kind != "login":  # that one has a check of its own
        detail = f"Reviews are paused: {pause.reason}"
        yield Check(
            "project",
            "fail",
            detail,
            "`codexd status` says when that ends; `codexd resume` ends it now.",
        )
    elif not status.pause:
        yield Check("project", "ok", f"Reviews are on in {status.project}")
    for problem in status.problems:
        yield Check("settings", "warn", problem, "Correct that line. The other settings hold.")
    if not status.problems:
        yield Check("settings", "ok", "Every setting was understood.")
    if status.waiting and not status.pause:
        detail = f"{len(status.waiting)} edits need a key or proxy variable that a restart forgot."
        yield Check("queue", "warn", detail, "Run any codexd command from your agent's shell.")


def hooks(status: Status) -> Iterator[Check]:
    installed = [name for name in install.HOSTS if install.target(name).is_installed()]
    if not installed:
        detail = "No agent has codexd's hooks, so only `codexd watch` and editors report edits."
        yield Check(
            "hooks", "warn", detail, "Run `codexd install claude` (or codex, gemini, cursor)."
        )
    for name in installed:
        heard = {
            k.partition(" ")[2]: at for k, at in status.hooks.items() if k.startswith(f"{name} ")
        }
        reinstall = f"Run `codexd install {name}`."
        if not shim.location().is_file():
            yield Check(name, "fail", f"The hooks' program is gone: {shim.location()}", reinstall)
        elif not install.host(name).is_current():
            yield Check(
                name, "warn", "The hooks are from another installation of codexd.", reinstall
            )
        elif heard:
            times = (f"{hook}: {output.ago(at)}" for hook, at in sorted(heard.items()))
            yield Check(name, "ok", "\n".join(["Hooks were last heard from:", *times]))
        else:
            yield Check(
                name, "note", f"Its hooks are installed, but not heard from yet. {_FIRST[name]}"
            )
    if twice := rivals.codex_pair_hook(Path(status.project or ".")):
        yield Check("hooks", "warn", twice)


def service() -> Check:
    for name, manager in {"systemd": systemd, "launchd": launchd}.items():
        if manager.is_installed():
            if problem := manager.problem():
                return Check(
                    "service",
                    "warn",
                    f"{name} is not running codexd, so it starts on demand.",
                    problem,
                )
            return Check("service", "ok", f"{name} runs the daemon.")
    return Check("service", "note", "None, and none is needed: the daemon starts on demand.")
