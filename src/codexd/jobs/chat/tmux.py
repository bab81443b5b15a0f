"""Talks to a tmux server. Text goes on standard input only, so tmux never parses any of it."""

from typing import NamedTuple

from msgspec import Struct

from codexd.jobs.chat import programs
from codexd.jobs.chat.screen import Screen
from codexd.store import new_id


class TmuxPane(NamedTuple):
    id: str
    tty: str
    session: str
    number: str
    command: str
    folder: str

    @property
    def place(self) -> str:
        return f"{self.session}:{self.number}"


_LISTED = (
    "#{pane_id}\t#{pane_tty}\t#{session_name}\t#{window_index}.#{pane_index}"
    "\t#{pane_current_command}\t#{pane_current_path}"
)
_SHOWN = (
    "#{cursor_flag} #{cursor_y} #{pane_height} #{||:#{pane_in_mode},#{pane_input_off}}"
    " #{pane_title}"
)


class Tmux(Struct, frozen=True):
    binary: str
    socket: str

    async def _run(self, *args: str, stdin: str = "") -> str:
        return await programs.run(self.binary, "-u", "-S", self.socket, *args, stdin=stdin)

    async def panes(self) -> list[TmuxPane]:
        lines = (await self._run("list-panes", "-a", "-F", _LISTED)).split("\n")
        rows = (line.split("\t", len(TmuxPane._fields) - 1) for line in lines)
        return [TmuxPane(*row) for row in rows if len(row) == len(TmuxPane._fields)]

    async def screen(self, pane: str, history: int = 0) -> Screen:
        """Capture the pane, with up to `history` rows that have scrolled off the top."""
        show = "display-message", "-p", "-t", pane, _SHOWN
        capture = "capture-pane", "-p", "-e", "-S", str(-history), "-t", pane
        head, *rows = (await self._run(*show, ";", *capture)).removesuffix("\n").split("\n")
        visible, row, height, blocked, title = head.split(" ", 4)
        cursor = len(rows) - int(height) + int(row) if visible == "1" else None
        return Screen(rows, cursor, title, blocked=blocked == "1")

    async def paste(self, pane: str, text: str) -> None:
        await self._write(pane, text, "-p")

    async def press_enter(self, pane: str) -> None:
        # With synchronize-panes on, send-keys would press it in the window's other panes too.
        await self._write(pane, "\r")

    async def _write(self, pane: str, text: str, *options: str) -> None:
        """Paste through a named buffer, which does not disturb any of the user's buffers."""
        name = f"codexd-{new_id()}"
        paste = "paste-buffer", *options, "-d", "-r", "-b", name, "-t", pane
        try:
            await self._run("load-buffer", "-b", name, "-", ";", *paste, stdin=text)
        except programs.Refused:
            await self._run("delete-buffer", "-b", name)
            raise
