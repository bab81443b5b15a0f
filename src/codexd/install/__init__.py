"""Setting codexd up in hosts and service managers, and taking it out again."""

from importlib import import_module
from typing import Protocol

from codexd.protocol.hosts import HOSTS

TARGETS = (*HOSTS, "vscode", "git", "systemd", "launchd")


class Installer(Protocol):
    """Sets up one target. Both actions are safe to repeat, and return lines for the user."""

    def install(self) -> list[str]: ...

    def uninstall(self) -> list[str]: ...

    def is_installed(self) -> bool: ...


class Host(Installer, Protocol):
    first_step: str
    """What has to happen before the host runs hooks that were just installed."""

    def is_current(self) -> bool:
        """Whether what is installed is what this codexd would install."""

    def obstacle(self) -> str | None:
        """Say why the host would not run the installed hooks, and how to fix that."""


def host(name: str) -> Host:
    """Load a host's installer. That is its module, unless the module describes a `HookFile`."""
    module = import_module(f"{__name__}.{name}")
    return getattr(module, "HOOKS", module)


def target(name: str) -> Installer:
    return host(name)
