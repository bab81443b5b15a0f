"""Conversations in a host, and who hears in the place of one that has ended."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from codexd.background.authors import Author
from codexd.delivery.events import HostEvent
from codexd.store import CannotWrite, Store, Table

_PRESUMED_ENDED = 24 * 3600
_SEEN_IS_STORED_EVERY = 60
_PRESUMED_INTERRUPTED = 900
_ENDS_OF_WORK = ("start", "stop", "wait", "agent_end", "end")
_MAX_ENDED_AGENTS = 200
_MAX_OPEN_COMMANDS = 100
_PROJECT = "project:"
_LATEST = 200


class Session(Struct):
    id: str
    started: float
    seen: float
    ended: float | None = None
    pid: int | None = None
    """The host's process, for hosts that may never say that a session ended."""
    projects: list[str] = []
    ended_agents: list[str] = []
    working: set[str] = set()
    """The agents that are in the middle of a turn. The session's own has an empty name."""
    open_commands: dict[str, list[float]] = {}
    """The starts of each agent's commands that have not been heard to end."""
    nudges: int = 0
    """There have been this many wakes and blocks since a person last typed a prompt."""
    task: str = ""


class Sessions:
    def __init__(self, store: Store) -> None:
        self._store, self._table = store, Table(store, "sessions", Session)
        self._unsaved: dict[str, Session] = {}

    def get(self, id: str) -> Session | None:
        return self._unsaved.get(id) or self._table.get(id)

    def _put(self, session: Session) -> None:
        """Store a session. While the disk is full, it goes on in memory."""
        self._unsaved[session.id] = session
        with suppress(*CannotWrite):
            self._table.put(session)
            del self._unsaved[session.id]

    def heard_from(self, event: HostEvent, projects: Sequence[str]) -> None:
        author, kind, now = event.author, event.kind, time.time()
        known = self.get(author.session)
        session = replace(known) if known else Session(author.session, now, now)
        session.pid = event.pid
        if kind in ("start", "prompt", "edit"):
            session.ended = None
        if kind == "start":
            session.started = now
        if kind == "end":
            session.ended = now
        session.ended_agents = [agent for agent in session.ended_agents if agent != author.agent]
        if kind == "agent_end":
            session.ended_agents = [*session.ended_agents[-_MAX_ENDED_AGENTS:], author.agent]
        is_working = event.in_turn and kind not in _ENDS_OF_WORK
        # A host also starts a session anew when it compacts the conversation in mid-turn.
        if is_working != (author.agent in session.working) and kind != "start":
            session.working = session.working ^ {author.agent}
        for root in projects:
            if root not in session.projects:
                session.projects = [*session.projects, root]
                self.list_project(root)
        if session != known or kind == "prompt" or now - session.seen > _SEEN_IS_STORED_EVERY:
            session.seen = now
            self._put(session)

    def list_project(self, root: str) -> None:
        """Have `--all` cover a project."""
        if not self._store.fact(_PROJECT + root, bool):
            with suppress(*CannotWrite):
                self._store.remember(_PROJECT + root, True)

    def listed_projects(self) -> list[str]:
        return list(self._store.facts(_PROJECT, bool))

    def prompted(self, id: str, task: str) -> None:
        """Begin a turn. An interrupted one leaves commands open, which end here."""
        if session := self.get(id):
            self._put(replace(session, task=task, nudges=0, open_commands={}, working={""}))

    def is_in_turn(self, author: Author) -> bool:
        """Whether an author, or the agent that it works for, is still at work."""
        session = self.get(author.session)
        if not session or session.ended or {"", author.agent}.isdisjoint(session.working):
            return False
        return time.time() - session.seen < _PRESUMED_INTERRUPTED and not _dead(session.pid)

    def task_of(self, id: str) -> str:
        return session.task if (session := self.get(id)) else ""

    def nudges(self, id: str) -> int:
        return session.nudges if (session := self.get(id)) else 0

    def take_nudge(self, id: str, most: int) -> bool:
        """Count a wake or a block, unless the session has had the `most` that it may."""
        if (session := self.get(id)) and session.nudges < most:
            self._put(replace(session, nudges=session.nudges + 1))
            return True
        return False

    def open_commands(self, author: Author) -> list[float]:
        session = self.get(author.session)
        return session.open_commands.get(author.agent, []) if session else []

    def set_open_commands(self, author: Author, starts: list[float]) -> None:
        """Store when unfinished commands began. Past a limit, only the earliest are kept."""
        session = self.get(author.session)
        if session and starts != session.open_commands.get(author.agent, []):
            by_agent = session.open_commands | {author.agent: starts[:_MAX_OPEN_COMMANDS]}
            self._put(replace(session, open_commands={a: s for a, s in by_agent.items() if s}))

    def last_heard_in(self, project: str) -> float | None:
        latest = self._table.where("1 ORDER BY seen DESC LIMIT ?", _LATEST)
        return next((session.seen for session in latest if project in session.projects), None)

    def in_project(self, project: str) -> list[Session]:
        """List a project's sessions, the latest first. One that is silently over is ended now."""
        now = time.time()
        sessions = [s for s in self._table.where("1 ORDER BY seen DESC") if project in s.projects]
        for session in sessions:
            if not session.ended and (now - session.seen > _PRESUMED_ENDED or _dead(session.pid)):
                session.ended = session.seen
                self._put(session)
        return sessions

    def hearer(self, author: Author, project: str) -> Author:
        """The author if it can still hear, else its parent, else the project's next session."""
        session = self.get(author.session)
        if not session:
            return author
        if not session.ended:
            return Author(session.id) if author.agent in session.ended_agents else author
        heir = session
        later = (s for s in self._table.where("seen >= ?", session.ended) if project in s.projects)
        for other in sorted(later, key=attrgetter("started")):
            if heir.ended and other.started > max(heir.ended, heir.started):
                heir = other
        return Author(heir.id)


def _dead(pid: int | None) -> bool:
    try:
        if pid:
            os.kill(pid, 0)
    except OSError:
        return True
    return False
