"""Sums the tokens that jobs and debates have used."""

import anyio.lowlevel
import msgspec

from codexd.protocol.status import Usage
from codexd.store import Store


class _Spent(msgspec.Struct):
    usage: Usage
    said: dict[int, str] | None = None
    """What the agent has sent in a debate. It is empty while Codex's review is sealed."""


async def total(store: Store, project: str | None, since: float) -> Usage:
    """Sum the tokens of jobs and debates, but not of sealed ones, which would hint at findings."""
    usage = Usage()
    for table in ("jobs", "debates"):
        wanted = f"SELECT id FROM {table} WHERE project = coalesce(?, project) AND created >= ?"
        for (id,) in store.query(wanted, project, since):
            for (data,) in store.query(f"SELECT data FROM {table} WHERE id = ?", id):
                spent = msgspec.json.decode(data, type=_Spent)
                if spent.said != {}:
                    usage += spent.usage
            await anyio.lowlevel.checkpoint()  # A row can be large.
    return usage
