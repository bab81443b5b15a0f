"""Methods that do for an editor what hooks do for an agent."""

import os
import sys
import time
from contextlib import suppress

import anyio

from codexd.background.queue import UNFINISHED, Origin
from codexd.daemon.methods.places import project_at
from codexd.daemon.rpc import Call, handles
from codexd.delivery import messages
from codexd.delivery.events import HostEvent
from codexd.delivery.sessions import NOBODY, Author
from codexd.project import marker, settings
from codexd.project.marker import Project
from codexd.protocol import api
from codexd.protocol.rpc import Empty
from codexd.worktree import source

_TOOL = "api"
_THIS_FILE = "project = ? AND path = ?"


@handles(api.EDIT)
def edit(call: Call, params: api.Edit) -> api.Queued:
    return _take(call, params, whole=False)


@handles(api.REVIEW_FILE)
def review_file(call: Call, params: api.Edit) -> api.Queued:
    return _take(call, params, whole=True)


@handles(api.SKIP)
async def skip(call: Call, params: api.Skip) -> Empty:
    for file in params.paths:
        if not isinstance(place := _locate(call, file), str):
            call.app.pair.journal.skipped(*place, _TOOL, params.reason)
        await anyio.lowlevel.checkpoint()  # lets hooks in
    return Empty()


@handles(api.SWEEP)
def sweep(call: Call, params: api.Where) -> Empty:
    pair, project = call.app.pair, project_at(call, params.path)
    if not pair.shell.is_unaccounted(project=project.key):
        pair.changes.unshelve(project)
        pair.ledger.sweep(project.key, pair.changes.unreviewed(project.key))
        pair.changed.fire()
    return Empty()


def _locate(call: Call, file: str) -> tuple[Project, str] | str:
    """A file's project and its path there, or why reviews are off for it."""
    if call.env.get(settings.KILL_SWITCH) == "1":
        return f"{settings.KILL_SWITCH} is set"
    place = call.app.pair.intake.locate(file, _TOOL, call.env)
    if not place:
        return marker.missing(file)
    return place[0].off or place


def _take(call: Call, params: api.Edit, *, whole: bool) -> api.Queued:
    pair = call.app.pair
    if isinstance(place := _locate(call, params.path), str):
        return api.Queued(False, place)
    project, path = place
    kept = f"{_THIS_FILE} AND state != 'shelved'", project.key, path
    before = "" if whole and not pair.changes.count(*kept) else params.before
    if params.session:
        event = HostEvent("edit", Author(params.session), project.key, tool=_TOOL)
        visit = call.app.hooks.visit(event, call.env, [project])
        reason = pair.intake.edit(project, path, before, visit.origin)
        pair.shell.edited(project, path, before, visit.author)
    elif not whole and _is_reported(call, project, path):
        reason = None
    else:
        pair.know(project)
        origin = Origin(NOBODY, _TOOL, call.caller.account, settings.variables(call.env))
        reason = pair.intake.edit(project, path, before, origin)
    if whole:
        pair.changes.hurry(*kept)
    return api.Queued(reason is None, reason)


def _is_reported(call: Call, project: Project, path: str) -> bool:
    """Whether the file as it is now already has a review coming."""
    changes = call.app.pair.changes
    if changes.count(f"{_THIS_FILE} AND {UNFINISHED}", project.key, path):
        with suppress(source.NotText):
            return changes.last_text(project.key, path) == source.read(project.root, path)
    return False


@handles(api.FLUSH)
async def flush(call: Call, params: api.Flush) -> api.Flushed:
    pair, condition = call.app.pair, "1"
    values: list[str] = []
    if params.session:
        condition += " AND instr(authors, ?)"
        values.append(f"\n{params.session}\t")
    if params.path:
        condition += " AND project = ? AND instr(project || '/' || path || '/', ?) = 1"
        values += [project_at(call, params.path).key, f"{os.path.realpath(params.path)}/"]
    deadline = time.monotonic() + params.wait
    await pair.changed.until(
        lambda: not pair.shell.is_unaccounted(session=params.session), params.wait
    )
    pair.changes.hurry(condition, *values)
    pair.changed.fire()
    left = max(deadline - time.monotonic(), 0)
    await pair.changed.until(lambda: not pair.changes.expected(condition, *values), left)
    return api.Flushed(pair.changes.count(f"{UNFINISHED} AND {condition}", *values))


@handles(api.DRAIN)
def drain(call: Call, params: api.Drain) -> api.Drained:
    mailbox, author = call.app.pair.mailbox, Author(params.session)
    session = call.app.pair.sessions.get(params.session)
    letter = mailbox.take(author, mailbox.unheard(author), messages.Reader(room=sys.maxsize))
    mailbox.add_notices(letter, session.projects if session else [])
    call.after_reply.append(mailbox.closer(letter))
    findings = [item.finding.public() for item in letter.items if item.kind == "new"]
    return api.Drained(findings, letter.notices)
