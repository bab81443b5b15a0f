"""What Codex answers in a debate, beyond what it does in any review."""

from typing import Annotated

from msgspec import Struct

from codexd.protocol.debate import CATEGORIES, STANCES, Assessment, Category, category_named
from codexd.review.answers import Answer, Reported, SeverityWord, one_of

_NOT_ABOUT_CODE: tuple[Category, ...] = ("pr-description", "commit-hygiene", "scope")


class ReportedWithCategory(Reported, kw_only=True):
    category: Annotated[str, one_of(CATEGORIES)] | None = None

    @property
    def known_category(self) -> Category:
        """Give the category. With none it is a bug, so that it cannot drop out of the score."""
        return category_named(self.category or "") or "bug"

    @property
    def is_about_code(self) -> bool:
        return self.known_category not in _NOT_ABOUT_CODE


class ReportedAtOpening(ReportedWithCategory, kw_only=True):
    id: str | None = None
    """The known finding that this is, if it is one."""


class StatedPosition(Struct):
    id: str = ""
    position: Annotated[str, one_of(STANCES)] = ""
    severity: SeverityWord | None = None
    evidence: str | None = None


class Opening(Answer[ReportedAtOpening]):
    assessment: Assessment | None = None


class Rebuttal(Answer[ReportedWithCategory]):
    findings: list[ReportedWithCategory] = []
    positions: list[StatedPosition] = []
    assessment: Assessment | None = None
