"""What the two service managers have in common."""

import os

from codexd import paths


def environment() -> dict[str, str]:
    """Choose a service's variables. Its own PATH would be too bare to find Codex on."""
    path = os.pathsep.join(dict.fromkeys(filter(os.path.isabs, os.get_exec_path())))
    env = {"PATH": path, "CODEXD_HOME": str(paths.home())}
    return env | {name: os.environ[name] for name in ("CODEX_HOME",) if os.environ.get(name)}
