"""Each repository's findings, from every source, across its branches and worktrees."""

import itertools
import os
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import anyio
import msgspec.structs

from codexd.findings import branches, moves, recording
from codexd.findings.coverage import Coverage
from codexd.findings.recording import Reviewed, Update
from codexd.findings.sightings import Sightings, sight
from codexd.findings.tables import FindingTables
from codexd.findings.tracking import TrackedFinding
from codexd.offload import blocking, in_thread
from codexd.project.change import FileChange
from codexd.project.files import ProjectFiles
from codexd.project.marker import Checkout
from codexd.protocol.events import Publish
from codexd.protocol.findings import (
    SEVERITIES,
    Dismisser,
    Finding,
    FindingStatus,
    Severity,
    Source,
    rank,
    worst_first,
)
from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.text import one_line
from codexd.store import CannotWrite, Store
from codexd.worktree import source
from codexd.worktree.git import Git, GitError

_FINDINGS_AT_ONCE = 200
_NARROW_SEARCH = 500
_FIXED_ELSEWHERE = 1000
_SEARCHES_REMEMBERED = 64


@dataclass(frozen=True, kw_only=True)
class Report:
    """What a review said of some changes. Its paths are relative to the root of `files`."""

    files: ProjectFiles
    changes: Sequence[FileChange]
    source: Source
    findings: Sequence[Finding] = ()
    fixed: Collection[str] = ()
    told: Collection[str] = ()
    """The reviewer was shown the known findings with these ids."""
    covered: Sequence[FileChange] = ()
    mended_by: Mapping[str, Sequence[FileChange]] = field(default_factory=dict)
    """For findings that are called fixed, this has what changed since each was raised."""


@dataclass
class Recorded:
    """What a report came to. The `view` of each update is relative to the report's root."""

    updates: list[Update] = field(default_factory=list)

    @property
    def raised(self) -> list[Update]:
        return [u for u in self.updates if u.raised and u.view.status == "open"]

    @property
    def open(self) -> list[Finding]:
        return [update.view for update in self.updates if update.view.status == "open"]


class Ledger:
    def __init__(self, store: Store, coverage: Coverage, publish: Publish) -> None:
        self._store, self._coverage = store, coverage
        self._tables = tables = FindingTables(store)
        self._sightings = Sightings(store, tables, publish)
        self._recording: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)
        self._searched: dict[Path, tuple[ProjectFiles, set[str]]] = {}
        self.refresh = self._sightings.refresh
        self.open_counts, self.totals = tables.open_counts, tables.totals
        self.new_by_day = tables.new_by_day

    def tracked(self, id: str) -> TrackedFinding:
        if finding := self._tables.get(id.strip().lower()):
            return finding
        raise CodexdError(
            Code.NOT_FOUND, f"There is no finding {id}. `codexd findings` lists them."
        )

    async def _load(self, ids: Sequence[str]) -> list[TrackedFinding]:
        found = []
        for start in range(0, len(ids), _FINDINGS_AT_ONCE):
            if start:
                await anyio.sleep(0)  # Hooks get their turn.
            found += self._tables.some(ids[start : start + _FINDINGS_AT_ONCE])
        return found

    def listed(
        self,
        checkout: Checkout,
        status: FindingStatus,
        *,
        under: str = "",
        severities: Collection[Severity] = SEVERITIES,
        limit: int = -1,
    ) -> list[Finding]:
        """As of the last `refresh`. `under` and the findings' files are relative to the root."""
        place = f"{checkout.prefix}{under}".rstrip("/")
        seen = self._tables.sightings(checkout, status, place and f"{place}/", severities, limit)
        return sorted(
            (relative_to(checkout.root, sighting.finding) for sighting in seen), key=worst_first
        )

    async def current(self, checkout: Checkout, ids: Collection[str]) -> list[Finding]:
        """These findings as they stand in a checkout's files at this moment."""
        findings = await self._load(list(ids))
        try:
            await self.refresh(checkout, {path for finding in findings for path in finding.files})
            seen = [self._tables.sighting(finding.id, checkout) for finding in findings]
        except CannotWrite:  # A full disk must not keep findings from being told.
            seen = list(await in_thread(sight, checkout.top, findings))
        return [sighting.finding for sighting in seen if sighting]

    async def get(self, id: str, near: Checkout | None) -> Finding:
        """One finding, in the caller's checkout if that has it, else in one where it was seen."""
        finding = self.tracked(id)
        tops = [finding.project, *self._tables.checkouts_with(finding.id)]
        top = Path(next(filter(os.path.isdir, tops), finding.project))
        checkout = (
            near
            if near and near.repository == finding.repository
            else Checkout(top, top, finding.repository)
        )
        return next(iter(await self.current(checkout, [finding.id])), finding.public())

    async def all_tracked(self, ids: Sequence[str]) -> list[TrackedFinding]:
        wanted = list(dict.fromkeys(id.strip().lower() for id in ids))
        found = {finding.id: finding for finding in await self._load(wanted)}
        return [found.get(id) or self.tracked(id) for id in wanted]

    async def dismiss(self, ids: list[str], reason: str, by: Dismisser = "user") -> None:
        findings = list(map(self.tracked, ids))
        if not reason.strip():
            raise CodexdError(Code.INVALID_PARAMS, "Give a reason: later reviews are told why.")
        for finding in findings:
            finding.status, finding.reason = "dismissed", one_line(reason, 2000)
            finding.closed, finding.dismissed_by = time.time(), by
            finding.disputed |= by == "codex"
        await self._change(*findings)

    async def uphold(self, id: str, reason: str) -> None:
        """Codex's ruling outweighs an agent's dismissal, but not the user's."""
        finding = self.tracked(id)
        finding.upheld, finding.disputed = reason, True
        if finding.dismissed_by == "agent":
            finding.status, finding.reason, finding.closed = "open", None, None
            finding.dismissed_by = None
        await self._change(finding)

    async def restore(self, ids: list[str]) -> None:
        findings = list(map(self.tracked, ids))
        for finding in findings:
            if finding.status != "dismissed":
                status = (await self.get(finding.id, None)).status
                raise CodexdError(
                    Code.CONFLICT, f"Finding {finding.id} is {status}, not dismissed."
                )
            finding.status, finding.reason, finding.closed = "open", None, None
            finding.dismissed_by = None
        await self._change(*findings)

    async def _change(self, *findings: TrackedFinding) -> None:
        """They are of one repository."""
        with self._store.transaction():
            for finding in findings:
                self._tables.put(finding)
        tops = {top for finding in findings for top in self._tables.checkouts_with(finding.id)}
        paths = {path for finding in findings for path in finding.files}
        for top in map(Path, filter(os.path.isdir, tops)):
            await self.refresh(Checkout(top, top, findings[0].repository), paths)

    def has_lost(self, checkout: Checkout) -> bool:
        return bool(self._tables.lost_ids(checkout))

    async def follow_moves(self, files: ProjectFiles) -> None:
        """Bring the checkout's findings up to date, and seek those whose code has left its file."""
        checkout = files.checkout
        await self.refresh(checkout)
        lost = self._tables.lost_ids(checkout)
        earlier, searched = self._searched.pop(files.root, (files, set()))
        if not lost:
            return
        known, fresh = (
            [id for id in lost if id in searched],
            [id for id in lost if id not in searched],
        )
        homes = await in_thread(moves.new_homes, files, await self._load(fresh)) if fresh else {}
        if known and earlier.tree.id != files.tree.id:
            homes |= await in_thread(_new_homes_since, earlier, files, await self._load(known))
        self._searched[files.root] = files, set(lost) - homes.keys()
        if len(self._searched) > _SEARCHES_REMEMBERED:
            del self._searched[next(iter(self._searched))]
        with self._store.transaction():
            for finding in self._tables.some(list(homes)):
                self._tables.put(finding.moved_to(homes[finding.id]))
        await self.refresh(checkout, homes.values())

    async def to_tell(self, files: ProjectFiles, changes: Sequence[FileChange]) -> list[Finding]:
        """The known findings that a review of these changes must take into account."""
        ids = self._depending_on(files.checkout, changes, ())
        others = await self._load(list({*self._tables.ids_with(files.checkout, "open")} - ids))
        known = await self._load(list(ids))
        known += await in_thread(_may_be_mended, files, changes, others) if others else []
        if not known:
            return []
        reviewed = await in_thread(_reviewed, files, changes, known, ())
        told = await in_thread(recording.to_tell, known, reviewed)
        return [_from_top(files.checkout, finding) for finding in told]

    async def brought_in(
        self,
        files: ProjectFiles,
        base: ProjectFiles,
        changed: Collection[str],
        renamed: Mapping[str, str],
        reviewed_as: Collection[tuple[str, str]],
    ) -> list[Finding]:
        """The findings that are open in `files` and not in `base`, which differs in `changed`.

        Those that would be, had an agent not dismissed them, are among them.
        `reviewed_as` pairs files with names under which they were reviewed, as `renamed` does with
        their names in the base. What is not checked out has had no search for moved code.
        """
        checkout, prefix = files.checkout, files.checkout.prefix
        moved = [(prefix + new, prefix + old) for new, old in (*renamed.items(), *reviewed_as)]
        paths = {*(prefix + path for path in changed), *(old for _, old in moved)}
        known = await self._load(self._tables.ids_in(checkout.repository, paths))
        names: defaultdict[str, list[str]] = defaultdict(list)
        for new, old in moved:
            names[old].append(new)
        for finding in known:
            finding.paths += [new for old in finding.paths for new in names[old]]
        found = await in_thread(branches.brought_in, known, files, base, renamed) if known else []
        return [_from_top(checkout, finding) for finding in found]

    async def open_elsewhere(self, checkout: Checkout, git: Git) -> dict[str, list[str]]:
        """Which of the findings that are not open here are open on each other local branch."""
        absent = self._tables.ids_with(checkout, "absent")
        fixed = [f.id for f in self.listed(checkout, "fixed", limit=_FIXED_ELSEWHERE)]
        findings = await self._load(absent + fixed)
        return (
            await in_thread(branches.open_elsewhere, git.at(checkout.top), findings)
            if findings
            else {}
        )

    async def is_undone_by(self, change: FileChange, told: Sequence[Finding]) -> bool:
        """Whether a change only takes a file back to how it was before one of these came in."""
        origins = {f.origin for f in await self._load([f.id for f in told if f.stale])}
        return (
            bool(change.after and origins)
            and await in_thread(source.digest, change.after) in origins
        )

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
        return await self._load(list({*ids, *report.told}))

    async def preview(self, report: Report) -> Recorded:
        """What `record` would make of a review. Nothing is stored, so a new finding has no id."""
        files = report.files
        known = await self._touched_by(report)
        updates = await in_thread(_updates, report, known)
        return Recorded([u._replace(view=_from_top(files.checkout, u.view)) for u in updates])

    async def record(
        self, report: Report, also: Callable[[Recorded], None] = lambda _: None
    ) -> Recorded:
        """Enter a review. `also` runs in the same transaction, so that all of it holds or none."""
        checkout = report.files.checkout
        async with self._recording[checkout.repository]:
            known = await self._touched_by(report)
            updates = await in_thread(_updates, report, known) if known or report.findings else []
            with self._store.transaction():
                recorded = Recorded([self._enter(update, report) for update in updates])
                self._coverage.add(checkout, report.covered)
                also(recorded)
        with suppress(*CannotWrite):  # The next reader checks them.
            await self.refresh(checkout, {path for u in updates for path in u.finding.files})
        return recorded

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
            finding.disputed = now.disputed
        if update.raised:
            finding.commit, finding.tree = report.files.head, report.files.tree.id
        self._tables.put(finding)
        self._tables.note_status(finding.id, view.status, view.closed)
        return update._replace(view=_from_top(checkout, view))


def relative_to(root: Path, finding: Finding) -> Finding:
    """The same finding, with its file given from another root."""
    if finding.project == str(root):
        return finding
    file = os.path.relpath(f"{finding.project}/{finding.file}", root)
    return msgspec.structs.replace(finding, project=str(root), file=file)


def _from_top(checkout: Checkout, finding: Finding) -> Finding:
    return relative_to(checkout.root, msgspec.structs.replace(finding, project=str(checkout.top)))


def _in_checkout(prefix: str, changes: Sequence[FileChange]) -> list[FileChange]:
    return [
        replace(c, path=prefix + c.path, old_path=c.old_path and prefix + c.old_path)
        for c in changes
    ]


@blocking
def _may_be_mended(
    files: ProjectFiles, changes: Sequence[FileChange], findings: Sequence[TrackedFinding]
) -> list[TrackedFinding]:
    """The worst of those in other files that the changes bear on.

    Only these files are then read.
    """
    prefix = files.checkout.prefix
    modules = {recording.module_of(change.path) for change in changes}
    paths = sorted({f.file[len(prefix) :] for f in findings if f.file.startswith(prefix)})
    naming = (
        files.tree.grep("-l", "-w", "-F", *(f"-e{name}" for name in modules), paths=paths)
        if paths and modules
        else ()
    )
    around = Reviewed(
        _in_checkout(prefix, changes), {prefix + path: " ".join(modules) for path in naming}
    )
    ranked = sorted(findings, key=lambda finding: (rank(finding.severity), -finding.created))
    related = (f for f in ranked if any(recording.bears_on(c, f, around) for c in around.changes))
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
        _in_checkout(prefix, changes), {prefix + path: text for path, text in texts.items()}
    )


@blocking
def _updates(report: Report, known: Sequence[TrackedFinding]) -> list[Update]:
    files, prefix = report.files, report.files.checkout.prefix
    reviewed = _reviewed(files, report.changes, known, {f.file for f in report.findings})
    reported = [msgspec.structs.replace(f, file=prefix + f.file) for f in report.findings]
    mended_by = {id: _in_checkout(prefix, since) for id, since in report.mended_by.items()}
    updates = recording.apply(
        known, reviewed, reported, set(report.fixed), set(report.told), mended_by
    )
    if new := [update.finding for update in updates if not update.finding.id]:
        with suppress(GitError):
            for finding, twins in zip(new, moves.twins(files, new), strict=True):
                finding.twins = twins
    return updates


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
