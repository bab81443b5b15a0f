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
    """With `none` there is no shell, and the daemon's tools are the only way to the project."""
    network: bool = False
    web_search: bool = False
    images: bool = False
    hidden: Callable[[], Collection[Path]] = set
    """This lists the paths to deny a shell. It blocks, and is called as the thread starts."""
    scratch: str | None = None
    """A job may write here, and nowhere else outside the project."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """Commands get these, besides the caller's own."""

    @property
    def writes(self) -> bool:
        return self.files in ("write", "everything")


class ToolReply(NamedTuple):
    """`text` is for the model. `activity` says in a line what was sent, for the logs."""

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
    """The model, its fallback, the effort and the deadline come from these."""
    prompt: str = ""
    instructions: str | None = None
    """These replace Codex's own instructions, and make the thread lean. Tasks have none."""
    schema: dict[str, object] | None = None
    tools: DaemonTools | None = None
    access: Access = Access()
    background: bool = False
    keep: bool = False
    """Store the thread, so that it can be resumed."""
    resume: str | None = None
    restart_stalled: bool = True
    """If this is false, the caller resumes a stalled thread rather than pay for a new one."""


def _ignore(*_: object) -> None:
    pass


@dataclass
class Progress:
    """It is filled in as turns run, so that it outlives a failure or a cancellation."""

    on_slot: Callable[[], Awaitable[None]] = anyio.lowlevel.checkpoint
    """It runs when the wait for the pool is over, before Codex does anything."""
    on_activity: Callable[[str], None] = _ignore
    on_lookup: Callable[[str], None] = _ignore
    """It is told what each of the daemon's tools has sent."""
    on_retry: Callable[[Failure, float], None] = _ignore
    """It is called with the cause and the delay."""
    retries: RetryBudget = field(default_factory=RetryBudget)
    thread: str | None = None
    model: str | None = None
    fell_back: bool = False
    usage: Usage = field(default_factory=Usage)
    said: list[str] = field(default_factory=list)
    """These are the latest turn's messages. The last may be unfinished."""
    images: list[Path] = field(default_factory=list)
    """Codex saved the images that it made here."""
    declined: list[str] = field(default_factory=list)
    commands: dict[str, tuple[str, int | None]] = field(default_factory=dict)
    """Each command is kept under its id, with its exit code once it has ended."""
