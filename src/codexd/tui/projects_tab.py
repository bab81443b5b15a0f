"""The projects: each one's queue, pause, quota, check and latest reviews."""

from collections.abc import AsyncIterator, Iterator

from rich.text import Text

from codexd.client import ask
from codexd.protocol import api, jobs, wording
from codexd.protocol.findings import tally
from codexd.protocol.jobs import ReviewResult
from codexd.protocol.text import clock, count
from codexd.tui import heading, ink
from codexd.tui.board import ProjectCard
from codexd.tui.ink import BLANK, Page
from codexd.tui.tab import BoardTab, Shortcut


class ProjectsTab(BoardTab[ProjectCard]):
    title = "Projects"

    def shortcuts(self) -> list[Shortcut]:
        return [
            Shortcut("c", "check", "Check the branch, reviewing what is unreviewed", self._check),
            Shortcut("z", "pause/resume", "Pause or resume background reviews", self._pause),
            Shortcut("o", "only this", "Show only this project", self._only),
        ]

    def listed(self) -> list[ProjectCard]:
        return sorted(self.board.cards.values(), key=self.identity)

    def identity(self, row: ProjectCard) -> str:
        return row.root

    def draw(self, row: ProjectCard, width: int) -> Text:
        found = ink.word(tally(row.status.open_findings) or "none open")
        check = ink.fixed("check: ", heading.verdict(row))
        left = ink.fixed(
            " ", ink.dotted([ink.word(row.name, "bold"), heading.state(row.status), found])
        )
        return ink.spread(left, check, width - 1)

    async def pages(self, row: ProjectCard) -> AsyncIterator[Page]:
        yield [ink.word(row.root, "bold"), *_state(row), BLANK, *_check(row), BLANK, *_reviews(row)]

    def empty(self) -> Page:
        return [ink.prose("Run `codexd init` in a project to turn reviews on.")]

    async def _check(self) -> None:
        if card := self.current:
            job = await ask(jobs.CHECK, jobs.StartCheck(cwd=card.root), start=True)
            await self.viewer.announce([job], f"Checking {card.name}. 2 shows the job.")

    async def _pause(self) -> None:
        if card := self.current:
            method = api.RESUME if card.status.pause else api.PAUSE
            await ask(method, api.OneOrAll(path=card.root), start=True)
            self.viewer.tell(f"{'Paused' if method is api.PAUSE else 'Resumed'} {card.name}.")

    def _only(self) -> None:
        if card := self.current:
            self.viewer.feed.show(card.root, everywhere=False)


def _state(card: ProjectCard) -> Iterator[Text]:
    status = card.status
    warnings = [status.reason, status.pause and heading.pause_line(status.pause), *status.problems]
    yield from (ink.prose(text, "yellow") for text in warnings if text)
    queues = {"Reviewing:": status.running, "Queued:": status.settling, "Held:": status.waiting}
    yield from (ink.labelled(label, ", ".join(files)) for label, files in queues.items() if files)
    yield from (ink.labelled("Quota:", wording.quota(window)) for window in status.quota)


def _check(card: ProjectCard) -> Iterator[Text]:
    check = card.check
    yield Text.assemble(ink.word("Check:", "bold"), " ", heading.verdict(card))
    if isinstance(check, ReviewResult):
        new, read = count(len(check.findings), "open finding"), count(len(check.covered), "file")
        yield ink.prose(f"{check.target}, at {clock(card.checked_at)}: {new}, {read} reviewed")
        yield from map(ink.word, wording.review_caveats(check))
    elif check:
        yield ink.prose(check)
    for name, ids in card.branches.elsewhere.items():
        yield ink.word(f"Open on {name} and not here: {len(ids):,}")


def _reviews(card: ProjectCard) -> Iterator[Text]:
    yield ink.word("Latest reviews" if card.status.reviews else "No review yet", "bold")
    for review in card.status.reviews:
        outcome = ink.cell(ink.word(review.outcome, wording.COLOURS[review.outcome]), 9)
        yield ink.fixed(
            ink.word(clock(review.at), "dim"), " ", outcome, ink.word(", ".join(review.files))
        )
        if review.cause:
            yield ink.prose(review.cause, "red")
