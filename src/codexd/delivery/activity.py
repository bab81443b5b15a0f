"""What an agent does to its files, passed on to the background reviews."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from codexd.background import commands, debounce, pins
from codexd.background.authors import Author
from codexd.background.commands import Window
from codexd.background.intake import Intake, Located
from codexd.background.queue import EXPECTED, Queue, Selection
from codexd.background.shell import ShellEdits
from codexd.delivery.events import MODEL_ACTED
from codexd.delivery.hook_call import LONGEST_HOLD, HookCall
from codexd.delivery.sessions import Sessions
from codexd.store import CannotWrite
from codexd.worktree.snapshots import Snapshots

_LONGEST_COMMAND = 600
_SCAN_PATIENCE = 3


@dataclass
class Activity:
    _queue: Queue
    _intake: Intake
    _shell: ShellEdits
    _snapshots: Snapshots
    _sessions: Sessions
    _running: dict[Author, tuple[HookCall, float]] = field(default_factory=dict)
    """The commands that have begun, whose authors have not been heard from since."""

    def note(self, call: HookCall, at: float) -> None:
        """Keep up with a hook's projects, and with the commands that it shows to be over."""
        kind = call.event.kind
        for project in call.projects.values():
            self._shell.follow(project, at)
            if kind in ("start", "prompt", "stop"):  # A headless Cursor reports no prompt.
                self._shell.take_snapshot(project)
        if kind in MODEL_ACTED:  # Its last command has ended, or was refused.
            self._running.pop(call.author, None)
        elif kind in ("start", "prompt", "end"):
            self._close_interrupted(call)

    async def edited(
        self, call: HookCall, edits: Sequence[tuple[Located, str | None]]
    ) -> list[str | None]:
        """Queue edits, each with its text before. Returns the reason for each that is skipped."""
        widened = []
        for place, before in edits:
            earlier = await self._shell.text_before_commands(place, call.author)
            widened.append((place, before if earlier is None else earlier))
        try:
            return await self._intake.edit(widened, call.origin)
        except CannotWrite:
            # A scan finds the edits once the disk has room again.
            start = commands.command_start(now := time.time(), 0, None)
            for key, project in {place.project.key: place.project for place, _ in edits}.items():
                self._shell.command_ran(project, Window(key, call.origin, start, now))
            raise

    async def hold_for_review(self, places: Sequence[Located]) -> None:
        """Keep the hook waiting for the review of these files, where `debounceMs` is 0."""
        held = [
            Selection(p.project.key, p.path) for p in places if not p.project.settings.debounce_ms
        ]
        if held:
            await self._queue.changed.until(
                lambda: not any(self._queue.count(s, EXPECTED) for s in held), LONGEST_HOLD
            )

    async def wait_for_scan(self, project: str) -> bool:
        """Wait a moment for a project's scan. Returns whether it has ended."""
        is_scanning = self._shell.is_scanning_in
        await self._queue.changed.until(lambda: not is_scanning(project), _SCAN_PATIENCE)
        return not is_scanning(project)

    async def command_began(self, call: HookCall, at: float) -> None:
        event, still_open = call.event, self._sessions.open_commands(call.author)
        if commands.puts_work_away(event.command):
            if still_open:
                self._compare(call, min(still_open))
            await pins.add(self._queue, self._snapshots, self._shell, call.projects)
        self._review_if_tested(call, at)
        self._running[call.author] = call, at
        if event.detached:
            self._sessions.set_open_commands(call.author, [*still_open, at])

    def command_ended(self, call: HookCall, at: float, previous_hook: float | None) -> None:
        event = call.event
        start = commands.command_start(at, event.seconds, previous_hook)
        self._compare(call, start)
        with suppress(*CannotWrite):  # On a full disk the timers stay as they are.
            for project in call.projects.values():
                self._queue.note_command(project, call.author.session)
            if commands.puts_work_away(event.command):
                self._make_due(call.author)
            self._review_if_tested(call, start)  # Not every host has a hook before a command.
        # Only what began with this command is closed by it.
        still_open = self._sessions.open_commands(call.author)
        older = [began for began in still_open if began < start - commands.SAME_MOMENT]
        self._sessions.set_open_commands(call.author, older + [start] * event.detached)

    def _close_interrupted(self, call: HookCall) -> None:
        """Look for the edits of commands that Escape, or the death of their host, cut short."""
        for author, (began, at) in list(self._running.items()):
            if author == call.author or not self._sessions.is_in_turn(author):
                del self._running[author]
                self._compare(began, at, at + _LONGEST_COMMAND)
                if author != call.author:
                    self._make_due(author)

    def turn_ended(self, call: HookCall) -> None:
        """Start the review of a turn's work. A subagent's waits for its parent's turn to end."""
        if still_open := self._sessions.open_commands(call.author):
            self._compare(call, min(still_open))
            self._sessions.set_open_commands(call.author, [])
        if call.event.kind == "end":
            self._queue.make_due(Selection(session=call.author.session))
        if not self._sessions.is_in_turn(call.author):
            for author in {call.author, *self._with_ended_agents(call.author.session)}:
                self._make_due(author)

    def _review_if_tested(self, call: HookCall, at: float) -> None:
        if commands.runs_tests(call.event.command):
            own = self._queue.changes(Selection(author=call.author), ["settling"])
            if any(debounce.is_due_at_tests(change.first, at) for change in own):
                self._make_due(call.author)

    def _make_due(self, author: Author) -> None:
        self._shell.make_due(author)
        self._queue.make_due(Selection(author=author))

    def _compare(self, call: HookCall, start: float, end: float = math.inf) -> None:
        """Look for what a command that began at `start` changed."""
        commits, now = commands.puts_work_away(call.event.command), time.time()
        origin = replace(call.origin, tool=call.event.tool or "Bash", commits=commits)
        for key, project in call.projects.items():
            self._shell.command_ran(project, Window(key, origin, start, min(now, end)))

    def _with_ended_agents(self, session_id: str) -> list[Author]:
        """The session's own agent, and the subagents that it answers for."""
        session = self._sessions.get(session_id)
        return [Author(session_id, a) for a in ("", *(session.ended_agents if session else ()))]

    def is_review_coming(self, session_id: str) -> bool:
        """Whether a review is on its way that this session's own agent would hear of."""
        own = self._with_ended_agents(session_id)
        return (
            self._shell.is_unaccounted(session=session_id)
            or any(self._queue.count(Selection(author=author), EXPECTED) for author in own)
            or any(
                other != session_id and self._sessions.hearer(Author(other), project) == own[0]
                for project, other, _ in self._queue.groups(EXPECTED)
            )
        )
