"""A review that knows the ledger: it is told of the known findings, and gives a report to enter."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from codexd.codex.request import Progress
from codexd.codex.service import Codex
from codexd.findings.ledger import Ledger, Report
from codexd.protocol.findings import Source
from codexd.review import memory, packing
from codexd.review.memory import ReviewMemory
from codexd.review.packing import Part
from codexd.review.pipeline import Briefing, ReviewOutcome, review
from codexd.store import CannotWrite


class Reporter:
    def __init__(self, codex: Codex, ledger: Ledger, paid: ReviewMemory) -> None:
        self._codex, self._ledger, self._paid = codex, ledger, paid

    async def report(
        self,
        briefing: Briefing,
        unit: Sequence[Sequence[Part]],
        source: Source,
        new_progress: Callable[[], Progress],
        *,
        context: str | None = None,
        again: bool = False,
    ) -> Report:
        """Review one of `packing.units`.

        An answer is kept, and used once more unless `again`, if there is a `context` that stands
        for all else that it depends on. So is one on a part of a file, in case a later part fails.
        """
        changes = packing.changes_in(unit[0])
        known = await self._ledger.to_tell(briefing.files, changes)
        said, told = ReviewOutcome([]), {finding.id for finding in known}
        for parts in unit:
            is_kept = context is not None or len(unit) > 1
            key = memory.key(briefing, context or "", briefing.lead, *map(Part.block, parts))
            if paid := is_kept and not again and self._paid.recall(key):
                said, told = said + paid.outcome, told & paid.told
                continue
            outcome = await review(self._codex, briefing, parts, new_progress(), known)
            said += outcome
            if is_kept:
                with suppress(*CannotWrite):
                    self._paid.keep(key, outcome, told=told)
        return Report(
            files=briefing.files,
            changes=changes,
            source=source,
            findings=said.findings,
            fixed=said.fixed,
            told=told,
            covered=changes,
        )
