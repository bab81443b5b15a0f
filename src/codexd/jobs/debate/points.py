"""Turns what a side wrote into points for the table: placed on lines, masked and bounded."""

from collections.abc import Sequence

from msgspec.structs import asdict, replace

from codexd.changes.change import FileChange
from codexd.jobs.debate.answers import ReportedWithCategory
from codexd.masking import secrets
from codexd.offload import blocking
from codexd.protocol.debate import Assessment, Claim, Point, Side
from codexd.protocol.findings import Finding
from codexd.review import answers, placing
from codexd.review.answers import Reported
from codexd.scope.files import ProjectFiles
from codexd.worktree import source

MAX_PROSE = 4000


def of(findings: Sequence[Finding], reports: Sequence[Reported], author: Side) -> list[Point]:
    return [
        Point(
            **asdict(replace(finding, id="", source="debate")),
            author=author,
            category=report.known_category,
        )
        for finding, report in zip(findings, reports, strict=True)
        if isinstance(report, ReportedWithCategory)
    ]


@blocking
def of_agent(
    claims: Sequence[Claim], changes: Sequence[FileChange], files: ProjectFiles
) -> list[Point]:
    paths = {claim.file: files.inside(claim.file) or "" for claim in claims}
    named = set(paths.values()) - {""}
    # The quote goes on to Codex, so a private file gets none.
    private = files.scope.withheld(named).keys() | files.scope.git.ignored(named).keys()
    texts = files.texts(named) | {c.path: c.after for c in changes if c.has_text}
    reports = []
    for claim in claims:
        path, quote = paths[claim.file], claim.quote
        if claim.line_start and not quote.strip():  # Bare line numbers get their text.
            lines = source.lines(texts.get(path, ""))
            quote = "\n".join(
                lines[claim.line_start - 1 : max(claim.line_end or 0, claim.line_start)]
            )
        is_private = path in private or secrets.is_secret(claim.file)
        reports.append(
            ReportedWithCategory(**asdict(replace(claim, quote="" if is_private else quote)))
        )
    return of(placing.place(reports, changes, files), reports, "agent")


def assessment(given: Assessment | None) -> Assessment | None:
    texts = {k: answers.clean(v, MAX_PROSE) for k, v in asdict(given or Assessment()).items()}
    return Assessment(**texts) if any(texts.values()) else None
