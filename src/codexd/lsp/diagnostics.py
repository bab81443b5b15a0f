"""Turns findings into diagnostics, placed in text that may not be saved yet."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from lsprotocol import types

from codexd.findings.anchors import Anchor, CodeIndex
from codexd.masking import secrets
from codexd.protocol.findings import Finding, details, doubt
from codexd.protocol.text import one_line, printable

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
    """Anchor each finding in the saved text, so that `place` can follow it through typing."""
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


def label(text: str, width: int) -> str:
    """Fit text on one line that holds no link, since VS Code lets a link run any command."""
    return one_line(text, width).replace("](", "] (")


def _message(finding: Finding) -> str:
    title = finding.title + doubt(finding.anchored)
    upheld = finding.upheld and f"Upheld in a dispute: {finding.upheld}"
    return printable("\n".join(filter(None, (title, *details(finding), upheld))))
