"""Seed threads. Only a fork keeps its parent's prompt cache key, so reviews are forks of a seed."""

import json
from contextlib import suppress
from typing import Any

import anyio
from msgspec import Struct

from codexd.codex import config_files, wire
from codexd.codex.failures import Failure
from codexd.codex.worker import Worker
from codexd.store import Store
from codexd.worktree import source, stamps

MAX_SEEDS = 4
"""The most seeds that one Codex home keeps."""
_NOT_INHERITED = ("mcp_servers", "skills.config")
# An empty thread cannot be forked.
_ITEM = {"type": "message", "role": "developer", "content": [{"type": "input_text", "text": "."}]}


class _Seed(Struct):
    thread: str
    model: str


class Seeds:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = anyio.Lock()

    async def fork(
        self, worker: Worker, params: dict[str, Any], origin: object
    ) -> wire.ThreadStartResponse:
        """Fork an ephemeral thread for `params`. `origin` is what else a seed depends on."""
        # A fork inherits its seed's tools and all its instructions, the global AGENTS.md included.
        config = {
            key: value for key, value in params["config"].items() if key not in _NOT_INHERITED
        }
        instructions = map(stamps.content_stamp, config_files.global_instructions(worker.home))
        inherited = params | {"config": config}, "".join(instructions)
        kind = source.digest(json.dumps([worker.version, origin, *inherited], sort_keys=True))
        seed = await self._seed(worker, kind, params, spoilt=None)
        with suppress(Failure):  # The user may have cleared Codex's history.
            fork = await _fork(worker, seed, params)
            if fork.model == seed.model:
                return fork
            # A fork on another model would first spend a request on summarising its seed.
            await worker.unload(fork.thread.id)
        return await _fork(worker, await self._seed(worker, kind, params, seed), params)

    async def _seed(
        self, worker: Worker, kind: str, params: dict[str, Any], spoilt: _Seed | None
    ) -> _Seed:
        """Find the seed, or make one. That costs no model call."""
        async with self._lock:
            seeds = self._store.fact(f"seeds:{worker.home}", dict[str, _Seed]) or {}
            if kind in seeds and seeds[kind] != spoilt:
                return seeds[kind]
            if kind in seeds or len(seeds) >= MAX_SEEDS:
                old = seeds.pop(kind if kind in seeds else next(iter(seeds)))
                with suppress(Failure):
                    await worker.call("thread/delete", {"threadId": old.thread}, object)
            started = await worker.call("thread/start", params, wire.ThreadStartResponse)
            seed = seeds[kind] = _Seed(started.thread.id, started.model)
            self._store.remember(f"seeds:{worker.home}", seeds)
            await worker.call(
                "thread/inject_items", {"threadId": seed.thread, "items": [_ITEM]}, object
            )
            await worker.unload(seed.thread)
            return seed


async def _fork(worker: Worker, seed: _Seed, params: dict[str, Any]) -> wire.ThreadStartResponse:
    fork = params | {"threadId": seed.thread, "ephemeral": True, "excludeTurns": True}
    forked = await worker.call("thread/fork", fork, wire.ThreadStartResponse)
    worker.forks.append(forked.thread.id)
    return forked
