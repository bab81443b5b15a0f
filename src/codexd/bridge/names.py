"""What the MCP server and its tools are called."""

SERVER = "cli"
RUN, WRITE = "run", "write"
MORE = "--more"
"""In place of a command, this asks for the next part of a long result."""
PREPARE = "prepare"
"""It is not listed, so only the plugin's hook can call it."""


def in_claude_code(tool: str) -> str:
    return f"mcp__plugin_codexd_{SERVER}__{tool}"
