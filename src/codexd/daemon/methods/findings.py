"""Methods on the ledger."""

import os
from contextlib import suppress
from pathlib import Path
from typing import get_args

from msgspec.structs import replace

from codexd.daemon.methods.places import checkout_at
from codexd.daemon.rpc import Call, handles
from codexd.findings.dismissals import require_own
from codexd.offload import blocking, in_thread
from codexd.project import marker
from codexd.project.marker import Checkout
from codexd.protocol import api
from codexd.protocol.findings import (
    SEVERITIES,
    Finding,
    FindingStatus,
    parse_severity,
    rank,
    reaches,
    worst_first,
)
from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.text import one_line
from codexd.scope import files
from codexd.worktree import source, spelling
from codexd.worktree.git import repository_at

_LINES_AROUND = 4


async def catch_up(call: Call, checkout: Checkout) -> None:
    """Bring the findings up to date. A checkout or a move may have had no hook to tell of it."""
    ledger = call.app.ledger
    await ledger.sightings.refresh(checkout)
    if ledger.tables.lost_ids(checkout):
        await ledger.follow_moves(
            await in_thread(files.on_disk, call.app.snapshots, checkout.root, call.env)
        )


@handles(api.FINDINGS)
async def list_findings(call: Call, params: api.ListFindings) -> list[Finding]:
    checkout = checkout_at(params.path)
    await call.app.ledger.homes.adopt(checkout)
    is_known = marker.root_of(str(checkout.root)) or repository_at(checkout.top)
    if not (is_known or call.app.ledger.tables.totals(checkout, 0)):
        raise CodexdError(Code.PROJECT_OFF, marker.missing(params.path))
    try:
        severities = SEVERITIES[: rank(parse_severity(params.severity or "low")) + 1]
    except ValueError as error:
        raise CodexdError(Code.INVALID_PARAMS, str(error)) from None
    under = os.path.relpath(spelling.real_path(params.file), checkout.root) if params.file else "."
    await catch_up(call, checkout)
    found: list[Finding] = []
    for status in [params.status] if params.status else get_args(FindingStatus):
        limit = params.limit - len(found) if status == "open" or params.status else params.limit
        found += call.app.ledger.tables.listed(
            checkout,
            status,
            under="" if under == "." else under,
            severities=severities,
            limit=limit,
        )
    # Of those that are not open, the latest are the ones that fit.
    found.sort(key=lambda finding: (finding.status != "open", -finding.created))
    return _with_fixes(call, checkout, sorted(found[: params.limit], key=worst_first))


def _with_fixes(call: Call, checkout: Checkout, findings: list[Finding]) -> list[Finding]:
    """Name on each finding the latest fix that waits for `apply`."""
    waiting = reversed(call.app.jobs.waiting_work(checkout.top))
    fixes = {id: work.id for work in waiting for id in work.to_fix}
    return [replace(f, fix=fixes[f.id]) if f.id in fixes else f for f in findings]


async def _get(call: Call, params: api.FindingId) -> Finding:
    return await call.app.ledger.sightings.get(
        params.id, checkout_at(params.path) if params.path else None
    )


@handles(api.FINDING)
async def get_finding(call: Call, params: api.FindingId) -> api.FindingView:
    finding = await _get(call, params)
    [finding] = _with_fixes(call, marker.checkout_of(Path(finding.project)), [finding])
    is_gone = finding.status == "absent"  # Other code has those line numbers now.
    return api.FindingView(finding, [] if is_gone else await in_thread(_code_around, finding))


@blocking
def _code_around(finding: Finding) -> list[tuple[int, str]]:
    lines: list[str] = []
    with suppress(source.NotText):
        lines = source.lines(files.mask(source.read(Path(finding.project), finding.file) or ""))
    first = max(finding.line - _LINES_AROUND, 1)
    return list(enumerate(lines[first - 1 : finding.line_end + _LINES_AROUND], first))


@handles(api.DISMISS)
async def dismiss(call: Call, params: api.Dismiss) -> Finding:
    near = checkout_at(params.path) if params.path else None
    finding = call.app.ledger.tables.tracked((await _get(call, params)).id)
    if params.share:
        require_own([finding], near)
    checkout = call.app.ledger.sightings.checkout_for(finding, near)
    await dismiss_all(call, checkout, [finding.id], params.reason, share=params.share)
    return await _get(call, params)


async def dismiss_all(
    call: Call, checkout: Checkout, ids: list[str], reason: str, *, share: bool
) -> None:
    """Dismiss findings, and tell the user of serious ones that an agent has set aside."""
    ledger = call.app.ledger
    for own in ledger.tables.some(ids) if share and call.by_agent else ():
        if reaches(own.severity, "high") and own.dismissed_by in (None, "agent"):
            message = f"Only a person can dismiss {own.id} for the team, as it is {own.severity}."
            raise CodexdError(Code.INVALID_PARAMS, f"{message} Ask the user to run this.")
    await ledger.dismissals.dismiss(ids, reason, "agent" if call.by_agent else "user")
    if share:
        await ledger.dismissals.share(ids, reason, checkout)
    for finding in await ledger.sightings.current(checkout, ids) if call.by_agent else ():
        if finding.dismissed_by == "agent" and reaches(finding.severity, "high"):
            what = f"{finding.severity} finding, {one_line(finding.title, 100)}"
            call.app.notices.add(
                finding.project,
                f'the agent dismissed a {what}: "{one_line(reason, 200)}". It still fails `codexd '
                f"check`. If you agree, run `codexd ack {finding.id} --reason TEXT` yourself.",
            )


@handles(api.RESTORE)
async def restore(call: Call, params: api.FindingId) -> Finding:
    near = checkout_at(params.path) if params.path else None
    deleted = await call.app.ledger.dismissals.restore([params.id], near)
    finding = await _get(call, params)
    return replace(finding, shared=deleted.get(finding.id))
