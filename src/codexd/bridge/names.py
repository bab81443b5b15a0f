"""What the MCP server and its tools are called."""

SERVER = "cli"
RUN, WRITE = "run", "write"
MORE = "--more"
"""The word that asks, in place of a command, for the next part of a long result."""
PREPARE = "prepare"
"""The tool that runs before each call. It is not listed, so only the plugin's hook can call it."""


def in_claude_code(tool: str) -> str:
    return f"mcp__plugin_codexd_{SERVER}__{tool}"
