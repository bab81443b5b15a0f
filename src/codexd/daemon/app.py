"""Everything that the daemon holds, wired together."""

import os
import sys
import time

import anyio
from anyio.abc import TaskGroup

import codexd
from codexd import paths
from codexd.background.service import Pair
from codexd.codex.service import Codex
from codexd.daemon.events import EventStream
from codexd.delivery.hooks import Hooks
from codexd.jobs.chat import conversation
from codexd.jobs.debate.service import Debates
from codexd.jobs.runner import Runner
from codexd.protocol.status import DaemonInfo
from codexd.store import Store
from codexd.worktree import stamps


class App:
    def __init__(self, store: Store, tasks: TaskGroup) -> None:
        self.store, self._tasks = store, tasks
        self.events = EventStream()
        self.codex = Codex(store, tasks)
        self.pair = Pair(store, self.codex, tasks, self.events.publish)
        self.hooks = Hooks(self.pair)
        self.jobs = Runner(store, tasks, self.events.publish)
        self.jobs.recover({"chat": conversation.work})
        self.debates = Debates(store, self.codex, tasks)
        self.debates.recover()
        self.heard = store.fact("hooks-heard", dict[str, float]) or {}
        """When each hook last ran."""
        self.connections = 0
        self.last_active = time.monotonic()
        self.stopping = anyio.Event()
        self.successor: str | None = None
        self._started = time.time()
        self._code = stamps.content_stamp(codexd.__file__)
        self._retiring = False

    def info(self) -> DaemonInfo:
        return DaemonInfo(
            os.getpid(),
            str(paths.socket()),
            codexd.__version__,
            self._started,
            self.codex.pool.size,
        )

    @property
    def _on_request(self) -> bool:
        """Work that was asked for by name is running, and not just waiting for a person."""
        return self.debates.busy or any(not job.attention for job in self.jobs.running())

    @property
    def has_work(self) -> bool:
        return self.pair.has_work or self.jobs.busy or self.debates.busy

    @property
    def is_quiet(self) -> bool:
        """Nothing is under way that a restart would cut short."""
        return not (self.pair.scheduler.busy or self.pair.shell.is_scanning or self._on_request)

    def stop(self) -> None:
        self.successor = None
        self.stopping.set()

    def notice_upgrade(self) -> None:
        """Hand over to the code on disk if it is no longer the code that is running."""
        if stamps.content_stamp(codexd.__file__) not in ("", self._code):
            self.retire(sys.executable)

    def retire(self, successor: str | None) -> None:
        if not self._retiring:
            self._retiring = True
            self._tasks.start_soon(self._retire, successor)

    async def _retire(self, successor: str | None) -> None:
        while True:
            await anyio.sleep(0.05)
            # Reviews go on while a long job runs; after it, the queue is left to the successor.
            self.pair.scheduler.accepting = self._on_request
            if self.is_quiet:
                break
        self.successor = successor
        self.stopping.set()
