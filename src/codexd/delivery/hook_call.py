"""One call of a hook: its event, its session's projects, and what is remembered of its author."""

import shlex
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field

from codexd.background.authors import Author, Origin
from codexd.delivery.events import HostEvent
from codexd.delivery.messages import Item
from codexd.project.marker import Project
from codexd.project.settings import Settings

LONGEST_HOLD = 850.0
"""The most seconds that a hook is held. It is installed with a longer timeout."""


@dataclass
class HookState:
    """What is worth knowing about an author only while the daemon runs."""

    last_hook: float | None = None
    waiter: object = None
    gating: bool = False
    may_inherit: bool = False
    stopped_at: float = 0
    just_told: list[Item] = field(default_factory=list)
    """The findings that were written out since the model last did anything."""
    unshown: dict[str, Item] = field(default_factory=dict)
    """The agent was woken for these findings, and the user has not seen why yet."""
    to_follow: set[str] = field(default_factory=set)
    """The findings that did not fit in the last reply, whose headline counted them."""


@dataclass(frozen=True)
class HookCall:
    event: HostEvent
    env: Mapping[str, str]
    origin: Origin
    state: HookState
    projects: dict[str, Project]
    """The session's projects that are on, by their roots."""
    named: list[str]
    """The event itself points to these roots, whether they are on or off."""

    @property
    def author(self) -> Author:
        return self.event.author

    @property
    def settings(self) -> list[Settings]:
        return [project.settings for project in self.projects.values()]


def own_command(path: str) -> str:
    """How to run codexd from a shell with this PATH."""
    if shutil.which("codexd", path=path):
        return "codexd"
    return shlex.join([sys.executable, "-I", "-m", "codexd"])
