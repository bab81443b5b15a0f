"""`debate` and its subcommands, by which an agent takes its turns."""

import os
from typing import Any

import click
import msgspec

from codexd import client
from codexd.cli import COULD_NOT_RUN, FOUND, debate_input, following, options, output
from codexd.cli import debate_pages as pages
from codexd.cli.debate_steps import next_step
from codexd.protocol import debate as api
from codexd.protocol import jobs
from codexd.protocol.api import ById
from codexd.protocol.debate import Debate
from codexd.protocol.findings import reaches
from codexd.protocol.rpc import Method, P
from codexd.protocol.text import one_line

_WAITING = ("awaiting_codex", "awaiting_client")
_EXIT_CODES = {"MERGE": 0, "REVISE": FOUND, "REJECT": FOUND, "INCOMPLETE": COULD_NOT_RUN}

_timeout_option = options.timeout("Stop waiting after this long. Codex's round goes on.")


@click.group()
def debate() -> None:
    """Have the agent and Codex review a branch as equals.

    Both review blind, argue for up to five rounds, and get a merge recommendation from what they
    agree on. Each command's output gives the next step.

    \b
    Examples:
      codexd debate start --request 'Add refunds'
      codexd debate start --rounds 1 --kind plan docs/plan.md
    """


@debate.command()
@click.argument("paths", nargs=-1, type=click.Path())
@options.base
@click.option(
    "--rounds",
    type=click.IntRange(1, api.MAX_ROUNDS),
    default=api.MAX_ROUNDS,
    show_default=True,
    help="1 only compares two blind reviews, of any target that `codexd review` takes.",
)
@click.option("--commit", metavar="SHA", help="One commit (with --rounds 1).")
@click.option(
    "--kind",
    type=options.choice(jobs.ReviewKind),
    default="code",
    help="What the target is (with --rounds 1).",
)
@click.option("--title", default="", help="The pull request's title.")
@click.option("--description", default="", help="Its description (- for stdin).")
@click.option("--request", default="", help="What the user asked for (- for stdin).")
@click.option("--context", default="", help="Anything else Codex should know (- for stdin).")
@options.focus
@options.adversarial
@options.model
@options.effort("How hard Codex thinks. By default that rises with the number of files.")
@options.timeout("The deadline for each of Codex's rounds (60m).")
@options.json
def start(paths: tuple[str, ...], as_json: bool, **given: Any) -> int:
    """Pin the target and start Codex's first round.

    \b
    Example:
      codexd debate start --base main --title 'Add refunds' --description - < pr.md
    """
    piped = [name for name in ("description", "request", "context", "focus") if given[name] == "-"]
    if len(piped) > 1:
        raise click.UsageError(f"Only one of --{' and --'.join(piped)} can read standard input.")
    given |= {name: following.text_or_stdin("-") for name in piped}
    request = api.StartDebate(
        paths=list(map(os.path.abspath, paths)), **following.request_fields(given)
    )
    return _tell(_call(api.START, request), as_json)


@debate.command()
@options.id_of(api.LIST)
@_timeout_option
@options.json
def submit(id: str, timeout: float | None, as_json: bool) -> int:
    """Send your own findings, and get the table. Safe to repeat.

    \b
    Example:
      echo '{"findings": []}' | codexd debate submit debate-1f3a9c2e
    """
    _call(api.SUBMIT, debate_input.analysis(id, debate_input.stdin()))
    return _tell(_wait(id, timeout), as_json)


@debate.command()
@options.id_of(api.LIST)
@_timeout_option
@options.json
def show(id: str, timeout: float | None, as_json: bool) -> int:
    """Wait for Codex's round, and show the table and the next step.

    \b
    Example:
      codexd debate show debate-1f3a9c2e --timeout 100s
    """
    return _tell(_wait(id, timeout), as_json)


@debate.command()
@options.id_of(api.LIST)
@click.argument("finding")
@click.argument("counterparts", nargs=-1)
@options.json
def match(id: str, finding: str, counterparts: tuple[str, ...], as_json: bool) -> int:
    """Say which of the other side's findings are the same problem.

    FINDING gets exactly these matches; with no COUNTERPARTS it has none. It uses no round.

    \b
    Example:
      codexd debate match debate-1f3a9c2e FINDING-1 ISSUE-2 ISSUE-3
    """
    return _tell(_call(api.MATCH, api.Match(id=id, matches={finding: [*counterparts]})), as_json)


@debate.command()
@options.id_of(api.LIST)
@_timeout_option
@options.json
def reply(id: str, timeout: float | None, as_json: bool) -> int:
    """Send your position on each open point, and get Codex's.

    Safe to repeat if the JSON names its round, as the one that `show` prints does.

    \b
    Example:
      codexd debate reply debate-1f3a9c2e < positions.json
    """
    _call(api.REPLY, debate_input.reply(id, debate_input.stdin()))
    return _tell(_wait(id, timeout), as_json)


@debate.command()
@options.id_of(api.LIST)
@options.json
def stop(id: str, as_json: bool) -> None:
    """End a debate early. Its report stays.

    \b
    Example:
      codexd debate stop debate-1f3a9c2e
    """
    _tell(_call(api.STOP, ById(id=id)), as_json)


@debate.command()
@options.id_of(api.LIST)
@_timeout_option
@options.formats()
def report(id: str, form: str, timeout: float | None) -> int:
    """Print the table, both assessments and the recommendation.

    Exits 0 for MERGE, 1 for REVISE or REJECT, and 3 if the review is incomplete.

    \b
    Example:
      codexd debate report debate-1f3a9c2e --format markdown
    """
    found = _wait(id, timeout)
    if form == "json":
        _say_json(found)
    else:
        pages.report(found, pages.Markdown() if form == "markdown" else pages.Text())
        if not found.outcome:
            output.warn(f"The debate is not over. `codexd debate show {id}` gives the next step.")
    if not found.outcome:
        return COULD_NOT_RUN
    if found.recommendation:
        return _EXIT_CODES[found.recommendation]
    severities = [row.disputed or row.agreed for row in found.table]
    if found.kind != "plan" and any(reaches(s, "med") for s in severities if s):
        return FOUND  # as in `codexd review`, findings on a plan are advice
    return COULD_NOT_RUN if found.partial or found.unreviewed else 0


@debate.command("list")
@options.project_or_all
@options.limit
@options.json
def list_debates(path: str | None, limit: int, as_json: bool) -> None:
    """List this project's debates.

    \b
    Example:
      codexd debate list --all
    """
    found = client.call(api.LIST, jobs.ListLatest(path=path, limit=limit))
    nothing = "No debates here. --all lists those of every project." if path else "No debates."
    output.report(found, "\n".join(map(_row, found)) or nothing, as_json)


def _row(debate: api.Listed) -> str:
    state, when = pages.words(debate.outcome or debate.state), output.ago(debate.created)
    return f"{debate.id:<17}{state:<19}{when:<12}{one_line(debate.target, 80)}"


def _call(method: Method[P, Debate], request: P) -> Debate:
    return client.call(method, request, patience=300)


def _wait(id: str, seconds: float | None) -> Debate:
    """Wait until Codex's round has ended or time is up, and return the debate."""
    with output.working("waiting for Codex"):
        for left in following.waits(seconds):
            found = following.insist(api.WAIT, jobs.Wait(id=id, timeout=left))
            if found.state != "awaiting_codex":
                break
    return found


def _say_json(found: Debate) -> None:
    output.say_json({"id": found.id} | msgspec.to_builtins(found) | {"next": next_step(found)})


def _tell(found: Debate, as_json: bool) -> int:
    """Print where the debate stands, and return the exit code that it calls for."""
    if as_json:
        _say_json(found)
    else:
        pages.progress(found, pages.Text())
        output.say("\n", output.style("Next: ", bold=True), next_step(found))
    return COULD_NOT_RUN if found.state in _WAITING or found.outcome == "failed" else 0
