"""The one rule by which a reported finding gets its file and line.

Its quote decides. That is sought in the file that it names, then among the lines that were removed
there, then in the other files that were shown, and last by likeness in the named file. Failing
all that, the finding keeps the place that it names, and is not anchored.
"""

import time
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from codexd.changes.change import FileChange
from codexd.findings import anchors
from codexd.findings.anchors import Anchor
from codexd.findings.evidence import Versions
from codexd.offload import blocking, heavy
from codexd.protocol.findings import Finding, parse_severity
from codexd.protocol.text import one_line
from codexd.review.answers import Reported, ReportedForLedger, clean
from codexd.scope.files import ProjectFiles
from codexd.worktree import source


@blocking
def place(
    reports: Sequence[Reported], changes: Sequence[FileChange], files: ProjectFiles
) -> list[Finding]:
    """Turn each report into a finding on its line. One with no place at all gets line 0."""
    shown = {change.path: change for change in changes if change.has_text}
    named = [
        report.file if report.file in shown else _path(report.file, files) for report in reports
    ]
    others = files.texts({path for path in named if path and files.inside(path)} - shown.keys())
    found = _place_all(reports, named, shown, others)
    return [replace(finding, project=str(files.root), created=time.time()) for finding in found]


def _path(named: str, files: ProjectFiles) -> str:
    inside = files.inside(named)
    return named.replace("\0", "") if inside is None else inside


@heavy
def _place_all(
    reports: Sequence[Reported],
    named: Sequence[str],
    shown: Mapping[str, FileChange],
    others: Mapping[str, str],
) -> list[Finding]:
    files = Versions({**others, **{path: change.after for path, change in shown.items()}})
    return [_place(report, path, shown, files) for report, path in zip(reports, named, strict=True)]


def _place(
    report: Reported, named: str, shown: Mapping[str, FileChange], files: Versions
) -> Finding:
    hint = max(report.line_start or 0, 0) if named else 0
    # A quote of a commit message may happen to be in the code too.
    found = (
        _search(report.quote, named, hint, shown, files)
        if report.is_about_code or named in shown
        else None
    )
    if found:
        path, line, line_end = found[0], found[1].line, found[1].line_end
    else:
        length = files.texts[named].count("\n") + 1 if named in files.texts else hint
        path, line, line_end = (
            named if named in files.texts else one_line(clean(named), 4096),
            *[min(hint, length)] * 2,
        )
    return Finding(
        id=(getattr(report, "id", None) or "").strip().lower(),
        unfinished=isinstance(report, ReportedForLedger) and report.unfinished,
        file=path,
        line=line,
        line_end=line_end,
        severity=parse_severity(report.severity),
        title=one_line(clean(report.title)),
        body=clean(report.body),
        recommendation=clean(report.recommendation),
        quote=clean(anchors.without_gutter(report.quote), 2000),
        anchored=found is not None,
    )


def _search(
    quote: str, named: str, hint: int, shown: Mapping[str, FileChange], files: Versions
) -> tuple[str, Anchor] | None:
    index = files.index(named)
    if anchor := index.place(quote, hint) or (
        named in shown and _beside_removal(quote, shown[named], files)
    ):
        return named, anchor
    for path in shown:
        if anchor := files.index(path).place(quote, hint):
            return path, anchor
    return (named, anchor) if (anchor := index.guess(quote, hint)) else None


def _beside_removal(quote: str, change: FileChange, files: Versions) -> Anchor | None:
    """Place a quote of a removed line on the nearest line that is left."""
    old = source.lines(change.before)
    for hunk in change.hunks:
        removed = "\n".join(old[hunk.old_start : hunk.old_end])
        if removed and anchors.CodeIndex(removed).place(quote, 1):
            return files.index(change.path).at(hunk.new_start + 1) or Anchor(1, 1, "", "", "", 0)
    return None


@blocking
def adopt_strays(
    findings: Sequence[Finding], changes: Sequence[FileChange], files: ProjectFiles
) -> list[Finding]:
    """Give each finding a line. One in no known file goes with the change that prompted it."""
    shown, first = {change.path: change for change in changes}, changes[0]
    unplaced = {f.file for f in findings if not f.anchored and f.file and files.inside(f.file)}
    known = shown.keys() | files.texts(unplaced - shown.keys()).keys()
    adopted: dict[object, Finding] = {}
    for finding in findings:
        if not finding.anchored and (finding.file not in known or not finding.line):
            home = shown.get(finding.file, None if finding.file in known else first)
            line = (
                min(home.hunks[0].new_start, home.after.count("\n")) + 1
                if home and home.hunks
                else 1
            )
            about = (
                f"(About {finding.file}:{finding.line or 1}.) "
                if finding.file and finding.file not in known
                else ""
            )
            file = home.path if home else finding.file
            finding = replace(
                finding, file=file, line=line, line_end=line, body=about + finding.body
            )
        adopted.setdefault((finding.file, finding.line, finding.title, finding.body), finding)
    return list(adopted.values())
