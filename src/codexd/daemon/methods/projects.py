"""Methods that report on projects, and pause and resume them."""

from codexd.background import reports
from codexd.codex.failures import Failure
from codexd.daemon.methods.places import known_projects, project_at
from codexd.daemon.rpc import Call, handles
from codexd.jobs import spending
from codexd.project import marker, settings
from codexd.project.marker import Project
from codexd.protocol import api
from codexd.protocol.rpc import Code, CodexdError, Empty
from codexd.protocol.status import Stats, Status


@handles(api.STATUS)
def status(call: Call, params: api.Where) -> Status:
    project = marker.find(params.path, call.env)
    if project and not project.off and call.env.get(settings.KILL_SWITCH) != "1":
        return _status(call, project)
    reason = project.off if project else marker.missing(params.path)
    return Status(
        state="off",
        daemon=call.app.info(),
        project=project.key if project else None,
        reason=reason or f"{settings.KILL_SWITCH}=1 is set. Unset it to turn reviews on.",
        problems=list(settings.load(call.env).problems),
        hooks=call.app.heard,
    )


@handles(api.PROJECTS)
def projects(call: Call, _: Empty) -> list[Status]:
    return [_status(call, project) for project in known_projects(call)]


def _status(call: Call, project: Project) -> Status:
    app = call.app
    app.pair.know(project)
    report = reports.status(app.pair, project, call.caller.account.home, app.info())
    report.hooks = app.heard
    try:
        call.caller.binary()
    except Failure as failure:
        report.reason = f"Reviews cannot run: {failure}"
    return report


@handles(api.STATS)
async def stats(call: Call, params: api.Since) -> Stats:
    store, days = call.app.store, reports.last_days(params.days)
    project = project_at(call, params.path) if params.path else None
    workplace = str(marker.top(project.root)) if project else None
    on_request = await spending.total(store, workplace, min(days.values()))
    return await reports.stats(store, project.key if project else None, days, on_request)


@handles(api.PAUSE)
def pause(call: Call, params: api.Scope) -> Empty:
    pauses = call.app.pair.pauses
    if params.path:
        pauses.pause(project_at(call, params.path))
    else:
        pauses.everywhere = True
    return _settle(call, params)


@handles(api.RESUME)
def resume(call: Call, params: api.Scope) -> Empty:
    pair, home = call.app.pair, call.caller.account.home
    if params.path and pair.pauses.everywhere:
        raise CodexdError(Code.CONFLICT, "Every project is paused. Run `codexd resume --all`.")
    pair.pauses.everywhere = False
    for project in _projects(call, params):
        pair.pauses.resume(project, home)
        pair.scheduler.retry_failed(project.key)
    if not params.path:
        pair.codex.accounts.resume(home, settings.load(call.env).settings)
    return _settle(call, params)


def _projects(call: Call, params: api.Scope) -> list[Project]:
    return [project_at(call, params.path)] if params.path else known_projects(call)


def _settle(call: Call, params: api.Scope) -> Empty:
    for project in _projects(call, params):
        _status(call, project)  # tells the user and subscribers
    call.app.pair.scheduler.release_soon()
    return Empty()
