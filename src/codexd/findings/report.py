"""What a review hands to the ledger, and what it gets back."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from codexd.changes.change import FileChange
from codexd.findings.recording import Update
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


@dataclass
class Recorded:
    """What a report came to. The `view` of each update is relative to the report's root."""

    updates: list[Update] = field(default_factory=list)

    @property
    def raised(self) -> list[Update]:
        return [u for u in self.updates if u.raised and u.view.status == "open"]

    @property
    def open(self) -> list[Finding]:
        return [update.view for update in self.updates if update.view.status == "open"]
