"""Shows a finished job in each of the formats, and gives its exit code."""

import io
import re
from contextlib import redirect_stdout

import click

from codexd.cli import COULD_NOT_RUN, FOUND, output, pull_requests, sarif
from codexd.cli.output import say, style, wrap
from codexd.protocol import wording
from codexd.protocol.findings import Finding, place_of, status_of
from codexd.protocol.jobs import ChatResult, DisputeResult, Job, ReviewResult, TaskResult
from codexd.protocol.text import count, file_name, one_line

_SOURCES = {
    "record": "exact, from Codex's record of the turn",
    "screen": "best effort, read from the screen",
}
_NEXT_STEPS = {
    "waiting": "Your files are unchanged. `codexd apply {0}` brings this in, and "
    "`codexd discard {0}` drops it.",
    "applied": "`codexd undo {0}` takes this back.",
    "undone": "This was undone. `codexd apply {0}` brings it in again.",
    "discarded": "This was discarded.",
}


def exit_code(job: Job) -> int:
    result = job.result
    if isinstance(result, DisputeResult):
        return FOUND if result.ruling == "upheld" else 0
    if isinstance(result, TaskResult) and (review := result.review):
        return FOUND if review.failing else COULD_NOT_RUN if review.unreviewed else 0
    if isinstance(result, TaskResult) and result.to_fix:
        return FOUND
    if not isinstance(result, ReviewResult):
        return 0
    return FOUND if result.failing else COULD_NOT_RUN if wording.is_incomplete(result) else 0


def show(job: Job, form: str) -> None:
    result = job.result
    if isinstance(result, ReviewResult):
        plain = {"text": _review, "markdown": _markdown}
        (plain | {"sarif": _sarif, "github": _github, "gitlab": _gitlab})[form](job, result)
    elif form not in ("text", "markdown"):
        raise click.UsageError(f"Only a review or a check can be shown with --format {form}.")
    elif isinstance(result, TaskResult):
        _task(job, result)
    elif isinstance(result, DisputeResult):
        _dispute(result)
    elif isinstance(result, ChatResult):
        _chat(job, result)


def _left_out(result: ReviewResult, *, brief: bool = False) -> list[str]:
    excluded = wording.omitted("Left out", result.excluded, brief=brief)
    return excluded + wording.review_caveats(result, brief=brief)


def _last_line(job: Job, result: ReviewResult) -> str:
    return f"{wording.outcome(job, result)}: {wording.summary(job, result)}"


def _coverage(job: Job, result: ReviewResult, *, brief: bool = False) -> list[str]:
    """List what earlier reviews had covered, what a check had to send, and what is left out."""
    groups = {"Already reviewed": result.covered, "Reviewed now": result.reviewed}
    read = [f"{label}: {wording.some_files(files)}" for label, files in groups.items() if files]
    return (read if job.kind == "check" else []) + _left_out(result, brief=brief)


def _review(job: Job, result: ReviewResult) -> None:
    for finding in result.findings:
        say()
        output.say_finding(finding)
    say()
    for line in _coverage(job, result, brief=True):
        say(wrap(line))
    outcome = wording.outcome(job, result)
    colour = "green" if outcome in ("Passed", "Plan approved", "Approved") else "yellow"
    label = style(f"{outcome}: ", colour, bold=True)
    say(wrap(wording.summary(job, result), len(outcome) + 2, label))


def markdown_text(text: str) -> str:
    """Escape a model's words, so that they add no HTML, links, images or structure to a page."""
    return re.sub(r"[\\`*_\[\]<>|#&]", r"\\\g<0>", text)


def markdown_finding(finding: Finding) -> None:
    place = place_of(finding) + f", id {finding.id}" * bool(finding.id)
    say(f"\n## {finding.severity}: {markdown_text(finding.title)}\n\n{markdown_text(place)}\n")
    say("".join(f"    {line}\n" for line in finding.quote.split("\n")))
    fix = finding.recommendation and f"\n\n**Fix:** {markdown_text(finding.recommendation)}"
    say(markdown_text(finding.body), fix)
    if finding.status != "open":
        reason = f": {markdown_text(finding.reason)}" if finding.reason else ""
        say(f"\n**{status_of(finding)}**{reason}")


def _markdown(job: Job, result: ReviewResult) -> None:
    say(f"# Codex review: {wording.outcome(job, result)}\n")
    say(markdown_text(wording.summary(job, result)))
    say(f"\nWhat was reviewed has the hash {result.pinned[:12]}.")
    for finding in result.findings:
        markdown_finding(finding)
    if left_out := _coverage(job, result):
        say("\n## Coverage\n\n", "\n".join(f"- {markdown_text(line)}" for line in left_out))


def _sarif(job: Job, result: ReviewResult) -> None:
    sarif.show(
        job.project,
        result.findings,
        _left_out(result),
        complete=job.state == "done" and exit_code(job) != COULD_NOT_RUN,
        verdict=result.verdict,
        pinned=result.pinned,
        job=job.id,
    )


def _github(job: Job, result: ReviewResult) -> None:
    failure = "\n".join([_last_line(job, result), *filter(None, [job.error])])
    pull_requests.annotate(result, failure if exit_code(job) or job.error else "")
    with redirect_stdout(io.StringIO()) as page:
        _markdown(job, result)
    pull_requests.add_to_summary(page.getvalue())
    _log(job, result)


def _gitlab(job: Job, result: ReviewResult) -> None:
    pull_requests.code_quality(result)
    for finding in result.findings:
        say(output.heading(finding), f"  {one_line(finding.title, 255)}", err=True)
    _log(job, result)


def _log(job: Job, result: ReviewResult) -> None:
    """Write what a report has no place for to the CI job's log."""
    say("\n".join([*_coverage(job, result, brief=True), _last_line(job, result)]), err=True)


def _task(job: Job, result: TaskResult) -> None:
    if job.partial and (result.answer or result.files_changed):
        say(style("Partial result:", "yellow", bold=True))
    if result.answer:
        say(result.answer)
    for request in result.declined:
        say(style("Declined an approval request: ", "yellow"), request)
    if result.files_changed:
        say("\n", style(f"{count(len(result.files_changed), 'file')} changed:", bold=True))
        say("\n".join(f"  {file_name(file)}" for file in result.files_changed))
        say("\n", result.diff.rstrip("\n"))
    if result.review:
        _review(job, result.review)
    for line in wording.commands(result, output.width()):
        say(line)
    if result.fixed:
        say(wrap(f"The review confirms these as fixed: {', '.join(result.fixed)}."))
    for doubt in wording.work_doubts(result):
        say(style(doubt, "yellow", bold=True))
    if result.worktree and not result.work:
        say("No file was changed.")
    for line in wording.work_caveats(result):
        say(wrap(line))
    if result.work:
        say(wrap(_NEXT_STEPS[result.work].format(job.id)))


def _dispute(result: DisputeResult) -> None:
    if not result.ruling:
        return
    say(output.heading(result.finding))
    say(wrap(result.finding.title, 9), "\n")
    colour = "yellow" if result.ruling == "upheld" else "green"
    label = style(f"{result.ruling.upper()}: ", colour, bold=True)
    say(wrap(result.reason, len(result.ruling) + 2, label))
    for place in result.evidence:
        doubt = "" if place.anchored else " (this quote is not in the code)"
        say("\n", style(f"{file_name(place.file)}:{place.line}", bold=True), doubt)
        say(style("\n".join(f"    {line}" for line in place.quote.split("\n")), dim=True))
        say(wrap(place.body or place.title, 4))
    say(f"\nThe finding is {result.finding.status}.")


def _chat(job: Job, result: ChatResult) -> None:
    if not (result.answer and result.source):
        return
    if job.partial:
        say(style("Partial result:", "yellow", bold=True))
    say(result.answer, "\n")
    for note in result.notes:
        say(style(note, "yellow"))
    say(style(f"Pane {result.pane}, job {job.id}: {_SOURCES[result.source]}.", dim=True))
