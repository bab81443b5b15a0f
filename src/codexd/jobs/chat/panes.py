"""Finds the Codex to ask among the panes of the caller's tmux session, and never guesses."""

from collections.abc import Mapping
from dataclasses import dataclass

from msgspec import Struct

from codexd.jobs.chat import processes, programs
from codexd.jobs.chat.screen import Screen
from codexd.jobs.chat.tmux import Tmux, TmuxPane
from codexd.protocol.chat import InTmux, Pane
from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.text import one_line


class CodexPane(Struct, frozen=True):
    """One Codex in one pane. It is stored with the job, and holds nothing secret."""

    tmux: Tmux
    ps: str
    pane: str
    tty: str
    pid: int
    homes: list[str]

    async def screen(self, history: int = 0) -> Screen | None:
        """Capture the pane. Returns None once that Codex, or its pane, is gone."""
        try:
            screen = await self.tmux.screen(self.pane, history)
        except programs.Refused:
            return None
        except CodexdError:  # A tmux that is slow to answer has not closed the pane.
            screen = Screen([], None, "")
        return screen if processes.is_alive(self.pid) else None

    async def is_in_front(self) -> bool:
        """Whether Codex reads the input. A suspended one leaves its picture above a shell."""
        return (await processes.tuis(self.ps)).get(self.tty) == self.pid


@dataclass(frozen=True)
class TmuxSession:
    tmux: Tmux
    ps: str
    env: Mapping[str, str]
    own: str
    panes: list[TmuxPane]
    pids: dict[str, int]
    """The pid of the Codex in each pane, apart from the caller's own pane."""

    @classmethod
    async def around(cls, where: InTmux, env: Mapping[str, str]) -> "TmuxSession":
        tmux, ps = Tmux(programs.find("tmux", env), where.socket), programs.find("ps", env)
        listed, tuis = await tmux.panes(), await processes.tuis(ps)
        # A window can be linked into several sessions, and its panes are then listed for each.
        names = {pane.session for pane in listed if pane.id == where.own_pane}
        if not names:
            message = f"tmux has no pane {where.own_pane}, which $TMUX_PANE names. Use a new shell."
            raise CodexdError(Code.UNAVAILABLE, message)
        panes = [pane for pane in listed if pane.session in names]
        pids = {p.id: tuis[p.tty] for p in panes if p.id != where.own_pane and p.tty in tuis}
        return cls(tmux, ps, env, where.own_pane, panes, pids)

    async def describe(self) -> list[Pane]:
        return [
            Pane(
                id=pane.id,
                place=pane.place,
                command=pane.command,
                folder=pane.folder,
                own=pane.id == self.own,
                state=(await self.tmux.screen(pane.id)).readiness if pane.id in self.pids else None,
            )
            for pane in {pane.id: pane for pane in self.panes}.values()
        ]

    async def choose(self, name: str | None) -> CodexPane:
        pane = await (self._named(name) if name else self._only())
        pid = self.pids[pane.id]
        homes = await processes.homes(self.ps, pid, pane.folder, self.env)
        return CodexPane(self.tmux, self.ps, pane.id, pane.tty, pid, homes)

    async def _only(self) -> TmuxPane:
        if len(self.pids) == 1:
            return next(pane for pane in self.panes if pane.id in self.pids)
        if self.pids:
            problem = f"Codex is open in {len(self.pids)} panes. Choose one with --pane."
        else:
            problem = "No other pane of this tmux session runs Codex. Start it in one"
            problem += " (--pane chooses among several), or use `codexd task`."
        raise await self._error(Code.UNAVAILABLE, problem)

    async def _named(self, name: str) -> TmuxPane:
        """Find the pane by its exact name. tmux itself would also take a prefix or a pattern."""
        pane = next((p for p in self.panes if name in (p.id, p.place, p.number)), None)
        if pane and pane.id in self.pids:
            return pane
        if pane:
            problem = "is the one you are in" if pane.id == self.own else "does not run Codex"
        else:
            problem = "is not in this tmux session"
        message = f"Pane {one_line(name)} {problem}. Give --pane a Codex pane of this session."
        raise await self._error(Code.INVALID_PARAMS, message)

    async def _error(self, code: Code, problem: str) -> CodexdError:
        rows = [f"  {pane.row()}" for pane in await self.describe()]
        return CodexdError(code, "\n".join([problem, *rows]))
