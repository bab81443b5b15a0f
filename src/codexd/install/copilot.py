"""Hooks for GitHub Copilot CLI, in a file of our own."""

import os
from contextlib import suppress
from pathlib import Path

from codexd.install import jsonc, shim
from codexd.install.hookfile import QUICK, HookEntry, HookFile
from codexd.install.shim import HOOK_TIMEOUT

_FIRST_STEP = "They load when Copilot CLI next starts."
# An MCP tool is called SERVER-TOOL.
_COMMANDS = "Bash|write_bash|.+-.+"
_TOOLS = f"Edit|Write|{_COMMANDS}"
_PROGRESS = '{"type":"progress","message":"%s"}'


def location() -> Path:
    return Path(os.environ.get("COPILOT_HOME") or Path.home() / ".copilot") / "hooks/codexd.json"


def _entries() -> dict[str, HookEntry]:
    def entry(timeout: int, mode: str = "hook", **more: str) -> HookEntry:
        # Copilot CLI refuses a tool if the hook before it fails, as it would without its Python.
        command = f"{shim.shell_command('copilot', mode, _PROGRESS)} || true"
        return {"type": "command", "command": command, "timeoutSec": timeout, **more}

    return {
        "SessionStart": entry(QUICK),
        "UserPromptSubmit": entry(QUICK),
        "PreToolUse": entry(QUICK, matcher=_TOOLS),
        "PostToolUse": entry(HOOK_TIMEOUT, matcher=_TOOLS),
        "PostToolUseFailure": entry(QUICK, matcher=_COMMANDS),
        "Stop": entry(HOOK_TIMEOUT, "stop"),
        "SessionEnd": entry(QUICK),
    }


def _obstacle() -> str | None:
    for path in (location(), location().parents[1] / "settings.json"):
        with suppress(OSError, ValueError):
            match jsonc.loads(path.read_text(encoding="utf-8")):
                case {"disableAllHooks": True}:
                    return f"Copilot CLI runs no hook until you remove `disableAllHooks` in {path}."
    return None


HOOKS = HookFile(location, _entries, _FIRST_STEP, _obstacle, required={"version": 1})
