"""One hook's visit: the session that it belongs to, and what can be done in its name."""

import shlex
import shutil
import sys
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

from msgspec.structs import replace

from codexd.background.commands import Window
from codexd.background.queue import Origin
from codexd.background.service import Pair
from codexd.delivery import messages
from codexd.delivery.events import HookReply, HostEvent
from codexd.delivery.mailbox import Outgoing
from codexd.delivery.messages import Item
from codexd.delivery.sessions import Author, Session
from codexd.project import marker, settings
from codexd.project.marker import Project

LONGEST_HOLD = 850.0
"""Seconds. Hooks are installed with a longer timeout than this."""
_SEEN_IS_STORED_EVERY = 60


@dataclass
class HookState:
    """What is worth knowing about an author only while the daemon runs."""

    last_hook: float | None = None
    waiter: object = None
    gating: bool = False
    may_inherit: bool = False
    stopped_at: float = 0


@lru_cache(maxsize=16)
def own_command(path: str) -> str:
    """How to run codexd from a shell with this PATH."""
    if shutil.which("codexd", path=path):
        return "codexd"
    return shlex.join([sys.executable, "-I", "-m", "codexd"])


def reply_with(
    pair: Pair, event: HostEvent, letter: Outgoing, projects: Iterable[str]
) -> HookReply:
    if event.shows_notices:
        pair.mailbox.add_notices(letter, projects)
    return HookReply(notices=list(letter.notices), on_close=[pair.mailbox.closer(letter)])


class HookCall:
    def __init__(
        self,
        pair: Pair,
        event: HostEvent,
        env: Mapping[str, str],
        met: list[Project],
        live: HookState,
    ) -> None:
        """`met` are the projects that the event itself points to."""
        self.pair, self.event, self.author, self.live = pair, event, event.author, live
        self._env, self._met = env, [project.key for project in met]
        self.projects = {project.key: project for project in met if not project.off}
        """The session's projects that are on."""
        self.session = self._touch()
        for key in self.session.projects:
            if key not in self._met and (project := marker.reopen(key, env)):
                self.projects[key] = project
        account = pair.codex.callers.register(env).account
        self.origin = Origin(self.author, event.tool, account, settings.variables(env))

    def _touch(self) -> Session:
        pair, author, kind, now = self.pair, self.author, self.event.kind, time.time()
        known = pair.sessions.get(author.session)
        session = replace(known) if known else Session(author.session, now, now)
        session.pid = self.event.pid
        if kind in ("start", "prompt", "edit"):
            session.ended = None
        if kind == "start":
            session.started = now
        if author.agent in session.ended_agents and kind != "agent_end":
            session.ended_agents = [a for a in session.ended_agents if a != author.agent]
        for key, project in self.projects.items():
            if key not in session.projects:
                session.projects = [*session.projects, key]
                pair.know(project)
        if session != known or now - session.seen > _SEEN_IS_STORED_EVERY:
            session.seen = now
            pair.sessions.put(session)
        return session

    @property
    def settings(self) -> list[settings.Settings]:
        return [project.settings for project in self.projects.values()]

    def reload(self) -> Session:
        """The session as it is now, after a wait in which other hooks may have changed it."""
        self.session = self.pair.sessions.get(self.session.id) or self.session
        return self.session

    @property
    def open_commands(self) -> list[float]:
        return self.session.open_commands.get(self.author.agent, [])

    @open_commands.setter
    def open_commands(self, starts: list[float]) -> None:
        if starts != self.open_commands:
            by_agent = self.session.open_commands | {self.author.agent: starts[:100]}
            self.session.open_commands = {agent: s for agent, s in by_agent.items() if s}
            self.pair.sessions.put(self.session)

    def compare(self, start: float | None) -> None:
        """Look for what a shell command begun at `start` changed. With None, it is nobody's."""
        origin = replace(self.origin, tool="Bash")
        for project in self.projects.values():
            window = Window(origin, start, time.time()) if start else Window(origin, time.time(), 0)
            self.pair.shell.command_ran(project, window)

    def flush(self) -> None:
        """The author's turn is over, so its files need not settle any longer."""
        if self.open_commands:
            self.compare(min(self.open_commands))
            self.open_commands = []
        self.pair.shell.hurry(self.author)
        self.pair.changes.hurry("instr(authors, ?)", self.author.key)
        self.pair.changed.fire()

    def is_pending(self) -> bool:
        """Whether a review is on its way that this session's own agent would hear of."""
        pair, session = self.pair, self.reload()
        own = [Author(session.id, agent) for agent in ("", *session.ended_agents)]
        orphans = pair.changes.slots(
            "state IN ('waiting', 'running') AND session IN (SELECT id FROM sessions WHERE ended)"
            " GROUP BY project, session"
        )
        return (
            pair.shell.is_unaccounted(session=session.id)
            or any(pair.changes.expected("instr(authors, ?)", author.key) for author in own)
            or any(pair.sessions.hearer(Author(o.session), o.project) == own[0] for o in orphans)
        )

    def unheard(self) -> list[Item]:
        items = self.pair.mailbox.unheard(self.author) if self.event.room else []
        for key in {item.finding.project for item in items} - self.projects.keys():
            if project := marker.reopen(key, self._env):  # one that a shell command reached into
                self.projects[key] = project
        return [item for item in items if item.finding.project in self.projects]

    def reply(self, items: list[Item], *, blocking: bool = False) -> HookReply:
        """As many of `items` as fit, and the notices that are waiting."""
        command = own_command(self._env.get("PATH", "")) if items else ""
        reader = messages.Reader(self.event.room, self.event.cwd, command)
        letter = self.pair.mailbox.take(self.author, items, reader)
        reply = reply_with(self.pair, self.event, letter, [*self._met, *self.projects])
        if items:
            reply.blocking = blocking
            reply.context = messages.compose(letter.items, letter.remaining, reader, blocking)
            reply.notices.insert(0, messages.headline(letter.items, letter.remaining))
        return reply
