"""Lines for the user, which wait until a hook can show them."""

import time
from collections.abc import Collection

from msgspec import Struct

from codexd.protocol.text import one_line
from codexd.store import Store, Table
from codexd.worktree import source


class Notice(Struct):
    id: str
    project: str
    at: float
    text: str
    urgent: bool = False
    """Whether to wake an idle session for it, which is the only way onto its screen."""


class Notices:
    def __init__(self, store: Store) -> None:
        self._store, self._table = store, Table(store, "notices", Notice)

    def add(self, project: str, text: str, *, once: bool = False, urgent: bool = False) -> bool:
        """Leave a line for the user. Returns False if it is to be said `once`, and has been."""
        if once:
            key = f"told:{source.digest(project, text)}"
            if self._store.fact(key, bool):
                return False
            self._store.remember(key, True)
        text = f"codexd: {one_line(text, 600)}"
        self._table.put(Notice(source.digest(project, text), project, time.time(), text, urgent))
        return True

    def waiting(self, projects: Collection[str]) -> list[Notice]:
        return [n for n in self._table.where("1 ORDER BY at") if n.project in projects]

    def remove(self, id: str) -> None:
        self._table.delete("id = ?", id)
