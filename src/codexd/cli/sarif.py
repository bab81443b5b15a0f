"""Findings as SARIF 2.1.0."""

import re
from collections.abc import Sequence
from urllib.parse import quote

from codexd import __version__
from codexd.cli import output
from codexd.protocol.findings import Finding, status_of

_LEVELS = {"critical": "error", "high": "error", "med": "warning", "low": "note"}
_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_HELP = (
    "This is a model's opinion, so check it against the code. Fix it if it holds, or dismiss it "
    "with `codexd ack ID --reason TEXT`."
)
_MEANINGS = {
    "critical": "a loss of data or a breach",
    "high": "code that runs wrong in normal use",
    "med": "code that runs wrong in an edge case",
    "low": "a minor problem",
}


def show(
    root: str,
    findings: Sequence[Finding],
    notes: Sequence[str],
    *,
    complete: bool,
    **properties: str,
) -> None:
    rules = [
        {
            "id": f"codex/{severity}",
            "shortDescription": {"text": f"A {severity} finding"},
            "fullDescription": {"text": f"Codex reports {meaning}."},
            "help": {"text": _HELP},
            "defaultConfiguration": {"level": _LEVELS[severity]},
        }
        for severity, meaning in _MEANINGS.items()
    ]
    invocation = {
        "executionSuccessful": complete,
        "toolExecutionNotifications": [{"message": {"text": line}} for line in notes],
    }
    run = {
        "tool": {"driver": {"name": "codexd", "version": __version__, "rules": rules}},
        "originalUriBaseIds": {"SRCROOT": {"uri": f"file://{quote(root.rstrip('/'))}/"}},
        "invocations": [invocation],
        "results": list(map(_result, findings)),
        "properties": properties,
    }
    output.say_json({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})


def _result(finding: Finding) -> dict[str, object]:
    place = {
        "artifactLocation": {"uri": quote(finding.file), "uriBaseId": "SRCROOT"},
        "region": {"startLine": finding.line, "endLine": finding.line_end},
    }
    text = "\n\n".join(filter(None, (finding.title, finding.body, finding.recommendation)))
    result: dict[str, object] = {
        "ruleId": f"codex/{finding.severity}",
        "level": _LEVELS[finding.severity],
        "message": {"text": re.sub(r"[][\\]", r"\\\g<0>", text)},  # brackets would be links
        "locations": [{"physicalLocation": place}],
        "properties": {
            "severity": finding.severity,
            "anchored": finding.anchored,
            "id": finding.id,
            "status": finding.status,
        },
    }
    if finding.status == "dismissed":
        why = f"{status_of(finding)}: {finding.reason}"
        result["suppressions"] = [{"kind": "external", "justification": why}]
    elif finding.status != "open":
        result |= {
            "kind": "pass" if finding.status == "fixed" else "notApplicable",
            "level": "none",
        }
    return result
