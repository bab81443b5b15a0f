"""Telling a review of the known findings, and entering its answer. `recording` has the rules."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import anyio
from msgspec.structs import replace

from codexd.changes import coverage, traits
from codexd.changes.change import FileChange
from codexd.changes.coverage import Coverage
from codexd.findings import recording, reviewed
from codexd.findings.dismissals import Dismissals
from codexd.findings.homes import Homes
from codexd.findings.recording import Said, Update
from codexd.findings.relations import Edits
from codexd.findings.report import Report
from codexd.findings.reviewed import Reviewed
from codexd.findings.roots import from_top, in_checkout
from codexd.findings.sightings import Sightings
from codexd.findings.tables import FindingTables
from codexd.findings.tracking import TrackedFinding
from codexd.offload import blocking, in_thread
from codexd.project.marker import Checkout
from codexd.protocol.findings import Finding, rank
from codexd.scope.files import ProjectFiles
from codexd.store import CannotWrite, Store

_MAX_NOTED = 20
_SET_BY_PEOPLE = ("status", "reason", "closed", "dismissed_by", "upheld", "disputed", "shared")


@dataclass
class Entries:
    _store: Store
    _tables: FindingTables
    _sightings: Sightings
    _dismissals: Dismissals
    _homes: Homes
    _coverage: Coverage
    _recording: dict[str, anyio.Lock] = field(default_factory=lambda: defaultdict(anyio.Lock))

    async def to_tell(self, files: ProjectFiles, changes: Sequence[FileChange]) -> list[Finding]:
        """The known findings that a review of these changes must take into account."""
        checkout, tables = files.checkout, self._tables
        await self._dismissals.load_shared(files, [change.path for change in changes])
        ids = self._depending_on(checkout, changes)
        others = {*tables.ids_with(checkout, "open"), *tables.ids_with(checkout, "dismissed")} - ids
        known = await tables.load(ids)
        if others:
            known += await in_thread(_related, files, changes, await tables.load(others))
        return await in_thread(_to_tell, files, changes, known) if known else []

    async def traits_of(self, files: ProjectFiles, known: Sequence[Finding]) -> str:
        """Say how the traits that findings depend on stand now, since no line shows that."""
        tracked, prefix = await self._tables.load(f.id for f in known), files.checkout.prefix
        paths = {p[len(prefix) :] for f in tracked for p in f.files if p.startswith(prefix)}
        return await in_thread(traits.describe, files, paths) if paths else ""

    async def preview(self, report: Report) -> list[Update]:
        """What `record` would make of a review. Nothing is stored, so a new finding has no id."""
        updates = await in_thread(_updates, report, await self._touched_by(report))
        return [u._replace(view=from_top(report.files.checkout, u.view)) for u in updates]

    async def record(
        self, report: Report, also: Callable[[list[Update]], None] = lambda _: None
    ) -> list[Update]:
        """Enter a review, and run `also` in the same transaction. Views start at its root."""
        checkout = report.files.checkout
        async with self._recording[checkout.repository]:
            known = {finding.id: finding for finding in await self._touched_by(report)}
            is_needed = known or report.findings
            updates = await in_thread(_updates, report, list(known.values())) if is_needed else []
            with self._store.transaction():
                recorded = [self._enter(u, known.get(u.finding.id), report) for u in updates]
                self._coverage.add(checkout, report.covered, report.files.head)
                also(recorded)
            self._homes.note(checkout.repository, [report.files.head])
        with suppress(*CannotWrite):  # The next reader checks them.
            paths = {path for update in updates for path in update.finding.files}
            await self._sightings.refresh(checkout, paths)
        return recorded

    def _depending_on(
        self, checkout: Checkout, changes: Sequence[FileChange], *more: str
    ) -> set[str]:
        paths = {*more, *(path for change in changes for path in (change.path, change.old_path))}
        return self._tables.ids_in(checkout.repository, (checkout.prefix + p for p in paths if p))

    async def _touched_by(self, report: Report) -> list[TrackedFinding]:
        named = (finding.file for finding in report.findings)
        ids = self._depending_on(report.files.checkout, report.changes, *named)
        mentioned = {*report.fixed, *(finding.id for finding in report.findings)}
        told = mentioned.intersection(report.told) if report.changes else report.told
        return await self._tables.load(ids.union(told))

    def _enter(self, update: Update, earlier: TrackedFinding | None, report: Report) -> Update:
        finding, view, checkout = update.finding, update.view, report.files.checkout
        if not earlier:
            finding.id, finding.source = view.id, view.source = self._tables.new_id(), report.source
            finding.repository, finding.project = checkout.repository, str(checkout.top)
        elif now := self._tables.get(finding.id):
            # It may have been dismissed, restored or released while the review was being entered.
            for name in (*_SET_BY_PEOPLE, "unfinished"):
                if (value := getattr(now, name)) != getattr(earlier, name):
                    setattr(finding, name, value)
            view.status = now.status if now.status != earlier.status else view.status
        if update.raised:
            finding.commit, finding.tree = report.files.head, report.files.tree.id
        self._tables.put(finding)
        self._tables.note_status(finding.id, view.status, view.closed)
        return update._replace(view=from_top(checkout, view))


@blocking
def _related(
    files: ProjectFiles, changes: Sequence[FileChange], findings: Sequence[TrackedFinding]
) -> list[TrackedFinding]:
    """Pick the findings in other files that the changes bear on, before any file is read."""
    prefix = files.checkout.prefix
    edits = Edits(in_checkout(prefix, changes))
    paths = sorted({f.file[len(prefix) :] for f in findings if f.file.startswith(prefix)})
    found = files.tree.grep_words(edits.modules, "-l", paths=paths) if paths and changes else ()
    naming = {prefix + path for path in found}
    ranked = sorted(findings, key=lambda f: (f.status != "open", rank(f.severity), -f.created))
    related = (f for f in ranked if not f.unfinished and (f.file in naming or edits.bear_on(f, "")))
    unfinished = [finding for finding in findings if finding.unfinished]
    return unfinished + list(itertools.islice(related, reviewed.MAX_TOLD_OF_OTHER_FILES))


@blocking
def _to_tell(
    files: ProjectFiles, changes: Sequence[FileChange], known: Sequence[TrackedFinding]
) -> list[Finding]:
    told = reviewed.to_tell(known, _reviewed(files, changes, known, ()))
    views = [from_top(files.checkout, finding) for finding in told]
    # A finding quotes its file, which may have been made private since.
    visible = {*files.visible(view.file for view in views if not view.file.startswith("../"))}
    return [view for view in views if view.file in visible]


@blocking
def _reviewed(
    files: ProjectFiles,
    changes: Sequence[FileChange],
    known: Sequence[TrackedFinding],
    more: Collection[str],
) -> Reviewed:
    prefix = files.checkout.prefix
    wanted = {path[len(prefix) :] for f in known for path in f.files if path.startswith(prefix)}
    wanted.update(more)
    noted = [change for change in changes if change.notes]
    noted.sort(key=lambda change: change.path not in wanted)
    changes = [c for c in changes if c.has_text] + traits.changed_by(files, noted[:_MAX_NOTED])
    texts = traits.with_texts(files, wanted - {change.path for change in changes})
    others = {prefix + path: text for path, text in texts.items()}
    return Reviewed(in_checkout(prefix, changes), others, files.branch)


@blocking
def _updates(report: Report, known: Sequence[TrackedFinding]) -> list[Update]:
    files, prefix = report.files, report.files.checkout.prefix
    edits = {
        prefix + c.path: [edit.key for edit in coverage.edits_of(c, prefix)] for c in report.changes
    }
    said = Said(
        findings=[replace(finding, file=prefix + finding.file) for finding in report.findings],
        fixed=set(report.fixed),
        told=set(report.told),
        rests_on=edits or report.rests_on,
        fixed_by={id: in_checkout(prefix, since) for id, since in report.fixed_by.items()},
    )
    named = {finding.file for finding in report.findings}
    return recording.apply(known, _reviewed(files, report.changes, known, named), said)
