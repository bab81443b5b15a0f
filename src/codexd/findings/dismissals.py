"""Dismissing findings and opening them again, which holds in every checkout."""

import os
import time
from pathlib import Path

from codexd.findings.sightings import Sightings
from codexd.findings.tables import FindingTables
from codexd.findings.tracking import TrackedFinding
from codexd.project.marker import Checkout
from codexd.protocol.findings import Dismisser
from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.text import one_line
from codexd.store import Store


class Dismissals:
    def __init__(self, store: Store, tables: FindingTables, sightings: Sightings) -> None:
        self._store, self._tables, self._sightings = store, tables, sightings

    async def dismiss(self, ids: list[str], reason: str, by: Dismisser = "user") -> None:
        findings = list(map(self._tables.tracked, ids))
        if not reason.strip():
            raise CodexdError(Code.INVALID_PARAMS, "Give a reason: later reviews are told why.")
        for finding in findings:
            finding.status, finding.reason = "dismissed", one_line(reason, 2000)
            finding.closed, finding.dismissed_by = time.time(), by
            finding.disputed |= by == "codex"
        await self._change(*findings)

    async def uphold(self, id: str, reason: str) -> None:
        """Codex's ruling outweighs an agent's dismissal, but not the user's."""
        finding = self._tables.tracked(id)
        finding.upheld, finding.disputed = reason, True
        if finding.dismissed_by == "agent":
            _reopen(finding)
        await self._change(finding)

    async def restore(self, ids: list[str]) -> None:
        findings = list(map(self._tables.tracked, ids))
        for finding in findings:
            if finding.status != "dismissed":
                status = (await self._sightings.get(finding.id, None)).status
                raise CodexdError(
                    Code.CONFLICT, f"Finding {finding.id} is {status}, not dismissed."
                )
            _reopen(finding)
        await self._change(*findings)

    async def _change(self, *findings: TrackedFinding) -> None:
        """They are of one repository."""
        with self._store.transaction():
            for finding in findings:
                self._tables.put(finding)
        tops = {top for finding in findings for top in self._tables.checkouts_with(finding.id)}
        paths = {path for finding in findings for path in finding.files}
        for top in map(Path, filter(os.path.isdir, tops)):
            await self._sightings.refresh(Checkout(top, top, findings[0].repository), paths)


def _reopen(finding: TrackedFinding) -> None:
    finding.status, finding.reason, finding.closed = "open", None, None
    finding.dismissed_by = None
