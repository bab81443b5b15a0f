"""Runs jobs: each is stored, outlives its client, and ends exactly once."""

import math
import sqlite3
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import anyio
import msgspec
import structlog
from anyio.abc import TaskGroup

from codexd.codex.request import Progress
from codexd.jobs.attempt import attempt
from codexd.protocol.events import JobChanged, Publish
from codexd.protocol.jobs import Job, JobState, Log, LogLine, Result, TaskResult, WorkState
from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.status import Usage, WaitingWork
from codexd.protocol.text import one_line
from codexd.pulse import Pulse
from codexd.review import answers
from codexd.store import CannotWrite, Store, Table, new_id

MAX_UNFINISHED = 100
_MAX_LOG_LINES = 5000
_TO_NOTICE = 1.0
log = structlog.get_logger()


class JobRecord(Job, kw_only=True):
    session: str | None = None
    unread_by: str | None = None
    """The session to tell that the job has ended or needs a person, unless someone looks."""
    was_held_up: bool = False
    state_of_work: msgspec.Raw = msgspec.Raw(b"null")
    """What the job needs to go on after a restart, if it can."""
    queue: str | None = None
    """Jobs of one queue run one at a time, in the order in which they were asked for."""

    def public(self) -> Job:
        return Job(**{name: getattr(self, name) for name in Job.__struct_fields__})


class Run:
    """A job under way. Its work keeps `job.result` current, so that an early end has something."""

    def __init__(self, runner: "Runner", job: JobRecord) -> None:
        self.job = job
        self.scope = anyio.CancelScope()
        self._runner = runner
        self._turns: list[Progress] = []
        self._lines = 0

    def progress(self, before_saving: Callable[[], None] = lambda: None) -> Progress:
        """Make a `Progress` whose activity and usage count as this job's."""

        def note(text: str) -> None:
            before_saving()
            self.note(text)

        self._turns.append(
            Progress(
                on_activity=note,
                on_lookup=self._log,
                on_retry=lambda cause, _: note(f"trying again: {cause}"),
            )
        )
        return self._turns[-1]

    def note(self, activity: str, state: JobState = "running") -> None:
        self.job.activity = one_line(answers.clean(activity))
        self._lines += 1
        if self._lines <= _MAX_LOG_LINES:
            self._runner.append_log(self.job.id, self.job.activity)
        elif self._lines == _MAX_LOG_LINES + 1:
            self._runner.append_log(self.job.id, "from here on, only what was read is logged")
        self.save(state)

    def _log(self, lookup: str) -> None:
        """Log what a look-up sent. The cap on the log's length does not apply to this."""
        self.job.activity = one_line(lookup)
        self._runner.append_log(self.job.id, one_line(lookup, 30_000))
        with suppress(*CannotWrite):
            self.save("running")

    @property
    def requests(self) -> int:
        return len(self._turns)

    def save(self, state: JobState | None = None) -> None:
        job = self.job
        job.usage = sum((turn.usage for turn in self._turns), Usage())
        job.model = next((turn.model for turn in reversed(self._turns) if turn.model), None)
        self._runner.save(job, state or job.state)


Work = Callable[[Run], Awaitable[object]]


class Runner:
    def __init__(self, store: Store, tasks: TaskGroup, publish: Publish) -> None:
        self._store, self._tasks, self._publish = store, tasks, publish
        self._table = Table(store, "jobs", JobRecord)
        self._runs: dict[str, Run] = {}
        self._last_ended: deque[tuple[str | None, float]] = deque(maxlen=MAX_UNFINISHED)
        self._changed = Pulse()
        self.being_announced: set[str] = set()

    def running(self) -> list[JobRecord]:
        return [run.job for run in self._runs.values()]

    def first_in(self, queue: str) -> JobRecord | None:
        return next((job for job in self.running() if job.queue == queue), None)

    def ended_within(self, queue: str, seconds: float) -> bool:
        """Whether a job of `queue` has only just ended."""
        return any(q == queue and at > time.time() - seconds for q, at in self._last_ended)

    def recover(self, resumable: dict[str, Work]) -> None:
        """Fail the jobs that the last daemon left, or resume those of a kind that only watches."""
        for job in self._table.where("state IN ('queued', 'running') ORDER BY created"):
            if work := resumable.get(job.kind):
                job.attention = None  # The person may have acted since.
                self._launch(job, work, math.inf)
            else:
                with suppress(*CannotWrite):
                    self._end(
                        job, "failed", "The daemon stopped while this job ran. It was not rerun."
                    )

    def start(
        self,
        kind: str,
        title: str,
        project: str,
        session: str | None,
        result: Result,
        work: Work,
        seconds: float,
        queue: str = "",
        state_of_work: object = None,
    ) -> JobRecord:
        if len(self._runs) >= MAX_UNFINISHED:
            message = (
                f"{MAX_UNFINISHED} jobs are unfinished, which is the limit. Cancel or await some."
            )
            raise CodexdError(Code.LIMIT, message)
        job = JobRecord(
            id=f"{kind}-{new_id(4)}",
            kind=kind,
            title=one_line(answers.clean(title[:1000]), 100),
            project=project,
            created=time.time(),
            session=session,
            result=result,
            queue=queue,
            state_of_work=msgspec.Raw(msgspec.json.encode(state_of_work)),
        )
        self._table.put(job)
        self._publish(JobChanged(job.id, job.state, project=project))
        self._launch(job, work, seconds)
        return job

    def _launch(self, job: JobRecord, work: Work, seconds: float) -> None:
        run = self._runs[job.id] = Run(self, job)
        self._tasks.start_soon(self._run, run, work, seconds)

    async def _run(self, run: Run, work: Work, seconds: float) -> None:
        """Run a job and store its end. If the daemon stops first, it is left for `recover`."""

        async def in_turn() -> None:
            await self._take_turn(run)
            await work(run)

        try:
            too_slow = f"The job did not finish in {seconds:g} s. Give it more with --timeout."
            state, error = await attempt(in_turn, run.scope, seconds, too_slow)
        except anyio.get_cancelled_exc_class():
            with suppress(sqlite3.Error):
                run.save()
            raise
        try:
            with self._store.transaction():
                run.save()
                self._end(run.job, state, error)
        except Exception:
            log.exception("job_end_not_stored", job=run.job.id)
        del self._runs[run.job.id]
        self._last_ended.append((run.job.queue, time.time()))
        self._changed.fire()

    async def _take_turn(self, run: Run) -> None:
        queue = run.job.queue
        if queue and (first := self.first_in(queue)) and first is not run.job:
            run.note(f"waiting for {first.id}", "queued")
            await self._changed.until(lambda: self.first_in(queue) is run.job)

    def _end(self, job: JobRecord, state: JobState, error: str | None) -> None:
        job.ended, job.error, job.partial = time.time(), error, state != "done"
        job.activity = job.attention = None
        job.unread_by = job.session if state != "cancelled" else None
        self.save(job, state)

    def save(self, job: JobRecord, state: JobState) -> None:
        previous, job.state = job.state, state
        if not job.ended and bool(job.attention) != job.was_held_up:
            job.was_held_up = bool(job.attention)
            job.unread_by = job.session if job.attention else None
        self._table.put(job)
        if state != previous:
            self._publish(JobChanged(job.id, state, project=job.project))
        self._changed.fire()

    def save_work(self, job: JobRecord, work: WorkState | None) -> None:
        """Store what has become of an ended task's work, and tell the listeners."""
        assert isinstance(job.result, TaskResult)
        job.result.work, job.unread_by = work, self.get(job.id).unread_by
        self.save(job, job.state)
        self._publish(JobChanged(job.id, job.state, project=job.project))

    def append_log(self, id: str, text: str) -> None:
        with suppress(*CannotWrite):  # A full disk must not end a turn that is being paid for.
            self._store.query("INSERT INTO job_log VALUES (?, ?, ?)", id, time.time(), text)

    def get(self, id: str) -> JobRecord:
        job = self._runs[id].job if id in self._runs else self._table.get(id)
        if not job and id.startswith("debate-"):
            message = f"{id} is a debate. Use `codexd debate show {id}`, or `report` or `stop`."
            raise CodexdError(Code.NOT_FOUND, message)
        if not job:
            raise CodexdError(Code.NOT_FOUND, f"There is no job {id}. `codexd jobs` lists them.")
        if not job.ended and id not in self._runs:
            self._end(job, "failed", "The job's end could not be stored. Is the disk full?")
        return job

    def latest(
        self, project: str | None, limit: int, work: WorkState | None = None
    ) -> list[JobRecord]:
        """List jobs, newest first. With `work`, list only ended ones with work in that state."""
        wanted = (
            "project = coalesce(?1, project) AND (?3 IS NULL OR state NOT IN ('queued', 'running') "
            "AND (id GLOB 'fix-*' OR id GLOB 'task-*') "
            "AND json_extract(CAST(data AS TEXT), '$.result.work') = ?3)"
        )
        return self._table.where(f"{wanted} ORDER BY created DESC LIMIT ?2", project, limit, work)

    def waiting_work(self, top: Path) -> list[WaitingWork]:
        """List the fixes and worktree tasks of a checkout that wait for `apply`."""
        return [
            WaitingWork(job.id, job.title, job.result.to_fix)
            for job in self.latest(str(top), MAX_UNFINISHED, "waiting")
            if isinstance(job.result, TaskResult)
        ]

    def _needs_no_wait(self, id: str) -> bool:
        """Whether the job has ended or needs a person, so that waiting is of no use."""
        return id not in self._runs or self._runs[id].job.attention is not None

    async def _let_notice(self, id: str) -> None:
        """Give a job that needs a person time to notice that they have just done what it asked."""
        if run := self._runs.get(id):
            await self._changed.until(lambda: not run.job.attention, _TO_NOTICE)

    async def wait(self, id: str, seconds: float | None) -> JobRecord:
        await self._let_notice(id)
        await self._changed.until(
            lambda: self._needs_no_wait(id), math.inf if seconds is None else seconds
        )
        return self.get(id)

    async def read_log(self, id: str, after: int, seconds: float) -> Log:
        self.get(id)
        await self._let_notice(id)
        sql = "SELECT at, text FROM job_log WHERE job = ? ORDER BY rowid LIMIT -1 OFFSET ?"
        await self._changed.until(
            lambda: self._needs_no_wait(id) or self._store.query(sql, id, after), seconds
        )
        return Log(
            [LogLine(*row) for row in self._store.query(sql, id, after)], self._needs_no_wait(id)
        )

    async def cancel(self, id: str) -> JobRecord:
        if run := self._runs.get(id):
            run.scope.cancel()
        await self._changed.until(lambda: id not in self._runs)
        return self.get(id)

    def mark_read(self, id: str) -> None:
        if (job := self.get(id)).unread_by:
            job.unread_by = None
            self._table.put(job)

    def unread(self, session: str) -> list[JobRecord]:
        jobs = self._table.where("unread_by = ? ORDER BY created", session)
        return [job for job in jobs if job.id not in self.being_announced]
