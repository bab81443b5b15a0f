"""Shows a finished job in each of the formats, and gives its exit code."""

import io
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import partial

import click

from codexd.cli import COULD_NOT_RUN, FOUND, outcomes, output, pull_requests, sarif
from codexd.cli.output import say, style
from codexd.cli.pull_requests import Annotation
from codexd.protocol.findings import Finding, doubt, tally
from codexd.protocol.jobs import ChatResult, DisputeResult, Job, Omission, ReviewResult, TaskResult
from codexd.protocol.text import count, listing, one_line

_NAMED = 5
_SOURCES = {
    "record": "exact, from Codex's record of the turn",
    "screen": "best effort, read from the screen",
}

_UNCONFIRMED = "Its code has changed, but no reviewer has said that it is fixed"
_TO_SETTLE = (
    "A person settles it with `codexd ack ID --reason TEXT`. So does a dispute that is won."
)
_FORMATS = "text", "json", "markdown", "sarif"

_formats = partial(click.option, "--format", "form", default="text", show_default=True)
format_option = _formats(type=click.Choice(_FORMATS, case_sensitive=False))
job_format_option = _formats(
    type=click.Choice([*_FORMATS, "github", "gitlab"], case_sensitive=False)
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
    is_open = result.unreviewed or result.unconfirmed or result.verdict == "NOTHING_REVIEWED"
    return COULD_NOT_RUN if is_open else 0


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
        outcomes.dispute(result)
    elif isinstance(result, ChatResult):
        _chat(job, result)


def _outcome(job: Job, result: ReviewResult) -> str:
    """The word that leads the last line. SAFE would claim more than a review can know."""
    if job.kind != "check":
        return "Passed" if result.verdict == "SAFE" else result.verdict
    code = exit_code(job)
    return "Failed" if code == FOUND else "Incomplete" if code or job.partial else "Passed"


def _summary(job: Job, result: ReviewResult) -> str:
    """Say what was read and what is open."""
    read = count(len(result.reviewed) + len(result.covered), "file")
    unread = f" and {len(result.unreviewed):,} not" * bool(result.unreviewed)
    first = (
        f"{read} reviewed{unread}" if result.verdict != "NOTHING_TO_REVIEW" else "nothing to review"
    )
    severities = tally(Counter(finding.severity for finding in result.findings))
    mild = ", too mild to fail it" * (job.kind == "check" and not result.failing)
    found = f"Open findings: {severities}{mild}." if severities else "No finding is open."
    others = {
        "Not confirmed as fixed": result.unconfirmed,
        "Dismissed by an agent": result.dismissed_by_agent,
        "Dismissed by this branch": result.dismissed_by_branch,
    }
    rest = "".join(f" {label}: {len(some):,}." for label, some in others.items() if some)
    return f"{first} ({result.target}). {found}{rest}{' The job did not finish.' * job.partial}"


def _set_aside(result: ReviewResult) -> list[Annotation]:
    """The findings that are not open, and that a person should still look at."""

    def by_agent(finding: Finding) -> str:
        settle = f" {_TO_SETTLE}" * (finding.severity in ("critical", "high"))
        return f"{output.status_of(finding)}. Its reason: {_reason(finding)}{settle}"

    return [
        *(Annotation(finding, f"{_UNCONFIRMED}.") for finding in result.unconfirmed),
        *(Annotation(finding, by_agent(finding)) for finding in result.dismissed_by_agent),
        *(
            Annotation(f, f"This branch dismisses it for everyone, in {f.shared}: {_reason(f)}")
            for f in result.dismissed_by_branch
        ),
    ]


def _reason(finding: Finding) -> str:
    return one_line(finding.reason or "none", 4096).rstrip(".") + "."


def _some(files: Sequence[str]) -> str:
    return listing([one_line(file, 4096) for file in files], _NAMED)


def _omitted(label: str, omissions: Sequence[Omission], *, brief: bool) -> list[str]:
    """Name the files left out. If `brief`, they take a few lines, so findings stay on screen."""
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
        *(
            f"{one_line(r.finding.file, 4096)}:{r.finding.line}: {r.title}. {r.standing}"
            for r in _set_aside(result)
        ),
        *result.notes,
    ]


def _coverage(job: Job, result: ReviewResult, *, brief: bool = False) -> list[str]:
    """List what earlier reviews had covered, what a check had to send, and what is left out."""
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
    outcome = _outcome(job, result)
    colour = "green" if outcome in ("Passed", "PLAN_APPROVED", "APPROVED") else "yellow"
    label = style(f"{outcome}: ", colour, bold=True)
    say(output.wrap(_summary(job, result), len(outcome) + 2, label))


def markdown_text(text: str) -> str:
    """Escape a model's words, so that they add no HTML, links, images or structure to a page."""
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
    say(f"# Codex review: {_outcome(job, result)}\n\n{markdown_text(_summary(job, result))}")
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
    last_line = f"{_outcome(job, result)}: {_summary(job, result)}"
    failure = "\n".join([last_line, *filter(None, [job.error])])
    annotations = [*map(Annotation, result.findings), *_set_aside(result)]
    pull_requests.annotate(annotations, failure if exit_code(job) or job.error else "")
    with redirect_stdout(io.StringIO()) as page:
        _markdown(job, result)
    pull_requests.add_to_summary(page.getvalue())
    _log(job, result)


def _gitlab(job: Job, result: ReviewResult) -> None:
    pull_requests.code_quality([*map(Annotation, result.findings), *_set_aside(result)])
    for finding in result.findings:
        say(output.heading(finding, finding.id), f"  {one_line(finding.title, 255)}", err=True)
    _log(job, result)


def _log(job: Job, result: ReviewResult) -> None:
    """Write what a report has no place for to the CI job's log."""
    last_line = f"{_outcome(job, result)}: {_summary(job, result)}"
    say("\n".join([*_coverage(job, result, brief=True), last_line]), err=True)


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
