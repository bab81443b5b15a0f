"""The hosts that codexd knows. Each has a module of its name in `hosts/` and in `install/`."""

from typing import NamedTuple


class KnownHost(NamedTuple):
    title: str
    programs: tuple[str, ...]
    """The host is on this machine if one of these is on PATH."""
    marks: tuple[str, ...]
    """It sets these variables for its agent's commands. A person's own terminal has none."""
    session: str = ""
    """This variable names the session in those commands."""


HOSTS = {
    "claude": KnownHost("Claude Code", ("claude",), ("CLAUDECODE",), "CLAUDE_CODE_SESSION_ID"),
    "codex": KnownHost("Codex", ("codex",), (), "CODEX_THREAD_ID"),
    "copilot": KnownHost("Copilot CLI", ("copilot",), ("COPILOT_CLI",), "COPILOT_AGENT_SESSION_ID"),
    "opencode": KnownHost("OpenCode", ("opencode",), ("OPENCODE",)),
    "gemini": KnownHost("Gemini CLI", ("gemini",), ("GEMINI_CLI",), "GEMINI_SESSION_ID"),
    "cursor": KnownHost("Cursor", ("cursor", "cursor-agent"), ("CURSOR_AGENT",)),
}
_SESSIONS = [host.session for host in HOSTS.values() if host.session]
SESSION_VARIABLES = ("CODEXD_SESSION", *_SESSIONS)
AGENT_VARIABLES = ("CODEXD_AGENT", *_SESSIONS, *(m for host in HOSTS.values() for m in host.marks))
