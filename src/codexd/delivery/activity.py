"""What an agent does to its files, passed on to the background reviews."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from codexd.background import commands
from codexd.background.authors import Author
from codexd.background.commands import Window
from codexd.background.intake import Intake, Located
from codexd.background.queue import EXPECTED, Queue, Selection
from codexd.background.shell import ShellEdits
from codexd.delivery.hook_call import LONGEST_HOLD, HookCall
from codexd.delivery.sessions import Sessions
from codexd.store import CannotWrite


class Activity:
    def __init__(self, queue: Queue, intake: Intake, shell: ShellEdits, sessions: Sessions) -> None:
        self._queue, self._intake, self._shell, self._sessions = queue, intake, shell, sessions

    async def edited(
        self, call: HookCall, edits: Sequence[tuple[Located, str | None]]
    ) -> list[str | None]:
        """Each file comes with its text before. Returns the reason for each that is skipped."""
        earlier = [await self._shell.text_before_commands(place, call.author) for place, _ in edits]
        widened = [
            (place, before if text is None else text)
            for (place, before), text in zip(edits, earlier, strict=True)
        ]
        try:
            return await self._intake.edit(widened, call.origin)
        except CannotWrite:
            # A scan finds the edits once the disk has room again.
            now = time.time()
            for key, project in {place.project.key: place.project for place, _ in edits}.items():
                self._shell.command_ran(
                    project, Window(key, call.origin, commands.command_start(now, 0, None), now)
                )
            raise

    async def hold_for_review(self, places: Sequence[Located]) -> None:
        """With `debounceMs: 0`, the review happens inside the hook."""
        held = [
            Selection(p.project.key, p.path) for p in places if not p.project.settings.debounce_ms
        ]
        if held:
            await self._queue.changed.until(
                lambda: not any(self._queue.count(s, EXPECTED) for s in held), LONGEST_HOLD
            )

    def command_began(self, call: HookCall, at: float) -> None:
        self._sessions.set_open_commands(
            call.author, [*self._sessions.open_commands(call.author), at]
        )

    def command_ended(self, call: HookCall, at: float, previous_hook: float | None) -> None:
        event = call.event
        start = commands.command_start(at, event.seconds, previous_hook)
        self._compare(call, None if commands.only_moves_files(event.command) else start)
        # Only what began with this command is closed by it.
        older = [
            t for t in self._sessions.open_commands(call.author) if t < start - commands.SAME_MOMENT
        ]
        self._sessions.set_open_commands(call.author, older + [start] * event.detached)

    def take_snapshots(self, call: HookCall) -> None:
        for project in call.projects.values():
            self._shell.take_snapshot(project)

    def turn_ended(self, call: HookCall) -> None:
        """The author's files need not settle any longer."""
        if still_open := self._sessions.open_commands(call.author):
            self._compare(call, min(still_open))
            self._sessions.set_open_commands(call.author, [])
        self._shell.make_due(call.author)
        self._queue.make_due(Selection(author=call.author))

    def _compare(self, call: HookCall, start: float | None) -> None:
        """Look for what a command that began at `start` changed. With None, it is nobody's."""
        origin, now = replace(call.origin, tool=call.event.tool or "Bash"), time.time()
        for key, project in call.projects.items():
            self._shell.command_ran(
                project, Window(key, origin, start, now) if start else Window(key, origin, now, 0)
            )

    def is_review_coming(self, session_id: str) -> bool:
        """Whether a review is on its way that this session's own agent would hear of."""
        session = self._sessions.get(session_id)
        own = [
            Author(session_id, agent) for agent in ("", *(session.ended_agents if session else ()))
        ]
        return (
            self._shell.is_unaccounted(session=session_id)
            or any(self._queue.count(Selection(author=author), EXPECTED) for author in own)
            or any(
                other != session_id and self._sessions.hearer(Author(other), project) == own[0]
                for project, other, _ in self._queue.groups(EXPECTED)
            )
        )
