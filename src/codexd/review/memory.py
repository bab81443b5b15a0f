"""Reviews that have been paid for, so that none is paid for twice."""

import time
from collections.abc import Collection
from pathlib import Path

from msgspec import Struct

from codexd.codex import config_files
from codexd.protocol.findings import Finding
from codexd.review.pipeline import Briefing, ReviewOutcome
from codexd.store import Store, Table
from codexd.worktree import source


class PaidReview(Struct):
    id: str
    at: float
    seconds: float
    findings: list[Finding]
    fixed: frozenset[str]
    told: frozenset[str]
    """The reviewer was shown the known findings with these ids."""
    before: str = ""
    """If one file's text was reviewed, this is the id of the text that it was compared with."""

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


class ReviewMemory:
    def __init__(self, store: Store) -> None:
        self._table = Table(store, "verdicts", PaidReview)
        self.recall = self._table.get

    def keep(
        self,
        key: str,
        outcome: ReviewOutcome,
        *,
        told: Collection[str] = (),
        seconds: float = 0,
        before: str = "",
    ) -> None:
        self._table.put(
            PaidReview(
                key, time.time(), seconds, outcome.findings, outcome.fixed, frozenset(told), before
            )
        )
