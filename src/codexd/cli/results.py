"""A finished job, as text, Markdown or SARIF."""

import re
from urllib.parse import quote

import click

from codexd import __version__
from codexd.cli import COULD_NOT_RUN, FOUND, output
from codexd.cli.output import say, style
from codexd.protocol.findings import SEVERITIES, Problem
from codexd.protocol.jobs import ChatResult, Job, ReviewResult, TaskResult
from codexd.protocol.text import count, one_line

_SARIF_LEVELS = {"critical": "error", "high": "error", "med": "warning", "low": "note"}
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
    if not isinstance(result, ReviewResult):
        return 0
    return (
        FOUND
        if result.failing
        else COULD_NOT_RUN
        if result.unreviewed or not result.reviewed
        else 0
    )


def show(job: Job, form: str) -> None:
    result = job.result
    if isinstance(result, ReviewResult):
        {"text": _review, "markdown": _markdown, "sarif": _sarif}[form](job, result)
    elif form == "sarif":
        raise click.UsageError("Only a review can be shown as SARIF.")
    elif isinstance(result, TaskResult):
        _task(job, result)
    elif isinstance(result, ChatResult):
        _chat(job, result)


def _summary(job: Job, result: ReviewResult) -> str:
    covered = f"{count(len(result.findings), 'finding')} in {count(len(result.reviewed), 'file')}"
    return f"{covered} ({result.target}; pinned at {result.pinned[:12]})" + (
        ", partial" if job.partial else ""
    )


def _left_out(result: ReviewResult) -> list[str]:
    return [
        *(f"Not reviewed: {one_line(o.file, 4096)} ({o.reason})" for o in result.unreviewed),
        *(f"Left out: {one_line(o.file, 4096)} ({o.reason})" for o in result.excluded),
        *result.notes,
    ]


def _review(job: Job, result: ReviewResult) -> None:
    for problem in result.findings:
        say()
        output.say_problem(problem)
    say()
    for line in _left_out(result):
        say(output.wrap(line))
    colour = "green" if result.verdict in ("SAFE", "PLAN_APPROVED", "APPROVED") else "yellow"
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


def _markdown(job: Job, result: ReviewResult) -> None:
    say(f"# Codex review: {result.verdict}\n\n{markdown_text(_summary(job, result))}")
    for p in result.findings:
        place = f"{one_line(p.file, 4096)}:{p.line}" + ("" if p.anchored else " (unanchored)")
        say(f"\n## {p.severity}: {markdown_text(p.title)}\n\n{markdown_text(place)}\n")
        say("".join(f"    {line}\n" for line in p.quote.split("\n")))
        say(
            markdown_text(p.body),
            f"\n\n**Fix:** {markdown_text(p.recommendation)}" * bool(p.recommendation),
        )
    if left_out := _left_out(result):
        say("\n## Coverage\n\n", "\n".join(f"- {markdown_text(line)}" for line in left_out))


def _sarif(job: Job, result: ReviewResult) -> None:
    rules = [
        {"id": f"codex/{s}", "shortDescription": {"text": f"A {s} finding"}} for s in SEVERITIES
    ]
    invocation = {
        "executionSuccessful": job.state == "done" and exit_code(job) != COULD_NOT_RUN,
        "toolExecutionNotifications": [{"message": {"text": line}} for line in _left_out(result)],
    }
    run = {
        "tool": {"driver": {"name": "codexd", "version": __version__, "rules": rules}},
        "originalUriBaseIds": {"SRCROOT": {"uri": f"file://{quote(job.project.rstrip('/'))}/"}},
        "invocations": [invocation],
        "results": list(map(_sarif_result, result.findings)),
        "properties": {"verdict": result.verdict, "pinned": result.pinned, "job": job.id},
    }
    output.say_json({"version": "2.1.0", "runs": [run]})


def _sarif_result(problem: Problem) -> dict[str, object]:
    place = {
        "artifactLocation": {"uri": quote(problem.file), "uriBaseId": "SRCROOT"},
        "region": {"startLine": problem.line, "endLine": problem.line_end},
    }
    text = "\n\n".join(filter(None, (problem.title, problem.body, problem.recommendation)))
    return {
        "ruleId": f"codex/{problem.severity}",
        "level": _SARIF_LEVELS[problem.severity],
        "message": {"text": re.sub(r"[][\\]", r"\\\g<0>", text)},  # brackets would be links
        "locations": [{"physicalLocation": place}],
        "properties": {"severity": problem.severity, "anchored": problem.anchored},
    }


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


def _chat(job: Job, result: ChatResult) -> None:
    if not (result.answer and result.source):
        return
    if job.partial:
        say(style("Partial result:", "yellow", bold=True))
    say(result.answer, "\n")
    for note in result.notes:
        say(style(note, "yellow"))
    say(style(f"Pane {result.pane}, job {job.id}: {_SOURCES[result.source]}.", dim=True))
