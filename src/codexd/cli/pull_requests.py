"""Findings as GitHub's annotations and job summary, and as GitLab's Code Quality report."""

import os
import re
from collections import Counter
from collections.abc import Iterator

from codexd.cli import output
from codexd.protocol import wording
from codexd.protocol.findings import Finding, details, doubt, place_of
from codexd.protocol.jobs import ReviewResult
from codexd.protocol.text import one_line, shorten
from codexd.worktree import source

# GitHub drops a step's annotations past these limits, and the whole of a summary that is too long.
MAX_ANNOTATIONS_OF_A_LEVEL = 10
MAX_MESSAGE = 4096
MAX_SUMMARY_BYTES = 1024 * 1024
_GITHUB = {"critical": "error", "high": "error", "med": "warning", "low": "notice"}
_GITLAB = {"critical": "blocker", "high": "critical", "med": "major", "low": "minor"}


def _annotations(result: ReviewResult) -> Iterator[tuple[Finding, str, str]]:
    """Yield each finding to show on its line, with a title and a text."""
    for finding, standing in (*((f, "") for f in result.findings), *wording.set_aside(result)):
        about = ", ".join(filter(None, (finding.severity, finding.id)))
        title = one_line(f"{finding.title} ({about}){doubt(finding.anchored)}", 255)
        yield finding, title, "\n\n".join(filter(None, (standing, *details(finding))))


def annotate(result: ReviewResult, failure: str) -> None:
    """Print workflow commands. `failure` comes first, so that the limit never drops it."""
    if failure:
        _command("error", failure, title="codexd")
    shown = Counter(error=int(bool(failure)))
    for finding, title, text in _annotations(result):
        level = "notice" if finding.status == "dismissed" else _GITHUB[finding.severity]
        shown[level] += 1
        if shown[level] > MAX_ANNOTATIONS_OF_A_LEVEL:
            output.say(
                f"Past GitHub's limit on annotations: {place_of(finding)}: {title}", err=True
            )
        else:
            lines = {"line": finding.line, "endLine": finding.line_end}
            _command(level, text, file=finding.file, **lines, title=title)


def _command(name: str, message: str, **properties: object) -> None:
    def escaped(text: object, special: str) -> str:
        return re.sub(f"[%\r\n{special}]", lambda found: f"%{ord(found[0]):02X}", str(text))

    given = ",".join(f"{key}={escaped(value, ':,')}" for key, value in properties.items())
    output.say(f"::{name} {given}::{escaped(output.inert(shorten(message, MAX_MESSAGE)), '')}")


def add_to_summary(markdown: str) -> None:
    """Append to the job's summary page, if this runs in a GitHub job."""
    if not (path := os.environ.get("GITHUB_STEP_SUMMARY")):
        return
    cut = b"\n\n**The rest is cut, since GitHub shows no more than 1 MiB.**\n"
    with open(path, "ab") as file:
        data, room = markdown.encode(), MAX_SUMMARY_BYTES - file.tell()
        if len(data) > room:
            data = data[: max(room - len(cut), 0)].rpartition(b"\n")[0] + cut
        file.write(data)


def code_quality(result: ReviewResult) -> None:
    output.say_json([_code_quality_entry(*annotation) for annotation in _annotations(result)])


def _code_quality_entry(finding: Finding, title: str, text: str) -> dict[str, object]:
    return {
        "description": f"{title}\n\n{text}",
        "check_name": f"codex/{finding.severity}",
        # GitLab shows findings with one fingerprint as one, and a plan's findings have no id.
        "fingerprint": finding.id or source.digest(finding.file, finding.quote, finding.title),
        "severity": "info" if finding.status == "dismissed" else _GITLAB[finding.severity],
        "location": {"path": finding.file, "lines": {"begin": finding.line}},
    }
