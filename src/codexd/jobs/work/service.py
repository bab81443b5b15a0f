"""`apply`, `discard` and `undo`, and the recovery of work that a killed daemon left."""

import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
import structlog

from codexd.findings.ledger import Ledger
from codexd.jobs.runner import JobRecord, Runner
from codexd.jobs.work.backup import HEARTBEAT, Backup
from codexd.jobs.work.describing import describe
from codexd.jobs.work.verdict import Verdicts
from codexd.offload import in_thread
from codexd.project import marker
from codexd.protocol.events import JobChanged, Publish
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
    def __init__(
        self, home: Path, runner: Runner, ledger: Ledger, verdicts: Verdicts, publish: Publish
    ) -> None:
        self.home, self._runner, self._ledger = home, runner, ledger
        self._verdicts, self._publish = verdicts, publish
        self._rewriting = anyio.Lock()

    @asynccontextmanager
    async def recording(self, backup: Backup, result: TaskResult) -> AsyncIterator[None]:
        """Record in `result` what is written during the block, however that ends."""

        async def heartbeat() -> None:
            while True:
                await anyio.sleep(HEARTBEAT)
                with suppress(OSError):
                    await in_thread(backup.heartbeat)

        failure: Exception | None = None
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(heartbeat)
                try:
                    yield
                except Exception as error:  # The group would wrap it.
                    failure = error
                tasks.cancel_scope.cancel()
        finally:
            with anyio.CancelScope(shield=True):
                await in_thread(backup.finish)
                await in_thread(describe, backup, result)
        if failure:
            raise failure

    async def apply(self, id: str) -> JobRecord:
        async with self._locked(id, "waiting", "undone") as (job, backup):
            steps = await in_thread(backup.rewrite, "applied")
            self._save_state(job, "applied")
            try:
                await self._verdicts.enter_in_ledger(backup)
            except CodexdError as error:
                message = f"{id} was applied, but its review is not in the ledger yet: {error}"
                raise CodexdError(error.code, message) from None
            review = job.result.review if isinstance(job.result, TaskResult) else None
            read = set(review.reviewed if review else ())
            await self._verdicts.spare_review(backup, [step for step in steps if step.path in read])
            await self._ledger.sightings.refresh(marker.checkout_of(backup.root))
        return job

    async def undo(self, id: str) -> JobRecord:
        async with self._locked(id, "applied") as (job, backup):
            steps = await in_thread(backup.rewrite, "undone")
            self._save_state(job, "undone")
            await self._verdicts.spare_review(backup, steps)
            await self._ledger.sightings.refresh(marker.checkout_of(backup.root))
        return job

    async def discard(self, id: str) -> JobRecord:
        async with self._locked(id, "waiting", "undone") as (job, backup):
            await in_thread(backup.roll_back)
            await in_thread(shutil.rmtree, backup.folder)
            self._save_state(job, "discarded")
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
            backup = await in_thread(Backup.open, self.home / job.id)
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

    def _save_state(self, job: JobRecord, state: WorkState | None) -> None:
        assert isinstance(job.result, TaskResult)
        job.result.work, job.unread_by = state, self._runner.get(job.id).unread_by
        self._runner.save(job, job.state)
        self._publish(JobChanged(job.id, job.state, project=job.project))

    async def recover_daily(self) -> None:
        """Finish or roll back what was cut short, and drop the copies of jobs that are gone."""
        while True:
            async with self._rewriting:
                for folder in await in_thread(lambda: list(self.home.glob("*/"))):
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
            self._save_state(job, backup.record.state)
        if backup.record.state == "applied":
            await self._verdicts.enter_in_ledger(backup)
