"""What the MCP server and its tools are called."""

SERVER = "cli"
RUN, WRITE = "run", "write"
PREPARE = "prepare"
"""It is not listed, so only the plugin's hook can call it."""


def in_claude_code(tool: str) -> str:
    return f"mcp__plugin_codexd_{SERVER}__{tool}"
