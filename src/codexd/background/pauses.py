"""Whether a project is paused, kept in step with its sentinel file and told to the user."""

import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from codexd import __version__, paths
from codexd.background.journal import Journal
from codexd.codex import config_files
from codexd.codex import pause as rules
from codexd.codex.accounts import Accounts
from codexd.project import state_files
from codexd.project.marker import MARKER, Project
from codexd.project.state_files import Sentinel
from codexd.protocol.events import PauseChanged, Publish
from codexd.protocol.status import Pause, resume_command
from codexd.protocol.text import clock, one_line
from codexd.store import Store
from codexd.worktree import source, stamps

# codex-pair knows two kinds of automatic pause, and would read any other as manual.
_SENTINEL_KINDS = {
    "quota": "quota",
    "reserve": "quota",
    "credits": "quota",
    "limit": "quota",
    "failures": "failures",
    "login": "failures",
}
_EVERYWHERE = "paused-everywhere"


class _PauseRecord(Struct, frozen=True):
    standing: rules.PauseState = rules.PauseState()
    shown: Pause | None = None
    """The user was last told of this pause."""
    home: str = ""
    """The account that `shown` is about."""
    written: bool = False
    """The sentinel that should be on disk is ours, so its absence means "resume"."""
    version: str = __version__
    setup: str = ""
    """The settings and the login were these at the last failure."""


def explain(pause: Pause) -> str:
    when = clock(pause.until or 0)
    ending = {
        "manual": f"Edits are skipped until you run `{resume_command(pause)}`.",
        "login": "Edits are kept, and are reviewed after that.",
        "failures": f"Edits are kept. The next try is at {when}; `codexd resume` tries now.",
    }.get(pause.kind, f"Edits are kept, and are reviewed at {when}.")
    if pause.kind == "quota" and not pause.until:
        ending = "Edits are kept, and codexd tries again now and then; `codexd resume` tries now."
    # On the agent's screen, "your usage limit" would be taken for the agent's own.
    whose = "Codex says: " * (pause.kind == "quota")
    return f"reviews are paused: {whose}{pause.reason.rstrip('.')}. {ending}"


@dataclass
class Pauses:
    _store: Store
    _accounts: Accounts
    _journal: Journal
    _publish: Publish

    def _load(self, project: Project) -> _PauseRecord:
        return self._store.fact(f"pause:{project.owner}", _PauseRecord) or _PauseRecord()

    def _save(self, project: Project, record: _PauseRecord) -> None:
        blank = record.standing == rules.PauseState() and not (record.shown or record.written)
        self._store.remember(f"pause:{project.owner}", None if blank else record)

    def automatic(self) -> dict[str, str]:
        """The projects whose pause may end by itself, each with its account."""
        records = self._store.facts("pause:", _PauseRecord)
        return {root: r.home for root, r in records.items() if r.shown and r.shown.kind != "manual"}

    def forget(self, root: str) -> None:
        self._store.remember(f"pause:{root}", None)

    def update(self, project: Project, home: str) -> Pause | None:
        """Catch up with the sentinel and the time, and tell the user. Returns the pause, if any."""
        now, settings = time.time(), project.settings
        stored = record = self._load(project)
        sentinel = state_files.read_sentinel(project)
        automatic = sentinel if sentinel and sentinel.kind in _SENTINEL_KINDS else None
        if record.written and not sentinel:
            self._accounts.resume(record.home, settings)
            record = replace(record, standing=rules.PauseState())
        elif automatic and not record.written:
            record = replace(record, standing=_adopt(automatic, project), version=__version__)
        # An upgrade may have removed the cause of a run of failures.
        failures_ttl = settings.failures_pause_ttl_ms / 1000 if record.version == __version__ else 0
        standing = record.standing.at(now, failures_ttl)
        setup = record.setup if standing.pause else ""
        if setup and setup != (setup := _setup_stamp(project, record.home or home)):
            standing = standing.probe_wanted(now)
        manual = self._manual(sentinel is not None and not automatic, now)
        pause = manual or self._accounts.pause(home, settings, background=True) or standing.pause

        shown, about = pause, home
        if not pause and record.shown and record.home != home:
            shown, about = self._accounts.pause(record.home, settings, background=True), record.home
        if shown and record.shown and shown.kind == record.shown.kind:
            shown = replace(shown, since=record.shown.since)
        else:
            self._announce(project, record.shown, shown)
        written = automatic is not None
        if not manual and (shown != record.shown or written != bool(shown)):
            written = _mirror(project, shown)
        record = _PauseRecord(standing, shown, about if shown else "", written, setup=setup)
        if record != stored:
            self._save(project, record)
        return shown if pause else None

    def _manual(self, in_project: bool, now: float) -> Pause | None:
        if since := self._store.fact(_EVERYWHERE, float):
            return Pause("manual", "every project was paused by hand", since, everywhere=True)
        return Pause("manual", "this project was paused by hand", now) if in_project else None

    def _announce(self, project: Project, old: Pause | None, new: Pause | None) -> None:
        if new:
            self._journal.notices.add(project.key, explain(new), urgent=new.kind != "manual")
            self._journal.write(project, level="warning", reason=explain(new))
        elif old:
            self._journal.notices.add(
                project.key, f"reviews have resumed; the {old.kind} pause is over."
            )
            if old.kind != "manual":
                self._journal.write(
                    project, verdict="auto_resumed", reason=f"{old.kind} pause ended"
                )
        if old or new:
            self._publish(PauseChanged(new, project=project.key))

    def report(self, project: Project, home: str, failure: str | None = None) -> Pause | None:
        """Note that a review has succeeded, or else its `failure`."""
        record, now = self._load(project), time.time()
        standing = record.standing.failed(failure, now) if failure else record.standing.succeeded()
        if standing != record.standing:
            setup = _setup_stamp(project, home) if standing.pause else ""
            self._save(project, replace(record, standing=standing, setup=setup))
        return self.update(project, home)

    def pause(self, project: Project) -> None:
        state_files.write_sentinel(project, None)

    def resume(self, project: Project, home: str) -> None:
        state_files.remove_sentinel(project)
        record = self._load(project)
        for account in {home, record.home or home}:
            self._accounts.resume(account, project.settings)
        self._save(project, replace(record, standing=rules.PauseState(), written=False))

    @property
    def everywhere(self) -> bool:
        return self._store.fact(_EVERYWHERE, float) is not None

    @everywhere.setter
    def everywhere(self, paused: bool) -> None:
        self._store.remember(_EVERYWHERE, time.time() if paused else None)


def _setup_stamp(project: Project, home: str) -> str:
    """Stamp the settings and the login, a change of which may end a run of failures."""
    ours = map(stamps.content_stamp, (paths.config(), project.owner / MARKER))
    return source.digest(config_files.stamp(home), config_files.login_stamp(home), *ours)


def _adopt(sentinel: Sentinel, project: Project) -> rules.PauseState:
    """Take over an automatic pause that codex-pair left. One without a time has expired."""
    try:
        since = datetime.fromisoformat(sentinel.at).timestamp()
    except ValueError:
        return rules.PauseState()
    reason = one_line(sentinel.reason) or f"a {sentinel.kind} pause was in force"
    if _SENTINEL_KINDS[sentinel.kind] == "quota":
        until = since + project.settings.quota_pause_ttl_ms / 1000
        return rules.PauseState(Pause("quota", reason, since, until))
    pause = Pause("failures", reason, since, since + rules.FIRST_PROBE)
    return rules.PauseState(pause, rules.FAILURES_TO_PAUSE)


def _mirror(project: Project, pause: Pause | None) -> bool:
    """Make the sentinel say `pause`. Returns whether there now is one."""
    with suppress(OSError):
        if not pause:
            state_files.remove_sentinel(project)
            return False
        hint = state_files.timestamp(pause.until) if pause.until else None
        at = state_files.timestamp(pause.since)
        state_files.write_sentinel(
            project, Sentinel(_SENTINEL_KINDS[pause.kind], pause.reason, at, 1, hint)
        )
        return True
    return False
