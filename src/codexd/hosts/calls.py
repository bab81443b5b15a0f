"""Pairs the hooks before and after a tool, for hosts whose later hook leaves out what we need."""

from dataclasses import dataclass, field, replace
from functools import lru_cache

from codexd.delivery.events import Edited, HostEvent
from codexd.hosts import earlier
from codexd.hosts.patch import Sources
from codexd.worktree import stamps


@dataclass
class PairedHooks:
    """What the hook before a tool's call saw. If a restart loses it, more is reviewed."""

    began: float | None = None
    found: dict[str, str | None] = field(default_factory=dict)
    """The texts that an edit found in its files."""

    def before_edit(self, files: Sources) -> None:
        """Read the files, so that the user's uncommitted work is not taken for the agent's."""
        self.found = {file: earlier.text_of(file) for file in set(files.values())}

    def after_edit(self, event: HostEvent, files: Sources) -> HostEvent:
        if not files:
            raise ValueError(f"the {event.tool} event names no file")
        found, self.found = self.found, {}
        edits = (Edited(f, found.get(old), old if old != f else None) for f, old in files.items())
        return replace(event, kind="edit", edits=tuple(edits))

    def before_command(self, event: HostEvent) -> HostEvent:
        """Note a command's start. It counts as detached, since no second hook may follow."""
        self.began = stamps.file_clock()
        return replace(event, kind="shell_start", detached=True, room=0, shows_notices=False)

    def after_command(self, event: HostEvent) -> HostEvent:
        began, self.began = self.began, None
        seconds = None if began is None else stamps.file_clock() - began
        return replace(event, kind="shell_end", seconds=seconds)


@lru_cache(maxsize=256)
def call_of(session: str, id: str) -> PairedHooks:
    return PairedHooks()
