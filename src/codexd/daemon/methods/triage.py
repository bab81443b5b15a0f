"""Methods for working through findings: many at once, their hearers, and their branches."""

from collections.abc import Iterator
from operator import attrgetter

from msgspec.structs import replace

from codexd.daemon.methods.findings import dismiss_all
from codexd.daemon.methods.places import checkout_at
from codexd.daemon.rpc import Call, handles
from codexd.findings.dismissals import require_own
from codexd.findings.roots import relative_to
from codexd.offload import in_thread
from codexd.project.marker import Checkout
from codexd.protocol import api, triage
from codexd.protocol.findings import Finding, worst_first
from codexd.protocol.rpc import Code, CodexdError
from codexd.worktree.git import Git, repository_at

_AT_ONCE = 200


async def _own(call: Call, params: triage.FindingIds) -> tuple[Checkout, list[Finding]]:
    """Look up findings of the caller's repository. One wrong id stops them all."""
    await call.app.ledger.homes.adopt(checkout := checkout_at(params.path))
    found = await call.app.ledger.all_tracked(params.ids)
    require_own(found, checkout)
    return checkout, list(found)


def _batches(findings: list[Finding]) -> Iterator[list[str]]:
    """Group ids by file, in batches between which hooks get their turn."""
    ids = [finding.id for finding in sorted(findings, key=attrgetter("file"))]
    return (ids[start : start + _AT_ONCE] for start in range(0, len(ids), _AT_ONCE))


async def _current(call: Call, checkout: Checkout, findings: list[Finding]) -> list[Finding]:
    found = []
    for ids in _batches(findings):
        found += [
            relative_to(checkout.root, f)
            for f in await call.app.ledger.sightings.current(checkout, ids)
        ]
    return sorted(found, key=worst_first)


@handles(triage.DISMISS_MANY)
async def dismiss_many(call: Call, params: triage.DismissMany) -> list[Finding]:
    checkout, findings = await _own(call, params)
    for ids in _batches(findings):
        await dismiss_all(call, checkout, ids, params.reason, share=params.share)
    return await _current(call, checkout, findings)


@handles(triage.RESTORE_MANY)
async def restore_many(call: Call, params: triage.FindingIds) -> list[Finding]:
    checkout, findings = await _own(call, params)
    if other := next(
        (f for f in await _current(call, checkout, findings) if f.status != "dismissed"), None
    ):
        raise CodexdError(Code.CONFLICT, f"Finding {other.id} is not dismissed, so none changed.")
    deleted: dict[str, str] = {}
    for ids in _batches(findings):
        deleted |= await call.app.ledger.dismissals.restore(ids, checkout)
    return [replace(f, shared=deleted.get(f.id)) for f in await _current(call, checkout, findings)]


@handles(triage.SEND)
async def send(call: Call, params: triage.SendFindings) -> triage.Hearer:
    checkout, findings = await _own(call, params)
    if closed := next(
        (f for f in await _current(call, checkout, findings) if f.status != "open"), None
    ):
        raise CodexdError(Code.CONFLICT, f"Finding {closed.id} is {closed.status} here, not open.")
    project = str(checkout.root)
    running = [s.id for s in call.app.sessions.in_project(project) if not s.ended]
    if not running or params.session not in (None, *running):
        who = f"Session {params.session} is not" if params.session else "No agent is"
        message = f"{who} running in {project}. Start one there, and send it again."
        raise CodexdError(Code.CONFLICT, message)
    session = params.session or running[0]
    call.app.mailbox.send([finding.id for finding in findings], project, session)
    return triage.Hearer(session, sent=True)


@handles(triage.TRAIL)
def trail(call: Call, params: api.ById) -> triage.Trail:
    finding = call.app.ledger.tables.tracked(params.id)
    return triage.Trail(finding.project, finding.commit, call.app.mailbox.hearers(finding.id))


@handles(triage.BRANCHES)
async def branches(call: Call, params: api.Where) -> triage.Branches:
    checkout, ledger = checkout_at(params.path), call.app.ledger
    await ledger.sightings.refresh(checkout)
    if not repository_at(checkout.top):
        return triage.Branches()
    git = Git.of_user(checkout.top, call.env)
    current = await in_thread(git.symbolic, "HEAD")
    return triage.Branches(current or None, await ledger.open_elsewhere(checkout, git))


@handles(api.ELSEWHERE)
async def elsewhere(call: Call, params: api.Where) -> dict[str, int]:
    found: triage.Branches = await branches.run(call, params)
    return {name: len(ids) for name, ids in found.elsewhere.items()}
