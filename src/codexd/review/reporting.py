"""A review that knows the ledger: it is told of the known findings, and gives a report to enter."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from codexd.codex.request import Progress
from codexd.codex.service import Codex
from codexd.findings.ledger import Ledger
from codexd.findings.report import Report
from codexd.offload import in_thread
from codexd.protocol.findings import Finding, Source
from codexd.review import memory, packing, prompts
from codexd.review.memory import PaidReview, ReviewMemory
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
        known: Sequence[Finding] | None = None,
        reuse: bool = False,
        again: bool = False,
    ) -> Report:
        """Review one of `packing.units`.

        The answer on each part of a split file is kept, so that it is not paid for again if a later
        part fails. With `reuse` every answer is kept, for as long as no file changes. With `again`
        no earlier answer is used. `known` spares asking the ledger, if the caller has done so.
        """
        changes = packing.changes_in(unit[0])
        if known is None:
            known = await self._ledger.entries.to_tell(briefing.files, changes)
        if now := await self._ledger.entries.traits_of(briefing.files, known):
            briefing = replace(briefing, lead=f"{briefing.lead}\n{prompts.fence('now', now)}")
        said, told = ReviewOutcome([]), {finding.id for finding in known}
        is_kept, tree = reuse or len(unit) > 1, briefing.files.tree.id if reuse else ""
        rules = await in_thread(briefing.rules.text, [c.path for c in changes]) if is_kept else ""
        for parts in unit:
            key = memory.key(briefing, tree, rules, briefing.lead, *map(Part.block, parts))
            if paid := is_kept and not again and self._paid.get(key):
                said, told = said + paid.outcome, told & paid.told
                continue
            outcome = await review(self._codex, briefing, parts, new_progress(), known)
            said += outcome
            if is_kept:
                with suppress(*CannotWrite):
                    self._paid.put(
                        PaidReview(key, outcome.findings, outcome.fixed, frozenset(told))
                    )
        return Report(
            files=briefing.files,
            changes=changes,
            source=source,
            findings=said.findings,
            fixed=said.fixed,
            told=told,
            covered=changes,
        )
