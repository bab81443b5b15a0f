"""Noting which other files have a new finding's code, so that it never moves to one of those."""

from collections.abc import Sequence
from contextlib import suppress

import anyio
from anyio.abc import TaskGroup

from codexd.findings import moves
from codexd.findings.tables import FindingTables
from codexd.offload import in_thread
from codexd.project.files import ProjectFiles
from codexd.store import CannotWrite, Store
from codexd.worktree.git import GitError

_GATHERING_SECONDS = 5.0


class Twins:
    """The search reads the whole project, so it follows the news and serves many findings."""

    def __init__(self, store: Store, tables: FindingTables, tasks: TaskGroup) -> None:
        self._store, self._tables, self._tasks = store, tables, tasks
        self._waiting: dict[tuple[object, str], tuple[ProjectFiles, list[str]]] = {}
        self._searching = anyio.Lock()

    def seek_soon(self, files: ProjectFiles, ids: Sequence[str]) -> None:
        if ids and not self._waiting:
            self._tasks.start_soon(self._seek_later)
        if ids:
            self._waiting.setdefault((files.root, files.tree.id), (files, []))[1].extend(ids)

    async def _seek_later(self) -> None:
        try:
            await anyio.sleep(_GATHERING_SECONDS)
        finally:
            with anyio.CancelScope(shield=True):  # A daemon that stops would forget them.
                await self.seek_now()

    async def seek_now(self) -> None:
        async with self._searching:
            waiting, self._waiting = self._waiting, {}
            for files, ids in waiting.values():
                with suppress(GitError, *CannotWrite):
                    await self._seek(files, ids)

    async def _seek(self, files: ProjectFiles, ids: Sequence[str]) -> None:
        findings = await self._tables.load(ids)
        found = await in_thread(moves.twins, files, findings)
        with self._store.transaction():
            for sought, twins in zip(findings, found, strict=True):
                if twins:
                    self._tables.note_twins(sought.id, twins)
