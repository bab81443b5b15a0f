"""Asking the Codex that is open in a tmux pane."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from codexd.protocol.api import AbsolutePath, SessionId
from codexd.protocol.jobs import Job, Prose
from codexd.protocol.rpc import Method, Params
from codexd.protocol.text import one_line

PaneState = Literal["idle", "working", "draft", "dialog", "blocked", "unknown"]


class InTmux(Params, kw_only=True):
    """A place in tmux: `socket` is the first field of $TMUX, and `own_pane` is $TMUX_PANE."""

    socket: AbsolutePath
    own_pane: Annotated[str, Meta(pattern=r"^%\d{1,10}$")]


class StartChat(InTmux, kw_only=True):
    """A prompt for `pane`, an id or a place. Without `wait`, one that is not ready is an error."""

    cwd: AbsolutePath
    prompt: Prose
    session: SessionId | None = None
    pane: Annotated[str, Meta(min_length=1, max_length=200)] | None = None
    wait: bool = False


class Pane(Struct, kw_only=True):
    """A tmux pane. `place` is session:window.pane. `state` is null if no Codex can be asked."""

    id: str
    place: str
    command: str
    folder: str
    own: bool
    state: PaneState | None

    def row(self) -> str:
        state = "this pane" if self.own else self.state or "no Codex"
        place, command = one_line(self.place), one_line(self.command)
        return f"{self.id:<5} {place:<12} {state:<10} {command:<8} {one_line(self.folder)}"


PANES = Method("chat.panes", InTmux, list[Pane], "List the panes of the caller's tmux session.")
SEND = Method("chat.send", StartChat, Job, "Start a job that asks the Codex in a tmux pane.")
