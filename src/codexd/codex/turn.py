"""One turn on an open thread, from its start to the last of its commands."""

import os
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import anyio

from codexd.codex import failures, wire
from codexd.codex.failures import Failure
from codexd.codex.head_start import AFTER_ASKING, HeadStart
from codexd.codex.request import Progress, ToolReply, TurnRequest
from codexd.codex.worker import Worker
from codexd.protocol.status import Usage
from codexd.protocol.text import one_line

_GRACE = 3.0


@dataclass
class Turn:
    _worker: Worker
    _thread: str
    _request: TurnRequest
    _progress: Progress
    _head_start: HeadStart
    _id: str | None = None
    _ended: wire.TurnSummary | None = None
    _heard: float = field(default_factory=anyio.current_time)
    _retried: bool = False
    _closed: bool = False
    _tool_calls: deque[tuple[int | str, wire.DynamicToolCallParams]] = field(default_factory=deque)

    async def run(self) -> str:
        """Run the turn, and return its last message. Earlier ones only report progress."""
        self._worker.listeners[self._thread] = self._hear
        self._progress.said.clear()
        try:
            with anyio.CancelScope(shield=True):  # Without its id, a turn cannot be stopped.
                await self._start()
            self._head_start.end(within=AFTER_ASKING)
            ended = await self._wait()
        finally:
            with anyio.CancelScope(shield=True):
                await self._finish()
            del self._worker.listeners[self._thread]
        if ended.error:
            raise failures.classify(ended.error, retried=self._retried)
        if ended.status != "completed":
            raise Failure("crashed", f"Codex ended the turn as {ended.status}")
        final = [item.text for item in ended.items if item.type == "agentMessage"]
        return (final or self._progress.said or [""])[-1]

    async def _start(self) -> None:
        params: dict[str, object] = {
            "threadId": self._thread,
            "input": [{"type": "text", "text": self._request.prompt}],
            "effort": self._request.settings.reasoning_effort,
            "outputSchema": self._request.schema,
        }
        if self._request.access.files == "none":
            params["environments"] = []
        self._id = (await self._worker.call("turn/start", params, wire.Identified, "turn")).id

    async def _wait(self) -> wire.TurnSummary:
        stall = self._request.settings.stall_timeout_ms / 1000
        while not self._ended:
            if self._worker.death:
                raise self._worker.death
            if self._tool_calls:
                await self._answer_tool(*self._tool_calls.popleft())
                continue
            if not self._request.root.is_dir():
                raise Failure("gone", f"{self._request.root} was deleted")
            if anyio.current_time() - self._heard > stall:
                raise Failure("stalled", f"Codex was silent for {stall:g} s")
            await self._worker.changed.wait(min(1, stall))
        return self._ended

    async def _answer_tool(self, id: int | str, call: wire.DynamicToolCallParams) -> None:
        self._head_start.end()
        reply = ToolReply("There is no such tool.", f"refused the tool {call.tool}", success=False)
        if tools := self._request.tools:
            reply = await tools.call(call.tool, call.arguments)
        self._progress.on_lookup(reply.activity)
        content = [{"type": "inputText", "text": reply.text}]
        result = {"success": reply.success, "contentItems": content}
        await self._worker.send({"id": id, "result": result})
        self._heard = anyio.current_time()

    async def _finish(self) -> None:
        worker = self._worker
        with anyio.move_on_after(_GRACE) as scope:
            # An interrupt that arrives before the turn is under way is refused, so it is repeated.
            while self._id and not (self._ended or worker.death):
                with suppress(Failure):
                    turn = {"threadId": self._thread, "turnId": self._id}
                    await worker.call("turn/interrupt", turn, object)
                await worker.changed.until(lambda: self._ended or worker.death, 0.1)
        if scope.cancelled_caught:
            worker.end(Failure("crashed", "Codex ignored an interrupt"))
        await worker.unload(self._thread)
        if self._request.keep:  # No other worker can resume it while this one holds it.
            await worker.changed.until(lambda: self._closed or worker.death, _GRACE)

    def _hear(self, message: wire.Message) -> None:
        self._heard = anyio.current_time()
        progress, params = self._progress, message.params
        match message.method:
            case "item/tool/call" if message.id is not None:
                call = wire.decode(params, wire.DynamicToolCallParams)
                self._tool_calls.append((message.id, call))
            case method if message.id is not None:  # The worker has declined it.
                request = wire.decode(params, dict[str, object])
                what = one_line(str(request.get("command") or request.get("reason") or method))
                progress.declined.append(what)
                progress.on_activity(f"declined an approval request: {what}")
            case "turn/completed":
                self._ended = wire.decode(params, wire.TurnSummary, "turn")
            case "thread/closed":
                self._closed = True
            case "error":
                error = wire.decode(params, wire.ErrorNotification)
                if error.will_retry:
                    self._retried = True
                    progress.on_activity(one_line(error.error.message))
                else:
                    self._ended = wire.TurnSummary("failed", error=error.error)
            case "thread/tokenUsage/updated":
                update = wire.decode(params, wire.ThreadTokenUsageUpdatedNotification)
                if self._id in (None, update.turn_id):  # A resumed thread repeats its old usage.
                    last = update.token_usage.last
                    used = Usage(last.input_tokens, last.cached_input_tokens, last.output_tokens)
                    progress.usage += used
            case "item/started":
                item = wire.decode(params, wire.ThreadItem, "item")
                if item.type == "agentMessage":
                    progress.said.append("")
                elif item.type == "commandExecution":
                    progress.commands[item.id] = item.command, None
                if activity := _describe(item, self._request.root):
                    self._head_start.end()
                    progress.on_activity(one_line(activity))
            case "item/agentMessage/delta" if progress.said:
                progress.said[-1] += wire.decode(params, str, "delta")
            case "item/completed":
                item = wire.decode(params, wire.ThreadItem, "item")
                if item.type == "agentMessage":
                    progress.said[-1:] = [item.text]
                elif item.type == "commandExecution":
                    progress.commands[item.id] = item.command, item.exit_code
                elif item.type == "imageGeneration" and item.saved_path:
                    progress.images.append(Path(item.saved_path))


def _describe(item: wire.ThreadItem, root: Path) -> str | None:
    match item.type, item.command_actions:
        case "commandExecution", [wire.CommandAction(type="read", path=str(path)), *_]:
            return f"reading {os.path.relpath(root / path, root)}"
        case "commandExecution", [wire.CommandAction(type="search", query=str(query)), *_]:
            return f"searching for {query}"
        case "commandExecution", actions:
            return f"running {actions[0].command if actions else item.command}"
        case "fileChange", _:
            return "editing " + ", ".join(
                os.path.relpath(root / c.path, root) for c in item.changes
            )
    return {
        "reasoning": "thinking",
        "agentMessage": "writing",
        "webSearch": f"searching the web {item.query}",
        "imageGeneration": "drawing",
    }.get(item.type)
