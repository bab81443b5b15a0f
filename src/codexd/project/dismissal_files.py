"""The team's dismissals. Each is a committed file, so that two never conflict in a merge."""

import os
from pathlib import Path

import msgspec
from msgspec import Struct

from codexd.offload import blocking
from codexd.project import marker
from codexd.protocol.findings import Finding
from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.text import one_line, printable

FOLDER = f"{marker.EXAMPLE}/dismissed"


class SharedDismissal(Struct, kw_only=True):
    """A dismissal as its file has it. `file` is relative to the folder that holds `FOLDER`."""

    reason: str
    title: str
    severity: str
    file: str
    line: int = 1
    quote: str


def is_one(path: str) -> bool:
    return f"/{os.path.dirname(path)}".endswith(f"/{FOLDER}") and path.lower().endswith(".toml")


@blocking
def write(top: Path, finding: Finding, reason: str) -> str:
    """Write a finding's dismissal into its project. Returns the file's path from the top."""
    path = os.path.relpath(f"{finding.project}/{FOLDER}/{finding.id}.toml", top)
    if os.path.realpath(top / path) != str(top / path):
        raise CodexdError(Code.CONFLICT, f"{top / path} leads through a link. Remove that first.")
    fields = {name: getattr(finding, name) for name in SharedDismissal.__struct_fields__}
    fields |= {"reason": one_line(reason, 2000), "quote": printable(finding.quote)}
    # These strings have no control character that JSON and TOML would write differently.
    lines = (f"{name} = {msgspec.json.encode(value).decode()}\n" for name, value in fields.items())
    (top / path).parent.mkdir(parents=True, exist_ok=True)
    (top / path).write_text("".join(lines), encoding="utf-8")
    return path
