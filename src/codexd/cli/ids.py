"""Arguments that take an id, which a shell can complete from a daemon that is running."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

import click

from codexd import client
from codexd.protocol.rpc import CodexdError, Method

F = TypeVar("F", bound=Callable[..., Any])


def argument(
    listing: Method[Any, Any], *, required: bool = True, many: bool = False
) -> Callable[[F], F]:
    """`listing` takes a `path`, and returns things that have an `id`."""

    def complete(_: click.Context, __: click.Parameter, typed: str) -> list[str]:
        try:
            found = client.call(listing, listing.params(path=os.getcwd()), start=False)
        except CodexdError:
            return []
        return [item.id for item in found if item.id.startswith(typed)]

    return click.argument("id", required=required, nargs=-1 if many else 1, shell_complete=complete)
