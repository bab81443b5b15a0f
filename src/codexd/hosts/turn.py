"""Pairs the hooks before and after a tool, for hosts whose later hook leaves out what we need."""

from dataclasses import dataclass, field, replace
from functools import lru_cache

from codexd.delivery.events import Edited, HostEvent
from codexd.hosts import earlier, patch
from codexd.worktree import stamps


@dataclass
class HostTurn:
    """What a turn's earlier hooks saw. Losing it in a restart costs only precision."""

    started: dict[str, float] = field(default_factory=dict)
    """When each running command began."""
    found: dict[str, dict[str, str | None]] = field(default_factory=dict)
    """The texts that each edit under way found in its files."""
    first: dict[str, str | None] = field(default_factory=dict)
    """Each file's text before the turn first edited it."""

    def before_edit(self, call: str, sections: list[patch.Section]) -> None:
        """Read the files, so that the user's uncommitted work is not taken for the agent's."""
        self.found[call] = {file: earlier.text_of(file) for file in {s.source for s in sections}}

    def after_edit(self, event: HostEvent, call: str, applied: list[patch.Section]) -> HostEvent:
        if not applied:
            raise ValueError(f"the {event.tool} event names no file")
        # The daemon may have exited since the first hook, while the edit waited for approval.
        found = self.found.pop(call, None) or patch.undo(applied)
        befores: dict[str, str | None] = {}
        for section in applied:
            before = befores.setdefault(section.source, found.get(section.source))
            first = self.first.setdefault(section.source, before)
            # Edits still queued under a moved file's old name will never be reviewed there.
            befores.setdefault(section.target, first)
            self.first.setdefault(section.target, first)
        sources = {s.target: s.source for s in applied if s.target != s.source}
        edits = (Edited(file, before, sources.get(file)) for file, before in befores.items())
        return replace(event, kind="edit", edits=tuple(edits))

    def before_command(self, event: HostEvent, call: str) -> HostEvent:
        """Note a command's start. It counts as detached, since no second hook may follow."""
        self.started[call] = stamps.file_clock()
        return replace(event, kind="shell_start", detached=True, room=0, shows_notices=False)

    def after_command(self, event: HostEvent, call: str) -> HostEvent:
        began = self.started.pop(call, None)
        seconds = None if began is None else stamps.file_clock() - began
        return replace(event, kind="shell_end", seconds=seconds)

    def clear(self) -> None:
        for remembered in (self.started, self.found, self.first):
            remembered.clear()


@lru_cache(maxsize=16)
def turn_of(session: str, id: str = "") -> HostTurn:
    """Find a session's turn. A host that gives turns no `id` clears it at each prompt."""
    return HostTurn()
