"""`ack`."""

import os
import sys
from typing import Any

import click

from codexd.cli import ids, output
from codexd.cli.findings import filter_options, matching, total
from codexd.cli.output import say
from codexd.client import Client
from codexd.protocol import api, triage
from codexd.protocol.findings import Finding, parse_severity, reaches

_PATIENCE = 600


@click.command()
@ids.argument(api.FINDINGS, required=False, many=True)
@click.option("--reason", help="Why it is wrong or accepted. Later reviews are told.")
@click.option("--undo", is_flag=True, help="Open dismissed findings again.")
@click.option("--share", is_flag=True, help="Also write it to the team's folder, to be committed.")
@filter_options
@output.json_option
def ack(
    id: tuple[str, ...], reason: str | None, undo: bool, share: bool, as_json: bool, **filters: Any
) -> None:
    """Dismiss findings, with a reason.

    Name them, or give the filters of `codexd findings`. If one id is wrong, none changes.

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
        raise click.UsageError("Give ids, or filters such as --file or --status open; not both.")
    with Client() as client:
        if len(id) == 1:
            changed = [_change_one(client, id[0], reason, share)]
        else:
            changed = _change_many(
                client, list(id) or _matching(client, filters, undo), reason, share
            )
    if as_json:
        return output.say_json(changed[0] if len(id) == 1 else changed)
    verb = "Reopened" if undo else "Dismissed"
    for finding in changed:
        say(f"{verb} {finding.id}: {finding.title}")
        if share:
            say(f"Commit {finding.shared} to share it.")
        elif finding.dismissed_by == "agent" and reaches(finding.severity, "high"):
            say("It still fails `codexd check` until the user dismisses it, or you win a dispute.")
    if len(id) != 1:
        say(f"{verb} {total(changed)}." if changed else "No finding matches.")
    return None


def _matching(client: Client, filters: dict[str, Any], undo: bool) -> list[str]:
    filters["status"] = filters["status"] or ("dismissed" if undo else "open")
    found = matching(client, limit=triage.MAX_IDS, **filters)
    found = [finding for finding in found if (finding.status == "dismissed") == undo]
    # `--severity low` means low and worse, which is easy to forget when tidying up.
    floor = filters["severity"] and not filters["up_to"] and parse_severity(filters["severity"])
    if floor and not undo and sys.stdin.isatty() and any(f.severity != floor for f in found):
        question = f"That takes worse ones too (--up-to does not). Dismiss {total(found)}?"
        click.confirm(question, abort=True, err=True)
    return [finding.id for finding in found]


def _change_one(client: Client, id: str, reason: str | None, share: bool) -> Finding:
    """Dismiss or reopen one finding, which may be of any repository."""
    if reason is None:
        return client.call(api.RESTORE, api.FindingId(id=id, path=os.getcwd()))
    return client.call(
        api.DISMISS, api.Dismiss(id=id, path=os.getcwd(), reason=reason, share=share)
    )


def _change_many(
    client: Client, chosen: list[str], reason: str | None, share: bool
) -> list[Finding]:
    if not chosen:
        return []
    if reason is None:
        which = triage.FindingIds(ids=chosen, path=os.getcwd())
        return client.call(triage.RESTORE_MANY, which, patience=_PATIENCE)
    request = triage.DismissMany(ids=chosen, path=os.getcwd(), reason=reason, share=share)
    return client.call(triage.DISMISS_MANY, request, patience=_PATIENCE)
