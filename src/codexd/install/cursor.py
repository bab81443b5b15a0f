"""Hooks for Cursor's agent."""

from pathlib import Path

from codexd.install.hookfile import QUICK, HookEntry, HookFile
from codexd.install.shim import HOOK_TIMEOUT, shell_command

_FIRST_STEP = "Restart Cursor if its settings do not list them under Hooks."
# Cursor's default is five follow-ups in a whole conversation. Our own cap is three a prompt.
_FOLLOW_UPS = 100


def location() -> Path:
    return Path.home() / ".cursor/hooks.json"


def _entries() -> dict[str, HookEntry]:
    """List our hooks. None is one that grants permission, where any answer decides something."""
    quick: HookEntry = {"command": shell_command("cursor"), "timeout": QUICK}
    return {
        "sessionStart": quick,
        "beforeSubmitPrompt": quick,
        "afterFileEdit": quick,
        "postToolUse": quick | {"timeout": HOOK_TIMEOUT},
        "postToolUseFailure": quick | {"matcher": "Shell|MCP:.*"},
        "stop": quick | {"timeout": HOOK_TIMEOUT, "loop_limit": _FOLLOW_UPS},
        "sessionEnd": quick,
    }


HOOKS = HookFile(location, _entries, _FIRST_STEP, required={"version": 1})
