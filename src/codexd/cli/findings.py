"""`findings` and `ack`."""

import os
from typing import Literal

import click

from codexd.cli import ids, output
from codexd.cli.output import say, style
from codexd.client import Client
from codexd.protocol import api
from codexd.protocol.findings import Finding, FindingStatus
from codexd.protocol.text import one_line, shorten


@click.command()
@ids.argument(api.FINDINGS, required=False)
@click.option("--file", type=click.Path(), help="Only this file or folder.")
@click.option("--severity", metavar="SEVERITY", help="Only this severity and worse.")
@click.option(
    "--status",
    type=click.Choice(["open", "absent", "fixed", "dismissed", "all"], case_sensitive=False),
    default="open",
    show_default=True,
)
@click.option("--all", "everything", is_flag=True, help="The same as --status all.")
@click.option("--limit", type=click.IntRange(1, 100_000), default=1000, show_default=True)
@output.json_option
def findings(
    id: str | None,
    file: str | None,
    severity: str | None,
    status: FindingStatus | Literal["all"],
    everything: bool,
    limit: int,
    as_json: bool,
) -> None:
    """List the findings that are open here, or show one with its code.

    A finding is open wherever its code is checked out, and absent where it is not.

    \b
    Examples:
      codexd findings --severity high --file src/
      codexd findings --status dismissed
      codexd findings k7m2qx
    """
    if file and not os.path.lexists(file) and status == "open" and not everything:
        raise click.BadParameter(f"there is no file {file}", param_hint="--file")
    with Client() as client:
        if id:
            view = client.call(api.FINDING, api.FindingId(id=id, path=os.getcwd()))
            return output.say_json(_flat(view)) if as_json else _show(view)
        wanted = api.ListFindings(
            path=os.getcwd(),
            file=file and os.path.abspath(file),
            severity=severity,
            status=None if everything or status == "all" else status,
            limit=limit,
        )
        found = client.call(api.FINDINGS, wanted)
        here = api.Where(path=wanted.path)
        elsewhere = (
            client.call(api.ELSEWHERE, here) if wanted.status == "open" and not as_json else {}
        )
    if len(found) == limit:
        output.warn(f"Only the first {limit:,} are listed. --limit raises that.")
    if as_json:
        return output.say_json(found)
    for finding in found:
        say(output.heading(finding, _label(finding)))
        say(output.wrap(finding.title, 9))
        if finding.status == "dismissed":
            say(output.wrap(f"{output.status_of(finding)}: {finding.reason}", 9))
    if not found:
        say(f"No {wanted.status + ' ' if wanted.status else ''}findings.")
    if elsewhere:
        branches = ", ".join(
            f"{number:,} on {one_line(name)}" for name, number in elsewhere.items()
        )
        say(output.wrap(f"Open on other branches: {branches}."))
    return None


def _flat(view: api.FindingView) -> dict[str, object]:
    fields = {name: getattr(view.finding, name) for name in Finding.__struct_fields__}
    return fields | {"code": view.code}


def _label(finding: Finding) -> str:
    if finding.status != "open":
        return f"{finding.id}  {finding.status}"
    return f"{finding.id}  its code has changed" if finding.stale else finding.id


def _show(view: api.FindingView) -> None:
    finding = view.finding
    output.say_finding(finding, _label(finding))
    if finding.reason:
        say(output.wrap(f"{output.status_of(finding)}: {finding.reason}", 9))
    say()
    current = finding.anchored and not finding.stale and finding.status not in ("fixed", "absent")
    if not current:
        say(output.wrap(f"It quoted: {finding.quote}\n", 9))
    for number, line in view.code:
        marked = current and finding.line <= number <= finding.line_end
        row = f"{'>' if marked else ' '}{number:>6} | {line.expandtabs(4)}"
        say(style(shorten(row, output.width()), bold=marked, dim=not marked))


@click.command()
@ids.argument(api.FINDINGS)
@click.option("--reason", help="Why it is wrong or accepted. Later reviews are told.")
@click.option("--undo", is_flag=True, help="Open a dismissed finding again.")
@output.json_option
def ack(id: str, reason: str | None, undo: bool, as_json: bool) -> None:
    """Dismiss a finding, with a reason.

    \b
    Examples:
      codexd ack k7m2qx --reason "amounts are validated by the caller"
      codexd ack k7m2qx --undo
    """
    if undo == (reason is not None):
        raise click.UsageError("Give --reason TEXT to dismiss it, or --undo to open it again.")
    with Client() as client:
        if reason is None:
            finding = client.call(api.RESTORE, api.FindingId(id=id, path=os.getcwd()))
        else:
            finding = client.call(api.DISMISS, api.Dismiss(id=id, path=os.getcwd(), reason=reason))
    if as_json:
        output.say_json(finding)
    else:
        say(f"{'Reopened' if undo else 'Dismissed'} {finding.id}: {finding.title}")
