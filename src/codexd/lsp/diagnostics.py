"""Findings as diagnostics, placed in text that may not be saved yet. It is pure."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from lsprotocol import types

from codexd.findings.anchors import Anchor, CodeIndex
from codexd.project import secrets
from codexd.protocol.findings import Finding, doubt
from codexd.protocol.text import printable

SOURCE = "codexd"
_SEVERITIES = {
    "critical": types.DiagnosticSeverity.Error,
    "high": types.DiagnosticSeverity.Error,
    "med": types.DiagnosticSeverity.Warning,
    "low": types.DiagnosticSeverity.Information,
}


class Pinned(NamedTuple):
    finding: Finding
    anchor: Anchor | None


def pin(findings: Sequence[Finding], saved: str) -> list[Pinned]:
    text = CodeIndex(secrets.mask(saved))
    return [Pinned(f, text.place(f.quote, f.line) if f.anchored else None) for f in findings]


def place(pins: Sequence[Pinned], text: str, units: Callable[[str], int]) -> list[types.Diagnostic]:
    """Place the findings whose lines are still in `text`.

    `units` measures a string as the editor does.
    """
    shown, lines = CodeIndex(secrets.mask(text)), text.split("\n")
    diagnostics = []
    for finding, anchor in pins:
        if not (where := shown.follow(anchor) if anchor else finding):
            continue
        first, last = (min(max(n, 1), len(lines)) - 1 for n in (where.line, where.line_end))
        indent = lines[first].removesuffix(lines[first].lstrip())
        start, end = types.Position(first, units(indent)), types.Position(last, units(lines[last]))
        diagnostics.append(
            types.Diagnostic(
                types.Range(start, end),
                _message(finding),
                severity=_SEVERITIES[finding.severity],
                code=finding.id,
                source=SOURCE,
            )
        )
    return diagnostics


def _message(finding: Finding) -> str:
    title = finding.title + doubt(finding.anchored)
    fix = finding.recommendation and f"Fix: {finding.recommendation}"
    return printable("\n".join(filter(None, (title, finding.body, fix))))
