"""`findings`, and the filters that `ack` shares with it."""

import os
from collections import Counter
from contextlib import suppress
from typing import Any, Literal

import click
from msgspec.structs import asdict

from codexd import client
from codexd.cli import options, output, results, sarif
from codexd.cli.output import say, style
from codexd.protocol import api, jobs, triage, wording
from codexd.protocol.findings import (
    Finding,
    FindingStatus,
    is_in_place,
    parse_severity,
    rank,
    status_of,
    tally,
)
from codexd.protocol.rpc import CodexdError
from codexd.protocol.text import count, one_line, shorten

_NOT_SETTLED: tuple[FindingStatus, ...] = "absent", "dismissed"
_HINT_SECONDS = 3


def filter_options(command: options.CommandFunction) -> options.CommandFunction:
    """Add the options that `matching` takes."""
    statuses = click.Choice(["open", "absent", "fixed", "dismissed", "all"], case_sensitive=False)
    for option in (
        click.option(
            "--status", type=statuses, help="Only those with this status, not the open ones."
        ),
        click.option("--up-to", metavar="SEVERITY", help="Only this severity and milder."),
        click.option("--severity", metavar="SEVERITY", help="Only this severity and worse."),
        click.option("--file", type=click.Path(), help="Only this file or folder."),
    ):
        command = option(command)
    return command


def matching(
    *,
    file: str | None,
    severity: str | None,
    up_to: str | None,
    status: FindingStatus | Literal["all"],
    limit: int,
) -> list[Finding]:
    if file and not os.path.lexists(file) and status == "open":
        raise click.BadParameter(f"there is no file {file}", param_hint="--file")
    if "" in (file, severity, up_to):  # An unset shell variable must not widen what `ack` takes.
        raise click.UsageError("A filter cannot be empty.")
    try:
        worst = rank(parse_severity(up_to or "critical"))
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--up-to") from None
    wanted = api.ListFindings(
        path=os.getcwd(),
        file=file and os.path.abspath(file),
        severity=severity,
        status=None if status == "all" else status,
        limit=triage.MAX_IDS if worst else limit,
    )
    found = [f for f in client.call(api.FINDINGS, wanted) if rank(f.severity) >= worst][:limit]
    if len(found) == limit:
        output.warn(f"Only the first {limit:,} are listed. --limit raises that.")
    return found


def total(found: list[Finding], kind: str = "finding") -> str:
    return f"{count(len(found), kind)} ({tally(Counter(f.severity for f in found))})"


def unsettled(path: str) -> list[str]:
    """Describe the findings that are not open, but that `check` would still hold against a branch.

    It is a hint, so it is left out where a check cannot run or would take long.
    """
    with suppress(CodexdError):
        latest = (api.ListFindings(path=path, status=status, limit=1) for status in _NOT_SETTLED)
        if any(client.call(api.FINDINGS, wanted) for wanted in latest):
            state = client.call(jobs.CHECK_STATE, jobs.StartCheck(cwd=path), patience=_HINT_SECONDS)
            return wording.still_held(state)
    return []


@click.command()
@options.id_of(api.FINDINGS, required=False)
@filter_options
@click.option("--all", "everything", is_flag=True, help="The same as --status all.")
@click.option("--limit", type=click.IntRange(1, 100_000), default=1000, show_default=True)
@options.formats("sarif")
def findings(id: str | None, everything: bool, form: str, **filters: Any) -> None:
    """List the findings that are open here, or show one with its code.

    A finding is open wherever its code is checked out, and absent where it is not.

    \b
    Examples:
      codexd findings --severity high --file src/
      codexd findings --status dismissed
      codexd findings --format sarif > codexd.sarif
      codexd findings k7m2qx
    """
    status = filters["status"] = "all" if everything else filters["status"] or "open"
    if id and {*id} & {*"./"}:
        raise click.UsageError(f"That is no id. For one file, run `codexd findings --file {id}`.")
    if id:
        view = client.call(api.FINDING, api.FindingId(id=id, path=os.getcwd()))
        if form == "text":
            return _show(view)
        if form == "json":
            return output.say_json(asdict(view.finding) | {"code": view.code})
        found, status = [view.finding], view.finding.status
    else:
        found = matching(**filters)
    here = api.Where(path=os.getcwd())
    is_cut = not id and len(found) == filters["limit"]
    kind = "finding" if status == "all" else f"{status} finding"
    summary = f"{'The first ' * is_cut}{total(found, kind)}." if found else f"No {kind}s."
    if form == "json":
        output.say_json(found)
    elif form == "sarif":
        root = found[0].project if found else here.path
        sarif.show(root, found, [summary] * is_cut, complete=not is_cut)
    elif form == "markdown":
        say("# Codex findings")
        for finding in found:
            results.markdown_finding(finding)
        say("\n", summary)
    else:
        _list(found, summary)
        if status == "open":
            _beyond_the_list(here)
    return None


def _list(found: list[Finding], summary: str) -> None:
    for finding in found:
        say(output.heading(finding, _label(finding)))
        say(output.wrap(finding.title, 9))
        if finding.status == "dismissed":
            say(output.wrap(f"{status_of(finding)}: {finding.reason}", 9))
    say("\n" * bool(found), summary)


def _beyond_the_list(here: api.Where) -> None:
    """Say what is not open here, and yet not dealt with."""
    for line in unsettled(here.path):
        say("\n", output.wrap(line))
    if elsewhere := client.call(api.ELSEWHERE, here):
        branches = (f"{number:,} on {one_line(name)}" for name, number in elsewhere.items())
        say(output.wrap(f"Open on other branches: {', '.join(branches)}."))


def _label(finding: Finding) -> str:
    """Write a finding's id, followed by what is special about it."""
    if finding.status != "open":
        return f"{finding.id}  {finding.status}"
    marks = {
        "unfinished (seen in mid-turn)": finding.unfinished,
        f"a fix waits: codexd apply {finding.fix}": finding.fix,
        "its code has changed": finding.stale and not finding.fix,
    }
    return "  ".join([finding.id, *(mark for mark, holds in marks.items() if holds)])


def _show(view: api.FindingView) -> None:
    finding = view.finding
    output.say_finding(finding, _label(finding))
    if os.path.commonpath([finding.project, os.getcwd()]) not in (finding.project, os.getcwd()):
        say(output.wrap(f"It is in {finding.project}.", 9))
    if finding.reason:
        say(output.wrap(f"{status_of(finding)}: {finding.reason}", 9))
    if finding.upheld:
        say(output.wrap(f"Upheld in a dispute: {finding.upheld}", 9))
    say()
    current = is_in_place(finding)
    if not current:
        say(output.wrap(f"Codex quoted: {finding.quote}\n", 9))
    for number, line in view.code:
        marked = current and finding.line <= number <= finding.line_end
        row = f"{'>' if marked else ' '}{number:>6} | {line.expandtabs(4)}"
        say(style(shorten(row, output.width()), bold=marked, dim=not marked))
