"""Where an edit comes in: it is stored as a change, or logged as skipped."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from codexd.background.journal import Journal
from codexd.background.pauses import Pauses
from codexd.background.queue import MAX_QUEUED, Changes, Origin
from codexd.delivery.mailbox import Mailbox
from codexd.project import marker, scope, secrets
from codexd.project.marker import Project
from codexd.protocol.events import EditQueued, Publish
from codexd.pulse import Pulse
from codexd.worktree import git, source


class Intake:
    def __init__(
        self,
        changes: Changes,
        pauses: Pauses,
        journal: Journal,
        mailbox: Mailbox,
        publish: Publish,
        changed: Pulse,
    ) -> None:
        self._changes, self._pauses, self._journal = changes, pauses, journal
        self._mailbox, self._publish, self._changed = mailbox, publish, changed

    def locate(self, file: str, tool: str, env: Mapping[str, str]) -> tuple[Project, str] | None:
        """The project of a file's real path, and that path within it."""
        real = os.path.realpath(file)
        project = marker.holding(real, env)
        if real != file:
            linking = _project_by_name(file, env)
            name = os.path.basename(file)
            if linking and not linking[0].off:
                if not (project and real.startswith(f"{linking[0].key}/")):
                    self._journal.skipped(*linking, tool, "a link that leads out of the project")
                    return None
                if secrets.is_secret_name(name):
                    self._journal.skipped(*linking, tool, "secret file")
                    return None
        return (project, real[len(project.key) + 1 :] or ".") if project else None

    def edit(self, project: Project, path: str, before: str | None, origin: Origin) -> str | None:
        """Queue the file as it is now. Returns the reason if it is skipped instead."""
        if reason := self._store(project, path, before, origin):
            return self._journal.skipped(project, path, origin.tool, reason)
        self._publish(EditQueued(path, project=project.key))
        self._changed.fire()
        return None

    def _store(self, project: Project, path: str, before: str | None, origin: Origin) -> str | None:
        if reason := scope.excluded(path, project.ignore, project.include):
            return reason
        try:
            after = source.read(project.root, path) or ""
        except source.NotText as unreadable:
            return str(unreadable)
        pause = self._pauses.sync(project, origin.account.home)
        if pause and pause.kind == "manual":
            if self._changes.settled_text(project.key, path) is not None:
                self._changes.settle_text(project.key, path, after)
            return "paused"
        if self._changes.is_full():
            reason = f"the queue is at its limit of {MAX_QUEUED:,} files"
            self._mailbox.notify(project.key, f"edits are being skipped: {reason}.")
            return reason
        if before is None:
            before = self._changes.last_text(project.key, path)
        if before is None:
            before = _committed(project, path)
        self._changes.record(project, path, source.normalise(path, before), after, origin)
        return None


def _project_by_name(file: str, env: Mapping[str, str]) -> tuple[Project, str] | None:
    """The innermost project that a path passes through before any link takes it elsewhere."""
    for folder in Path(file).parents:
        if project := marker.find(folder, env):
            inside = os.path.join(os.path.realpath(folder), os.path.relpath(file, folder))
            return project, os.path.relpath(inside, project.root)
    return None


def _committed(project: Project, path: str) -> str:
    if git.repository_of(project.root):
        with suppress(git.GitError):
            text = source.committed(project.root, [("HEAD", path)]).get(("HEAD", path))
            return text if isinstance(text, str) else ""
    return ""
