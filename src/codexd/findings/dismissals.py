"""Dismissing findings and opening them again, for one person or for the team."""

import re
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from codexd.findings import sharing
from codexd.findings.anchors import bare
from codexd.findings.sightings import Sightings
from codexd.findings.tables import FindingTables
from codexd.findings.tracking import TrackedFinding
from codexd.offload import in_thread
from codexd.project import dismissal_files
from codexd.project.marker import Checkout
from codexd.protocol.findings import Dismisser
from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.text import one_line
from codexd.scope.files import ProjectFiles


@dataclass
class Dismissals:
    _tables: FindingTables
    _sightings: Sightings

    async def dismiss(self, ids: list[str], reason: str, by: Dismisser = "user") -> None:
        """Dismiss findings of one repository. An agent's word never replaces a stronger one."""
        findings = list(map(self._tables.tracked, ids))
        if not reason.strip():
            raise CodexdError(Code.INVALID_PARAMS, "Give a reason: later reviews are told why.")
        for finding in findings:
            if by != "agent" or finding.dismissed_by in (None, "agent"):
                finding.status, finding.reason = "dismissed", one_line(reason, 2000)
                finding.closed, finding.dismissed_by = time.time(), by
                finding.disputed |= by == "codex"
        await self._change(findings)

    async def share(self, ids: list[str], reason: str, checkout: Checkout) -> None:
        """Write dismissals into a checkout, to be committed."""
        paths = {}
        for view in await self._sightings.current(checkout, ids):
            paths[view.id] = await in_thread(dismissal_files.write, checkout.top, view, reason)
        findings = self._tables.some(paths)
        for finding in findings:
            finding.shared = paths[finding.id]
        await self._change(findings)

    async def load_shared(self, files: ProjectFiles, paths: Iterable[str]) -> list[str]:
        """Enter the team's dismissals above these files. Returns their paths from the root."""
        checkout, listed = files.checkout, await in_thread(sharing.listed, files, paths)

        def is_new(path: str) -> bool:
            known = self._tables.some(self._tables.ids_in(checkout.repository, [path]))
            return all(finding.shared != path for finding in known)

        if new := [path for path in listed if is_new(checkout.prefix + path)]:
            for shared in await in_thread(sharing.read, files, new):
                if shared.shared and is_new(shared.shared):
                    self._tables.put(self._merged(shared))
        return listed

    def _merged(self, shared: TrackedFinding) -> TrackedFinding:
        """Attach a dismissal to the finding that it names, if this ledger has that."""
        for own in self._tables.some(self._tables.ids_in(shared.repository, shared.paths)):
            wording = (own.title.casefold(), bare(own.quote))
            if own.id == shared.id or wording == (shared.title.casefold(), bare(shared.quote)):
                own.shared, own.reason = shared.shared, shared.reason
                return own
        if self._tables.get(shared.id) or not re.fullmatch("[a-z][a-z0-9]{5}", shared.id):
            shared.id = self._tables.new_id()
        return shared

    async def uphold(self, id: str, reason: str) -> None:
        """Note Codex's ruling, which outweighs an agent's dismissal but not the user's."""
        finding = self._tables.tracked(id)
        finding.upheld, finding.disputed = reason, True
        if finding.dismissed_by == "agent":
            _reopen(finding)
        await self._change([finding])

    async def restore(self, ids: list[str], near: Checkout | None) -> dict[str, str]:
        """Open dismissed findings again. Returns the shared dismissals that this deleted, by id."""
        views = [await self._sightings.get(id, near) for id in ids]
        if other := next((view for view in views if view.status != "dismissed"), None):
            raise CodexdError(
                Code.CONFLICT, f"Finding {other.id} is {other.status}, not dismissed."
            )
        findings = list(map(self._tables.tracked, ids))
        require_own([finding for finding in findings if finding.shared], near)
        deleted = {}
        for finding in findings:
            top = self._sightings.checkout_for(finding, near).top
            if finding.shared and (top / finding.shared).exists():
                (top / finding.shared).unlink()
                deleted[finding.id] = finding.shared
            if finding.shared and not finding.rulings:  # This ledger had only the file's word.
                finding.shared = None
            _reopen(finding)
        await self._change(findings)
        return deleted

    async def _change(self, findings: Sequence[TrackedFinding]) -> None:
        self._tables.put(*findings)
        await self._sightings.refresh_everywhere(findings)


def require_own(findings: Iterable[TrackedFinding], checkout: Checkout | None) -> None:
    """Refuse findings of another repository than the caller's, such as a second clone."""
    for finding in findings:
        if checkout and finding.repository != checkout.repository:
            message = f"Finding {finding.id} belongs to {finding.project}. Run this there."
            raise CodexdError(Code.INVALID_PARAMS, message)


def _reopen(finding: TrackedFinding) -> None:
    finding.status, finding.closed, finding.dismissed_by = "open", None, None
    finding.reason = finding.reason if finding.shared else None
