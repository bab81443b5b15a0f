"""Keeping each checkout's view of the findings true to its files."""

import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from codexd.changes import traits
from codexd.findings import tracking
from codexd.findings.homes import Homes
from codexd.findings.tables import FindingTables, Sighting
from codexd.findings.tracking import TrackedFinding
from codexd.offload import blocking, in_thread
from codexd.project import marker
from codexd.project.marker import Checkout
from codexd.protocol.events import FindingChanged, Publish
from codexd.protocol.findings import Finding, FindingStatus
from codexd.scope.files import mask
from codexd.scope.scope import Scope
from codexd.store import CannotWrite, Store
from codexd.worktree import source, stamps

_FINDINGS_AT_ONCE = 100


@dataclass
class Sightings:
    _store: Store
    _tables: FindingTables
    _homes: Homes
    _publish: Publish

    async def refresh(self, checkout: Checkout, paths: Iterable[str] | None = None) -> None:
        """Check findings against those of these files that have changed since the last time."""
        tables = self._tables
        await self._homes.adopt(checkout)
        wanted = tables.paths(checkout.repository) if paths is None else list(paths)
        if not wanted:
            return
        now, checked = await in_thread(_stamps, checkout.top, wanted), tables.checked(checkout)
        changed = {
            path: stamp for path, stamp in now.items() if not stamp or checked.get(path) != stamp
        }
        if not changed:
            return
        ids, puts = list(tables.ids_in(checkout.repository, changed)), tables.puts
        for start in range(0, len(ids), _FINDINGS_AT_ONCE):
            findings = tables.some(ids[start : start + _FINDINGS_AT_ONCE])
            seen = await in_thread(_sight, checkout.top, findings)
            current = {f.id: f for f in tables.some([finding.id for finding in findings])}
            with self._store.transaction():
                for finding, sighting in zip(findings, seen, strict=True):
                    if finding == current.get(finding.id):  # Else its changer checks it.
                        self._save(checkout, sighting, finding.project == str(checkout.top))
        tables.note_checked(
            checkout, changed if tables.puts == puts else dict.fromkeys(changed, "")
        )

    async def refresh_everywhere(self, findings: Sequence[TrackedFinding]) -> None:
        """Check findings that have just been changed, in each checkout that has seen them."""
        paths = {path for finding in findings for path in finding.files}
        seen = {(top, f.repository) for f in findings for top in self._tables.checkouts_with(f.id)}
        for top, repository in seen:
            if os.path.isdir(top):
                await self.refresh(Checkout(Path(top), Path(top), repository), paths)

    def statuses(self, checkout: Checkout, ids: Iterable[str]) -> dict[str, FindingStatus]:
        """Give the findings' statuses as of the last refresh."""
        seen = (self._tables.sighting(id, checkout) for id in ids)
        return {sighting.finding_id: sighting.status for sighting in seen if sighting}

    async def current(self, checkout: Checkout, ids: Collection[str]) -> list[Finding]:
        """Show these findings as they stand in a checkout's files at this moment."""
        findings = await self._tables.load(ids)
        try:
            await self.refresh(checkout, {path for finding in findings for path in finding.files})
            seen = [self._tables.sighting(finding.id, checkout) for finding in findings]
        except CannotWrite:  # A full disk must not keep findings from being told.
            seen = list(await in_thread(_sight, checkout.top, findings))
        return [sighting.finding for sighting in seen if sighting]

    async def get(self, id: str, near: Checkout | None) -> Finding:
        """Show a finding in the caller's checkout if that has it, else in one that has seen it."""
        if near:
            await self._homes.adopt(near)
        finding = self._tables.tracked(id)
        found = await self.current(self.checkout_for(finding, near), [finding.id])
        return next(iter(found), finding.public())

    def checkout_for(self, finding: TrackedFinding, near: Checkout | None) -> Checkout:
        if near and near.repository == finding.repository:
            return near
        tops = [finding.project, *self._tables.checkouts_with(finding.id)]
        top = Path(next(filter(os.path.isdir, tops), finding.project))
        return Checkout(top, top, finding.repository)

    def _save(self, checkout: Checkout, sighting: Sighting, was_raised_here: bool) -> None:
        earlier = self._tables.sighting(sighting.finding_id, checkout)
        sighting = _following(earlier, sighting)
        finding = sighting.finding
        if earlier == sighting:
            return
        self._tables.put_sighting(sighting)
        # A new worktree lacks most findings, which is no news to anyone.
        if earlier or was_raised_here or finding.status == "open":
            self._tables.note_status(finding.id, finding.status, finding.closed)
            self._publish(FindingChanged(finding, project=finding.project))


def _following(earlier: Sighting | None, now: Sighting) -> Sighting:
    """Correct a presumed fix by what this checkout saw before.

    A fix outlives later edits to its lines, but cannot vouch for another change to the fault. The
    files look alike in both cases, so it goes by whether the finding was fixed here before.
    """
    if now.presumed and earlier and earlier.status != "fixed" and earlier.last_fix == now.last_fix:
        view = replace(now.finding, status="absent", reason=None, closed=None)
        return replace(now, status="absent", finding=view)
    return now


@blocking
def _stamps(top: Path, paths: Sequence[str]) -> dict[str, str]:
    """Stamp each file. One that could change again without its stamp moving gets an empty one."""
    found = {}
    for path in paths:
        stamp = stamps.of(file := f"{top}/{path.removesuffix(traits.SUFFIX)}")
        # A submodule can move to another commit and leave its own folder as it was.
        is_sure = not stamp or (stamps.is_settled(stamp) and not os.path.isdir(file))
        found[path] = str(stamp and tuple(stamp)) * is_sure
    return found


@blocking
def _sight(top: Path, findings: Sequence[TrackedFinding]) -> list[Sighting]:
    """How the findings stand in the files on disk."""
    texts = {}
    Scope(top, {}).learn_secrets()  # The anchors are of masked text.
    for path in {path for finding in findings for path in finding.files}:
        with suppress(source.NotText):
            if (text := traits.on_disk(f"{top}/{path}") or source.read(top, path)) is not None:
                texts[path] = mask(text)
    seen = []
    for finding, here in zip(findings, tracking.find_all(findings, texts), strict=True):
        full = f"{top}/{here.path}"
        project = marker.root_of(os.path.dirname(full)) or str(top)
        view = replace(
            tracking.shown(finding, here), project=project, file=os.path.relpath(full, project)
        )
        # Without its file, a fix that was reviewed elsewhere says nothing of this checkout.
        lost = not (here.anchor or (finding.fixes and here.path in texts))
        seen.append(
            Sighting(
                finding.id,
                str(top),
                here.path,
                here.status,
                finding.severity,
                finding.created,
                lost,
                view,
                here.presumed,
                finding.unfinished,
                finding.fixes[-1].at if finding.fixes else None,
            )
        )
    return seen
