"""From a path in a request to its project."""

from codexd.daemon.rpc import Call
from codexd.project import marker
from codexd.project.marker import Project
from codexd.protocol.rpc import Code, CodexdError


def project_at(call: Call, path: str) -> Project:
    project = marker.find(path, call.env)
    if not project or project.off:
        raise CodexdError(Code.PROJECT_OFF, (project and project.off) or marker.missing(path))
    return project


def known_projects(call: Call) -> list[Project]:
    found = (marker.reopen(root, call.env) for root in call.app.store.facts("project:", bool))
    return [project for project in found if project]
