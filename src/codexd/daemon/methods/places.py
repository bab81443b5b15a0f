"""From a path in a request to its project, its checkout or its workspace."""

from pathlib import Path

from codexd.daemon.rpc import Call
from codexd.jobs.context import Context
from codexd.jobs.workspace import Workspace
from codexd.offload import in_thread
from codexd.project import marker
from codexd.project.marker import Checkout, Project
from codexd.protocol.jobs import JobOptions
from codexd.protocol.rpc import Code, CodexdError
from codexd.worktree import spelling


async def project_at(call: Call, path: str) -> Project:
    project = await in_thread(marker.find, path, call.env)
    if not project or project.off:
        raise CodexdError(Code.PROJECT_OFF, (project and project.off) or marker.missing(path))
    return project


async def known_projects(call: Call) -> list[Project]:
    roots, env = call.app.sessions.listed_projects(), call.env
    found = await in_thread(lambda: [marker.reopen(root, env) for root in roots])
    return [project for project in found if project]


async def workspace_at(call: Call, path: str) -> Workspace:
    return await in_thread(Workspace.at, path, call.env)


async def job_context(call: Call, path: str, options: JobOptions) -> Context:
    place = await workspace_at(call, path)
    return Context(**vars(call.app.services), caller=call.caller, place=place, options=options)


def checkout_at(path: str) -> Checkout:
    """Find a path's checkout, rooted at its project or else its repository. It needs no `init`."""
    real = Path(spelling.real_path(path))
    folder = real if real.is_dir() else real.parent
    return marker.checkout_of(Path(marker.root_of(str(folder)) or marker.top(folder)))
