"""Hooks for Codex as the agent that edits. Approving them is between the user and Codex."""

import json
import os
from pathlib import Path

from codexd.install.hookfile import QUICK, HookEntry, HookFile, group
from codexd.install.shim import HOOK_TIMEOUT, WAITING, shell_command

_FIRST_STEP = (
    "Codex skips a new or changed hook, without a word, until you approve it. Start `codex` "
    'and trust them under "Hooks need review", or with /hooks.'
)
_TOOLS = "^(apply_patch|Bash|mcp__.*)$"
_LONGEST_AT_EXIT = 3  # Codex warns of a longer timeout.


def location() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex") / "hooks.json"


def _entries() -> dict[str, HookEntry]:
    def entry(timeout: int, matcher: str = "", **more: str) -> HookEntry:
        return group(matcher, command=shell_command("codex"), timeout=timeout, **more)

    return {
        "SessionStart": entry(QUICK),
        "UserPromptSubmit": entry(QUICK),
        "PreToolUse": entry(QUICK, _TOOLS),
        "PostToolUse": entry(HOOK_TIMEOUT, _TOOLS),
        "Stop": entry(HOOK_TIMEOUT, statusMessage=WAITING),
        "SubagentStop": entry(QUICK),
        "SessionEnd": entry(_LONGEST_AT_EXIT),
    }


def _obstacle() -> str | None:
    try:
        json.loads(HOOKS.read())
    except ValueError:
        return f"Codex ignores {location()} while it has comments or a byte order mark."
    return None


HOOKS = HookFile(location, _entries, _FIRST_STEP, _obstacle)
