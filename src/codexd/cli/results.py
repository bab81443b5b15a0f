"""A finished job, as text, Markdown or SARIF."""

import re
from collections import defaultdict
from collections.abc import Sequence

import click

from codexd.cli import COULD_NOT_RUN, FOUND, outcomes, output, sarif
from codexd.cli.output import say, style
from codexd.protocol.findings import Finding, doubt
from codexd.protocol.jobs import ChatResult, DisputeResult, Job, Omission, ReviewResult, TaskResult
from codexd.protocol.text import count, listing, one_line

_NAMED = 5
_SOURCES = {
    "record": "exact, from Codex's record of the turn",
    "screen": "best effort, read from the screen",
}

format_option = click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json", "markdown", "sarif"], case_sensitive=False),
    default="text",
    show_default=True,
)


def chosen_format(form: str, as_json: bool) -> str:
    if as_json and form not in ("text", "json"):
        raise click.UsageError(f"Give --json or --format {form}, not both.")
    return "json" if as_json else form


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
    if result.failing:
        return FOUND
    return COULD_NOT_RUN if result.unreviewed or result.verdict == "NOTHING_REVIEWED" else 0


def show(job: Job, form: str) -> None:
    result = job.result
    if isinstance(result, ReviewResult):
        {"text": _review, "markdown": _markdown, "sarif": _sarif}[form](job, result)
    elif form == "sarif":
        raise click.UsageError("Only a review can be shown as SARIF.")
    elif isinstance(result, TaskResult):
        _task(job, result)
    elif isinstance(result, DisputeResult):
        outcomes.dispute(result)
    elif isinstance(result, ChatResult):
        _chat(job, result)


def _summary(job: Job, result: ReviewResult) -> str:
    found = count(len(result.findings), "finding")
    read = count(len(result.reviewed) + len(result.covered), "file")
    unread = f" and {len(result.unreviewed):,} not" * bool(result.unreviewed)
    unfinished = ". The job did not finish." * job.partial
    return f"{found}, {read} reviewed{unread} ({result.target}){unfinished}"


def _some(files: Sequence[str]) -> str:
    return listing([one_line(file, 4096) for file in files], _NAMED)


def _omitted(label: str, omissions: Sequence[Omission], *, brief: bool) -> list[str]:
    """If `brief`, it takes a few lines however many there are, so the findings stay on screen."""
    if not brief or len(omissions) <= _NAMED:
        return [f"{label}: {one_line(o.file, 4096)} ({o.reason})" for o in omissions]
    by_reason = defaultdict(list)
    for omission in omissions:
        by_reason[omission.reason].append(omission.file)
    groups = sorted(by_reason.items(), key=lambda group: -len(group[1]))
    lines = [f"{label}: {_some(files)} ({reason})" for reason, files in groups[:_NAMED]]
    return [*lines, f"{label} in all: {count(len(omissions), 'file')}. --json names each."]


def _left_out(result: ReviewResult, *, brief: bool = False) -> list[str]:
    return [
        *_omitted("Not reviewed", result.unreviewed, brief=brief),
        *_omitted("Left out", result.excluded, brief=brief),
        *map(outcomes.dismissal, result.dismissed_by_agent),
        *result.notes,
    ]


def _coverage(job: Job, result: ReviewResult, *, brief: bool = False) -> list[str]:
    """A check says what earlier reviews had covered, and what it had to send."""
    groups = {"Already reviewed": result.covered, "Reviewed now": result.reviewed}
    return [
        f"{label}: {_some(files)}"
        for label, files in groups.items()
        if files and job.kind == "check"
    ] + _left_out(result, brief=brief)


def _review(job: Job, result: ReviewResult) -> None:
    for finding in result.findings:
        say()
        output.say_finding(finding, finding.id)
    say()
    for line in _coverage(job, result, brief=True):
        say(output.wrap(line))
    colour = (
        "green"
        if result.verdict in ("SAFE", "PLAN_APPROVED", "APPROVED", "NOTHING_TO_REVIEW")
        else "yellow"
    )
    say(
        output.wrap(
            _summary(job, result),
            len(result.verdict) + 2,
            style(f"{result.verdict}: ", colour, bold=True),
        )
    )


def markdown_text(text: str) -> str:
    """A model's words, unable to add HTML, links, images or structure to the page."""
    return re.sub(r"[\\`*_\[\]<>|#&]", r"\\\g<0>", text)


def markdown_finding(p: Finding) -> None:
    place = f"{one_line(p.file, 4096)}:{p.line}{doubt(p.anchored)}" + f", id {p.id}" * bool(p.id)
    say(f"\n## {p.severity}: {markdown_text(p.title)}\n\n{markdown_text(place)}\n")
    say("".join(f"    {line}\n" for line in p.quote.split("\n")))
    say(
        markdown_text(p.body),
        f"\n\n**Fix:** {markdown_text(p.recommendation)}" * bool(p.recommendation),
    )
    if p.status != "open":
        say(f"\n**{output.status_of(p)}**", f": {markdown_text(p.reason)}" if p.reason else "")


def _markdown(job: Job, result: ReviewResult) -> None:
    say(f"# Codex review: {result.verdict}\n\n{markdown_text(_summary(job, result))}")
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


def _task(job: Job, result: TaskResult) -> None:
    if job.partial and (result.answer or result.files_changed):
        say(style("Partial result:", "yellow", bold=True))
    if result.answer:
        say(result.answer)
    for request in result.declined:
        say(style("Declined an approval request: ", "yellow"), request)
    if result.files_changed:
        say("\n", style(f"{count(len(result.files_changed), 'file')} changed:", bold=True))
        say("\n".join(f"  {one_line(file, 4096)}" for file in result.files_changed))
        say("\n", result.diff.rstrip("\n"))
    if result.review:
        _review(job, result.review)
    outcomes.work(job, result)


def _chat(job: Job, result: ChatResult) -> None:
    if not (result.answer and result.source):
        return
    if job.partial:
        say(style("Partial result:", "yellow", bold=True))
    say(result.answer, "\n")
    for note in result.notes:
        say(style(note, "yellow"))
    say(style(f"Pane {result.pane}, job {job.id}: {_SOURCES[result.source]}.", dim=True))
