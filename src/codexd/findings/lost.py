"""Seeking the findings whose code has left its file, without searching the same files twice."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from codexd.findings import moves
from codexd.findings.sightings import Sightings
from codexd.findings.tables import MAX_LOST, FindingTables
from codexd.findings.tracking import TrackedFinding
from codexd.findings.twins import Twins
from codexd.offload import blocking, in_thread
from codexd.project.files import ProjectFiles
from codexd.project.marker import Checkout
from codexd.store import Store
from codexd.worktree.git import GitError

_NARROW_SEARCH = 500
_SEARCHES_REMEMBERED = 64


class LostFindings:
    def __init__(
        self, store: Store, tables: FindingTables, sightings: Sightings, twins: Twins
    ) -> None:
        self._store, self._tables, self._sightings = store, tables, sightings
        self._twins = twins
        self._searched: dict[Path, tuple[ProjectFiles, set[str]]] = {}

    def has_lost(self, checkout: Checkout) -> bool:
        return bool(self._tables.lost_ids(checkout))

    async def follow_moves(self, files: ProjectFiles) -> None:
        """Bring the checkout's findings up to date, and seek those whose code has left its file."""
        checkout = files.checkout
        await self._sightings.refresh(checkout)
        lost = self._tables.lost_ids(checkout)
        if len(lost) == MAX_LOST:
            files.cut_short.add(moves.CUT_SHORT)
        earlier, searched = self._searched.pop(files.root, (files, set()))
        if not lost:
            return
        known, fresh = (
            [id for id in lost if id in searched],
            [id for id in lost if id not in searched],
        )
        if fresh:
            await self._twins.seek_now()
        homes = (
            await in_thread(moves.new_homes, files, await self._tables.load(fresh)) if fresh else {}
        )
        if known and earlier.tree.id != files.tree.id:
            homes |= await in_thread(
                _new_homes_since, earlier, files, await self._tables.load(known)
            )
        self._searched[files.root] = files, set(lost) - homes.keys()
        if len(self._searched) > _SEARCHES_REMEMBERED:
            del self._searched[next(iter(self._searched))]
        with self._store.transaction():
            for finding in self._tables.some(list(homes)):
                self._tables.put(finding.moved_to(homes[finding.id]))
        await self._sightings.refresh(checkout, homes.values())


@blocking
def _new_homes_since(
    earlier: ProjectFiles, files: ProjectFiles, lost: Sequence[TrackedFinding]
) -> dict[str, str]:
    """Only the files that have changed since the last search need to be searched again."""
    with suppress(GitError):
        changed = [
            change.path for change in files.tree.differences_from(earlier.tree) if change.new
        ]
        if len(changed) <= _NARROW_SEARCH:
            return moves.new_homes(files, lost, changed) if changed else {}
    return moves.new_homes(files, lost)
