"""Pastes a message into Codex's composer and submits it, without disturbing the user."""

from collections.abc import Callable

import anyio

from codexd.jobs.chat.panes import CodexPane
from codexd.jobs.chat.screen import Screen
from codexd.masking import secrets
from codexd.protocol.chat import PaneState
from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.text import printable

# Codex takes an Enter within 120 ms of fast input for a newline.
_BEFORE_ENTER = 0.15
_TO_SHOW_A_PASTE = 10.0
_TO_SUBMIT = 5.0
TO_CATCH_UP = 6.0
_LOOK_EVERY = 0.02
_EXCERPT = 700

_OBSTACLES: dict[PaneState, str] = {
    "working": "is working",
    "draft": "holds half-typed input",
    "dialog": "shows a dialog",
    "blocked": "is in a tmux mode, or has its input turned off",
    "unknown": "does not show Codex's prompt",
}


def marker(job: str) -> str:
    return f"[codexd {job}]"


def message(job: str, prompt: str) -> str:
    """Put the job's marker before and after a prompt.

    The first keeps a leading / or ! from being a command. The second keeps a trailing @name or
    $name from opening a menu that would swallow the Enter.
    """
    return f"{marker(job)}\n{prompt}\n{marker(job)}"


async def _read_until(
    target: CodexPane, wanted: Callable[[Screen], bool], seconds: float
) -> Screen:
    """Capture the pane until it is as `wanted`, or until time is up."""
    deadline = anyio.current_time() + seconds
    while True:
        late = anyio.current_time() >= deadline
        if not (screen := await target.screen()):
            raise CodexdError(Code.UNAVAILABLE, f"Codex in pane {target.pane} has been closed.")
        if late or wanted(screen):
            return screen
        await anyio.sleep(_LOOK_EVERY)


async def obstacle(target: CodexPane, patience: float = 0) -> str | None:
    """Say why nothing may be sent now, and quote the foot of the screen."""
    screen = await _read_until(target, lambda screen: screen.readiness == "idle", patience)
    state = screen.readiness
    if state == "idle":
        if await target.is_in_front():
            return None
        state = "unknown"
    shown = printable(secrets.mask(screen.text()))
    if len(shown) > _EXCERPT:
        shown = shown[-_EXCERPT:].partition("\n")[2]
    problem = f"Pane {target.pane} {_OBSTACLES[state]}, so nothing was sent."
    return f"{problem} --wait sends once it is idle.\n\n{shown}"


async def require_ready(target: CodexPane, *, patient: bool) -> None:
    # A capture can fall in the middle of a redraw, and the TUI lags its record of a turn's end.
    if problem := await obstacle(target, patience=TO_CATCH_UP if patient else 1):
        raise CodexdError(Code.CONFLICT, problem)


async def submit(target: CodexPane, text: str) -> bool:
    """Paste the text, and press Enter if the composer holds just it. Returns whether it went."""

    def held(screen: Screen) -> bool:
        return screen.holds(text)

    def taken(screen: Screen) -> bool:
        return screen.state in ("idle", "working", "dialog")

    # This is shielded, so that a cancelled job leaves no half-sent message in the user's way.
    with anyio.CancelScope(shield=True):
        await target.tmux.paste(target.pane, text)
        await _read_until(target, lambda screen: screen.state != "idle", _TO_SHOW_A_PASTE)
        await anyio.sleep(_BEFORE_ENTER)
        if not held(await _read_until(target, held, _TO_SUBMIT)):
            return False
        await target.tmux.press_enter(target.pane)
    screen = await _read_until(target, taken, _TO_SUBMIT)
    if held(screen):
        await target.tmux.press_enter(target.pane)
        screen = await _read_until(target, taken, _TO_SUBMIT)
    return taken(screen)
