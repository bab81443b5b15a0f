"""Where an edit comes in: it is stored in the queue, or logged as skipped."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from codexd.background.authors import Origin
from codexd.background.journal import Journal
from codexd.background.pauses import Pauses
from codexd.background.queue import EVERYTHING, MAX_QUEUED, UNFINISHED, LastText, Queue, TextEdit
from codexd.masking import secrets
from codexd.offload import blocking, in_thread
from codexd.project import marker
from codexd.project.marker import Project
from codexd.protocol.events import EditQueued, Publish
from codexd.scope import patterns
from codexd.scope.scope import Scope
from codexd.store import Store
from codexd.store.texts import Texts
from codexd.worktree import source, spelling
from codexd.worktree.git import Git, GitError, repository_of
from codexd.worktree.tree import blob_texts


class Located(NamedTuple):
    """A file in its project. `refusal` says why it is skipped whatever it holds."""

    project: Project
    path: str
    refusal: str | None = None


class StoredEdit(NamedTuple):
    """A file's texts before and after an edit, by their ids."""

    before: str
    after: str
    old_path: str = ""


@blocking
def locate(file: str, env: Mapping[str, str]) -> Located | None:
    """The project of a file's real path, and that path within it."""
    real = spelling.real_path(file)
    project = marker.holding(real, env)
    if real != file and (linking := _by_name(file, env)) and not linking.project.off:
        if not (project and real.startswith(f"{linking.project.key}/")):
            return linking._replace(refusal="a link that leads out of the project")
        if secrets.is_secret_name(os.path.basename(file)):
            return linking._replace(refusal="secret file")
    return within(project, real) if project else None


def within(project: Project, real: str) -> Located:
    """Place a file in the project that holds it. If the file is a link, it is not followed."""
    path = real[len(project.key) + 1 :] or "."
    refusal = patterns.excluded(path, project.ignore, project.include, project.root)
    return Located(project, path, refusal)


@blocking
def may_be_shown(file: str, moved_to: Located, env: Mapping[str, str]) -> bool:
    """Whether the text that a file had may be shown as that of the file that it was moved to."""
    old = locate(file, env)
    if not old or old.refusal or old.project.key != moved_to.project.key:
        return False
    scope = Scope(old.project.root, env)
    return not (scope.withheld([old.path]) or scope.git.ignored([old.path]))


def _by_name(file: str, env: Mapping[str, str]) -> Located | None:
    """The innermost project that a path passes through before any link takes it elsewhere."""
    for folder in Path(file).parents:
        if project := marker.find(folder, env):
            inside = os.path.join(spelling.real_path(folder), os.path.relpath(file, folder))
            return Located(project, os.path.relpath(inside, project.root))
    return None


@dataclass
class Intake:
    _store: Store
    _queue: Queue
    _texts: Texts
    _pauses: Pauses
    _journal: Journal
    _publish: Publish

    async def edit(
        self, edits: Sequence[tuple[Located, str | None]], origin: Origin, *, by_hook: bool = True
    ) -> list[str | None]:
        """Queue files as they are now, each with its text before, if that is known.

        Returns the reason for each that is skipped instead. An edit that came `by_hook` is
        accounted for, so that no shell command is credited with it.
        """
        found: list[StoredEdit | str] = []
        for place, before in edits:
            last = self._queue.last_text(place.project.key, place.path)
            found.append(place.refusal or await in_thread(self._store_texts, place, before, last))
        _pair_moves([place for place, _ in edits], found, self._texts.empty)
        return [
            self.enter(place, edit, origin, by_hook=by_hook)
            for (place, _), edit in zip(edits, found, strict=True)
        ]

    def enter(
        self, place: Located, edit: StoredEdit | str, origin: Origin, *, by_hook: bool = False
    ) -> str | None:
        """Queue an edit, or log the reason that stands in its place. Returns why it is skipped."""
        project, path = place.project, place.path
        if isinstance(edit, str):
            return self._journal.skipped(project, path, origin.tool, edit)
        pause = self._pauses.update(project, origin.account.home)
        reason = "paused" if pause and pause.kind == "manual" else None
        if not reason and self._queue.count(EVERYTHING, UNFINISHED) >= MAX_QUEUED:
            reason = f"the queue is at its limit of {MAX_QUEUED:,} files"
            self._journal.notices.add(project.key, f"edits are being skipped: {reason}.")
        with self._store.transaction():
            self._queue.note_text(project.key, path, edit.after, by_hook=by_hook)
            if reason:
                return self._journal.skipped(project, path, origin.tool, reason)
            step = TextEdit(origin.author, edit.before, edit.after)
            self._queue.add(project, path, step, origin, old_path=edit.old_path)
            self._publish(EditQueued(path, project=project.key))
        return None

    @blocking
    def _store_texts(
        self, place: Located, before: str | None, last: LastText | None
    ) -> StoredEdit | str:
        try:
            after = source.read(place.project.root, place.path) or ""
        except source.NotText as unreadable:
            return str(unreadable)
        # A host that read the file as UTF-8 has lost the bytes of any other encoding.
        if before and any(lost in before and lost not in after for lost in "\0\ufffd"):
            before = None
        try:
            before = before and source.normalise(place.path, before)
        except source.NotText:
            before = None
        if before is None and last:
            before = self._texts.get(last.text)
        if before is None:
            before = committed_text(place.project.root / place.path, place.project.variables)
        return StoredEdit(self._texts.put(before), self._texts.put(after))


def _pair_moves(places: Sequence[Located], edits: list[StoredEdit | str], empty: str) -> None:
    """Join a deletion and a new file with its text, which is how a patch reports a move."""
    stored = {index: edit for index, edit in enumerate(edits) if isinstance(edit, StoredEdit)}
    gone = {
        edit.before: index for index, edit in stored.items() if edit.after == empty != edit.before
    }
    for index, edit in stored.items():
        old = gone.pop(edit.before, None) if edit.after != empty else None
        if old is not None and places[old].project.key == places[index].project.key:
            edits[index] = edit._replace(old_path=places[old].path)
            edits[old] = f"moved to {places[index].path}"


@blocking
def committed_text(file: Path, env: Mapping[str, str]) -> str:
    """Read a file as it is in HEAD. It is empty if there is no such text."""
    with suppress(GitError):
        if repository_of(file.parent):
            git = Git.of_user(file.parent, env)
            return "".join(blob_texts(git, [(file.name, f"HEAD:./{file.name}")]).values())
    return ""
