"""Setting codexd up in hosts and service managers, and taking it out again."""

from importlib import import_module
from typing import Protocol

from codexd.protocol.hosts import HOSTS

TARGETS = (*HOSTS, "vscode", "git", "systemd", "launchd")


class Installer(Protocol):
    """A module of this package. Both actions are repeatable, and return lines for the user."""

    def install(self) -> list[str]: ...

    def uninstall(self) -> list[str]: ...

    def is_installed(self) -> bool: ...


class Host(Installer, Protocol):
    FIRST_STEP: str
    """What has to happen before the host runs hooks that were just installed."""

    def is_current(self) -> bool:
        """Whether what is installed is what this codexd would install."""

    def obstacle(self) -> str | None:
        """Why the host would not run the installed hooks, with the fix."""


def host(name: str) -> Host:
    return import_module(f"{__name__}.{name}")


def target(name: str) -> Installer:
    return import_module(f"{__name__}.{name}")
