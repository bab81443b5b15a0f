"""A list and a page. Both draw only the lines that are on screen, however many there are."""

from collections.abc import Callable, Sequence

from rich.style import Style
from rich.text import Text
from textual import events
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

_CURSOR = Style(reverse=True)


class _Lines(ScrollView, can_focus=False):
    @property
    def room(self) -> Size:
        return self.scrollable_content_region.size

    def _strip(self, text: Text, start: int = 0) -> Strip:
        strip = Strip(text.render(self.app.console)).apply_style(self.rich_style)
        return strip.crop_extend(start, start + self.room.width, self.rich_style)


class RowList(_Lines):
    _count = _cursor = 0

    def __init__(self, step: Callable[[int], None]) -> None:
        """A click calls `step` with its distance from the cursor."""
        super().__init__()
        self._step = step

    def show(self, count: int, cursor: int, draw: Callable[[int, int], Text]) -> None:
        """Show `count` rows. `draw` makes one, given its number and the width."""
        self._count, self._draw = count, draw
        self.virtual_size = Size(0, count)
        if cursor != self._cursor:
            self._cursor = cursor
            self._reveal()
            self.call_after_refresh(self._reveal)  # A new length takes effect with the next layout.
        self.refresh()

    def _reveal(self) -> None:
        self.scroll_to_region(Region(0, self._cursor, 1, 1), animate=False, immediate=True)

    def on_resize(self) -> None:
        self._reveal()

    def on_click(self, event: events.Click) -> None:
        if at := event.get_content_offset(self):
            self._step(self.scroll_offset.y + at.y - self._cursor)

    def render_line(self, y: int) -> Strip:
        row = self.scroll_offset.y + y
        if row >= self._count:
            return self._strip(Text())
        text = self._draw(row, self.room.width)
        if row != self._cursor:
            return self._strip(text)
        # Reverse video shows in every palette, and with no colour at all.
        return self._strip(Text(text.plain)).apply_style(_CURSOR)


class Pager(_Lines):
    """A page that scrolls. Prose is folded, and `no_wrap` lines such as code scroll sideways."""

    _page: Sequence[Text] = ()
    _folded: Sequence[Text] = ()

    def show(self, page: Sequence[Text], *, from_top: bool) -> None:
        self._page = page
        self._fold()
        if from_top:
            self.scroll_to(0, 0, animate=False, immediate=True)

    def on_resize(self) -> None:
        self._fold()

    def _fold(self) -> None:
        console, width = self.app.console, max(self.room.width, 10)
        self._folded = [
            line
            for text in self._page
            for line in ([text] if text.no_wrap else text.wrap(console, width))
        ]
        widest = max((text.cell_len for text in self._page if text.no_wrap), default=0)
        self.virtual_size = Size(widest, len(self._folded))
        self.refresh()

    def render_line(self, y: int) -> Strip:
        left, top = self.scroll_offset
        text = self._folded[top + y] if top + y < len(self._folded) else Text()
        strip = self._strip(text, left)
        if text.no_wrap and text.cell_len > left + self.room.width:
            return Strip.join(
                [strip.crop(0, self.room.width - 1), self._strip(Text("…")).crop(0, 1)]
            )
        return strip
