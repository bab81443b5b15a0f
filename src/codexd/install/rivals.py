"""Finding codex-pair's own hook, with which every edit would be reviewed twice."""

import json
from pathlib import Path

from codexd.install import claude


def codex_pair_hook(root: Path) -> str | None:
    """What to tell the user, if it is installed."""
    in_project = (root / ".claude" / name for name in ("settings.json", "settings.local.json"))
    twice = "so every edit would be reviewed twice"
    for path in (claude.user_settings(), *in_project):
        settings = claude.read_settings(path)
        plugins = settings.get("enabledPlugins")
        for name, enabled in plugins.items() if isinstance(plugins, dict) else ():
            if enabled and name.partition("@")[0] in ("ask-llm", "codex-pair"):
                return f"codex-pair's hook is on too, {twice}. Run: claude plugin disable {name}"
        if "codex-pair" in json.dumps(settings.get("hooks")):
            return f"codex-pair's hook is in {path} too, {twice}. Remove it there."
    return None
