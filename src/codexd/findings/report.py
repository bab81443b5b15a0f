"""What a review hands to the ledger."""

from collections.abc import Sequence
from dataclasses import dataclass

from codexd.changes.change import FileChange
from codexd.findings.recording import Said
from codexd.protocol.findings import Source
from codexd.scope.files import ProjectFiles


@dataclass(frozen=True, kw_only=True)
class Report(Said):
    """What a review said of some changes. Its paths are relative to the root of `files`.

    It rests on its `changes`, so `rests_on` counts only if it has none.
    """

    files: ProjectFiles
    changes: Sequence[FileChange]
    source: Source
    covered: Sequence[FileChange] = ()
