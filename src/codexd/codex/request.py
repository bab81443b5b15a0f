"""What a turn is asked, and what comes back."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

import anyio.lowlevel

from codexd.codex.caller import Caller
from codexd.codex.failures import Failure, RetryBudget
from codexd.project.settings import Settings
from codexd.protocol.status import Usage


@dataclass(frozen=True)
class Access:
    files: Literal["read", "write", "everything"] = "read"
    network: bool = False
    web_search: bool = False
    images: bool = False
    hidden: frozenset[str] = frozenset()
    """Files to deny besides those with secret names, relative to the project."""
    scratch: str | None = None
    """The one place outside the project that a job may write to."""


class ToolReply(NamedTuple):
    """`text` is for the model. `activity` says in a line what was sent, for the logs."""

    text: str
    activity: str
    success: bool = True


class Toolbox(Protocol):
    """Tools that the daemon answers itself."""

    @property
    def specifications(self) -> Sequence[Mapping[str, object]]: ...

    async def call(self, name: str, arguments: object) -> ToolReply: ...


@dataclass(frozen=True, kw_only=True)
class TurnRequest:
    caller: Caller
    root: Path
    settings: Settings
    """The model, its fallback, the effort and the deadline come from these."""
    prompt: str = ""
    instructions: str | None = None
    """Replaces Codex's own instructions and makes the thread lean. None is for tasks."""
    schema: dict[str, object] | None = None
    tools: Toolbox | None = None
    """With these, the thread has no shell and no access to any file."""
    access: Access = Access()
    background: bool = False
    keep: bool = False
    """Store the thread, so that it can be resumed."""
    resume: str | None = None
    restart_stalled: bool = True
    """False for a caller that would rather resume a stalled thread than pay for a new one."""


def _ignore(*_: object) -> None:
    pass


@dataclass
class Progress:
    """Filled in as turns run, so that it outlives a failure or a cancellation."""

    on_slot: Callable[[], Awaitable[None]] = anyio.lowlevel.checkpoint
    """Runs when the wait for the pool is over, before Codex does anything."""
    on_activity: Callable[[str], None] = _ignore
    on_retry: Callable[[Failure, float], None] = _ignore
    """It is called with the cause and the delay."""
    retries: RetryBudget = field(default_factory=RetryBudget)
    lookups: list[str] = field(default_factory=list)
    """What the daemon's tools were asked for and sent."""
    thread: str | None = None
    model: str | None = None
    fell_back: bool = False
    no_shell: str | None = None
    """Why Codex could not be given a shell."""
    usage: Usage = field(default_factory=Usage)
    said: list[str] = field(default_factory=list)
    """The latest turn's messages, the last of them perhaps unfinished."""
    images: list[Path] = field(default_factory=list)
    """Where Codex saved the images that it made."""
    declined: list[str] = field(default_factory=list)
