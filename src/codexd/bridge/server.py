"""As much of MCP as two tools need, over stdin and stdout. It never starts the daemon itself."""

import json
import sys
import threading

from codexd import __version__
from codexd.bridge import names
from codexd.bridge.tools import LISTED, JsonObject, Toolbox

_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
_MAX_LINE = 16 << 20
_MAX_CALLS = 16
_UNREADABLE, _NO_METHOD, _BAD_PARAMS, _BUSY = -32700, -32601, -32602, -32000


class McpServer:
    def __init__(self, tools: Toolbox) -> None:
        self._tools = tools
        self._writing = threading.Lock()
        self._running: dict[str | int, threading.Event] = {}
        """The event that cancels each call under way."""

    def serve(self) -> None:
        """Answer until the host hangs up, and then interrupt the commands that still run."""
        try:
            while line := sys.stdin.buffer.readline(_MAX_LINE):
                if line.strip():
                    self._receive(line)
        finally:
            for cancelled in list(self._running.values()):
                cancelled.set()

    def _receive(self, line: bytes) -> None:
        try:
            message = _fields(json.loads(line))
        except (ValueError, RecursionError):
            self._refuse(None, _UNREADABLE, "That is not JSON, or it is too long.")
            return
        id, method, params = message.get("id"), message.get("method"), message.get("params")
        if method == "notifications/cancelled":
            unwanted = _fields(params).get("requestId")
            if isinstance(unwanted, str | int) and (cancelled := self._running.get(unwanted)):
                cancelled.set()
        elif method and isinstance(id, str | int):
            self._answer(id, method, _fields(params))

    def _answer(self, id: str | int, method: object, params: JsonObject) -> None:
        tool, given = params.get("name"), _fields(params.get("arguments"))
        match method:
            case "initialize":
                asked = params.get("protocolVersion")
                welcome = {
                    "protocolVersion": asked if asked in _VERSIONS else _VERSIONS[-1],
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "codexd", "version": __version__},
                }
                self._send(id, result=welcome)
            case "ping":
                self._send(id, result={})
            case "tools/list":
                self._send(id, result={"tools": LISTED})
            case "tools/call" if tool == names.PREPARE:
                self._send(id, result=self._tools.prepare(given))
            case "tools/call" if tool not in (names.RUN, names.WRITE):
                self._refuse(id, _BAD_PARAMS, "There is no such tool.")
            case "tools/call" if len(self._running) >= _MAX_CALLS:
                self._refuse(id, _BUSY, f"{_MAX_CALLS} commands are running. Wait for one.")
            case "tools/call":
                call = str(_fields(params.get("_meta")).get("claudecode/toolUseId"))
                self._start(id, str(tool), given, call)
            case _:
                self._refuse(id, _NO_METHOD, "There is no such method.")

    def _start(self, id: str | int, tool: str, given: JsonObject, call: str) -> None:
        cancelled = self._running[id] = threading.Event()

        def run() -> None:
            try:
                result = self._tools.call(tool, given, call, cancelled)
            finally:
                self._running.pop(id, None)
            if not cancelled.is_set():
                self._send(id, result=result)

        threading.Thread(target=run).start()

    def _refuse(self, id: str | int | None, code: int, message: str) -> None:
        self._send(id, error={"code": code, "message": message})

    def _send(self, id: str | int | None, **fields: object) -> None:
        with self._writing:
            print(json.dumps({"jsonrpc": "2.0", "id": id, **fields}), flush=True)


def _fields(value: object) -> JsonObject:
    return value if isinstance(value, dict) else {}
