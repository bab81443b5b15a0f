"""Crediting the files that were written while a command ran to whoever ran it."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache

import anyio.lowlevel
from msgspec.structs import replace

from codexd.background import intake
from codexd.background.authors import NOBODY, Origin
from codexd.background.commands import Window
from codexd.background.intake import Intake, Located, StoredEdit
from codexd.background.journal import Journal
from codexd.background.queue import Queue, QueueState, Selection
from codexd.changes import selection
from codexd.changes.change import is_data, start_of_deleted
from codexd.offload import blocking, in_thread
from codexd.project import marker
from codexd.project.marker import Project
from codexd.protocol.api import BREAK_SECONDS, MAX_FILES_AT_ONCE, OVER_THE_WATCH_CAP
from codexd.scope import patterns
from codexd.scope.scope import Scope
from codexd.store.texts import Texts
from codexd.worktree.tracker import Observed, Tracker
from codexd.worktree.tree import Difference, read_blobs

MAX_COMMAND_FILES = 200
"""A command that changes more is a formatter or a generator, and only a few files are reviewed."""
MAX_LOGGED = 2500
_WAITING: tuple[QueueState, ...] = ("settling", "waiting", "failed")
_ONLY_MODE = "only its mode changed, which `codexd check` reviews"
_FORGOTTEN = (
    "a command ran for so long, or beside so many changes, that some of its edits may not be "
    "reviewed; `codexd check` covers them all."
)


class Burst:
    """Files saved with no break between them. Too many are a tool's work, such as a formatter's."""

    def __init__(self) -> None:
        self._paths: set[str] = set()
        self._last = 0.0

    def admits(self, paths: Collection[str], now: float) -> bool:
        if now - self._last > BREAK_SECONDS:
            self._paths.clear()
        # Saving the same file again does not prolong a burst, so it cannot be shut out for good.
        if not self._paths.issuperset(paths):
            self._paths.update(paths)
            self._last = now
        return len(self._paths) <= MAX_FILES_AT_ONCE


@dataclass
class Claims:
    _queue: Queue
    _texts: Texts
    _intake: Intake
    _journal: Journal

    async def enter(
        self, project: Project, scope: Scope, tracker: Tracker, window: Window, burst: Burst
    ) -> None:
        """Queue the files that were written in a window, as far as its cap allows. Log the rest."""
        origin, found = window.origin, self._unclaimed(project, tracker, window)
        reasons = await in_thread(_reasons, scope, found)
        # What comes from out of scope has never been reviewed, and its old text is not shown.
        wanted = [
            file.unpaired()[-1] if file.old_path in reasons else file
            for file in (seen.file for seen in found)
            if file.path not in reasons
        ]
        # What is left of a file matters more than what is gone.
        written = sorted((f for f in wanted if f.old != f.new), key=lambda f: not f.new)
        room, over_the_cap = _cap(written, window, burst)
        followed, same = self._to_follow(project, [f for f in wanted if f.old == f.new])
        queued = [(file, "") for file in written[:room] + followed]
        skipped = [(file, over_the_cap) for file in written[room:]]
        skipped += [(s.file, reasons[s.file.path]) for s in found if s.file.path in reasons]
        skipped += [(file, _ONLY_MODE if file.only_mode else "unchanged") for file in same]
        chosen = queued + skipped[:MAX_LOGGED]
        for place, edit in await in_thread(self._prepare, project, tracker, chosen, origin):
            self._intake.enter(place, edit, origin)
            await anyio.lowlevel.checkpoint()
        if unlisted := len(skipped[MAX_LOGGED:]):
            reason = f"{unlisted:,} more files were moved, out of scope or over the cap"
            self._journal.write(project, level="warning", reason=reason)
        window.over_the_cap = over = len(written[room:])
        if origin.author != NOBODY and over:
            self._journal.warn(
                project,
                f"one shell command changed {len(written):,} files, which is over the cap of "
                f"{MAX_COMMAND_FILES}. {room} are reviewed and {over:,} are not; `codexd check` "
                "covers them all.",
            )
        if origin.author != NOBODY and window.start <= min(tracker.state.forgotten, window.end):
            self._journal.warn(project, _FORGOTTEN)
        await in_thread(tracker.claim, origin.author.key, window.start, window.end)

    def _unclaimed(self, project: Project, tracker: Tracker, window: Window) -> list[Observed]:
        """List the files written in a window, each from its first text in it to its last."""
        author, by_hooks = (
            window.origin.author,
            self._queue.reported_since(project.key, window.start),
        )
        reported = {last.path: last.reported for last in by_hooks}
        found: dict[str, Observed] = {}
        for seen in tracker.state.observed:
            file = seen.file
            if author == NOBODY and (seen.claimed_by or patterns.is_scratch(file.path)):
                continue
            is_free = (
                author.key not in seen.claimed_by and reported.get(file.path, 0) < seen.earliest
            )
            if is_free and seen.is_within(window.start, window.end):
                first = found.get(file.path, seen).file
                joined = file._replace(old=first.old, old_path=first.old_path)
                found[file.path] = replace(seen, file=joined)
        return list(found.values())

    def _to_follow(
        self, project: Project, unchanged: list[Difference]
    ) -> tuple[list[Difference], list[Difference]]:
        """Split the moved files into those that go through the queue, and the rest.

        A waiting change must move with its file. For a few more, the next edit then has a text to
        be compared with, whatever its host sends.
        """
        moved = [file for file in unchanged if file.moved_from]
        queued = self._queue.changes(Selection(under=project.key), _WAITING) if moved else []
        waiting = {f"{change.project}/{change.path}" for change in queued}
        followed = {file for file in moved if f"{project.key}/{file.old_path}" in waiting}
        followed.update([file for file in moved if not is_data(file.path)][:MAX_FILES_AT_ONCE])
        return sorted(followed), [file for file in unchanged if file not in followed]

    @blocking
    def _prepare(
        self,
        project: Project,
        tracker: Tracker,
        files: Sequence[tuple[Difference, str]],
        origin: Origin,
    ) -> list[tuple[Located, StoredEdit | str]]:
        """Place each file, and store its texts unless there is a reason to skip it."""
        # A file may lie in a project within this one.
        holding = cache(lambda folder: marker.holding(folder, origin.variables))

        def place_of(path: str) -> Located | None:
            own = holding(os.path.dirname(full := f"{project.key}/{path}"))
            return intake.within(own, full) if own and not own.off else None

        placed = [(f, at, at.refusal or why) for f, why in files if (at := place_of(f.path))]
        stored = self._store_texts(tracker, [file for file, _, why in placed if not why])
        edits: list[tuple[Located, StoredEdit | str]] = []
        for file, place, reason in placed:
            if file.moved_from and (old := place_of(file.old_path)):
                edits.append((old, f"moved to {file.path}"))
            edits.append((place, reason or self._edit(file, place, stored)))
        return edits

    def _store_texts(self, tracker: Tracker, files: list[Difference]) -> dict[tuple[str, str], str]:
        """Store what the files held before and after. Returns the ids, by path and blob."""
        deleted = {file.path for file in files if not file.new}
        blobs = ((file.path, blob) for file in files for blob in (file.old, file.new))
        return {
            (path, blob): self._texts.put(start_of_deleted(path, text) if path in deleted else text)
            for path, blob, text in read_blobs(tracker.store.objects.git, blobs)
        }

    def _edit(
        self, file: Difference, place: Located, stored: dict[tuple[str, str], str]
    ) -> StoredEdit | str:
        shift, empty = len(file.path) - len(place.path), self._texts.empty
        old_path = file.moved_from[shift:] if file.old_path[:shift] == file.path[:shift] else ""
        before, after = (
            stored.get((file.path, file.old), empty),
            stored.get((file.path, file.new)),
        )
        if not after and (file.new or before == empty):
            return "binary, empty, a link or over the file size limit"
        return StoredEdit(before, after or empty, old_path)


def _cap(files: list[Difference], window: Window, burst: Burst) -> tuple[int, str]:
    """Say how many of a window's files are reviewed, and why any others are not."""
    if window.origin.author == NOBODY:
        is_admitted = files and burst.admits([file.path for file in files], window.end)
        return len(files) if is_admitted else 0, OVER_THE_WATCH_CAP
    room = len(files) if len(files) <= MAX_COMMAND_FILES else MAX_FILES_AT_ONCE
    return room, f"over the cap of {MAX_COMMAND_FILES} files for one shell command"


@blocking
def _reasons(scope: Scope, found: Sequence[Observed]) -> dict[str, str]:
    """Why not to review each file that is out of scope, under its present or its old name."""
    paths = {path for seen in found for path in (seen.file.path, seen.file.old_path)} - {""}
    unstored = {seen.file.path: seen.withheld for seen in found if seen.withheld}
    return {**selection.left_out(scope, paths - unstored.keys(), "HEAD"), **unstored}
