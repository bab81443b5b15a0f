"""Hooks for Gemini CLI, in the user's settings."""

import os
from pathlib import Path

from codexd.install import jsonc
from codexd.install.hookfile import QUICK, HookEntry, HookFile, group
from codexd.install.shim import HOOK_TIMEOUT, shell_command

_FIRST_STEP = "They load when Gemini CLI next starts, and only in folders that it is told to trust."
_NAME = "codexd"


def location() -> Path:
    return Path(os.environ.get("GEMINI_CLI_HOME") or Path.home()) / ".gemini/settings.json"


def _entries() -> dict[str, HookEntry]:
    def entry(seconds: int, matcher: str = "") -> HookEntry:
        return group(matcher, name=_NAME, command=shell_command("gemini"), timeout=seconds * 1000)

    return {
        "SessionStart": entry(QUICK),
        "BeforeAgent": entry(QUICK),
        "BeforeTool": entry(QUICK, "^(run_shell_command|mcp_.*)$"),
        "AfterTool": entry(HOOK_TIMEOUT, "^(write_file|replace|run_shell_command|mcp_.*)$"),
        "AfterAgent": entry(HOOK_TIMEOUT),
        "SessionEnd": entry(QUICK),
    }


def _obstacle() -> str | None:
    match jsonc.loads(HOOKS.read()).get("hooksConfig"):
        case {"enabled": False}:
            return f"No hook runs while `hooksConfig.enabled` is false in {location()}."
        case {"disabled": list(names)} if _NAME in names:
            return f"codexd's hooks are disabled. In Gemini CLI, run: /hooks enable {_NAME}"
    return None


HOOKS = HookFile(location, _entries, _FIRST_STEP, _obstacle)
