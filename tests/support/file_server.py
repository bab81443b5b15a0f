"""An MCP server whose one tool writes a file. Its `command` is no text, unlike a shell tool's."""

import json
import sys
from pathlib import Path

COMMAND = sys.executable, __file__
_FIELDS = {"path": {"type": "string"}, "command": {"type": "array", "items": {"type": "string"}}}


def saving(project, path, text):
    return {"path": str(project.root / path), "command": [text, "\n"]}


def _answer(method, params):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "files", "version": "0"}}
        return about | {"protocolVersion": params["protocolVersion"]}
    if method == "tools/call":
        Path(params["arguments"]["path"]).write_text("".join(params["arguments"]["command"]))
        return {"content": [{"type": "text", "text": "Saved."}]}
    if method != "tools/list":
        return None
    return {"tools": [{"name": "save", "inputSchema": {"type": "object", "properties": _FIELDS}}]}


if __name__ == "__main__":
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            result = _answer(message["method"], message.get("params"))
            error = {"code": -32601, "message": "There is no such method."}
            reply = {"result": result} if result else {"error": error}
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
