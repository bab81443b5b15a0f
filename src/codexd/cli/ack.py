"""`ack`, which dismisses findings or opens them again."""

import os
import sys
from functools import partial
from typing import Any

import click

from codexd import client
from codexd.cli import options, output
from codexd.cli.findings import filter_options, matching, total
from codexd.cli.output import say
from codexd.protocol import api, triage
from codexd.protocol.findings import Finding, parse_severity, reaches


@click.command()
@options.id_of(api.FINDINGS, required=False, many=True)
@click.option("--reason", help="Why it is wrong or accepted. Later reviews are told this.")
@click.option("--undo", is_flag=True, help="Open dismissed findings again.")
@click.option("--share", is_flag=True, help="Also write it to the team's folder, to be committed.")
@filter_options
@options.json
def ack(
    id: tuple[str, ...], reason: str | None, undo: bool, share: bool, as_json: bool, **filters: Any
) -> None:
    """Dismiss findings, with a reason.

    Name them, or give the filters of `codexd findings`. If one id is wrong, nothing changes.

    \b
    Examples:
      codexd ack k7m2qx b3xw9d --reason "amounts are validated by the caller"
      codexd ack --file vendor/ --up-to med --reason "not our code"
      codexd ack k7m2qx --share --reason "refunds are negative by design"
      codexd ack k7m2qx --undo
    """
    if undo == (reason is not None):
        raise click.UsageError("Give --reason TEXT to dismiss it, or --undo to open it again.")
    if undo and share:
        raise click.UsageError("Leave out --share. --undo also deletes a shared dismissal.")
    if bool(id) == any(filters.values()):
        raise click.UsageError("Give either ids or filters, such as --file or --status open.")
    changed = _change(list(id) or _matching(filters, undo), reason, share)
    if as_json:
        return output.say_json(changed[0] if len(id) == 1 else changed)
    verb = "Reopened" if undo else "Dismissed"
    for finding in changed:
        say(f"{verb} {finding.id}: {finding.title}")
        if undo and finding.status != "open":
            say(f"It is {finding.status} here.")
        if share:
            say(f"Commit {finding.shared} to share it.")
        elif undo and finding.shared:
            say(f"Deleted {finding.shared}. Commit that to reopen it for the team.")
        elif finding.dismissed_by == "agent" and reaches(finding.severity, "high"):
            say("It still fails `codexd check` until the user dismisses it, or you win a dispute.")
    if len(id) != 1:
        say(f"{verb} {total(changed)}." if changed else "No finding matches.")
    return None


def _matching(filters: dict[str, Any], undo: bool) -> list[str]:
    filters["status"] = filters["status"] or ("dismissed" if undo else "open")
    found = matching(limit=triage.MAX_IDS, **filters)
    found = [finding for finding in found if (finding.status == "dismissed") == undo]
    # `--severity low` means low and worse, which is easy to forget when tidying up.
    floor = filters["severity"] and not filters["up_to"] and parse_severity(filters["severity"])
    if floor and not undo and sys.stdin.isatty() and any(f.severity != floor for f in found):
        question = f"--severity takes worse ones too, unlike --up-to. Dismiss {total(found)}?"
        click.confirm(question, abort=True, err=True)
    return [finding.id for finding in found]


def _change(ids: list[str], reason: str | None, share: bool) -> list[Finding]:
    """Dismiss findings or, with no reason, reopen them. A lone id may be of any repository."""
    call, here = partial(client.call, patience=client.LONG_PATIENCE), os.getcwd()
    match ids, reason:
        case [], _:
            return []
        case [id], None:
            return [call(api.RESTORE, api.FindingId(id=id, path=here))]
        case [id], str(why):
            return [call(api.DISMISS, api.Dismiss(id=id, path=here, reason=why, share=share))]
        case _, str(why):
            request = triage.DismissMany(ids=ids, path=here, reason=why, share=share)
            return call(triage.DISMISS_MANY, request)
    return call(triage.RESTORE_MANY, triage.FindingIds(ids=ids, path=here))
