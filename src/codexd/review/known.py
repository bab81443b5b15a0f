"""Describing the known findings to a reviewer."""

from collections.abc import Collection, Sequence

from codexd.offload import blocking
from codexd.protocol.findings import Finding
from codexd.protocol.text import one_line
from codexd.review.answers import clean
from codexd.scope.files import ProjectFiles
from codexd.worktree import source

# The first few come with their reasoning and their code. The caller has put those to settle first.
_IN_FULL = 20
_LINES_AROUND = 3
_MAX_LINES = 15


@blocking
def describe(known: Sequence[Finding], files: ProjectFiles, shown: Collection[str]) -> str:
    """List findings. One in a file that is not `shown` comes with the lines that are there now."""
    in_full = [finding for finding in known if finding.status == "open"][:_IN_FULL]
    texts = files.texts({finding.file for finding in in_full}.difference(shown))
    rows = []
    for finding in known:
        rows.append(_headline(finding))
        if finding in in_full:
            rows += [f"  {one_line(finding.body, 800)}"] * bool(finding.body)
            lines = source.lines(texts.get(finding.file, ""))
            first = max(finding.line - _LINES_AROUND, 1)
            around = lines[first - 1 : finding.line_end + _LINES_AROUND][:_MAX_LINES]
            rows += [f"  {number}|{line[:300]}" for number, line in enumerate(around, first)]
    return "\n".join(rows)


def _headline(finding: Finding) -> str:
    state = "open, to settle" if finding.stale or finding.unfinished else "open"
    if finding.status == "dismissed":
        state = f"dismissed ({one_line(clean(finding.reason or ''), 500)})"
    what = f"{finding.severity}, {one_line(finding.file, 500)}:{finding.line}: {finding.title}"
    return f"{finding.id} {state}, {what} `{one_line(finding.quote)}`"
