"""Scripted models on loopback, which the real Codex and the real Claude Code accept."""

import itertools
import json
import re
import select
import socket
import sys
import threading
import time
import uuid
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PNG = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg"
    "=="
)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.requests, self._is_open = [], True
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def _serve(self):
        """Unlike `serve_forever`, it does not poll."""
        while self._is_open:
            self.handle_request()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.server_port}"

    def close(self):
        if self._is_open:
            self._is_open = False
            socket.create_connection(self.server_address).close()
            self._thread.join()
            self.server_close()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def do_GET(self):
        self.send_error(404)

    def body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def begin(self, content_type, status=200, headers=None):
        self.send_response(status)
        for name, value in {"Content-Type": content_type, **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def emit(self, kind, **fields):
        data = json.dumps({"type": kind, **fields})
        self.wfile.write(f"event: {kind}\ndata: {data}\n\n".encode())


@dataclass
class Request:
    """One request that Codex sent upstream."""

    raw: str
    body: dict
    size: int
    hung_up: bool = False

    @property
    def _turn(self):
        """The newest user message, and what came after it."""
        items = self.body.get("input", [])
        start = max((i for i, item in enumerate(items) if item.get("role") == "user"), default=0)
        return items[start:]

    @property
    def prompt(self):
        return "".join(part.get("text", "") for part in self._turn[0].get("content", []))

    @property
    def outputs(self):
        """What the tools that the model called in this turn returned."""
        results = (i["output"] for i in self._turn if i.get("type", "").endswith("_call_output"))
        return [text if isinstance(text, str) else json.dumps(text) for text in results]

    @property
    def files(self):
        """Each file's view, by its path."""
        blocks = re.findall(r'<(file-\w+) path=(".*?")[^\n]*>\n(.*?)\n</\1>', self.prompt, re.S)
        return {json.loads(path): view for _, path, view in blocks}

    def changed_lines(self, path):
        return re.findall(r"^\d+\+\|(.*)", self.files[path], re.M)


def finding(file, quote, severity="high", title="A bug", line=1, **more):
    return {
        "file": file,
        "line_start": line,
        "line_end": line,
        "quote": quote,
        "severity": severity,
        "title": title,
        "body": f"Why: {title}",
        "recommendation": f"Mend: {title}",
        **more,
    }


def answer(*findings, **more):
    return {"text": {"findings": list(findings), **more}}


def to_settle(request):
    """The known findings that the reviewer has to decide on: their ids, titles and quotes."""
    return re.findall(r"^(\w+) open, to settle, \w+, .*?:\d+: (.*?) `(.*)`$", request.prompt, re.M)


def flag_markers(request):
    """The default reviewer: a finding for each changed line that says `BUG:severity:title`.

    A line that also says `SOON` is unfinished. A finding to settle is fixed if its marker is gone.
    """
    pattern = re.compile(r"^(\d+)(\+?)\|(.*BUG:(\w+):(\S+).*)$", re.M)
    ids = {title: id for id, title, quote in to_settle(request) if "BUG:" in quote}
    found = [
        finding(path, line.strip(), severity, title, int(number), id=ids.get(title, ""))
        | ({"unfinished": True} if "SOON" in line else {})
        for path, view in request.files.items()
        for number, is_new, line, severity, title in pattern.findall(view)
        if is_new or title in ids
    ]
    fixed = [
        id
        for title, id in ids.items()
        if not re.search(rf"^ *\d+\+?\|.*:{re.escape(title)}", request.prompt, re.M)
    ]
    return answer(*found, fixed=fixed)


def in_turn(*scripts):
    """A script that plays each of `scripts` for one request, and then stays with the last."""
    numbers = itertools.count()

    def script(request):
        chosen = scripts[min(next(numbers), len(scripts) - 1)]
        return chosen(request) if callable(chosen) else chosen

    return script


class CodexModel(_Server):
    """The Responses API. `script` is a step, a list of steps, or a function from a `Request`.

    Step N of a list answers the request that carries N tool results. A step's keys:

        text     the final message; anything but a string is sent as JSON
        say      a message to send first
        read     the arguments for codexd's tool of that name, and likewise `search`
        calls    several (tool, arguments) pairs, made at once
        shell    a command for Codex to run; `args` adds to the call
        mcp      a server's name and its tool's, to call with `args`
        patch    an apply_patch envelope
        draw     a prompt for the image tool
        until    a threading.Event to wait for, with the stream open
        hang     stay silent until the client hangs up
        cut      close the stream early
        fail     end the stream with this error
        status   answer with this HTTP status and `error`
        headers  extra response headers
    """

    def __init__(self):
        super().__init__(_CodexHandler)
        self.script = flag_markers

    def config(self, provider=""):
        """A config.toml under which Codex contacts nothing but this server."""
        return (
            'model_provider = "scripted"\ncheck_for_update_on_startup = false\n'
            "analytics.enabled = false\nfeatures.plugins = false\nfeatures.apps = false\n"
            f'[model_providers.scripted]\nname = "scripted"\nbase_url = "{self.url}/v1"\n'
            f'wire_api = "responses"\n{provider}\n'
        )


class _CodexHandler(_Handler):
    def do_POST(self):
        raw = self.body()
        if "/images/" in self.path:
            self.begin("application/json")
            self.wfile.write(json.dumps({"created": 1, "data": [{"b64_json": PNG}]}).encode())
            return
        request = Request(raw.decode(), json.loads(raw), len(raw))
        self.server.requests.append(request)
        step = step_for(self.server.script, request)
        if "status" in step:
            self.begin("application/json", step["status"], step.get("headers"))
            self.wfile.write(json.dumps({"error": step.get("error", {"message": "no"})}).encode())
            return
        response = {"id": f"resp_{uuid.uuid4().hex}"}
        self.begin("text/event-stream", headers=step.get("headers"))
        self.emit("response.created", response=response)
        if "say" in step:
            self.emit("response.output_item.done", item=_item({"text": step["say"]}))
        while step.get("hang") or ("until" in step and not step["until"].is_set()):
            # The request is fully read, so the socket turns readable only at a hang-up.
            if select.select([self.connection], [], [], 0.01)[0]:
                request.hung_up = True
                return
        if "fail" in step:
            self.emit("response.failed", response={**response, "error": step["fail"]})
        elif not step.get("cut"):
            self.emit("response.output_item.done", item=_item(step, request.raw))
            tokens = len(raw) // 4
            usage = {"input_tokens": tokens, "output_tokens": 10, "total_tokens": tokens + 10}
            self.emit("response.completed", response={**response, "usage": usage})


def step_for(script, request):
    steps = script(request) if callable(script) else script
    steps = steps if isinstance(steps, list) else [steps]
    return steps[len(request.outputs)] if len(request.outputs) < len(steps) else answer()


def _item(step, offered=""):
    """`offered` is the request, which says how the model may call its tools."""
    id = uuid.uuid4().hex
    if calls := step.get("calls") or [(n, step[n]) for n in ("read", "search") if n in step]:
        if '"name":"exec"' not in offered:  # Older models call each tool by itself.
            name, arguments = calls[0][0], json.dumps(calls[0][1])
            return {"type": "function_call", "name": name, "arguments": arguments, "call_id": id}
        prefix = "project__" * ("project__read" in offered)
        made = ", ".join(f"tools.{prefix}{name}({json.dumps(given)})" for name, given in calls)
        script = f"for (const r of await Promise.allSettled([{made}])) text(r.value ?? r.reason)"
        return {"type": "custom_tool_call", "name": "exec", "input": script, "call_id": id}
    if "shell" in step:
        arguments = json.dumps({"cmd": step["shell"], **step.get("args", {})})
        call = {"type": "function_call", "name": "exec_command", "arguments": arguments}
        return {**call, "call_id": id}
    if "mcp" in step:
        server, name = step["mcp"]
        call = {"type": "function_call", "namespace": f"mcp__{server}", "name": name}
        return {**call, "arguments": json.dumps(step["args"]), "call_id": id}
    if "draw" in step:
        call = {"type": "function_call", "namespace": "image_gen", "name": "imagegen"}
        return {**call, "arguments": json.dumps({"prompt": step["draw"]}), "call_id": id}
    if "patch" in step:
        call = {"type": "custom_tool_call", "name": "apply_patch", "input": step["patch"]}
        return {**call, "call_id": id}
    text = step.get("text", "ok")
    content = [{"type": "output_text", "text": text if isinstance(text, str) else json.dumps(text)}]
    return {"type": "message", "id": f"msg_{id}", "role": "assistant", "content": content}


class ClaudeModel(_Server):
    """The Messages API. Each request that offers tools takes the next of `steps`.

    A step is `{"tool": name, "input": {...}}` or `{"text": ...}`, or a function from the request's
    text to one. A conversation whose first message holds a key of `tracks` plays that list instead.
    `requests` holds the text of the conversation in each request: all that the model has seen.
    """

    def __init__(self):
        super().__init__(_ClaudeHandler)
        self.steps, self.tracks, self.conversations, self.sizes = [], {}, [], []


class _ClaudeHandler(_Handler):
    def do_POST(self):
        body, server = json.loads(self.body() or b"{}"), self.server
        if self.path.partition("?")[0] != "/v1/messages":
            self.begin("application/json")
            self.wfile.write(b'{"input_tokens": 10}')
            return
        step = {"text": "Done."}
        if body.get("tools"):
            seen = json.dumps(body["messages"], ensure_ascii=False)
            server.requests.append(seen)
            server.conversations.append(body["messages"])
            server.sizes.append(int(self.headers["Content-Length"]))
            opening = json.dumps(body["messages"][0])
            steps = next((s for key, s in server.tracks.items() if key in opening), server.steps)
            step = steps.pop(0) if steps else step
            step = step(seen) if callable(step) else step
        if "tool" in step:
            block = {"type": "tool_use", "id": f"toolu_{time.time_ns()}", "name": step["tool"]}
            block, reason = {**block, "input": {}}, "tool_use"
            delta = {"type": "input_json_delta", "partial_json": json.dumps(step["input"])}
        else:
            block, reason = {"type": "text", "text": ""}, "end_turn"
            delta = {"type": "text_delta", "text": step["text"]}
        usage = {"input_tokens": 10, "output_tokens": 10}
        message = {"id": f"msg_{time.time_ns()}", "type": "message", "role": "assistant"}
        message |= {"model": body.get("model"), "content": [], "stop_reason": None, "usage": usage}
        self.begin("text/event-stream")
        self.emit("message_start", message=message)
        self.emit("content_block_start", index=0, content_block=block)
        self.emit("content_block_delta", index=0, delta=delta)
        self.emit("content_block_stop", index=0)
        self.emit("message_delta", delta={"stop_reason": reason}, usage=usage)
        self.emit("message_stop")
