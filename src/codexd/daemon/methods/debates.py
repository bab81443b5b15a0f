"""Methods that start, advance and end debates."""

from codexd.daemon.methods.places import job_context, workspace_at
from codexd.daemon.rpc import Call, handles
from codexd.protocol import api, debate, jobs
from codexd.protocol.debate import Debate


@handles(debate.START, waits=True)
async def start(call: Call, params: debate.StartDebate) -> Debate:
    debates, context = call.app.debates, await job_context(call, params.cwd, params)
    return await debates.show(await debates.start(context, params))


@handles(debate.SUBMIT)
async def submit(call: Call, params: debate.Submit) -> Debate:
    await call.app.debates.submit(params)
    return await call.app.debates.show(params.id)


@handles(debate.GET)
async def get(call: Call, params: api.ById) -> Debate:
    return await call.app.debates.show(params.id)


@handles(debate.WAIT, waits=True)
async def wait(call: Call, params: jobs.Wait) -> Debate:
    await call.app.debates.wait(params.id, params.timeout)
    return await call.app.debates.show(params.id)


@handles(debate.MATCH)
async def match(call: Call, params: debate.Match) -> Debate:
    await call.app.debates.match(params.id, params.matches)
    return await call.app.debates.show(params.id)


@handles(debate.REPLY)
async def reply(call: Call, params: debate.Reply) -> Debate:
    await call.app.debates.reply(params)
    return await call.app.debates.show(params.id)


@handles(debate.STOP, waits=True)
async def stop(call: Call, params: api.ById) -> Debate:
    await call.app.debates.stop(params.id)
    return await call.app.debates.show(params.id)


@handles(debate.LIST)
async def list_debates(call: Call, params: jobs.ListLatest) -> list[debate.Listed]:
    project = str((await workspace_at(call, params.path)).root) if params.path else None
    return call.app.debates.latest(project, params.limit)
