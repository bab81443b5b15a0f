"""Methods on the ledger."""

import os
from contextlib import suppress
from pathlib import Path

from codexd.daemon.methods.places import project_at
from codexd.daemon.rpc import Call, handles
from codexd.project import secrets
from codexd.protocol import api
from codexd.protocol.findings import SEVERITIES, Finding, parse_severity, rank
from codexd.protocol.rpc import Code, CodexdError
from codexd.worktree import source

_LINES_AROUND = 4


@handles(api.FINDINGS)
def list_findings(call: Call, params: api.ListFindings) -> list[Finding]:
    ledger, project = call.app.pair.ledger, project_at(call, params.path)
    call.app.pair.catch_up(project.key)
    condition, values = "project = ?", [project.key]
    if params.file and (file := os.path.realpath(params.file)) != project.key:
        condition += " AND instr(file || '/', ?) = 1"
        values.append(f"{os.path.relpath(file, project.root)}/")
    if params.severity:
        try:
            wanted = SEVERITIES[: rank(parse_severity(params.severity)) + 1]
        except ValueError as error:
            raise CodexdError(Code.INVALID_PARAMS, str(error)) from None
        condition += f" AND severity IN ({', '.join('?' * len(wanted))})"
        values += wanted
    worst_first = "ORDER BY instr('critical high med low', severity), created DESC LIMIT ?"
    entries = ledger.where(f"{condition} AND status = 'open' {worst_first}", *values, params.limit)
    ledger.look(entries)
    entries = [
        entry for entry in entries if entry.status == "open" and params.status in (None, "open")
    ]
    if params.status != "open":
        status = f"= '{params.status}'" if params.status else "!= 'open'"
        latest = f"{condition} AND status {status} ORDER BY created DESC LIMIT ?"
        entries += ledger.where(latest, *values, params.limit - len(entries))
    entries.sort(key=lambda e: (e.status != "open", rank(e.severity), e.file, e.line))
    return [entry.public() for entry in entries]


@handles(api.FINDING)
def get_finding(call: Call, params: api.ById) -> api.FindingView:
    ledger = call.app.pair.ledger
    call.app.pair.catch_up(ledger.get(params.id).project)
    entry = ledger.get(params.id)
    ledger.look([entry])
    lines: list[str] = []
    with suppress(source.NotText):
        lines = source.lines(secrets.mask(source.read(Path(entry.project), entry.file) or ""))
    first = max(entry.line - _LINES_AROUND, 1)
    code = list(enumerate(lines[first - 1 : entry.line_end + _LINES_AROUND], first))
    return api.FindingView(entry.public(), code)


@handles(api.DISMISS)
def dismiss(call: Call, params: api.Dismiss) -> Finding:
    return call.app.pair.ledger.dismiss(params.id, params.reason).public()


@handles(api.RESTORE)
def restore(call: Call, params: api.ById) -> Finding:
    return call.app.pair.ledger.restore(params.id).public()
