"""What a tab is: some rows, a page about each, and keys that act on them."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

from rich.text import Text

from codexd.tui.ink import Page

if TYPE_CHECKING:
    from codexd.tui.app import Viewer

T = TypeVar("T")


class Shortcut(NamedTuple):
    """A key and its action, which may be async.

    `keys` are Textual's names or characters. With a `label`, the first is in the bottom line.
    """

    keys: str
    label: str
    meaning: str
    act: Callable[[], object]


class BoardTab(ABC, Generic[T]):
    title: str

    def __init__(self, viewer: "Viewer") -> None:
        self.viewer, self.board = viewer, viewer.board
        self.rows: Sequence[T] = []
        self.cursor = 0

    @property
    def current(self) -> T | None:
        return self.rows[self.cursor] if self.cursor < len(self.rows) else None

    def update(self) -> None:
        """List the rows again. The cursor stays on its row, so that a key hits what was meant."""
        held = None if self.current is None else self.identity(self.current)
        self.rows = rows = self.listed()
        places = (n for n, row in enumerate(rows) if self.identity(row) == held)
        self.move_to(next(places, self.cursor))

    def move_to(self, row: int) -> None:
        self.cursor = max(min(row, len(self.rows) - 1), 0)

    def summary(self) -> Text:
        """Return the text that is shown beside the tabs."""
        return Text()

    def clear(self) -> None:
        """Drop the selection or the filters, as Escape asks."""

    def enter(self) -> None:
        """Get ready to be shown in place of another tab."""

    @abstractmethod
    def listed(self) -> Sequence[T]: ...

    @abstractmethod
    def identity(self, row: T) -> Hashable: ...

    @abstractmethod
    def draw(self, row: T, width: int) -> Text: ...

    @abstractmethod
    def pages(self, row: T) -> AsyncIterator[Page]:
        """Yield the page about a row: at once with what is known, then again as more is read."""

    @abstractmethod
    def empty(self) -> Page: ...

    @abstractmethod
    def shortcuts(self) -> list[Shortcut]: ...
