"""Methods that do for an editor what hooks do for an agent."""

import os
import sys

from codexd.daemon.methods.places import project_at
from codexd.daemon.rpc import Call, handles
from codexd.pair import delivery
from codexd.pair.changes import UNFINISHED
from codexd.pair.events import HostEvent
from codexd.pair.sessions import Author
from codexd.project import marker, settings
from codexd.protocol import api

_TOOL = "api"


@handles(api.EDIT)
def edit(call: Call, params: api.Edit) -> api.Queued:
    return _take(call, params, whole=False)


@handles(api.REVIEW_FILE)
def review_file(call: Call, params: api.Edit) -> api.Queued:
    return _take(call, params, whole=True)


def _take(call: Call, params: api.Edit, *, whole: bool) -> api.Queued:
    pair, env = call.app.pair, call.env
    if env.get(settings.KILL_SWITCH) == "1":
        return api.Queued(False, f"{settings.KILL_SWITCH} is set")
    place = pair.intake.locate(params.path, _TOOL, env)
    if not place or place[0].off:
        return api.Queued(False, (place and place[0].off) or marker.missing(params.path))
    project, path = place
    event = HostEvent("edit", Author(params.session), project.key, tool=_TOOL)
    visit = call.app.hooks.visit(event, env, [project])
    this_file = "project = ? AND path = ?", project.key, path
    before = "" if whole and not pair.changes.count(*this_file) else params.before
    reason = pair.intake.edit(project, path, before, visit.origin)
    if whole:
        pair.changes.hurry(*this_file)
    return api.Queued(reason is None, reason)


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
    await pair.changed.until(
        lambda: not pair.shell.is_unaccounted(session=params.session), params.wait
    )
    pair.changes.hurry(condition, *values)
    pair.changed.fire()
    await pair.changed.until(lambda: not pair.changes.expected(condition, *values), params.wait)
    return api.Flushed(pair.changes.count(f"{UNFINISHED} AND {condition}", *values))


@handles(api.DRAIN)
def drain(call: Call, params: api.Drain) -> api.Drained:
    mailbox, author = call.app.pair.mailbox, Author(params.session)
    session = call.app.pair.sessions.get(params.session)
    letter = mailbox.take(author, mailbox.unheard(author), delivery.Reader(room=sys.maxsize))
    mailbox.add_notices(letter, session.projects if session else [])
    call.after_reply.append(mailbox.closer(letter))
    findings = [item.finding.public() for item in letter.items if item.kind == "new"]
    return api.Drained(findings, letter.notices)
