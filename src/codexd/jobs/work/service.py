"""`apply`, `discard` and `undo`, and the recovery of work that a killed daemon left."""

import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import structlog

from codexd import paths
from codexd.jobs.context import Services
from codexd.jobs.runner import JobRecord
from codexd.jobs.work import verdict
from codexd.jobs.work.backup import Backup
from codexd.jobs.work.describing import describe
from codexd.offload import in_thread
from codexd.project import marker
from codexd.protocol.jobs import TaskResult, WorkState
from codexd.protocol.rpc import Code, CodexdError

_DAY = 24 * 3600
log = structlog.get_logger()

_STATE_ADVICE: dict[WorkState, str] = {
    "waiting": "has not been applied. `codexd apply {0}` or `codexd discard {0}` settles it",
    "applied": "is in your files already. `codexd undo {0}` takes it back",
    "undone": "has been undone. `codexd apply {0}` brings it in again",
    "discarded": "was discarded",
}


class Backups:
    def __init__(self, services: Services) -> None:
        self._services, self._runner, self._rewriting = services, services.runner, anyio.Lock()

    async def apply(self, id: str) -> JobRecord:
        async with self._locked(id, "waiting", "undone") as (job, backup):
            steps = await in_thread(backup.rewrite, "applied")
            self._runner.save_work(job, "applied")
            try:
                await verdict.enter_in_ledger(self._services, backup)
            except CodexdError as error:
                message = f"{id} was applied, but its review is not in the ledger yet: {error}"
                raise CodexdError(error.code, message) from None
            review = job.result.review if isinstance(job.result, TaskResult) else None
            read = set(review.reviewed if review else ())
            await verdict.spare_review(self._services, backup, [s for s in steps if s.path in read])
            await self._services.ledger.sightings.refresh(marker.checkout_of(backup.root))
        return job

    async def undo(self, id: str) -> JobRecord:
        async with self._locked(id, "applied") as (job, backup):
            steps = await in_thread(backup.rewrite, "undone")
            self._runner.save_work(job, "undone")
            await verdict.spare_review(self._services, backup, steps)
            await self._services.ledger.sightings.refresh(marker.checkout_of(backup.root))
        return job

    async def discard(self, id: str) -> JobRecord:
        async with self._locked(id, "waiting", "undone") as (job, backup):
            await in_thread(backup.roll_back)
            await in_thread(shutil.rmtree, backup.folder)
            self._runner.save_work(job, "discarded")
        return job

    @asynccontextmanager
    async def _locked(self, id: str, *states: WorkState) -> AsyncIterator[tuple[JobRecord, Backup]]:
        async with self._rewriting:
            job = self._runner.get(id)
            if not isinstance(result := job.result, TaskResult):
                raise CodexdError(Code.INVALID_PARAMS, f"{id} is no task or fix. It wrote nothing.")
            if not job.ended:
                how = f"`codexd wait {id}` follows it; `codexd cancel {id}` ends it"
                raise CodexdError(Code.CONFLICT, f"{id} is still {job.state}. {how}.")
            backup = await in_thread(Backup.open, paths.backups() / job.id)
            if backup and not backup.record.state:  # It could not be finished at the time.
                await self._finish_interrupted(job, backup)
            state = backup.record.state if backup else result.work
            if state and state not in states:
                message = f"The work of {id} {_STATE_ADVICE[state].format(id)}."
                raise CodexdError(Code.CONFLICT, message)
            if not (backup and state):
                wrote = result.files_changed or result.unsaved
                what = "codexd has no copy of what {} changed." if wrote else "{} changed no file."
                raise CodexdError(Code.CONFLICT, what.format(id))
            # A client that hangs up must not part the files from the record of them.
            with anyio.CancelScope(shield=True):
                yield job, backup

    async def recover_daily(self) -> None:
        """Finish or roll back what was cut short, and drop the copies of jobs that are gone."""
        while True:
            async with self._rewriting:
                for folder in await in_thread(lambda: list(paths.backups().glob("*/"))):
                    try:
                        await self._recover(folder)
                    except Exception:  # One damaged folder must not end the daemon.
                        log.exception("work_not_recovered", job=folder.name)
            await anyio.sleep(_DAY)

    async def _recover(self, folder: Path) -> None:
        try:
            job = self._runner.get(folder.name)
        except CodexdError:
            job = None
        if job and not job.ended:
            return None
        if not (backup := await in_thread(Backup.open, folder)):
            return await in_thread(shutil.rmtree, folder)
        await in_thread(backup.roll_back)
        if job:
            return await self._finish_interrupted(job, backup)
        await in_thread(backup.finish, killed=True)
        return await in_thread(backup.expire)

    async def _finish_interrupted(self, job: JobRecord, backup: Backup) -> None:
        assert isinstance(job.result, TaskResult)
        was_cut_short = not backup.record.state
        await in_thread(backup.finish, killed=True)
        if was_cut_short or job.result.work != backup.record.state:
            await in_thread(describe, backup, job.result)
            self._runner.save_work(job, backup.record.state)
        if backup.record.state == "applied":
            await verdict.enter_in_ledger(self._services, backup)
