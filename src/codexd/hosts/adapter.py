"""What an adapter is. Each is a module with these two functions."""

import os
from collections.abc import Mapping
from typing import NamedTuple, Protocol

import msgspec

from codexd.pair.events import HostEvent, Reply


class Output(NamedTuple):
    """Exactly what the hook does."""

    code: int = 0
    stdout: bytes = b""
    stderr: bytes = b""


class Adapter(Protocol):
    def parse(self, payload: bytes, mode: str, env: Mapping[str, str]) -> HostEvent | None:
        """None for an event that codexd has no use for. Raises ValueError on nonsense."""

    def render(self, event: HostEvent | None, reply: Reply) -> Output:
        """With no event, the reply holds only notices."""


def json_output(fields: Mapping[str, object]) -> Output:
    """The fields that have a value, or nothing at all."""
    given = {name: value for name, value in fields.items() if value}
    return Output(stdout=msgspec.json.encode(given) + b"\n" if given else b"")


def absolute(cwd: str, path: str = "") -> str:
    joined = os.path.join(cwd, path) if path else cwd
    if not os.path.isabs(joined) or "\0" in joined or len(joined) > 4096:
        raise ValueError(f"{joined[:80]!r} is not an absolute path")
    return joined
