"""Methods that do for an editor what hooks do for an agent."""

import time
from contextlib import suppress

from codexd.background import intake
from codexd.background.authors import NOBODY, Author, Origin
from codexd.background.commands import Window
from codexd.background.intake import Located
from codexd.background.queue import UNFINISHED, UNREVIEWED, Selection
from codexd.daemon.methods.findings import catch_up
from codexd.daemon.methods.places import project_at
from codexd.daemon.rpc import Call, handles
from codexd.delivery.events import HostEvent
from codexd.offload import in_thread
from codexd.project import marker, settings
from codexd.protocol import api
from codexd.protocol.findings import worst_first
from codexd.protocol.rpc import Empty
from codexd.worktree import source, spelling

_TOOL = "api"


@handles(api.EDIT)
async def edit(call: Call, params: api.Edit) -> api.Queued:
    return await _take(call, params, whole=False)


@handles(api.REVIEW_FILE)
async def review_file(call: Call, params: api.Edit) -> api.Queued:
    return await _take(call, params, whole=True)


@handles(api.SKIP)
async def skip(call: Call, params: api.Skip) -> Empty:
    for file in params.paths:
        if not isinstance(place := await _locate(call, file), str):
            call.app.journal.skipped(place.project, place.path, _TOOL, params.reason)
    return Empty()


@handles(api.SCAN)
async def scan(call: Call, params: api.Scan) -> api.Scanned:
    project = await project_at(call, params.path)
    call.app.sessions.list_project(project.key)
    call.let_others_in()
    window = Window(project.key, _nobodys(call), params.since, time.time())
    return api.Scanned(await call.app.shell.files_saved(project, window))


@handles(api.SWEEP)
async def sweep(call: Call, params: api.Where) -> Empty:
    project = await project_at(call, params.path)
    await catch_up(call, marker.checkout_of(project.root))
    return Empty()


def _nobodys(call: Call) -> Origin:
    return Origin(NOBODY, _TOOL, call.caller.account, marker.variables(call.env))


async def _locate(call: Call, file: str) -> Located | str:
    """Find a file's project and its path there, or say why reviews are off for it."""
    if call.env.get(settings.KILL_SWITCH) == "1":
        return f"{settings.KILL_SWITCH} is set"
    place = await in_thread(intake.locate, file, call.env)
    return (place.project.off or place) if place else marker.missing(file)


async def _take(call: Call, params: api.Edit, *, whole: bool) -> api.Queued:
    app = call.app
    if isinstance(place := await _locate(call, params.path), str):
        return api.Queued(False, place)
    this_file = Selection(place.project.key, place.path)
    is_queued = app.queue.count(this_file, UNREVIEWED)
    before = "" if whole and not is_queued else params.before
    if params.session:
        event = HostEvent(
            "edit", Author(params.session), place.project.key, tool=_TOOL, in_turn=False
        )
        hook = app.hooks.begin(event, call.env, [place.project])
        [reason] = await app.activity.edited(hook, [(place, before)])
    elif not whole and await _is_reported(call, place):
        reason = None
    else:
        app.sessions.list_project(place.project.key)
        [reason] = await app.intake.edit([(place, before)], _nobodys(call), by_hook=False)
    if whole:
        app.queue.make_due(this_file)
    return api.Queued(reason is None, reason)


async def _is_reported(call: Call, place: Located) -> bool:
    """Tell whether the file as it is now already has a review coming."""
    queued = call.app.queue.changes(Selection(place.project.key, place.path), UNFINISHED)
    with suppress(source.NotText):
        if queued:
            now = await in_thread(
                lambda: source.digest(source.read(place.project.root, place.path) or "")
            )
            return any(change.latest == now for change in queued)
    return False


@handles(api.FLUSH)
async def flush(call: Call, params: api.Flush) -> api.Flushed:
    selection = Selection(session=params.session)
    if params.path:
        project = await project_at(call, params.path)
        selection = selection._replace(project=project.key, under=spelling.real_path(params.path))
    if params.wait:
        call.let_others_in()
    return api.Flushed(await call.app.flush(selection, params.wait))


@handles(api.DRAIN)
async def drain(call: Call, params: api.Drain) -> api.Drained:
    mailbox, author = call.app.mailbox, Author(params.session)
    items = sorted(await mailbox.unheard(author), key=lambda item: worst_first(item.finding))
    session = call.app.sessions.get(params.session)
    reply = mailbox.take(author, items, session.projects if session else [])
    call.after_reply.append(reply.close)
    return api.Drained([item.finding for item in items if item.kind == "new"], reply.notices)
