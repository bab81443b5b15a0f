"""What a background review is told besides the change itself."""

from collections.abc import Sequence
from dataclasses import replace

from codexd.codex.request import TurnRequest
from codexd.project import secrets
from codexd.project.marker import Project
from codexd.protocol.findings import Finding, rank
from codexd.protocol.text import one_line
from codexd.review import answers, prompts
from codexd.review.change import FileChange

_MAX_EARLIER = 100

_SCHEMA_WITH_EARLIER = answers.record(
    findings=answers.array(answers.finding_schema(id=answers.STRING)),
    fixed=answers.array(answers.STRING),
)


def brief(
    ask: TurnRequest, project: Project, task: str, changes: Sequence[FileChange]
) -> TurnRequest:
    has_earlier = any(change.earlier for change in changes)
    lead = [
        project.context and prompts.fence("context", secrets.mask(project.context)),
        task and project.settings.share_task and prompts.fence("task", task),
        has_earlier and prompts.text("earlier"),
    ]
    return replace(
        ask,
        instructions=prompts.text("reviewer"),
        prompt="\n".join(text for text in lead if isinstance(text, str) and text),
        schema=_SCHEMA_WITH_EARLIER if has_earlier else answers.SCHEMA,
    )


def earlier(findings: Sequence[Finding]) -> str:
    """A file's open and dismissed findings, one a line."""
    shown = [finding for finding in findings if finding.status != "fixed"]
    shown.sort(key=lambda f: (f.status != "open", rank(f.severity), -f.created))
    return "\n".join(map(_line, shown[:_MAX_EARLIER]))


def _line(finding: Finding) -> str:
    state = "open, changed" if finding.stale else "open"
    if finding.status == "dismissed":
        state = f"dismissed ({one_line(secrets.mask(finding.reason or ''), 500)})"
    what = f"{finding.severity}, line {finding.line}: {finding.title}"
    return f"{finding.id} {state}, {what} `{one_line(finding.quote)}`"
