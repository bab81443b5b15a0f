"""What happens in a host and what codexd says back, in terms that fit every host."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from codexd.background.authors import Author
from codexd.bridge.relay import Relayed

EventKind = Literal[
    "start",
    "prompt",
    "edit",
    "shell_start",
    "shell_end",
    "other_tool",
    "stop",
    "wait",
    "agent_end",
    "end",
]
MODEL_ACTED = ("edit", "shell_start", "shell_end", "other_tool", "stop")


class Edited(NamedTuple):
    """A file that a tool wrote. `before` is None if the host does not say what it held."""

    file: str
    before: str | None = None
    moved_from: str | None = None
    """The file's old name, if it was moved. `before` is then what that file held."""


@dataclass(frozen=True)
class HostEvent:
    kind: EventKind
    author: Author
    cwd: str
    name: str = ""
    """The host's own name for the event."""
    tool: str = ""
    edits: tuple[Edited, ...] = ()
    prompt: str = ""
    typed: bool = True
    """A person typed the prompt."""
    command: str = ""
    seconds: float | None = None
    """How long the command ran."""
    detached: bool = False
    """Whether the command may end with no hook: it runs on, or its host is silent about some."""
    attended: bool = True
    """The session is known to outlive its turn, so that what it does not hear now can wait."""
    pid: int | None = None
    room: int = 9500
    """How much text the reply can put before the model, in UTF-16 units. 0 is none."""
    shows_notices: bool = True
    has_waiter: bool = False
    """A second hook waits for reviews after the turn ends."""
    in_turn: bool = True
    """Whether its host says when the turn ends. A client of the socket does not."""
    relayed: tuple[Relayed, ...] = ()
    """The commands of codexd's own that the sandbox stopped, and that need no approval."""
    bridge: str = ""
    """The agent's tool that runs codexd, if it has one."""


@dataclass
class HookReply:
    context: str = ""
    """For the model. At the end of a turn, any context makes the turn go on."""
    notices: list[str] = field(default_factory=list)
    """For the user."""
    blocking: bool = False
    on_close: list[Callable[[bool], None]] = field(default_factory=list)

    def include(self, other: "HookReply") -> None:
        self.context = "\n\n".join(filter(None, [self.context, other.context]))
        self.notices += other.notices
        self.blocking |= other.blocking
        self.on_close += other.on_close

    def close(self, written: bool) -> None:
        """Say whether the reply was written out to the host. Only then does it count as told."""
        while self.on_close:
            self.on_close.pop()(written)
