"""The team's dismissals. Each is a committed file, so that two never conflict in a merge."""

import os
import time
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

import msgspec
from msgspec import Struct

from codexd.changes.selection import DISMISSALS
from codexd.findings.anchors import Anchor, CodeIndex, bare
from codexd.findings.tracking import TrackedFinding
from codexd.offload import blocking
from codexd.protocol.findings import Finding, parse_severity
from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.text import one_line, printable
from codexd.scope.files import ProjectFiles


class _Shared(Struct, kw_only=True):
    """A dismissal as its file has it. `file` is relative to the folder that holds `DISMISSALS`."""

    reason: str
    title: str
    severity: str
    file: str
    line: int = 1
    quote: str


@blocking
def write(top: Path, finding: Finding, reason: str) -> str:
    """Write a finding's dismissal into its project. Returns the file's path from the top."""
    path = os.path.relpath(f"{finding.project}/{DISMISSALS}/{finding.id}.toml", top)
    if os.path.realpath(top / path) != str(top / path):
        raise CodexdError(Code.CONFLICT, f"{top / path} leads through a link. Remove that first.")
    fields = {name: getattr(finding, name) for name in _Shared.__struct_fields__}
    fields |= {"reason": one_line(reason, 2000), "quote": printable(finding.quote)}
    # These strings have no control character that JSON and TOML would write differently.
    lines = (f"{name} = {msgspec.json.encode(value).decode()}\n" for name, value in fields.items())
    (top / path).parent.mkdir(parents=True, exist_ok=True)
    (top / path).write_text("".join(lines), encoding="utf-8")
    return path


@blocking
def listed(files: ProjectFiles, paths: Iterable[str]) -> list[str]:
    """The dismissals in the folders above these files, as paths from the root."""
    folders = {str(folder / DISMISSALS) for path in paths for folder in PurePosixPath(path).parents}
    present = files.tree.entries(folder for folder in folders if not folder.startswith("../"))
    found = (path for folder in present for path in files.tree.paths(folder))
    return [path for path in found if path.lower().endswith(".toml")]


@blocking
def read(files: ProjectFiles, paths: Iterable[str]) -> list[TrackedFinding]:
    """Turn dismissals into findings. A file that cannot be used is named in the notes."""
    found = []
    for path, text in files.texts(paths).items():
        try:
            found.append(_finding(files, path, msgspec.toml.decode(text, type=_Shared)))
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            files.cut_short.add(f"The dismissal in {path} is not used: {one_line(str(error))}")
    return found


def _finding(files: ProjectFiles, path: str, shared: _Shared) -> TrackedFinding:
    checkout = files.checkout
    file = os.path.normpath(path.rpartition(DISMISSALS)[0] + shared.file.replace("\\", "/"))
    if not files.inside(file) == file:
        raise ValueError(f"{shared.file} is outside the project")
    anchor = CodeIndex(files.text_of(file) or "").place(shared.quote, shared.line)
    anchor = anchor or Anchor(shared.line, shared.line, bare(shared.quote) or "\0", "", "", 1)
    return TrackedFinding(
        id=PurePosixPath(path).stem.lower(),
        repository=checkout.repository,
        project=str(checkout.top),
        file=checkout.prefix + file,
        paths=[checkout.prefix + file],
        anchors=[anchor],
        line=anchor.line,
        line_end=anchor.line_end,
        severity=parse_severity(shared.severity),
        title=one_line(shared.title),
        body="",
        recommendation="",
        quote=printable(shared.quote[:2000]),
        reason=one_line(shared.reason, 2000),
        shared=checkout.prefix + path,
        created=time.time(),
    )
