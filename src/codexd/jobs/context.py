"""What a job works with: the daemon's parts, and who asked for it, where and with which options."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from codexd.changes.coverage import Coverage
from codexd.codex.caller import Caller
from codexd.codex.service import Codex
from codexd.findings.ledger import Ledger
from codexd.jobs.runner import JobRecord, Runner, Work
from codexd.jobs.workspace import Workspace
from codexd.offload import in_thread
from codexd.project.settings import Settings
from codexd.protocol.jobs import Effort, JobOptions, Result
from codexd.review.memory import ReviewMemory
from codexd.review.reporting import Reporter
from codexd.scope import files
from codexd.store.texts import Texts
from codexd.worktree.snapshots import Snapshots


@dataclass(frozen=True)
class Services:
    """The parts of the daemon that all jobs share."""

    runner: Runner
    codex: Codex
    snapshots: Snapshots
    texts: Texts
    coverage: Coverage
    ledger: Ledger
    reporter: Reporter
    paid: ReviewMemory
    finish_background: Callable[[Path], Awaitable[None]]
    """Returns when the background reviews under a folder are done."""


@dataclass(frozen=True)
class Context(Services):
    """The services, as one request uses them."""

    caller: Caller
    place: Workspace
    options: JobOptions

    def settings(self, effort: Effort, seconds: float) -> Settings:
        """Apply the request's options. A model that was asked for by name has no fallback."""
        defaults, options = self.place.defaults, self.options
        return replace(
            defaults,
            model=options.model or defaults.model,
            fallback_model=None if options.model else defaults.fallback_model,
            reasoning_effort=options.effort or effort,
            timeout_ms=max(round((options.timeout or seconds) * 1000), 1),
        )

    async def present_files(self) -> files.ProjectFiles:
        return await in_thread(files.on_disk, self.snapshots, self.place.root, self.place.variables)

    def start(
        self, kind: str, title: str, result: Result, work: Work, seconds: float, queue: str = ""
    ) -> JobRecord:
        """Start the job. It has `seconds` to finish, unless the request gives a timeout."""
        root, session, limit = str(self.place.root), self.options.session, self.options.timeout
        return self.runner.start(kind, title, root, session, result, work, limit or seconds, queue)
