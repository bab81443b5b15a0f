"""`check`, `dispute`, `fix`, `review` and `task`. Each builds the request for a job."""

import os
import re
from typing import Any

import click

from codexd.cli import options
from codexd.cli.following import starts, text_or_stdin
from codexd.protocol import api, jobs

# Two dots that are no step to the folder above.
_RANGE = re.compile(r"[^/]\.\.|\.\.[^/]")


@click.command()
@options.base
@click.option("--commit", metavar="SHA", help="Check up to this commit, without uncommitted work.")
@click.option("--fail-on", metavar="SEVERITY", help="Exit 1 at this or worse (failOn, or med).")
@options.no_review
@options.no_argument("To compare with a branch", "--base")
@starts(jobs.CHECK, reviews=True)
def check(no_review: bool, **fields: Any) -> jobs.StartCheck:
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
    return jobs.StartCheck(review=not no_review, **fields)


@click.command()
@options.id_of(api.FINDINGS)
@click.option("--reason", required=True, help="Why the finding is wrong (- for stdin).")
@starts(jobs.DISPUTE)
def dispute(reason: str, cwd: str, **fields: Any) -> jobs.StartDispute:
    """Object to a finding, and have Codex rule on it.

    Codex reads the code again. It withdraws the finding, which is then dismissed with both
    reasons, or upholds it with evidence, and the exit code is 1.

    \b
    Example:
      codexd dispute k7m2qx --reason "checkout() rejects an empty cart first"
    """
    return jobs.StartDispute(reason=text_or_stdin(reason), path=cwd, **fields)


@click.command()
@options.id_of(api.FINDINGS, many=True)
@starts(jobs.FIX)
def fix(id: tuple[str, ...], **fields: Any) -> jobs.StartFix:
    """Have Codex fix findings in a throwaway worktree.

    The result is reviewed, and you get the diff and the verdict. Your files change only with
    `codexd apply`. The exit code is 1 if a finding is left, or the fix brings one in.

    \b
    Examples:
      codexd fix k7m2qx b3xw9d
      codexd apply
    """
    return jobs.StartFix(ids=list(id), **fields)


@click.command()
@click.argument("paths", nargs=-1, type=click.Path())
@click.option("--base", metavar="REF", help="This branch's commits since it left REF.")
@click.option("--commit", metavar="SHA", help="One commit.")
@click.option("--staged", is_flag=True, help="What is staged for the next commit.")
@click.option("--again", is_flag=True, help="Ask anew, even if this very review was made before.")
@click.option("--kind", type=options.choice(jobs.ReviewKind), default="code", show_default=True)
@options.adversarial
@options.focus
@click.option(
    "--fail-on", metavar="SEVERITY", help="Exit 1 at this or worse (med; off for a plan)."
)
@starts(jobs.REVIEW, reviews=True)
def review(paths: tuple[str, ...], focus: str, **fields: Any) -> jobs.StartReview:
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
        fields["text"] = text_or_stdin("-")
        paths = tuple(path for path in paths if path != "-")
    if paths and _RANGE.search(paths[0]) and not os.path.lexists(paths[0]):
        fields["range"], paths = paths[0], paths[1:]
    for path in () if any(map(fields.get, ("base", "commit", "staged", "range"))) else paths:
        if not os.path.lexists(path):
            raise click.UsageError(
                f"There is no file {path}. For a branch use --base, and for a commit --commit."
            )
    absolute = list(map(os.path.abspath, paths))
    return jobs.StartReview(paths=absolute, focus=text_or_stdin(focus), **fields)


@click.command()
@click.argument("prompt")
@click.option(
    "--mode", type=options.choice(jobs.Mode), default="ask", metavar="MODE", show_default=True
)
@click.option("--resume", metavar="ID", help="Continue an earlier task's thread.")
@click.option("--worktree", is_flag=True, help="Write in a copy, and wait for `codexd apply`.")
@click.option("--network", is_flag=True, help="Let a mode that writes install dependencies.")
@click.option("--tried", multiple=True, help="rescue: a hypothesis and why it failed. Repeatable.")
@click.option("--repro", default="", help="rescue: how to see the bug.")
@click.option("--ruled-out", multiple=True, help="rescue: what is excluded. Repeatable.")
@click.option("--method", type=click.Path(dir_okay=False), help="A file that says how to work.")
@starts(jobs.TASK)
def task(prompt: str, method: str | None, **fields: Any) -> jobs.StartTask:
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
    method = method and os.path.abspath(method)
    return jobs.StartTask(prompt=text_or_stdin(prompt), method=method, **fields)
