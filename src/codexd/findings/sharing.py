"""Reading the team's dismissals from a snapshot, as findings."""

import os
import time
import unicodedata
from collections.abc import Iterable
from pathlib import PurePosixPath

import msgspec

from codexd.findings.anchors import Anchor, CodeIndex, bare
from codexd.findings.tracking import TrackedFinding
from codexd.offload import blocking
from codexd.project import dismissal_files
from codexd.project.dismissal_files import FOLDER, SharedDismissal
from codexd.protocol.findings import parse_severity
from codexd.protocol.text import one_line, printable
from codexd.scope.files import ProjectFiles


@blocking
def listed(files: ProjectFiles, paths: Iterable[str]) -> list[str]:
    """The dismissals in the folders above these files, as paths from the root."""
    folders = {str(folder / FOLDER) for path in paths for folder in PurePosixPath(path).parents}
    present = files.tree.entries(folder for folder in folders if not folder.startswith("../"))
    found = (path for folder in present for path in files.tree.paths(folder))
    return list(filter(dismissal_files.is_one, found))


@blocking
def read(files: ProjectFiles, paths: Iterable[str]) -> list[TrackedFinding]:
    """Turn dismissals into findings. A file that cannot be used is named in the notes."""
    found = []
    for path, text in files.texts(paths).items():
        try:
            found.append(_finding(files, path, msgspec.toml.decode(text, type=SharedDismissal)))
        except (ValueError, RecursionError) as error:
            files.cut_short.add(f"The dismissal in {path} is not used: {one_line(str(error))}")
    return found


def _finding(files: ProjectFiles, path: str, shared: SharedDismissal) -> TrackedFinding:
    checkout = files.checkout
    file = os.path.normpath(path.rpartition(FOLDER)[0] + shared.file.replace("\\", "/"))
    if files.inside(file) != file:
        raise ValueError(f"{shared.file} is outside the project")
    texts = files.texts(names := _spellings(file))
    file = next((name for name in names if name in texts), file)
    code = CodeIndex(texts.get(file, ""))
    quote = next((q for q in _spellings(shared.quote) if code.place(q, shared.line)), shared.quote)
    anchor = code.place(quote, shared.line)
    anchor = anchor or Anchor(shared.line, shared.line, bare(quote) or "\0", "", "", 1)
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
        quote=printable(quote[:2000]),
        reason=one_line(shared.reason, 2000),
        shared=checkout.prefix + path,
        created=time.time(),
    )


def _spellings(text: str) -> list[str]:
    """List a text as it is written, and with each of the two encodings that an accent has."""
    return [text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)]
