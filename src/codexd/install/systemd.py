"""A systemd user service, started by its socket."""

from pathlib import Path

from codexd import client, paths
from codexd.install import files, service

_UNITS = ("codexd.socket", "codexd.service")


def location() -> Path:
    return Path.home() / ".config/systemd/user"


def _systemctl(*args: str) -> str:
    return files.run("systemctl", "--user", *args)


def _manager_answers() -> bool:
    return files.attempt("systemctl", "--user", "show-environment") is not None


def is_installed() -> bool:
    return all((location() / unit).is_file() for unit in _UNITS)


def problem() -> str | None:
    if files.attempt("systemctl", "--user", "is-active", "codexd.socket") is None:
        return "codexd.socket is not active. Run: systemctl --user enable --now codexd.socket"
    return None


def _quote(word: str) -> str:
    escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return '"' + escaped.replace("%", "%%") + '"'


def install() -> list[str]:
    python, *options = client.daemon_command()
    # systemd expands variables in arguments and refuses quotes in a program's path.
    command = ["/usr/bin/env", python.replace("$", "$$")] if {*python} & {*"'\"\\"} else [python]
    values = {
        "@SOCKET@": str(paths.socket()).replace("%", "%%"),
        "@COMMAND@": " ".join([*map(_quote, command), *options]),
        "@ENVIRONMENT@": " ".join(_quote(f"{k}={v}") for k, v in service.environment().items()),
    }
    for unit in _UNITS:
        files.write(
            location() / unit, files.filled(paths.shipped(f"systemd/{unit}"), values).encode()
        )
    written = f"Wrote {' and '.join(_UNITS)} in {location()}."
    if not _manager_answers():
        return [
            written,
            "No systemd user manager answers here. In a login session, run:",
            "  systemctl --user daemon-reload && systemctl --user enable --now codexd.socket",
            "Until then, codexd starts on demand.",
        ]
    _systemctl("daemon-reload")
    _systemctl("stop", *_UNITS)
    client.stop()
    _systemctl("enable", "--now", "codexd.socket")
    return [written, "systemd now starts codexd when it is needed."]


def uninstall() -> list[str]:
    managed = is_installed() and _manager_answers()
    if managed:
        _systemctl("disable", "--now", "codexd.socket")
        _systemctl("stop", "codexd.service")
    for name in (*_UNITS, "sockets.target.wants/codexd.socket"):
        (location() / name).unlink(missing_ok=True)
    if managed:
        _systemctl("daemon-reload")
    return ["The systemd units are removed. codexd starts on demand."]
