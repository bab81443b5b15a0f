"""The parts of the main job, wired together."""

from anyio.abc import TaskGroup

from codexd.background.intake import Intake
from codexd.background.journal import Journal
from codexd.background.outcomes import Verdict
from codexd.background.pauses import Pauses
from codexd.background.queue import UNFINISHED, Changes
from codexd.background.scheduler import Scheduler
from codexd.background.shell import Shell
from codexd.codex.service import Codex
from codexd.delivery.mailbox import Mailbox
from codexd.delivery.sessions import Sessions
from codexd.findings.ledger import Ledger
from codexd.project.marker import Project
from codexd.protocol.events import Publish
from codexd.pulse import Pulse
from codexd.store import Store, Table


class Pair:
    def __init__(self, store: Store, codex: Codex, tasks: TaskGroup, publish: Publish) -> None:
        self.store, self.codex, self.publish = store, codex, publish
        self.changed = changed = Pulse()
        """Fires when the queue or the mailbox may have changed."""
        self.sessions = Sessions(store)
        self.changes = Changes(store)
        self.verdicts = Table(store, "verdicts", Verdict)
        self.journal = Journal(store, publish)
        self.ledger = Ledger(store, publish)
        self.mailbox = Mailbox(store, self.ledger, self.sessions, changed)
        self.pauses = Pauses(store, codex.accounts, self.journal, self.mailbox, publish)
        self.intake = Intake(
            self.changes, self.pauses, self.journal, self.mailbox, publish, changed
        )
        self.shell = Shell(
            store,
            tasks,
            self.intake,
            self.changes,
            self.ledger,
            self.journal,
            self.mailbox,
            changed,
        )
        self.scheduler = Scheduler(self, tasks)

    def know(self, project: Project) -> None:
        """List a project among those that `--all` covers."""
        if not self.store.fact(f"project:{project.key}", bool):
            self.store.remember(f"project:{project.key}", True)

    def catch_up(self, project: str) -> None:
        """Before a report. A stash may have been popped with no hook to tell of it."""
        self.ledger.reopen_returned(project, self.changes.unreviewed(project))

    @property
    def has_work(self) -> bool:
        return bool(self.changes.count(UNFINISHED)) or self.shell.is_unaccounted()
