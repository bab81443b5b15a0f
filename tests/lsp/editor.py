"""An editor's side of the protocol, sharing no code with the server."""

import json
import threading

from tests.support.world import eventually


class Editor:
    def __init__(self, world, root=None, options=None, **capabilities):
        """Without a `root` it does not send `initialize`. It types `answer` when it is asked."""
        self.options, self.answer = options, None
        self.process = world.spawn("codexd", "lsp", text=False)
        self.received, self.diagnostics = [], {}
        self._writing, self._id = threading.Lock(), 0
        threading.Thread(target=self._listen, daemon=True).start()
        capabilities["window"] = {"workDoneProgress": True, "showDocument": {"support": True}}
        if root:
            self.initialize(root, capabilities)

    def initialize(self, root, capabilities):
        ours = {"capabilities": capabilities, "initializationOptions": self.options}
        self.request("initialize", processId=None, rootUri=root.as_uri(), **ours)
        self.notify("initialized")

    def _listen(self):
        incoming = self.process.stdout
        while header := incoming.readline():
            while incoming.readline().strip():
                pass
            message = json.loads(incoming.read(int(header.split(b":")[1])))
            if message.get("method") == "textDocument/publishDiagnostics":
                self.diagnostics[message["params"]["uri"]] = message["params"]["diagnostics"]
            elif "method" in message and "id" in message:
                results = {"codexd/input": self.answer, "window/showDocument": {"success": True}}
                self._send(id=message["id"], result=results.get(message["method"]))
            self.received.append(message)

    def _send(self, **message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        with self._writing:
            self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
            self.process.stdin.flush()

    def notify(self, method, **params):
        self._send(method=method, params=params)

    def request(self, method, **params):
        """The result, or the error's code."""
        self._id += 1
        self._send(id=self._id, method=method, params=params or None)
        (reply,) = eventually(lambda: [m for m in self.received if m.get("id") == self._id])
        return reply["error"]["code"] if "error" in reply else reply["result"]

    def heard(self, method):
        return [message["params"] for message in self.received if message.get("method") == method]

    def open(self, file):
        document = {"uri": file.as_uri(), "languageId": "", "version": 0, "text": file.read_text()}
        self.notify("textDocument/didOpen", textDocument=document)

    def type(self, file, text):
        document = {"uri": file.as_uri(), "version": 1}
        self.notify(
            "textDocument/didChange", textDocument=document, contentChanges=[{"text": text}]
        )

    def save(self, file, text, automatic=False):
        self.type(file, text)
        reason = 2 if automatic else 1
        self.notify("textDocument/willSave", textDocument={"uri": file.as_uri()}, reason=reason)
        file.write_text(text)
        self.notify("textDocument/didSave", textDocument={"uri": file.as_uri()})

    def shows(self, file, *lines):
        """Waits until the file's diagnostics start on these lines, and returns them."""

        def starts():
            return [d["range"]["start"]["line"] for d in self.diagnostics.get(file.as_uri(), [])]

        eventually(lambda: starts() == list(lines))
        return self.diagnostics.get(file.as_uri(), [])

    def actions(self, file, line):
        at = {"line": line, "character": 0}
        return self.request(
            "textDocument/codeAction",
            textDocument={"uri": file.as_uri()},
            range={"start": at, "end": at},
            context={"diagnostics": []},
        )

    def lenses(self, file):
        found = self.request("textDocument/codeLens", textDocument={"uri": file.as_uri()})
        return {lens["command"]["title"]: lens for lens in found}

    def click(self, file, title):
        self.run(eventually(lambda: self.lenses(file).get(title)))

    def choose(self, file, line, title):
        def offered():
            return [a for a in self.actions(file, line) if a["command"]["title"] == title]

        self.run(eventually(offered)[0])

    def says(self, text):
        """Waits for a message that holds `text`, and returns it."""

        def said():
            return [m["message"] for m in self.heard("window/showMessage") if text in m["message"]]

        return eventually(said)[-1]

    def status_is(self, text):
        eventually(lambda: [each["text"] for each in self.heard("codexd/status")][-1:] == [text])
        return self.heard("codexd/status")[-1]

    def run(self, action):
        command = action["command"]
        call = {"command": command["command"], "arguments": command["arguments"]}
        assert self.request("workspace/executeCommand", **call) is None

    def exit(self):
        self._send(method="exit")
        return self.process.wait(30)

    def quit(self):
        assert self.request("shutdown") is None
        assert self.exit() == 0
        assert self.process.stderr.read() == b""
