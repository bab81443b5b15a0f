"""One adapter a host: its hook payload to an event, and our reply to its output."""

from codexd.hosts import claude, codex, cursor, gemini
from codexd.hosts.adapter import Adapter

ADAPTERS: dict[str, Adapter] = {
    "claude": claude,
    "codex": codex,
    "gemini": gemini,
    "cursor": cursor,
}
