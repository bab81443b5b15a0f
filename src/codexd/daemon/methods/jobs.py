"""Methods that start, follow and end jobs."""

import os

from msgspec.structs import replace

from codexd.daemon.methods.places import job_context, workspace_at
from codexd.daemon.rpc import Call, handles
from codexd.jobs import check, dispute, review, task
from codexd.jobs.runner import JobRecord
from codexd.protocol import api, jobs, wording
from codexd.protocol.jobs import Job


@handles(jobs.REVIEW, waits=True)
async def start_review(call: Call, params: jobs.StartReview) -> Job:
    return (await review.start(await job_context(call, params.cwd, params), params)).public()


@handles(jobs.CHECK)
async def start_check(call: Call, params: jobs.StartCheck) -> Job:
    return (await check.start(await job_context(call, params.cwd, params), params)).public()


@handles(jobs.CHECK_STATE, waits=True)
async def check_state(call: Call, params: jobs.StartCheck) -> jobs.ReviewResult:
    return await check.state(await job_context(call, params.cwd, params), params)


@handles(jobs.TASK)
async def start_task(call: Call, params: jobs.StartTask) -> Job:
    return (await task.start(await job_context(call, params.cwd, params), params)).public()


@handles(jobs.FIX, waits=True)
async def start_fix(call: Call, params: jobs.StartFix) -> Job:
    return (await task.fix(await job_context(call, params.cwd, params), params)).public()


@handles(jobs.DISPUTE, waits=True)
async def start_dispute(call: Call, params: jobs.StartDispute) -> Job:
    call.path = path = params.path or (await call.app.ledger.sightings.get(params.id, None)).project
    folder = os.path.dirname(path) if os.path.isfile(path) else path
    context = await job_context(call, folder, params)
    return (await dispute.start(context, params, by_agent=call.by_agent)).public()


@handles(jobs.APPLY, waits=True)
async def apply(call: Call, params: api.ById) -> Job:
    return (await call.app.backups.apply(params.id)).public()


@handles(jobs.DISCARD, waits=True)
async def discard(call: Call, params: api.ById) -> Job:
    return (await call.app.backups.discard(params.id)).public()


@handles(jobs.UNDO, waits=True)
async def undo(call: Call, params: api.ById) -> Job:
    return (await call.app.backups.undo(params.id)).public()


@handles(jobs.LIST)
async def list_jobs(call: Call, params: jobs.ListJobs) -> list[Job]:
    project = str((await workspace_at(call, params.path)).root) if params.path else None
    found = call.app.jobs.latest(project, params.limit, params.work)
    return [_without_result(job.public()) for job in found]


def _without_result(job: Job) -> Job:
    result, outcome = job.result, None
    if isinstance(result, jobs.ReviewResult) and job.state == "done":
        outcome = wording.outcome(job, result)
    elif isinstance(result, jobs.DisputeResult) and result.ruling:
        outcome = result.ruling.capitalize()
    return replace(job, result=None, outcome=outcome)


@handles(jobs.GET)
def get(call: Call, params: api.ById) -> Job:
    return _fetched(call, call.app.jobs.get(params.id))


@handles(jobs.PEEK)
def peek(call: Call, params: api.ById) -> Job:
    return call.app.jobs.get(params.id).public()


@handles(jobs.WAIT, waits=True)
async def wait(call: Call, params: jobs.Wait) -> Job:
    return _fetched(call, await call.app.jobs.wait(params.id, params.timeout))


@handles(jobs.LOG, waits=True)
async def read_log(call: Call, params: jobs.ReadLog) -> jobs.Log:
    return await call.app.jobs.read_log(params.id, params.after, params.timeout)


@handles(jobs.CANCEL, waits=True)
async def cancel(call: Call, params: api.ById) -> Job:
    return (await call.app.jobs.cancel(params.id)).public()


def _fetched(call: Call, job: JobRecord) -> Job:
    if job.ended or job.attention:
        call.after_reply.append(
            lambda written: call.app.jobs.mark_read(job.id) if written else None
        )
    return job.public()
