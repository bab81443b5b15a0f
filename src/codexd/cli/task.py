"""`task`."""

import os
from typing import Any, get_args

import click

from codexd.cli import following, output
from codexd.protocol import jobs


@click.command()
@click.argument("prompt")
@click.option(
    "--mode",
    type=click.Choice(get_args(jobs.Mode), case_sensitive=False),
    default="ask",
    metavar="MODE",
    show_default=True,
)
@click.option("--resume", metavar="ID", help="Continue an earlier task's thread.")
@click.option("--worktree", is_flag=True, help="Write in a copy, and wait for `codexd apply`.")
@click.option("--network", is_flag=True, help="Let a mode that writes install dependencies.")
@click.option("--tried", multiple=True, help="rescue: a hypothesis and why it failed. Repeatable.")
@click.option("--repro", default="", help="rescue: how to see the bug.")
@click.option("--ruled-out", multiple=True, help="rescue: what is excluded. Repeatable.")
@click.option("--method", type=click.Path(dir_okay=False), help="A file that says how to work.")
@following.job_options
@output.json_option
def task(prompt: str, method: str | None, background: bool, as_json: bool, **options: Any) -> int:
    """Hand Codex a question or a piece of work.

    PROMPT is the text, or - for stdin. Take the narrowest mode that does the work:

    \b
      ask          reads the project                         5 min
      rescue       reads; for a bug that resists fixing     20 min
      research     reads, and searches the web              20 min
      implement    writes in the workspace                  10 min
      unattended   writes, and searches the web             60 min
      image        writes an image file                     10 min
      unsandboxed  everything; needs allowUnsandboxed       60 min

    \b
    Examples:
      codexd task "Where is a refund's amount validated?"
      codexd task --mode implement --background - < spec.md
      codexd task --mode implement --worktree "Add a --dry-run option"
    """
    request = jobs.StartTask(
        prompt=following.text_or_stdin(prompt),
        method=method and os.path.abspath(method),
        **following.request_fields(options),
    )
    return following.run_job(
        jobs.TASK, request, background=background, form="json" if as_json else "text"
    )
