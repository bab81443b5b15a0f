"""The screen: a heading, a list, a page about the row at the cursor, and the keys."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.containers import Container, Horizontal
from textual.widgets import Input, Static

from codexd.client import Disconnected, ask
from codexd.protocol import api
from codexd.protocol.jobs import Job
from codexd.protocol.rpc import CodexdError
from codexd.tui import heading, ink
from codexd.tui.board import Board
from codexd.tui.feed import Feed
from codexd.tui.findings_tab import FindingsTab
from codexd.tui.jobs_tab import JobsTab
from codexd.tui.projects_tab import ProjectsTab
from codexd.tui.tab import BoardTab, Shortcut
from codexd.tui.widgets import Pager, RowList

_SIDE_BY_SIDE = 200
"""The least width at which a page beside the list leaves room for titles."""
_FRAME_SECONDS = 0.03
_SETTLE_SECONDS = 0.04
_FAR = 10**9


class Viewer(App[CodexdError]):
    """The full-screen app. It exits with the error that kept it from starting, if any."""

    CSS_PATH = "screen.tcss"
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = None
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (_SIDE_BY_SIDE, "-wide")]

    def __init__(self, path: str, *, everywhere: bool = False) -> None:
        super().__init__(ansi_color=True)
        self.theme = "ansi-dark"
        self.board = Board(path, everywhere)
        self.feed = Feed(self.board, self._redraw_soon)
        self.tabs: list[BoardTab[Any]] = [FindingsTab(self), JobsTab(self), ProjectsTab(self)]
        self.tab = self.tabs[0]
        self._list, self._pager = RowList(self.step), Pager()
        self._input = Input(compact=True, max_length=2000, select_on_focus=False)
        self._input.cursor_blink = False  # It would keep an idle screen drawing.
        self._lines = {
            name: Static(id=name, markup=False)
            for name in ("title", "activity", "tabs", "message", "question", "keys")
        }
        self._paged: object = None
        self._announced: list[Job] = []
        """The jobs that the message on screen calls running."""
        self._is_due = self._is_helping = self._is_acting = False
        self._keys: asyncio.Queue[events.Key] = asyncio.Queue()

    def compose(self) -> ComposeResult:
        lines = self._lines
        yield from (lines["title"], lines["activity"], lines["tabs"])
        yield Container(self._list, self._pager, id="body")
        yield lines["message"]
        yield Horizontal(lines["question"], self._input, id="prompt")
        yield lines["keys"]

    def on_mount(self) -> None:
        self.run_worker(self._follow())
        self.run_worker(self._take_keys())

    async def _follow(self) -> None:
        try:
            await self.feed.run()
        except CodexdError as error:
            self.exit(error)

    def on_resize(self) -> None:
        self._redraw_soon()

    def on_app_focus(self) -> None:
        self.feed.look_again()

    # Drawing.

    def _redraw_soon(self) -> None:
        if not self._is_due:
            self._is_due = True
            self.set_timer(_FRAME_SECONDS, self.redraw)

    def redraw(self, *, relist: bool = True) -> None:
        if not self.screen_stack:  # News has come just as the person quit.
            return
        if relist:
            self._is_due = False
            for each in self.tabs:
                each.update()
            ended = {job.id for job in self.board.jobs if job.ended}
            if self._announced and ended >= {job.id for job in self._announced}:
                self.tell(f"The {self._announced[0].kind} has ended. 2 shows its result.")
        tab, rows = self.tab, self.tab.rows
        self._list.show(len(rows), tab.cursor, lambda row, width: tab.draw(rows[row], width))
        self.screen.set_class(not rows, "-empty")
        self._draw_lines()
        self.run_worker(self._page, group="page", exclusive=True)  # type: ignore[arg-type]

    def _draw_lines(self) -> None:
        width, lines = self.size.width - 2, self._lines
        names = [
            ink.prose(f" {n} {tab.title} ({len(tab.rows):,}) ", "reverse bold" * (tab is self.tab))
            for n, tab in enumerate(self.tabs, 1)
        ]
        lines["title"].update(heading.title(self.board, width), layout=False)
        lines["activity"].update(heading.activity(self.board), layout=False)
        lines["tabs"].update(ink.fixed(*names, " ", self.tab.summary()), layout=False)
        lines["keys"].update(self._key_line(width), layout=False)

    def _key_line(self, width: int) -> Text:
        if self._is_acting:
            return ink.word("Working…", "dim")
        shown = [
            ink.fixed(ink.word(key.keys.split()[0], "bold cyan"), f" {key.label}")
            for key in self._shortcuts()
            if key.label
        ]
        # The last two, help and quit, are always there.
        while len(shown) > 2 and sum(text.cell_len + 2 for text in shown) - 2 > width:
            del shown[-3]
        return Text("  ").join(shown)

    async def _page(self) -> None:
        tab, row = self.tab, self.tab.current
        subject = "help" if self._is_helping else row and (tab, tab.identity(row))
        is_new, self._paged = subject != self._paged, subject
        if self._is_helping or row is None:
            self._pager.show(self._help() if self._is_helping else tab.empty(), from_top=is_new)
            return
        pages = tab.pages(row)
        page = await anext(pages)
        if is_new:  # Otherwise the fuller page stays until its successor is ready.
            self._pager.show(page, from_top=True)
        await asyncio.sleep(_SETTLE_SECONDS)  # Rows that the cursor only passes cost no request.
        try:
            async for page in pages:
                self._pager.show(page, from_top=False)
        except Disconnected:
            return
        except CodexdError as error:
            page = [*page, ink.BLANK, ink.prose(str(error), "red")]
        self._pager.show(page, from_top=False)

    def _help(self) -> ink.Page:
        groups = {self.tab.title: self.tab.shortcuts(), "Anywhere": self._common_shortcuts()}
        page = []
        for name, keys in groups.items():
            page.append(ink.word(name, "bold"))
            for key in keys:
                page.append(ink.fixed(ink.cell(ink.word(key.keys, "cyan"), 14), key.meaning))
            page.append(ink.BLANK)
        return page

    # Keys.

    def _shortcuts(self) -> list[Shortcut]:
        return [*self.tab.shortcuts(), *self._common_shortcuts()]

    def _common_shortcuts(self) -> list[Shortcut]:
        screen, pager = max(self._list.room.height - 1, 1), self._pager
        scroll = partial(pager.scroll_relative, animate=False)
        return [
            Shortcut("j down", "", "Next row", partial(self.step, 1)),
            Shortcut("k up", "", "Previous row", partial(self.step, -1)),
            Shortcut("pagedown", "", "Next screen", partial(self.step, screen)),
            Shortcut("pageup", "", "Previous screen", partial(self.step, -screen)),
            Shortcut("g home", "", "First row", partial(self.step, -_FAR)),
            Shortcut("G end", "", "Last row", partial(self.step, _FAR)),
            Shortcut("J", "", "Scroll the page down", partial(scroll, y=3)),
            Shortcut("K", "", "Scroll the page up", partial(scroll, y=-3)),
            Shortcut("l right", "", "Scroll the page right", partial(scroll, x=16)),
            Shortcut("h left", "", "Scroll the page left", partial(scroll, x=-16)),
            Shortcut("enter", "enlarge", "Give the page the whole screen, or go back", self._zoom),
            Shortcut("escape", "", "Go back; clear the selection, then the filters", self._back),
            *(
                Shortcut(str(n), "", f"Show the {tab.title.lower()}", partial(self._switch, tab))
                for n, tab in enumerate(self.tabs, 1)
            ),
            Shortcut("w", "all/one", "Show all projects, or one", self._widen),
            Shortcut("r", "", "Read everything again; start the daemon", self._reload),
            Shortcut("?", "keys", "Show these keys", self._toggle_help),
            Shortcut("q ctrl+c", "quit", "Quit", self.exit),
        ]

    async def on_event(self, event: events.Event) -> None:
        if not isinstance(event, events.Key) or event.is_forwarded:
            await super().on_event(event)
        elif event.key == "ctrl+c" and not self.screen.has_class("-asking"):
            self.exit()
        else:
            self._keys.put_nowait(event)

    async def _take_keys(self) -> None:
        """Handle keys one at a time, so that a reason that is typed ahead never runs as keys."""
        while event := await self._keys.get():
            names = {event.key, event.character}
            if key := next((k for k in self._shortcuts() if names & {*k.keys.split()}), None):
                self.tell("")
                if inspect.isawaitable(result := key.act()):
                    await self._act(result)

    async def _act(self, action: Awaitable[object]) -> None:
        self._is_acting = True
        try:
            await action
        except CodexdError as error:
            self.tell(str(error), "bold red")
        self._is_acting = False
        self.redraw()

    @property
    def _is_zoomed(self) -> bool:
        return self.screen.has_class("-zoomed")

    def step(self, rows: int) -> None:
        if self._is_zoomed:
            self._pager.scroll_relative(y=rows, animate=False)
        else:
            self.tab.move_to(self.tab.cursor + rows)
            self.redraw(relist=False)

    def _zoom(self) -> None:
        if self._is_helping:
            self._toggle_help()
        else:
            self.screen.toggle_class("-zoomed")

    def _toggle_help(self) -> None:
        self._is_helping = not self._is_helping
        self.screen.set_class(self._is_helping, "-zoomed")
        self.redraw(relist=False)

    def _back(self) -> None:
        if self._is_zoomed:
            self._zoom()
        else:
            self.tab.clear()
            self.redraw()

    def _switch(self, tab: BoardTab[Any]) -> None:
        if tab is not self.tab:
            tab.enter()
        self.tab = tab
        self.redraw()

    def _widen(self) -> None:
        self.feed.show(self.board.path, everywhere=not self.board.everywhere)

    async def _reload(self) -> None:
        await ask(api.HELLO, api.Hello(), start=True)
        self.feed.reload()

    # Talking to the person.

    def tell(self, message: str, style: str = "green") -> None:
        self._lines["message"].update(ink.prose(message, style), layout=bool(message))
        self._lines["message"].display = bool(message)
        self._announced = []

    async def announce(self, started: list[Job], message: str) -> None:
        """Show a message about new jobs until they end."""
        await self.feed.read_jobs()  # The next key may open their tab.
        self.tell(message)
        self._announced = started

    async def prompt(
        self, question: str, value: str = "", typed: Callable[[str], None] | None = None
    ) -> str | None:
        """Ask for a line, telling `typed` of each change. Returns None if the person backs out."""
        with self._asking(question, value):
            while (event := await self._keys.get()).key != "enter":
                if event.key in ("escape", "ctrl+c"):
                    return None
                await self._type(event)
                if typed:
                    typed(self._input.value.strip())
        return self._input.value.strip()

    async def _type(self, event: events.Key) -> None:
        """Edit the answer directly, since a message to the input might come after the next key."""
        if event.is_printable and event.character:
            self._input.insert_text_at_cursor(event.character)
        elif (bound := self.screen.active_bindings.get(event.key)) and bound.node is self._input:
            await self._input.run_action(bound.binding.action)

    async def confirm(self, question: str) -> bool:
        """Ask a question that one key answers. Any key but `y` means no."""
        with self._asking(f"{question} [y/N]"):
            return (await self._keys.get()).character in ("y", "Y")

    @contextmanager
    def _asking(self, question: str, value: str = "") -> Iterator[None]:
        self._lines["question"].update(ink.word(question, "bold"))
        self._input.value, self._input.cursor_position = value, len(value)
        self.screen.add_class("-asking")
        self.screen.set_focus(self._input)
        yield
        self.screen.remove_class("-asking")
        self.screen.set_focus(None)
        self._draw_lines()
