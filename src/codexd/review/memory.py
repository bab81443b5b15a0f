"""Reviews that have been paid for, so that none is paid for twice."""

import time
from pathlib import Path

from msgspec import Struct, field

from codexd.codex import config_files
from codexd.protocol.findings import Finding
from codexd.review.pipeline import Briefing, ReviewOutcome
from codexd.store import Store, Table
from codexd.worktree import source


class PaidReview(Struct):
    id: str
    findings: list[Finding] = []
    fixed: frozenset[str] = frozenset()
    told: frozenset[str] = frozenset()
    """The reviewer was shown the known findings with these ids."""
    at: float = field(default_factory=time.time)
    seconds: float = 0
    before: str = ""
    """The id of the text that a file was compared with, if the review was of one file's text."""

    @property
    def outcome(self) -> ReviewOutcome:
        return ReviewOutcome(self.findings, self.fixed)


def key(briefing: Briefing, *subject: str) -> str:
    """Make the key of a review of a subject, under one model, effort and set of instructions."""
    settings = briefing.settings
    model = settings.model or config_files.stamp(briefing.caller.account.home)
    where = str(briefing.files.root)
    return source.digest(where, model, settings.reasoning_effort, briefing.instructions, *subject)


def key_of_job(root: Path, path: str, before: str, after: str) -> str:
    """Make the key of a change that `apply` or `undo` made between the texts with these ids."""
    return source.digest(str(root / path), before, after)


class ReviewMemory(Table[PaidReview]):
    def __init__(self, store: Store) -> None:
        super().__init__(store, "verdicts", PaidReview)
