"""Crediting the files that were written while a command ran to whoever ran it."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import anyio.lowlevel

from codexd.background import intake
from codexd.background.authors import NOBODY, Origin
from codexd.background.commands import Window
from codexd.background.intake import Intake, Located, StoredEdit
from codexd.background.journal import Journal
from codexd.background.notices import Notices
from codexd.background.queue import Queue
from codexd.offload import blocking, in_thread
from codexd.project import watcher
from codexd.project.change import DELETED_CHARACTERS
from codexd.project.marker import Project
from codexd.project.scope import Scope
from codexd.protocol.api import BREAK_SECONDS, MAX_FILES_AT_ONCE, OVER_THE_WATCH_CAP
from codexd.store.texts import Texts
from codexd.worktree.tracker import Observed, Tracker

MAX_LOGGED = 1000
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


class Claims:
    def __init__(
        self, queue: Queue, texts: Texts, intake: Intake, journal: Journal, notices: Notices
    ) -> None:
        self._queue, self._texts, self._intake = queue, texts, intake
        self._journal, self._notices = journal, notices

    async def for_command(
        self, project: Project, scope: Scope, tracker: Tracker, window: Window
    ) -> None:
        found = self._unclaimed(project, tracker, window)
        reason = f"over the cap of {MAX_FILES_AT_ONCE} files for one shell command"
        if over := await self._enter(
            project, scope, tracker, found, window.origin, MAX_FILES_AT_ONCE, reason
        ):
            notice = (
                f"one shell command changed {MAX_FILES_AT_ONCE + over:,} files. "
                f"{MAX_FILES_AT_ONCE} are reviewed, which is the cap, and {over:,} are not; "
                "`codexd check` covers them all."
            )
            self._notices.add(project.key, notice)
            self._journal.write(project, level="warning", reason=notice)

    async def for_saves(
        self, project: Project, scope: Scope, tracker: Tracker, window: Window, burst: Burst
    ) -> int:
        """What a watcher saw. Returns how many files were over the cap."""
        found = [
            seen
            for seen in self._unclaimed(project, tracker, window)
            if seen.file.after and not (seen.file.commit or watcher.is_scratch(seen.file.path))
        ]
        written = [Path(seen.file.path) for seen in found if seen.file.before != seen.file.after]
        room = len(found) if not written or burst.admits(written, window.end) else 0
        return await self._enter(
            project, scope, tracker, found, window.origin, room, OVER_THE_WATCH_CAP
        )

    def _unclaimed(self, project: Project, tracker: Tracker, window: Window) -> list[Observed]:
        """The files written in a window, each from its first text in it to its last."""
        author = window.origin.author
        reported = {
            t.path: t.reported for t in self._queue.reported_since(project.key, window.start)
        }
        found: dict[tuple[str, str], Observed] = {}
        for seen in tracker.observed:
            file, is_taken = (
                seen.file,
                seen.claimed_by if author == NOBODY else author.key in seen.claimed_by,
            )
            if is_taken or seen.latest < window.start or seen.earliest > window.end:
                continue
            if file.commit or reported.get(file.path, 0) < seen.earliest:
                first = found.get((file.path, file.commit), seen).file
                joined = file._replace(before=first.before, old_path=first.old_path)
                found[file.path, file.commit] = Observed(
                    joined, seen.earliest, seen.latest, seen.withheld
                )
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
        room: int,
        over_the_cap: str,
    ) -> int:
        """Queue what fits in `room`, and log the rest. Returns how many did not fit."""
        reasons = await in_thread(_reasons, scope, found)
        wanted = [seen for seen in found if seen.file.path not in reasons]
        # What is left of a file matters more than what is gone, and a move costs no request.
        written = sorted(
            (s for s in wanted if s.file.before != s.file.after), key=lambda s: not s.file.after
        )
        moved = [seen for seen in wanted if seen.file.before == seen.file.after]
        reasons |= {seen.file.path: over_the_cap for seen in written[room:]}
        rest = (
            moved
            + written[room:]
            + [s for s in found if reasons.get(s.file.path, over_the_cap) != over_the_cap]
        )
        chosen = written[:room] + rest[:MAX_LOGGED]
        for start in range(0, len(chosen), _PLACED_AT_ONCE):
            some = chosen[start : start + _PLACED_AT_ONCE]
            for place, outcome in await in_thread(
                self._prepare, project, tracker, some, reasons, origin
            ):
                if isinstance(outcome, str):
                    self._journal.skipped(place.project, place.path, origin.tool, outcome)
                else:
                    self._intake.enqueue(place, outcome, origin)
                await anyio.lowlevel.checkpoint()
        if unlisted := len(rest[MAX_LOGGED:]):
            reason = f"{unlisted:,} more files were moved, out of scope or over the cap"
            self._journal.write(project, level="warning", reason=reason)
        return len(written[room:])

    @blocking
    def _prepare(
        self,
        project: Project,
        tracker: Tracker,
        found: Sequence[Observed],
        reasons: dict[str, str],
        origin: Origin,
    ) -> list[_Claimed]:
        claimed = []
        for file in (seen.file for seen in found):
            # The file may lie in a project within this one.
            place = intake.locate(f"{project.key}/{file.path}", origin.variables)
            if not place or place.project.off:
                continue
            if reason := place.refusal or reasons.get(file.path):
                claimed.append(_Claimed(place, reason))
                continue
            shift = len(file.path) - len(place.path)
            old_path = file.old_path[shift:] if file.old_path[:shift] == file.path[:shift] else ""
            texts = tracker.texts([file])
            before, after = texts.get(file.before, ""), texts.get(file.after)
            if file.old_path in reasons:
                before, old_path = "", ""
            if not file.after:
                before, after = before[:DELETED_CHARACTERS], "" if before else None
            if after is None:
                claimed.append(_Claimed(place, "binary, empty, a link or over the file size limit"))
            else:
                edit = StoredEdit(
                    self._texts.put(before), self._texts.put(after), old_path, file.commit
                )
                claimed.append(_Claimed(place, edit))
        return claimed


@blocking
def _reasons(scope: Scope, found: Sequence[Observed]) -> dict[str, str]:
    """Why not to review each file that is out of scope. A private file's old text is not shown."""
    paths = {seen.file.path for seen in found}
    by_name = {path: reason for path in paths if (reason := scope.excluded(path))}
    withheld = scope.withheld({*paths, *(seen.file.old_path for seen in found)} - {"", *by_name})
    return {seen.file.path: seen.withheld for seen in found if seen.withheld} | by_name | withheld
