"""Enters the agreed points of an ended debate in the ledger."""

from msgspec.structs import replace

from codexd.findings.ledger import Ledger
from codexd.findings.report import Report
from codexd.jobs.debate import table
from codexd.jobs.debate.kept import Shown
from codexd.jobs.debate.record import DebateRecord
from codexd.protocol.debate import Row
from codexd.scope.files import ProjectFiles


def is_due(record: DebateRecord) -> bool:
    """Whether the ledger is owed the result. Sealed debates and plans leave nothing there."""
    is_over = record.outcome and record.rounds and not record.sealed
    return bool(is_over) and record.subject.kind != "plan" and record.entered_round < record.round


def _known_as(row: Row) -> str:
    return next((point.ledger_id for point in row.findings if point.ledger_id), "")


async def enter(
    record: DebateRecord, found: ProjectFiles, shown: Shown, ledger: Ledger
) -> dict[str, str]:
    """Record the agreed points about lines of the project. Returns their ids in the ledger."""
    rows = table.rows(record.points)
    changes = [c for c in shown.changes if not c.path.startswith("../")]
    agreed = [
        (row, replace(point.public(), id=_known_as(row), severity=row.agreed))
        for row in rows
        if row.agreed and (point := max(row.findings, key=lambda p: p.anchored)).line
        if not point.file.startswith(("../", "/"))
        and (point.anchored or point.file in record.subject.files)
    ]
    # A file about which Codex still holds something that enters no ledger is not passed as read.
    contested = {p.file for row in rows if row.codex and not row.agreed for p in row.findings}
    covered = [c for c in changes if (c.after_id or not c.has_text) and c.path not in contested]
    report = Report(
        files=found,
        changes=changes,
        source="debate",
        findings=[f for _, f in agreed],
        told={finding.id for _, finding in agreed} - {""},
        covered=covered,
    )
    updates = await ledger.entries.record(report)
    return {
        id: update.finding.id
        for (row, _), update in zip(agreed, updates, strict=False)
        for id in row.ids
    }
