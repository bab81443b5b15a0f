"""The way to codexd for an agent whose sandbox keeps it from the socket.

The MCP server lives as long as a session does, so this folder imports only the standard library,
and most of that only once a command is run.
"""
