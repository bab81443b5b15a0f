"""Conversations in a host, and who hears in the place of one that has ended."""

import os
import time
from operator import attrgetter

from msgspec import Struct

from codexd.store import Store, Table

_PRESUMED_ENDED = 24 * 3600


class Author(Struct, frozen=True, array_like=True):
    """A session's own agent, or one of its subagents."""

    session: str
    agent: str = ""

    @property
    def key(self) -> str:
        return f"\n{self.session}\t{self.agent}\n"


NOBODY = Author("")
"""Of a save that a watcher or an editor saw. An agent may yet report it as its own."""


class Session(Struct):
    id: str
    started: float
    seen: float
    ended: float | None = None
    pid: int | None = None
    """The host's process, for hosts that may never say that a session ended."""
    projects: list[str] = []
    ended_agents: list[str] = []
    open_commands: dict[str, list[float]] = {}
    """By agent, when each command began that has not been heard to end."""
    nudges: int = 0
    """Wakes and blocks since a person last typed a prompt."""
    task: str = ""


class Sessions:
    def __init__(self, store: Store) -> None:
        self._table = Table(store, "sessions", Session)
        self.get, self.put = self._table.get, self._table.put

    def ended_in(self, project: str) -> list[Session]:
        """The project's sessions that are over, whether or not they said so."""
        now = time.time()
        sessions = [s for s in self._table.where("1") if project in s.projects]
        for session in sessions:
            if not session.ended and (now - session.seen > _PRESUMED_ENDED or _dead(session.pid)):
                session.ended = session.seen
                self.put(session)
        return [session for session in sessions if session.ended]

    def hearer(self, author: Author, project: str) -> Author:
        """The author if it can still hear, else its parent, else the project's next session."""
        session = self.get(author.session)
        if not session:
            return author
        if not session.ended:
            return Author(session.id) if author.agent in session.ended_agents else author
        heir = session
        for other in sorted(
            self._table.where("seen >= ?", session.ended), key=attrgetter("started")
        ):
            if (
                heir.ended
                and other.started > max(heir.ended, heir.started)
                and project in other.projects
            ):
                heir = other
        return Author(heir.id)


def _dead(pid: int | None) -> bool:
    try:
        if pid:
            os.kill(pid, 0)
    except OSError:
        return True
    return False
