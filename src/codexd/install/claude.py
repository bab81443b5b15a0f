"""The Claude Code plugin, registered through Claude Code's own commands."""

import json
import os
import re
import shlex
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from codexd import __version__, paths
from codexd.bridge import names
from codexd.install import files, jsonc, shim
from codexd.protocol.rpc import Code, CodexdError

first_step = "It loads when a session next starts."
MARKETPLACE = "codexd"
PLUGIN = f"codexd@{MARKETPLACE}"
OLDEST = (2, 1, 139)
"""The oldest Claude Code that passes a hook's `args`. Older ones would run a bare Python."""
_HOW_TO_RUN = "how-to-run.md"
_LINE_KEY, _LINE_ARGUMENTS = "statusLine", "-I -m codexd status --line"
# Claude Code would otherwise redraw the status line only when the conversation moves.
_REFRESH_SECONDS = 10


def location() -> Path:
    return paths.home() / "claude-code"


def user_settings() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude") / "settings.json"


def _read_settings(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        if isinstance(settings := json.loads(path.read_bytes()), dict):
            return settings
    return {}


def find_binary() -> str | None:
    return shutil.which("claude") or shutil.which("claude", path=Path.home() / ".local/bin")


def _claude() -> str:
    if binary := find_binary():
        return binary
    message = "Only Claude Code itself can register or remove a plugin. Put `claude` on PATH."
    raise CodexdError(Code.UNAVAILABLE, message)


def _too_old() -> str | None:
    """Explain that Claude Code is too old, if it is. An unreadable version counts as new."""
    said = files.attempt(find_binary() or "claude", "--version") or ""
    found = re.search(r"(\d+)\.(\d+)\.(\d+) \(Claude", said)
    if found and tuple(map(int, found.groups())) < OLDEST:
        has, needs = ".".join(found.groups()), ".".join(map(str, OLDEST))
        return f"Claude Code is {has}, and codexd's hooks need {needs}. Run `claude update`."
    return None


def _switched_off() -> str | None:
    if _read_settings(user_settings()).get("disableAllHooks") is True:
        return f"Claude Code runs no hook until you remove `disableAllHooks` in {user_settings()}."
    return None


def obstacle() -> str | None:
    return _switched_off() or _too_old()


def _registered_at() -> str | None:
    entry = _read_settings(user_settings()).get("extraKnownMarketplaces", {}).get(MARKETPLACE)
    return str(entry.get("source", {}).get("path")) if entry else None


def is_installed() -> bool:
    enabled = _read_settings(user_settings()).get("enabledPlugins", {}).get(PLUGIN)
    return bool(enabled) and _registered_at() == str(location())


def _settings_in(root: Path) -> dict[Path, dict[str, Any]]:
    """Read each settings file that applies to a session in this project."""
    own = (root / ".claude" / name for name in ("settings.json", "settings.local.json"))
    return {path: _read_settings(path) for path in (user_settings(), *own)}


def lacks_status_line(root: Path) -> bool:
    """Whether the plugin is installed, and a session in this project has no status line."""
    return is_installed() and not any(_LINE_KEY in s for s in _settings_in(root).values())


def add_status_line() -> None:
    """Put codexd's line in the status bar. A line of the user's own is never touched."""
    file, command = user_settings(), f"{shlex.quote(sys.executable)} {_LINE_ARGUMENTS}"
    line = {"type": "command", "command": command, "refreshInterval": _REFRESH_SECONDS}
    try:
        text = file.read_bytes().decode()
        if _LINE_KEY not in jsonc.loads(text):
            files.write(file, jsonc.add(text, [_LINE_KEY], line).encode())
    except (OSError, ValueError) as error:
        raise CodexdError(Code.UNAVAILABLE, f"{file} could not be changed: {error}.") from None


def codex_pair_hook(root: Path) -> str | None:
    """Warn of codex-pair's own hook, if that is installed too."""
    twice = "so every edit would be reviewed twice"
    for path, settings in _settings_in(root).items():
        plugins = settings.get("enabledPlugins")
        for name, enabled in plugins.items() if isinstance(plugins, dict) else ():
            if enabled and name.partition("@")[0] in ("ask-llm", "codex-pair"):
                return f"codex-pair's hook is on too, {twice}. Run: claude plugin disable {name}"
        if "codex-pair" in json.dumps(settings.get("hooks")):
            return f"codex-pair's hook is in {path} too, {twice}. Remove it there."
    return None


def is_current() -> bool:
    """Whether the installed files are those that this codexd would write."""
    return shim.is_current() and all(files.holds(*file) for file in _render().items())


def install() -> list[str]:
    claude = _claude()
    if refusal := _too_old():
        raise CodexdError(Code.UNAVAILABLE, refusal)
    shim.install()
    rendered = _render()
    for path, data in rendered.items():
        files.write(path, data, 0o644)
    for path in sorted(location().rglob("*"), reverse=True):
        if path.is_file() and path not in rendered:
            path.unlink()
        elif path.is_dir() and not any(path.iterdir()):
            path.rmdir()
    if not is_installed():
        if _registered_at() not in (None, str(location())):
            files.run(claude, "plugin", "marketplace", "remove", MARKETPLACE)
        files.run(claude, "plugin", "marketplace", "add", str(location()))
        files.run(claude, "plugin", "install", PLUGIN)
    if not is_installed():  # It was there all along, but disabled.
        files.run(claude, "plugin", "enable", PLUGIN)
    done = f"The Claude Code plugin is installed. {first_step}"
    return [done, *filter(None, [_switched_off()])]


def uninstall() -> list[str]:
    if PLUGIN in _read_settings(user_settings()).get("enabledPlugins", {}):
        files.run(_claude(), "plugin", "uninstall", PLUGIN)
    if _registered_at():
        files.run(_claude(), "plugin", "marketplace", "remove", MARKETPLACE)
    match _read_settings(file := user_settings()).get(_LINE_KEY):
        case {"command": str(command)} if command.endswith(_LINE_ARGUMENTS):
            files.write(file, jsonc.remove(file.read_bytes().decode(), [_LINE_KEY]).encode())
    shutil.rmtree(location(), ignore_errors=True)
    return ["The Claude Code plugin is removed."]


def _render() -> dict[Path, bytes]:
    template, rendered = paths.shipped("clients/claude-code"), {}
    words = {
        "@HOW_TO_RUN@": (template / _HOW_TO_RUN).read_text(encoding="utf-8").strip(),
        "@RUN@": names.in_claude_code(names.RUN),
        "@WRITE@": names.in_claude_code(names.WRITE),
        "@SERVER@": names.SERVER,
        "@PREPARE@": names.PREPARE,
        "@WAITING@": shim.WAITING,
        "@VERSION@": __version__,
    }
    for path in sorted(filter(Path.is_file, template.rglob("*"))):
        if path.name == _HOW_TO_RUN:
            continue
        text = files.filled(path, words)
        if path.suffix == ".json":
            text = json.dumps(json.loads(text, object_hook=_with_program), indent=2) + "\n"
        rendered[location() / path.relative_to(template)] = text.encode()
    return rendered


def _with_program(entry: dict[str, Any]) -> dict[str, Any]:
    """Fill in a template entry's program. It gets `args`, so that Claude Code runs no shell."""
    if entry.get("command") == "@BRIDGE@":
        return {"command": sys.executable, "args": ["-I", "-m", "codexd.bridge", str(paths.home())]}
    if entry.get("command") != "@SHIM@":
        return entry
    command, *args = shim.command("claude", *entry["args"])
    return entry | {"command": command, "args": args}
