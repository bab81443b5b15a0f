"""`review`."""

import os
import re
from typing import Any, get_args

import click

from codexd.cli import following, output, results
from codexd.protocol import jobs

# Two dots that are no step to the folder above.
_RANGE = re.compile(r"[^/]\.\.|\.\.[^/]")


@click.command()
@click.argument("paths", nargs=-1, type=click.Path())
@click.option("--base", metavar="REF", help="This branch's commits since it left REF.")
@click.option("--commit", metavar="SHA", help="One commit.")
@click.option("--staged", is_flag=True, help="What is staged for the next commit.")
@click.option("--again", is_flag=True, help="Ask anew, even if this very review was made before.")
@click.option(
    "--kind",
    type=click.Choice(get_args(jobs.ReviewKind), case_sensitive=False),
    default="code",
    show_default=True,
)
@click.option("--adversarial", is_flag=True, help="Challenge the approach, security first.")
@click.option("--focus", default="", metavar="TEXT", help="What to look at most (- for stdin).")
@click.option(
    "--fail-on", metavar="SEVERITY", help="Exit 1 at this or worse (med; off for a plan)."
)
@following.job_options
@results.job_format_option
@output.json_option
def review(
    paths: tuple[str, ...], focus: str, background: bool, form: str, as_json: bool, **options: Any
) -> int:
    """Have Codex review uncommitted work, a branch, a commit or files.

    Without a target it reviews all uncommitted work, untracked files included. PATHS alone are
    reviewed whole; with --base, --commit, --staged or a range A..B they narrow the diff. A path
    of - reviews the text on stdin.

    \b
    Examples:
      codexd review
      codexd review --base main --adversarial
      codexd review v1.2..v1.3
      codexd review --kind plan docs/plan.md
      codexd review --kind plan - < plan.md
      codexd review --commit HEAD --format sarif > review.sarif
    """
    if "-" in paths:
        if focus == "-":
            raise click.UsageError("Only one of the target and --focus can come from stdin.")
        options["text"] = following.text_or_stdin("-")
        paths = tuple(path for path in paths if path != "-")
    if paths and _RANGE.search(paths[0]) and not os.path.lexists(paths[0]):
        options["range"], paths = paths[0], paths[1:]
    for path in () if any(map(options.get, ("base", "commit", "staged", "range"))) else paths:
        if not os.path.lexists(path):
            raise click.UsageError(f"There is no file {path}. For a branch, use --base.")
    request = jobs.StartReview(
        paths=list(map(os.path.abspath, paths)),
        focus=following.text_or_stdin(focus),
        **following.request_fields(options),
    )
    return following.run_job(
        jobs.REVIEW, request, background=background, form=results.chosen_format(form, as_json)
    )
