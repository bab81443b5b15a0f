"""The ledger names files from the top of a checkout, and its callers from a project's root."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec.structs

from codexd.changes.change import FileChange
from codexd.project.marker import Checkout
from codexd.protocol.findings import Finding


def relative_to(root: Path, finding: Finding) -> Finding:
    """The same finding, with its file given from another root."""
    if finding.project == str(root):
        return finding
    file = os.path.relpath(f"{finding.project}/{finding.file}", root)
    return msgspec.structs.replace(finding, project=str(root), file=file)


def from_top(checkout: Checkout, finding: Finding) -> Finding:
    return relative_to(checkout.root, msgspec.structs.replace(finding, project=str(checkout.top)))


def in_checkout(prefix: str, changes: Sequence[FileChange]) -> list[FileChange]:
    return [
        replace(c, path=prefix + c.path, old_path=c.old_path and prefix + c.old_path)
        for c in changes
    ]
