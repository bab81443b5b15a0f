"""Running inside an agent's sandbox: what is refused there, and what the agent is told."""

import os
from contextlib import suppress

from codexd.bridge import access, names, relay
from codexd.protocol.rpc import Code, CodexdError


def refuse_unapproved(args: list[str]) -> None:
    """Refuse a command that needs approval, even where a sandbox leaves the socket open."""
    if not access.is_harmless(args) and is_inside():
        message = f"That would have Codex act outside this sandbox, unasked. {advice(args)}"
        raise CodexdError(Code.UNAVAILABLE, message)


def is_inside() -> bool:
    """Whether this runs in an agent's sandbox. On Linux, Codex's sets no variable."""
    if os.environ.keys() & {"SANDBOX_RUNTIME", "CODEX_SANDBOX"}:
        return True
    with suppress(OSError), open("/proc/1/cmdline", "rb") as first_process:
        return b"codex-linux-sandbox" in first_process.read(1 << 16)
    return False


def advice(args: list[str]) -> str:
    if "CODEX_THREAD_ID" in os.environ:
        way = 'run it again with `sandbox_permissions: "require_escalated"`, for the user to allow'
    elif "CLAUDECODE" in os.environ:
        tool = names.in_claude_code(access.tool_for(args))
        way = f"give the same arguments to the tool {tool}, which `codexd install claude` adds"
    else:
        way = "ask to run it outside the sandbox"
    if not access.is_unprompted(args):
        return f"To go on, {way}."
    return (
        "In an agent's session codexd's hook runs it next, and reports the result. "
        f"If no report follows, {way}.\n{relay.note(os.getcwd(), args)}"
    )
