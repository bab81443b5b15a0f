"""Crediting the files that were written while a command ran to whoever ran it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import anyio.lowlevel
from msgspec.structs import replace

from codexd.background import intake
from codexd.background.authors import NOBODY, Origin
from codexd.background.commands import Window
from codexd.background.intake import Intake, Located, StoredEdit
from codexd.background.journal import Journal
from codexd.background.notices import Notices
from codexd.background.queue import Queue, QueueState, Selection
from codexd.changes import selection
from codexd.changes.change import is_data, start_of_deleted
from codexd.offload import blocking, in_thread
from codexd.project.marker import Project
from codexd.protocol.api import BREAK_SECONDS, MAX_FILES_AT_ONCE, OVER_THE_WATCH_CAP
from codexd.scope.scope import Scope
from codexd.store.texts import Texts
from codexd.watch import watcher
from codexd.worktree.tracker import Observed, Tracker
from codexd.worktree.writing import Written

MAX_COMMAND_FILES = 200
"""A command that changes more is a formatter or a generator, and only a few files are reviewed."""
MAX_LOGGED = 2500
_WAITING: tuple[QueueState, ...] = ("settling", "waiting", "failed")
_FORGOTTEN = (
    "a command ran for so long, or beside so many changes, that some of its edits may not be "
    "reviewed; `codexd check` covers them all."
)
_PLACED_AT_ONCE = 100


class Burst:
    """Files saved with no break between them. Too many are a tool's work, such as a formatter's."""

    def __init__(self) -> None:
        self._paths: set[Path] = set()
        self._last = 0.0

    def admits(self, paths: Collection[Path], now: float) -> bool:
        if now - self._last > BREAK_SECONDS:
            self._paths.clear()
        # Saving the same file again does not prolong a burst, so it cannot be shut out for good.
        if not self._paths.issuperset(paths):
            self._paths.update(paths)
            self._last = now
        return len(self._paths) <= MAX_FILES_AT_ONCE


class _Claimed(NamedTuple):
    """`outcome` is the edit to queue, or the reason why the file is skipped."""

    place: Located
    outcome: StoredEdit | str


@dataclass
class Claims:
    _queue: Queue
    _texts: Texts
    _intake: Intake
    _journal: Journal
    _notices: Notices

    async def for_command(
        self, project: Project, scope: Scope, tracker: Tracker, window: Window
    ) -> None:
        found = self._unclaimed(project, tracker, window)
        reason = f"over the cap of {MAX_COMMAND_FILES} files for one shell command"

        def room_for(files: list[Written]) -> int:
            return len(files) if len(files) <= MAX_COMMAND_FILES else MAX_FILES_AT_ONCE

        over = await self._enter(project, scope, tracker, found, window.origin, room_for, reason)
        if over:
            self._warn(
                project,
                f"one shell command changed {MAX_FILES_AT_ONCE + over:,} files, which is over the "
                f"cap of {MAX_COMMAND_FILES}. {MAX_FILES_AT_ONCE} are reviewed and {over:,} are "
                "not; `codexd check` covers them all.",
            )
        if window.start <= min(tracker.forgotten, window.end):
            self._warn(project, _FORGOTTEN)

    def _warn(self, project: Project, notice: str) -> None:
        self._notices.add(project.key, notice)
        self._journal.write(project, level="warning", reason=notice)

    async def for_saves(
        self, project: Project, scope: Scope, tracker: Tracker, window: Window, burst: Burst
    ) -> int:
        """Queue what a watcher saw. Returns how many files were over the cap."""
        found = [
            seen
            for seen in self._unclaimed(project, tracker, window)
            if not watcher.is_scratch(seen.file.path)
        ]

        def room_for(files: list[Written]) -> int:
            paths = [Path(file.path) for file in files]
            return len(files) if files and burst.admits(paths, window.end) else 0

        return await self._enter(
            project, scope, tracker, found, window.origin, room_for, OVER_THE_WATCH_CAP
        )

    def _unclaimed(self, project: Project, tracker: Tracker, window: Window) -> list[Observed]:
        """The files written in a window, each from its first text in it to its last."""
        author = window.origin.author
        reported = {
            t.path: t.reported for t in self._queue.reported_since(project.key, window.start)
        }
        found: dict[str, Observed] = {}
        for seen in tracker.observed:
            file, is_taken = (
                seen.file,
                seen.claimed_by if author == NOBODY else author.key in seen.claimed_by,
            )
            if is_taken or seen.latest < window.start or seen.earliest > window.end:
                continue
            if reported.get(file.path, 0) < seen.earliest:
                first = found.get(file.path, seen).file
                joined = replace(file, before=first.before, old_path=first.old_path)
                found[file.path] = Observed(joined, seen.earliest, seen.latest, seen.withheld)
        return list(found.values())

    def mark(self, tracker: Tracker, window: Window) -> bool:
        """Note that a window has had its files. Returns whether it had any."""
        key = window.origin.author.key
        inside = [
            s
            for s in tracker.observed
            if s.latest >= window.start and s.earliest <= window.end and key not in s.claimed_by
        ]
        for seen in inside:
            seen.claimed_by.append(key)
        return bool(inside)

    async def _enter(
        self,
        project: Project,
        scope: Scope,
        tracker: Tracker,
        found: Sequence[Observed],
        origin: Origin,
        room_for: Callable[[list[Written]], int],
        over_the_cap: str,
    ) -> int:
        """Queue the files that there is room for, and log the rest. Returns how many had none."""
        reasons = await in_thread(_reasons, scope, found)
        # What comes from out of scope has never been reviewed, and its old text is not shown.
        wanted = [
            replace(file, before="", old_path="") if file.old_path in reasons else file
            for file in (seen.file for seen in found)
            if file.path not in reasons
        ]
        # What is left of a file matters more than what is gone.
        written = sorted((f for f in wanted if f.before != f.after), key=lambda f: not f.after)
        room = room_for(written)
        followed, same = self._to_follow(project, [f for f in wanted if f.before == f.after])
        queued = [(file, "") for file in written[:room] + followed]
        skipped = [(file, over_the_cap) for file in written[room:]]
        skipped += [(s.file, reasons[s.file.path]) for s in found if s.file.path in reasons]
        skipped += [(file, "unchanged") for file in same]
        chosen = queued + skipped[:MAX_LOGGED]
        for start in range(0, len(chosen), _PLACED_AT_ONCE):
            some = chosen[start : start + _PLACED_AT_ONCE]
            for place, outcome in await in_thread(self._prepare, project, tracker, some, origin):
                if isinstance(outcome, str):
                    self._journal.skipped(place.project, place.path, origin.tool, outcome)
                else:
                    self._intake.enqueue(place, outcome, origin)
                await anyio.lowlevel.checkpoint()
        if unlisted := len(skipped[MAX_LOGGED:]):
            reason = f"{unlisted:,} more files were moved, out of scope or over the cap"
            self._journal.write(project, level="warning", reason=reason)
        return len(written[room:])

    def _to_follow(
        self, project: Project, unchanged: list[Written]
    ) -> tuple[list[Written], list[Written]]:
        """Split the moved files into those that go through the queue, and the rest.

        A waiting change must move with its file. For a few more, the next edit then has a text to
        be compared with, whatever its host sends.
        """
        moved = [file for file in unchanged if file.old_path]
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
        files: Sequence[tuple[Written, str]],
        origin: Origin,
    ) -> list[_Claimed]:
        """Store each file's texts, unless it comes with a reason to skip it."""
        claimed = []
        for file, reason in files:
            # The file may lie in a project within this one.
            place = intake.place_of(f"{project.key}/{file.path}", origin.variables)
            if not place or place.project.off:
                continue
            if file.old_path and (
                old := intake.place_of(f"{project.key}/{file.old_path}", origin.variables)
            ):
                claimed += [_Claimed(old, f"moved to {file.path}")] * (not old.project.off)
            outcome = place.refusal or reason or self._edit(tracker, file, place)
            claimed.append(_Claimed(place, outcome))
        return claimed

    def _edit(self, tracker: Tracker, file: Written, place: Located) -> StoredEdit | str:
        shift = len(file.path) - len(place.path)
        old_path = file.old_path[shift:] if file.old_path[:shift] == file.path[:shift] else ""
        texts = tracker.texts([file])
        before, after = texts.get(file.before, ""), texts.get(file.after)
        if not file.after:
            before, after = start_of_deleted(file.path, before), "" if before else None
        if after is None:
            return "binary, empty, a link or over the file size limit"
        return StoredEdit(self._texts.put(before), self._texts.put(after), old_path)


@blocking
def _reasons(scope: Scope, found: Sequence[Observed]) -> dict[str, str]:
    """Why not to review each file that is out of scope, under its present or its old name."""
    paths = {path for seen in found for path in (seen.file.path, seen.file.old_path)} - {""}
    unstored = {seen.file.path: seen.withheld for seen in found if seen.withheld}
    return {**selection.left_out(scope, paths - unstored.keys(), "HEAD"), **unstored}
