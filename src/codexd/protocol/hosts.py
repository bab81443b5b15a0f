"""The hosts that codexd knows. Each has a module of its name in `hosts/` and in `install/`."""

from typing import NamedTuple


class KnownHost(NamedTuple):
    title: str
    programs: tuple[str, ...]
    """The host's commands. It is on this machine if one of them is on PATH."""
    mark: str = ""
    """The variable that it sets for its agent's commands. A person's own terminal lacks it."""
    session: str = ""
    """The variable that names the session in those commands."""
    keys: tuple[str, ...] = ()
    """The prefixes of the variables that hold its keys and settings."""
    logins: tuple[str, ...] = ()
    """The folders of the user's home in which it keeps its logins."""


HOSTS = {
    "claude": KnownHost(
        "Claude Code",
        programs=("claude",),
        mark="CLAUDECODE",
        session="CLAUDE_CODE_SESSION_ID",
        keys=("ANTHROPIC_", "CLAUDE"),
        logins=(".claude",),
    ),
    "codex": KnownHost("Codex", programs=("codex",), session="CODEX_THREAD_ID"),
    "copilot": KnownHost(
        "Copilot CLI",
        programs=("copilot",),
        mark="COPILOT_CLI",
        session="COPILOT_AGENT_SESSION_ID",
        keys=("COPILOT_", "GITHUB_COPILOT_"),
        logins=(".copilot",),
    ),
    "opencode": KnownHost(
        "OpenCode",
        programs=("opencode",),
        mark="OPENCODE",
        keys=("OPENCODE",),
        logins=(".config/opencode", ".local/share/opencode"),
    ),
    "gemini": KnownHost(
        "Gemini CLI",
        programs=("gemini",),
        mark="GEMINI_CLI",
        session="GEMINI_SESSION_ID",
        keys=("GEMINI_", "GOOGLE_API_KEY"),
        logins=(".gemini",),
    ),
    "cursor": KnownHost(
        "Cursor",
        programs=("cursor", "cursor-agent"),
        mark="CURSOR_AGENT",
        keys=("CURSOR_",),
        logins=(".cursor",),
    ),
}
_SESSIONS = [host.session for host in HOSTS.values() if host.session]
SESSION_VARIABLES = ("CODEXD_SESSION", *_SESSIONS)
AGENT_VARIABLES = ("CODEXD_AGENT", *_SESSIONS, *(host.mark for host in HOSTS.values() if host.mark))
HOST_KEYS = tuple(prefix for host in HOSTS.values() for prefix in host.keys)
HOST_LOGINS = tuple(folder for host in HOSTS.values() for folder in host.logins)
