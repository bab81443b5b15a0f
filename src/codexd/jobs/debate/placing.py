"""What a side wrote, made fit for the table: placed in the pinned tree, masked and bounded."""

import os
from collections.abc import Sequence

from msgspec.structs import asdict, replace

from codexd.jobs import review
from codexd.jobs.target import Target
from codexd.project import secrets
from codexd.protocol.debate import Assessment, Category, Claim, Point, Side, category_named
from codexd.protocol.text import one_line
from codexd.review import answers
from codexd.review.answers import Reported
from codexd.review.requests import Part
from codexd.worktree import source

MAX_PROSE = 4000
_NOT_ABOUT_CODE: tuple[Category, ...] = ("pr-description", "commit-hygiene", "scope")


def _category(item: Reported) -> Category:
    """Without one, a finding is taken for a bug, so that it cannot drop out of the score."""
    return category_named(item.category or "") or "bug"


def _path(target: Target, file: str) -> str:
    root, file = target.place.root, file.replace("\0", "").strip()
    return file and os.path.relpath(root / file, root)


def is_about_target(target: Target, parts: Sequence[Part], found: Sequence[Reported]) -> bool:
    """False if Codex reviewed some other revision. Blocks."""
    quoted = [item for item in found if item.quote and _category(item) not in _NOT_ABOUT_CODE]
    return review.place_in_tree(target, parts, quoted) is not None


def of_agent(target: Target, claims: Sequence[Claim]) -> list[Point]:
    """Blocks."""
    found = [Reported(**asdict(replace(claim, quote=_quote(target, claim)))) for claim in claims]
    return points(target, [part for parts in target.requests for part in parts], found, "agent")


def _quote(target: Target, claim: Claim) -> str:
    """The quote goes on to Codex, so a secret file gets none. Bare line numbers get their text."""
    path = _path(target, claim.file)
    if secrets.is_secret(path) or path in target.linked_secrets:
        return ""
    if claim.quote.strip() or not (path and claim.line_start):
        return claim.quote
    change = next((c for c in target.changes if c.path == path), None) or target.other_file(path)
    end = max(claim.line_end or 0, claim.line_start)
    return "\n".join(source.lines(change.after)[claim.line_start - 1 : end]) if change else ""


def points(
    target: Target, parts: Sequence[Part], found: Sequence[Reported], author: Side
) -> list[Point]:
    """Blocks. A finding with no place in the tree keeps the one it names, and may name none."""
    numbered = [replace(item, id=str(index)) for index, item in enumerate(found)]
    changed, raised = {change.path for change in target.changes}, []
    for placed in review.place_findings(target, parts, numbered):
        item, problem = found[int(placed.repeats or 0)], placed.problem
        path, category = _path(target, item.file), _category(item)
        # A quote of a commit message may happen to be in the code too.
        about_words = category in _NOT_ABOUT_CODE and path not in changed
        if about_words or (not placed.anchor and problem.file != path):
            problem.file, problem.anchored = one_line(secrets.mask(path), 4096), False
            problem.line = problem.line_end = max(item.line_start or 0, 0) if path else 0
            problem.body = answers.clean(item.body)
        elif not (placed.anchor or item.line_start):
            problem.line = problem.line_end = 0
        raised.append(Point(**asdict(problem), author=author, category=category))
    return raised


def assessment(given: Assessment | None) -> Assessment | None:
    texts = {k: answers.clean(v, MAX_PROSE) for k, v in asdict(given or Assessment()).items()}
    return Assessment(**texts) if any(texts.values()) else None
