"""`check`."""

from typing import Any

import click

from codexd.cli import following, output, results
from codexd.protocol import jobs


@click.command()
@click.option("--base", metavar="REF", help="Instead of the `base` setting or the default branch.")
@click.option("--commit", metavar="SHA", help="Check up to this commit, without uncommitted work.")
@click.option("--fail-on", metavar="SEVERITY", help="Exit 1 at this or worse (failOn, or med).")
@click.option("--no-review", is_flag=True, help="Send nothing. Only say what is known.")
@following.job_options
@results.job_format_option
@output.json_option
def check(no_review: bool, background: bool, form: str, as_json: bool, **options: Any) -> int:
    """Say whether this branch is reviewed and has no open finding.

    It covers the branch's commits and uncommitted work, and sends only the changes that no review
    has read yet. It exits 1 if a finding that the branch brought in is open, otherwise 3 if some
    change is still unreviewed, and otherwise 0.

    \b
    Examples:
      codexd check
      codexd check --no-review
      codexd check --base origin/release --format github
    """
    request = jobs.StartCheck(review=not no_review, **following.request_fields(options))
    return following.run_job(
        jobs.CHECK, request, background=background, form=results.chosen_format(form, as_json)
    )
