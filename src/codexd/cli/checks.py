"""The checks that `doctor` runs, and that `init` ends with. None spends quota."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct

from codexd import install, paths
from codexd.cli import output
from codexd.install import claude, launchd, shim, systemd
from codexd.protocol.hosts import HOSTS
from codexd.protocol.status import Status, resume_command
from codexd.protocol.text import count

_MARKS = {
    "ok": ("ok", "green"),
    "note": ("--", None),
    "warn": ("warn", "yellow"),
    "fail": ("FAIL", "red"),
}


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


def project(status: Status) -> Iterator[Check]:
    if status.state == "off":
        yield Check("project", "fail" if status.project else "warn", str(status.reason))
    elif (pause := status.pause) and pause.kind != "login":  # that one has a check of its own
        detail = f"Reviews are paused: {pause.reason}"
        fix = f"`codexd status` says when that ends; `{resume_command(pause)}` ends it now."
        if pause.kind == "credits":
            fix = f"Put that line in {paths.config()}, or wait for the quota to reset."
        yield Check("project", "fail", detail, fix)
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
    for name in installed:
        yield _host(name, status)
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
