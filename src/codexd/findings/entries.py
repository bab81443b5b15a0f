"""Telling a review of the known findings, and entering its answer. `recording` has the rules."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

import anyio
import msgspec.structs

from codexd.findings import recording
from codexd.findings.coverage import Coverage
from codexd.findings.recording import Reviewed, Update
from codexd.findings.relations import Edits
from codexd.findings.report import Recorded, Report
from codexd.findings.roots import from_top, in_checkout
from codexd.findings.sightings import Sightings
from codexd.findings.tables import FindingTables
from codexd.findings.tracking import TrackedFinding
from codexd.findings.twins import Twins
from codexd.offload import blocking, in_thread
from codexd.project.change import FileChange
from codexd.project.files import ProjectFiles
from codexd.project.marker import Checkout
from codexd.protocol.findings import Finding, rank
from codexd.store import CannotWrite, Store
from codexd.worktree import source


class Entries:
    def __init__(
        self,
        store: Store,
        tables: FindingTables,
        sightings: Sightings,
        coverage: Coverage,
        twins: Twins,
    ) -> None:
        self._store, self._tables, self._sightings = store, tables, sightings
        self._coverage, self._twins = coverage, twins
        self._recording: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)

    async def to_tell(self, files: ProjectFiles, changes: Sequence[FileChange]) -> list[Finding]:
        """The known findings that a review of these changes must take into account."""
        ids = self._depending_on(files.checkout, changes, ())
        others = await self._tables.load(
            list({*self._tables.ids_with(files.checkout, "open")} - ids)
        )
        known = await self._tables.load(list(ids))
        known += await in_thread(_may_be_mended, files, changes, others) if others else []
        if not known:
            return []
        reviewed = await in_thread(_reviewed, files, changes, known, ())
        told = await in_thread(recording.to_tell, known, reviewed)
        return [from_top(files.checkout, finding) for finding in told]

    async def is_undone_by(self, change: FileChange, told: Sequence[Finding]) -> bool:
        """Whether a change only takes a file back to how it was before one of these came in."""
        origins = {f.origin for f in await self._tables.load([f.id for f in told if f.stale])}
        return (
            bool(change.after and origins)
            and await in_thread(source.digest, change.after) in origins
        )

    async def preview(self, report: Report) -> Recorded:
        """What `record` would make of a review. Nothing is stored, so a new finding has no id."""
        files = report.files
        known = await self._touched_by(report)
        updates = await in_thread(_updates, report, known)
        return Recorded([u._replace(view=from_top(files.checkout, u.view)) for u in updates])

    async def record(
        self, report: Report, also: Callable[[Recorded], None] = lambda _: None
    ) -> Recorded:
        """Enter a review. `also` runs in the same transaction, so that all of it holds or none."""
        checkout = report.files.checkout
        async with self._recording[checkout.repository]:
            known = await self._touched_by(report)
            updates = await in_thread(_updates, report, known) if known or report.findings else []
            new = [update.finding for update in updates if not update.finding.id]
            with self._store.transaction():
                recorded = Recorded([self._enter(update, report) for update in updates])
                self._coverage.add(checkout, report.covered)
                also(recorded)
            self._twins.seek_soon(report.files, [finding.id for finding in new])
        with suppress(*CannotWrite):  # The next reader checks them.
            await self._sightings.refresh(
                checkout, {path for u in updates for path in u.finding.files}
            )
        return recorded

    def _depending_on(
        self, checkout: Checkout, changes: Sequence[FileChange], more: Collection[str]
    ) -> set[str]:
        paths = {*more, *(path for change in changes for path in (change.path, change.old_path))}
        return {
            *self._tables.ids_in(checkout.repository, (checkout.prefix + p for p in paths if p))
        }

    async def _touched_by(self, report: Report) -> list[TrackedFinding]:
        named = {finding.file for finding in report.findings}
        ids = self._depending_on(report.files.checkout, report.changes, named)
        mentioned = {*report.fixed, *(finding.id for finding in report.findings)}
        return await self._tables.load(list(ids | mentioned.intersection(report.told)))

    def _enter(self, update: Update, report: Report) -> Update:
        finding, view, checkout = update.finding, update.view, report.files.checkout
        if not finding.id:
            finding.id, finding.source = view.id, view.source = self._tables.new_id(), report.source
            finding.repository, finding.project = checkout.repository, str(checkout.top)
        elif (now := self._tables.get(finding.id)) and now.status != finding.status:
            # It was dismissed or restored while the review was being entered.
            finding.status, finding.reason, finding.closed = now.status, now.reason, now.closed
            view.status = now.status
        if now := self._tables.get(finding.id):
            finding.dismissed_by, finding.upheld = now.dismissed_by, now.upheld
            finding.disputed, finding.twins = now.disputed, now.twins
        if update.raised:
            finding.commit, finding.tree = report.files.head, report.files.tree.id
        self._tables.put(finding)
        self._tables.note_status(finding.id, view.status, view.closed)
        return update._replace(view=from_top(checkout, view))


@blocking
def _may_be_mended(
    files: ProjectFiles, changes: Sequence[FileChange], findings: Sequence[TrackedFinding]
) -> list[TrackedFinding]:
    """The worst of those in other files that the changes bear on.

    Only these files are then read.
    """
    prefix = files.checkout.prefix
    edits = Edits(in_checkout(prefix, changes))
    paths = sorted({f.file[len(prefix) :] for f in findings if f.file.startswith(prefix)})
    found = files.tree.grep_words(edits.modules, "-l", paths=paths) if paths and changes else ()
    naming = {prefix + path for path in found}
    ranked = sorted(findings, key=lambda finding: (rank(finding.severity), -finding.created))
    related = (f for f in ranked if f.file in naming or edits.bear_on(f, ""))
    return list(itertools.islice(related, recording.MAX_TOLD_OF_OTHER_FILES))


@blocking
def _reviewed(
    files: ProjectFiles,
    changes: Sequence[FileChange],
    known: Sequence[TrackedFinding],
    more: Collection[str],
) -> Reviewed:
    prefix = files.checkout.prefix
    wanted = {path[len(prefix) :] for f in known for path in f.files if path.startswith(prefix)}
    texts = files.texts({*wanted, *more} - {change.path for change in changes})
    return Reviewed(
        in_checkout(prefix, changes), {prefix + path: text for path, text in texts.items()}
    )


@blocking
def _updates(report: Report, known: Sequence[TrackedFinding]) -> list[Update]:
    files, prefix = report.files, report.files.checkout.prefix
    reviewed = _reviewed(files, report.changes, known, {f.file for f in report.findings})
    reported = [msgspec.structs.replace(f, file=prefix + f.file) for f in report.findings]
    mended_by = {id: in_checkout(prefix, since) for id, since in report.mended_by.items()}
    return recording.apply(
        known, reviewed, reported, set(report.fixed), set(report.told), mended_by
    )
