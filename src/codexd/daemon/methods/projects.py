"""Methods that report on projects, and pause and resume them."""

from contextlib import suppress

from codexd.background import debounce, reports
from codexd.codex.failures import Failure
from codexd.daemon.methods.places import checkout_at, known_projects, project_at
from codexd.daemon.rpc import Call, handles
from codexd.jobs import spending
from codexd.offload import in_thread
from codexd.project import marker, settings
from codexd.project.marker import Project
from codexd.protocol import api
from codexd.protocol.rpc import Code, CodexdError, Empty
from codexd.protocol.status import Stats, Status
from codexd.review.rules import Rules
from codexd.scope import files, patterns
from codexd.worktree.source import NotText

_RECENT = 5


@handles(api.STATUS)
async def status(call: Call, params: api.Where) -> Status:
    await call.app.edits_in()
    project = await in_thread(marker.find, params.path, call.env)
    if project and not project.off and call.env.get(settings.KILL_SWITCH) != "1":
        return await _status(call, project)
    reason = project.off if project else marker.missing(params.path)
    return Status(
        state="off",
        daemon=call.app.info(),
        project=project.key if project else None,
        reason=reason or f"{settings.KILL_SWITCH}=1 is set. Unset it to turn reviews on.",
        problems=list(settings.load(call.env).problems),
        hooks=call.app.heard,
        work_waiting=call.app.jobs.waiting_work(checkout_at(params.path).top),
    )


@handles(api.PROJECTS)
async def projects(call: Call, _: Empty) -> list[Status]:
    return [await _status(call, project) for project in await known_projects(call)]


async def _status(call: Call, project: Project) -> Status:
    """Report on a project, after catching up with files and a pause that changed with no hook."""
    app, caller, checkout = call.app, call.caller, marker.checkout_of(project.root)
    app.sessions.list_project(project.key)
    await app.ledger.sightings.refresh(checkout)
    pause = app.pauses.update(project, caller.account.home)
    key, latest = project.key, "project = ? ORDER BY at DESC LIMIT ?"
    failed = app.journal.reviews.where(f"outcome = 'failed' AND {latest}", key, 1)
    quiet, limit = debounce.timers(0, 0, project.settings, in_turn=True)
    report = Status(
        state="active" if not pause else "paused" if pause.kind == "manual" else "auto-paused",
        daemon=app.info(),
        project=key,
        pause=pause,
        settings=project.settings.by_key(),
        turn_debounce_ms=round(quiet * 1000),
        turn_debounce_max_ms=round(limit * 1000),
        problems=list(project.problems),
        settling=app.queue.paths(key, "settling"),
        running=app.queue.paths(key, "running"),
        waiting=app.queue.paths(key, "waiting"),
        failed=app.queue.paths(key, "failed"),
        reviews=app.journal.reviews.where(latest, key, _RECENT),
        last_failure=failed[0] if failed else None,
        ignore_rules=_count_rules(project, "ignore", project.ignore),
        include_rules=_count_rules(project, "include", project.include),
        hooks=app.heard,
        quota=app.codex.accounts.windows(caller.account.home),
        last_hook=app.sessions.last_heard_in(key),
        open_findings=app.ledger.tables.open_counts(checkout),
        work_waiting=app.jobs.waiting_work(checkout.top),
    )
    try:
        caller.binary()
    except Failure as failure:
        report.reason = f"Reviews cannot run: {failure}"
    return report


def _count_rules(project: Project, name: str, own: str) -> int:
    """Count the rules of one of the user's lists, with those of the team's."""
    team = ""
    with suppress(NotText):  # `rules` names the cause.
        team = marker.read_text(project.root / marker.EXAMPLE / name)
    return len(patterns.rules(f"{own}\n{team}"))


@handles(api.RULES)
async def rules(call: Call, params: api.Where) -> list[str]:
    root, env, snapshots = checkout_at(params.path).root, call.env, call.app.snapshots

    def in_force() -> list[str]:
        project = marker.reopen(str(root), env)
        chosen = (project or settings.load(env)).settings.agent_files
        found = files.on_disk(snapshots, root, env)
        if obstacle := found.scope.obstacle():
            raise CodexdError(Code.UNAVAILABLE, f"Every file here is withheld ({obstacle}).")
        return Rules(found, agent_files=chosen).everywhere()

    call.let_others_in()
    return await in_thread(in_force)


@handles(api.STATS)
async def stats(call: Call, params: api.Since) -> Stats:
    store, ledger, days = call.app.store, call.app.ledger, reports.last_days(params.days)
    checkout = checkout_at(params.path) if params.path else None
    call.let_others_in()
    if checkout:
        await ledger.sightings.refresh(checkout)
    since = min(days.values())
    on_request = await spending.total(store, str(checkout.top) if checkout else None, since)
    found, new = ledger.tables.totals(checkout, since), ledger.tables.new_by_day(checkout, since)
    project = str(checkout.root) if checkout else None
    totals = await reports.stats(store, project, days, on_request, found, new)
    accounts, home = call.app.codex.accounts, call.caller.account.home
    totals.quota = reports.quota_shares(store, accounts.identity(home), accounts.windows(home))
    return totals


@handles(api.PAUSE)
async def pause(call: Call, params: api.OneOrAll) -> Empty:
    projects = await _projects(call, params)
    if params.path:
        call.app.pauses.pause(projects[0])
    else:
        call.app.pauses.everywhere = True
    return _announce(call, projects)


@handles(api.RESUME)
async def resume(call: Call, params: api.OneOrAll) -> Empty:
    app, home, projects = call.app, call.caller.account.home, await _projects(call, params)
    if params.path and app.pauses.everywhere:
        raise CodexdError(Code.CONFLICT, "Every project is paused. Run `codexd resume --all`.")
    app.pauses.everywhere = False
    for project in projects:
        app.pauses.resume(project, home)
        app.queue.retry_failed(project.key, asked=True)
    if not params.path:
        app.codex.accounts.resume(home, settings.load(call.env).settings)
    return _announce(call, projects)


async def _projects(call: Call, params: api.OneOrAll) -> list[Project]:
    return [await project_at(call, params.path)] if params.path else await known_projects(call)


def _announce(call: Call, projects: list[Project]) -> Empty:
    for project in projects:
        call.app.sessions.list_project(project.key)
        call.app.pauses.update(project, call.caller.account.home)
    call.app.scheduler.release_soon()
    return Empty()
