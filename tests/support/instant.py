"""For tests that need no Codex, a warm daemon asks the scripted model itself.

The model's script may give an answer, at once or `until` an event. It can call no tool.
"""

import json
from pathlib import Path

import anyio

_PORT = ".instant-model"


def switch_on(world):
    (world.home / _PORT).write_text(str(world.codex.server_port))


def install():
    from codexd.codex.service import Codex

    run, warm_up = Codex.run, Codex.warm_up
    Codex.run = lambda *args: _ask(*args[1:]) if _file().exists() else run(*args)
    Codex.warm_up = lambda *args: None if _file().exists() else warm_up(*args)


def _file():
    return Path.home() / _PORT


async def _ask(request, progress):
    body = json.dumps({"input": [{"role": "user", "content": [{"text": request.prompt}]}]})
    await progress.on_slot()
    async with await anyio.connect_tcp("127.0.0.1", int(_file().read_text())) as model:
        head = f"POST /v1/responses HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n"
        await model.send(f"{head}{body}".encode())
        lines = b"".join([chunk async for chunk in model]).splitlines()
    events = [json.loads(line[5:]) for line in lines if line.startswith(b"data:")]
    return [event["item"] for event in events if "item" in event][-1]["content"][0]["text"]
