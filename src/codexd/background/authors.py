"""Who made an edit."""

from msgspec import Struct

from codexd.codex.caller import Account


class Author(Struct, frozen=True, array_like=True):
    """A session's own agent, or one of its subagents."""

    session: str
    agent: str = ""

    @property
    def key(self) -> str:
        return f"\n{self.session}\t{self.agent}\n"


NOBODY = Author("")
"""A save that a watcher or an editor saw is nobody's. An agent may yet report it as its own."""


class Origin(Struct, frozen=True):
    """Who made an edit, with what, and whose Codex and settings apply."""

    author: Author
    tool: str
    account: Account
    variables: dict[str, str]
    in_turn: bool = False
    """Whether it came through a host's hooks, which also say when the work is ready."""
    commits: bool = False
    """The command that made it also commits."""
