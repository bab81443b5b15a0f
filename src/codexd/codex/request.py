"""What a turn is asked, and what comes back."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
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
    files: Literal["none", "read", "write", "everything"] = "read"
    """What a shell may do. With `none` there is no shell, and only the daemon's tools read."""
    network: bool = False
    web_search: bool = False
    images: bool = False
    hidden: Callable[[], Collection[Path]] = set
    """Lists the paths to deny a shell. It blocks, and is called as the thread starts."""
    scratch: str | None = None
    """The only folder outside the project where a job may write."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """What to add to the environment of commands."""

    @property
    def writes(self) -> bool:
        return self.files in ("write", "everything")


class ToolReply(NamedTuple):
    """A tool's result: `text` for the model, and one line of `activity` for the logs."""

    text: str
    activity: str
    success: bool = True


class DaemonTools(Protocol):
    """Tools that the daemon answers itself."""

    @property
    def specifications(self) -> Sequence[Mapping[str, object]]: ...

    async def call(self, name: str, arguments: object) -> ToolReply: ...


@dataclass(frozen=True, kw_only=True)
class TurnRequest:
    caller: Caller
    root: Path
    settings: Settings
    """The source of the model, its fallback, the effort and the deadline."""
    prompt: str = ""
    instructions: str | None = None
    """A replacement for Codex's own instructions, which makes the thread lean. Tasks have none."""
    schema: dict[str, object] | None = None
    tools: DaemonTools | None = None
    access: Access = Access()
    background: bool = False
    keep: bool = False
    """Store the thread, so that it can be resumed."""
    resume: str | None = None
    restart_stalled: bool = True
    """Whether to pay for a new thread after a stall. Otherwise the caller resumes the old one."""


def _ignore(*_: object) -> None:
    pass


@dataclass
class Progress:
    """What turns have done so far. It outlives a failure or a cancellation."""

    on_slot: Callable[[], Awaitable[None]] = anyio.lowlevel.checkpoint
    """Called when the wait for the pool is over, before Codex does anything."""
    on_activity: Callable[[str], None] = _ignore
    on_lookup: Callable[[str], None] = _ignore
    """Called with what each of the daemon's tools has sent."""
    on_retry: Callable[[Failure, float], None] = _ignore
    """Called before a retry, with its cause and its delay."""
    retries: RetryBudget = field(default_factory=RetryBudget)
    thread: str | None = None
    model: str | None = None
    fell_back: bool = False
    usage: Usage = field(default_factory=Usage)
    said: list[str] = field(default_factory=list)
    """The latest turn's messages. The last may be unfinished."""
    images: list[Path] = field(default_factory=list)
    """Where Codex saved the images that it made."""
    declined: list[str] = field(default_factory=list)
    commands: dict[str, tuple[str, int | None]] = field(default_factory=dict)
    """Each command by its id, with its exit code once it has ended."""
