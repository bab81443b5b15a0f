"""What a review hands to the ledger."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from codexd.changes.change import FileChange
from codexd.protocol.findings import Finding, Source
from codexd.scope.files import ProjectFiles


@dataclass(frozen=True, kw_only=True)
class Report:
    """What a review said of some changes. Its paths are relative to the root of `files`."""

    files: ProjectFiles
    changes: Sequence[FileChange]
    source: Source
    findings: Sequence[Finding] = ()
    fixed: Collection[str] = ()
    told: Collection[str] = ()
    """The reviewer was shown the known findings with these ids."""
    covered: Sequence[FileChange] = ()
    fixed_by: Mapping[str, Sequence[FileChange]] = field(default_factory=dict)
    """For findings that are called fixed, this has what changed since each was raised."""
    rests_on: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """If it read no change, its word holds with the edits that have these keys, by ledger path."""
