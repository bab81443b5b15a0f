"""A client of the socket that shares no code with codexd."""

import json
import socket


class RpcError(Exception):
    def __init__(self, error):
        super().__init__(error["message"])
        self.code = error["code"]


class Rpc:
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        try:
            self.socket.connect(str(path))
        except OSError:
            self.socket.close()
            raise
        self.socket.settimeout(60)
        self._lines = self.socket.makefile("rb")
        self.events = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._lines.close()
        self.socket.close()

    def read(self):
        if not (line := self._lines.readline()):
            raise ConnectionResetError
        return json.loads(line)

    def call(self, method, **params):
        return self.together((method, params))[0]

    def together(self, *calls):
        """The results of (method, params) pairs that reach the daemon in one write."""
        requests = (
            {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
            for id, (method, params) in enumerate(calls, 1)
        )
        self.socket.sendall("".join(json.dumps(r, default=str) + "\n" for r in requests).encode())
        results = {}
        while len(results) < len(calls):
            if "id" not in (reply := self.read()):
                self.events.append(reply["params"])
            elif "error" in reply:
                raise RpcError(reply["error"])
            else:
                results[reply["id"]] = reply["result"]
        return [results[id] for id in sorted(results)]

    def event(self):
        return self.events.pop(0) if self.events else self.read()["params"]
