"""The findings: their list, its filters, and what can be done to them."""

import os
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from itertools import dropwhile
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import anyio.to_thread
from rich.text import Text

from codexd.client import ask
from codexd.protocol import api, jobs, triage, wording
from codexd.protocol.findings import SEVERITIES, Finding, FindingStatus, is_in_place, tally
from codexd.protocol.rpc import Code, CodexdError, Method, P
from codexd.protocol.text import count, file_name
from codexd.tui import editor, finding_page, ink
from codexd.tui.board import BROUGHT_IN, Filters
from codexd.tui.ink import Page
from codexd.tui.tab import BoardTab, Shortcut

if TYPE_CHECKING:
    from codexd.tui.app import Viewer

T = TypeVar("T")

_STATUSES: list[FindingStatus | None] = ["open", "dismissed", "fixed", "absent", None]
_WITHOUT_ASKING = 5
_LINES_BEFORE = 2
_MEASURED = 1000


class FindingsTab(BoardTab[Finding]):
    title = "Findings"

    def __init__(self, viewer: "Viewer") -> None:
        super().__init__(viewer)
        self.filters = Filters()
        self._selected: set[tuple[str, str]] = set()
        self._dismissals: list[list[Finding]] = []
        self._longest_place = 0

    def shortcuts(self) -> list[Shortcut]:
        return [
            Shortcut("d", "dismiss", "Dismiss, with a reason", self._dismiss),
            Shortcut("u", "undo", "Reopen it, or undo the last dismissal", self._undo),
            Shortcut("x", "dispute", "Put an objection to Codex", self._dispute),
            Shortcut("f", "fix", "Have Codex fix it in a worktree of its own", self._fix),
            Shortcut("s", "send", "Send to the agent", self._send),
            Shortcut("e", "edit", "Open the line in $EDITOR", self._edit),
            Shortcut("/", "search", "Search", lambda: self._narrow("search", "Search:")),
            Shortcut("space", "select", "Select it, to act on several at once", self._toggle),
            Shortcut("a", "", "Select all that are listed, or none", self._toggle_all),
            Shortcut("v", "severity", "Filter by severity", self._next_severity),
            Shortcut("t", "status", "Filter by status", self._next_status),
            Shortcut("p", "path", "Filter by path or glob", lambda: self._narrow("file", "Path:")),
            Shortcut("b", "branch", "Filter by branch", self._next_branch),
        ]

    def listed(self) -> list[Finding]:
        rows = self.filters.apply(self.board.cards.values())
        if self._selected:  # No key may act on what is not listed.
            self._selected &= set(map(self.identity, rows))
        self._longest_place = max((len(self._place(row)) for row in rows[:_MEASURED]), default=0)
        return rows

    def identity(self, row: Finding) -> tuple[str, str]:
        return row.project, row.id

    def summary(self) -> Text:
        first = f"{len(self._selected):,} selected" if self._selected else ""
        numbers = tally(Counter(row.severity for row in self.rows))
        style = "dim" if self.filters == Filters() else "bold cyan"
        filters = [ink.word(part, style) for part in self.filters.describe()]
        return ink.dotted([ink.word(first, "bold"), *filters, ink.word(numbers, "dim")])

    def _place(self, row: Finding) -> str:
        project = f"{os.path.basename(row.project)}/" if self.board.everywhere else ""
        return f"{project}{row.file}:{row.line}"

    def draw(self, row: Finding, width: int) -> Text:
        mark = "●" if self.identity(row) in self._selected else " "
        room = min(self._longest_place, width // 3)
        place = ink.word(ink.tail(file_name(self._place(row)), room), "dim")
        standing = finding_page.standing(row, self.board.cards.get(row.project))
        title = ink.fixed(ink.prose(standing and f"[{standing}] ", "italic"), ink.word(row.title))
        left = ink.fixed(mark, ink.cell(ink.severity(row), 8), " ", title)
        return ink.spread(left, ink.cell(place, room + 1), width)

    async def pages(self, row: Finding) -> AsyncIterator[Page]:
        card = self.board.cards.get(row.project)
        yield finding_page.page(row, card, [], None)
        which = api.FindingId(id=row.id, path=row.project)
        view, trail = await ask(api.FINDING, which), await ask(triage.TRAIL, api.ById(id=row.id))
        now = view.finding
        marked = range(now.line, now.line_end + 1) if is_in_place(now) else range(0)
        # A small screen has little room above the line that matters.
        lines = [(n, text) for n, text in view.code if n >= now.line - _LINES_BEFORE]
        lines = [] if now.status == "absent" else list(dropwhile(lambda x: not x[1].strip(), lines))
        code = await anyio.to_thread.run_sync(ink.code, now.file, lines, marked)
        yield finding_page.page(now, card, code, trail)

    def empty(self) -> Page:
        cards = self.board.cards.values()
        if not self.board.loaded or any(card.findings is None for card in cards):
            return [ink.prose("Reading…", "dim")]
        if not cards:
            return [ink.prose("codexd has seen no project yet. Run `codexd init` in one.")]
        if self.filters != Filters():
            return [ink.prose("No finding matches. Esc clears the filters.")]
        others = [
            ink.prose(f"{len(ids):,} open on {name}; b shows them.", "dim")
            for card in cards
            for name, ids in card.branches.elsewhere.items()
        ]
        checks = (card.check for card in cards if isinstance(card.check, jobs.ReviewResult))
        held = [ink.prose(line, "yellow") for check in checks for line in wording.still_held(check)]
        return [
            ink.prose("No open findings. New ones appear here as Codex reviews."),
            *held,
            *others,
        ]

    def clear(self) -> None:
        if self._selected:
            self._selected.clear()
        else:
            self.filters = Filters()

    def _filter(self, **changes: Any) -> None:
        self.filters, self.rows, self.cursor = replace(self.filters, **changes), [], 0
        self.viewer.redraw()

    def _next_severity(self) -> None:
        self._filter(severity=_after(self.filters.severity, SEVERITIES[::-1]))

    def _next_status(self) -> None:
        self._filter(status=_after(self.filters.status, _STATUSES), branch="")

    def _next_branch(self) -> None:
        others = {name for card in self.board.cards.values() for name in card.branches.elsewhere}
        self._filter(branch=_after(self.filters.branch, ["", BROUGHT_IN, *sorted(others)]))

    async def _narrow(self, field: Literal["search", "file"], question: str) -> None:
        before = getattr(self.filters, field)
        typed = await self.viewer.prompt(
            question, before, lambda text: self._filter(**{field: text})
        )
        self._filter(**{field: before if typed is None else typed})

    def _toggle(self) -> None:
        if row := self.current:
            self._selected ^= {self.identity(row)}
            self.viewer.step(1)
            self.viewer.redraw(relist=False)

    def _toggle_all(self) -> None:
        every = set(map(self.identity, self.rows))
        self._selected = set() if self._selected == every else every
        self.viewer.redraw(relist=False)

    def _marked(self) -> list[Finding]:
        if self._selected:
            return [row for row in self.rows if self.identity(row) in self._selected]
        return [self.current] if self.current else []

    def _targets(self, verb: str, *statuses: FindingStatus) -> list[Finding]:
        marked = self._marked()
        if found := [row for row in marked if not statuses or row.status in statuses]:
            return found
        why = f"Choose one that is {statuses[0]} here." if marked else "The list is empty."
        raise CodexdError(Code.CONFLICT, f"There is no finding to {verb}. {why}")

    def _finish(self, message: str) -> None:
        self._selected.clear()
        self.viewer.tell(message)

    def _keep(self, changed: list[Finding]) -> None:
        """Update these rows before their events come, so that the next key sees the change."""
        for finding in changed:
            if (card := self.board.cards.get(finding.project)) and card.findings is not None:
                card.findings[finding.id] = finding

    async def _dismiss(self) -> None:
        rows = self._targets("dismiss", "open", "absent", "fixed")
        if not (reason := await self.viewer.prompt(f"Dismiss {_named(rows)} because:")):
            return
        self._dismissals.append(rows)
        for path, ids in _by_project(rows).items():
            request = triage.DismissMany(ids=ids, path=path, reason=reason)
            self._keep(await ask(triage.DISMISS_MANY, request, start=True))
        self._finish(f"Dismissed {_named(rows)}. u undoes that.")

    async def _undo(self) -> None:
        rows = [row for row in self._marked() if row.status == "dismissed"]
        while not rows and self._dismissals:
            dismissed = Filters(status="dismissed").apply(self.board.cards.values())
            last = set(map(self.identity, self._dismissals.pop()))
            rows = [row for row in dismissed if self.identity(row) in last]
        if not rows:
            raise CodexdError(Code.CONFLICT, "There is nothing to undo. t lists what is dismissed.")
        for path, ids in _by_project(rows).items():
            request = triage.FindingIds(ids=ids, path=path)
            self._keep(await ask(triage.RESTORE_MANY, request, start=True))
        self._finish(f"Reopened {_named(rows)}.")

    async def _agreed(self, rows: list[Finding], question: str) -> bool:
        return len(rows) <= _WITHOUT_ASKING or await self.viewer.confirm(question)

    async def _dispute(self) -> None:
        rows = self._targets("dispute", "open")
        if not await self._agreed(rows, f"That is {len(rows):,} requests to Codex. Go on?"):
            return
        if not (reason := await self.viewer.prompt(f"Dispute {_named(rows)} because:")):
            return
        requests = [jobs.StartDispute(id=row.id, reason=reason, path=row.project) for row in rows]
        await self._start(jobs.DISPUTE, requests, f"weighing your objection to {_named(rows)}")

    async def _fix(self) -> None:
        rows = self._targets("fix", "open")
        if not await self._agreed(rows, f"Have Codex fix {_named(rows)}?"):
            return
        requests = [jobs.StartFix(cwd=path, ids=ids) for path, ids in _by_project(rows).items()]
        await self._start(jobs.FIX, requests, f"fixing {_named(rows)} in a worktree")

    async def _start(self, method: Method[P, jobs.Job], requests: list[P], doing: str) -> None:
        started = [await ask(method, request, start=True) for request in requests]
        self._selected.clear()
        await self.viewer.announce(started, f"Codex is {doing}. 2 shows the job.")

    async def _send(self) -> None:
        rows = self._targets("send", "open")
        if not await self._agreed(rows, f"Send {_named(rows)} to the agent?"):
            return
        hearers = [
            await ask(triage.SEND, triage.SendFindings(ids=ids, path=path), start=True)
            for path, ids in _by_project(rows).items()
        ]
        names = ", ".join(map(finding_page.name_of, hearers))
        self._finish(f"Sent {_named(rows)} to {names}, for its next step or prompt.")

    async def _edit(self) -> None:
        rows = self._targets("edit")
        if not await self._agreed(rows, f"Open the editor {len(rows):,} times?"):
            return
        failure = None
        with (
            self.viewer.suspend()
        ):  # An error must not leave it, or the screen would not come back.
            try:
                for row in rows:
                    editor.open_at(os.path.join(row.project, row.file), row.line)
            except CodexdError as error:
                failure = error
        self.viewer.feed.look_again()
        if failure:
            raise failure


def _after(value: T, cycle: Sequence[T]) -> T:
    return cycle[(cycle.index(value) + 1) % len(cycle)] if value in cycle else cycle[0]


def _named(rows: Sequence[Finding]) -> str:
    return rows[0].id if len(rows) == 1 else count(len(rows), "finding")


def _by_project(rows: Sequence[Finding]) -> dict[str, list[str]]:
    """Group the ids by project. A finding that two worktrees show is listed once."""
    groups = defaultdict(list)
    for row in {row.id: row for row in rows}.values():
        groups[row.project].append(row.id)
    return groups
