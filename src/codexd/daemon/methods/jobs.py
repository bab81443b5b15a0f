"""Methods that start, follow and end jobs."""

from msgspec.structs import replace

from codexd.daemon.rpc import Call, handles
from codexd.jobs import review, task
from codexd.jobs.runner import JobRecord
from codexd.jobs.workspace import Workspace
from codexd.protocol import api, jobs
from codexd.protocol.jobs import Job


@handles(jobs.REVIEW)
async def start_review(call: Call, params: jobs.StartReview) -> Job:
    app, place = call.app, Workspace.at(params.cwd, call.env)
    return (await review.start(app.jobs, app.codex, app.store, call.caller, place, params)).public()


@handles(jobs.TASK)
def start_task(call: Call, params: jobs.StartTask) -> Job:
    app, place = call.app, Workspace.at(params.cwd, call.env)
    return task.start(app.jobs, app.codex, app.store, call.caller, place, params).public()


@handles(jobs.LIST)
def list_jobs(call: Call, params: jobs.ListJobs) -> list[Job]:
    project = str(Workspace.at(params.path, call.env).root) if params.path else None
    return [
        replace(job.public(), result=None) for job in call.app.jobs.latest(project, params.limit)
    ]


@handles(jobs.GET)
def get(call: Call, params: api.ById) -> Job:
    return _fetched(call, call.app.jobs.get(params.id))


@handles(jobs.WAIT)
async def wait(call: Call, params: jobs.Wait) -> Job:
    return _fetched(call, await call.app.jobs.wait(params.id, params.timeout))


@handles(jobs.LOG)
async def read_log(call: Call, params: jobs.ReadLog) -> jobs.Log:
    return await call.app.jobs.read_log(params.id, params.after, params.timeout)


@handles(jobs.CANCEL)
async def cancel(call: Call, params: api.ById) -> Job:
    return (await call.app.jobs.cancel(params.id)).public()


def _fetched(call: Call, job: JobRecord) -> Job:
    if job.ended or job.attention:
        call.after_reply.append(
            lambda written: call.app.jobs.mark_read(job.id) if written else None
        )
    return job.public()
