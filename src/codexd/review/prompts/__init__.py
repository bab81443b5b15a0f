"""Instructions, which are the text files in this folder, and the fence that marks data."""

from functools import cache
from pathlib import Path

import msgspec

from codexd.worktree import source


@cache
def text(name: str) -> str:
    return (Path(__file__).parent / f"{name}.md").read_text(encoding="utf-8").strip()


def fence(tag: str, body: str, **attributes: str) -> str:
    """`body`, unaltered, between tags that it cannot contain: their suffix is its own hash."""
    name = f"{tag}-{source.digest(body)[:6]}"
    quoted = "".join(f" {key}={msgspec.json.encode(v).decode()}" for key, v in attributes.items())
    return f"<{name}{quoted}>\n{body}\n</{name}>"
