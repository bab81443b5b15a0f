"""`dispute`."""

from typing import Any

import click

from codexd.cli import following, ids, output
from codexd.protocol import api, jobs


@click.command()
@ids.argument(api.FINDINGS)
@click.option("--reason", required=True, help="Why the finding is wrong (- for stdin).")
@following.job_options
@output.json_option
def dispute(id: str, reason: str, background: bool, as_json: bool, **options: Any) -> int:
    """Put an objection to a finding to Codex.

    Codex reads the code again. It withdraws the finding, which is then dismissed with both
    reasons, or upholds it with evidence, and the exit code is 1.

    \b
    Examples:
      codexd dispute k7m2qx --reason "checkout() rejects an empty cart first"
    """
    fields = following.request_fields(options)
    request = jobs.StartDispute(
        id=id, reason=following.text_or_stdin(reason), path=fields.pop("cwd"), **fields
    )
    return following.run_job(
        jobs.DISPUTE, request, background=background, form="json" if as_json else "text"
    )
