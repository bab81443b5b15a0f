"""Accounting for every change: in the project's log, in the store, and to the user."""

import time

import structlog

from codexd.background.notices import Notices
from codexd.project import state_files
from codexd.project.marker import Project
from codexd.protocol.events import EditSkipped, Publish
from codexd.protocol.status import Review
from codexd.protocol.text import shorten
from codexd.store import Store, Table

log = structlog.get_logger()


class Journal:
    def __init__(self, store: Store, publish: Publish) -> None:
        self._store, self._publish = store, publish
        self.reviews, self.notices = Table(store, "reviews", Review), Notices(store)

    def write(self, project: Project, path: str | None = None, **fields: object) -> None:
        if path:
            fields["file"] = str(project.root / path)
        if isinstance(reason := fields.get("reason"), str):
            fields["reason"] = shorten(reason, 800)
        self._store.after_commit(lambda: self._append(project, fields))

    def _append(self, project: Project, fields: dict[str, object]) -> None:
        try:
            state_files.append_log(project, time.time(), fields)
        except OSError as error:
            log.warning("project_log_unwritable", project=project.key, error=str(error))

    def warn(self, project: Project, problem: str, *, once: bool = False) -> None:
        """Tell the user of a problem, and log it."""
        if self.notices.add(project.key, problem, once=once):
            self.write(project, level="warning", reason=problem)

    def skipped(self, project: Project, path: str, tool: str, reason: str) -> str:
        self.write(project, path, tool=tool, verdict="skipped", reason=reason)
        self._publish(EditSkipped(path, reason, project=project.key))
        return reason
