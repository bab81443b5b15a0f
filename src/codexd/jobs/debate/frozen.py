"""A debate's target as it was shown, kept so that no restart, edit or rebase can take it away."""

import dataclasses
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from codexd.changes.change import FileChange, moved_from
from codexd.jobs.debate.record import DebateRecord
from codexd.offload import blocking
from codexd.review import packing
from codexd.review.packing import Part
from codexd.review.rules import Rules
from codexd.scope import files
from codexd.scope.files import ProjectFiles
from codexd.scope.scope import Scope
from codexd.worktree.git import GitError
from codexd.worktree.snapshots import Snapshots


class _FrozenChange(msgspec.Struct):
    path: str
    before: str
    after: str
    before_id: str = ""
    after_id: str = ""
    old_path: str = ""
    notes: tuple[str, ...] = ()


class _Frozen(msgspec.Struct):
    changes: list[_FrozenChange]
    requests: list[list[tuple[str, str, str]]]


class Thawed(NamedTuple):
    files: ProjectFiles
    rules: Rules
    requests: list[list[Part]]

    @property
    def changes(self) -> list[FileChange]:
        return packing.changes_in([part for parts in self.requests for part in parts])


@blocking
def freeze(requests: Sequence[Sequence[Part]]) -> bytes:
    shown = packing.changes_in([part for parts in requests for part in parts])
    changes = [
        _FrozenChange(c.path, c.before, c.after, c.before_id, c.after_id, c.old_path, c.notes)
        for c in shown
    ]
    views = [[(p.change.path, p.view, p.label) for p in parts] for parts in requests]
    return zlib.compress(msgspec.json.encode(_Frozen(changes, views)))


@blocking
def texts_after(record: DebateRecord) -> dict[str, str]:
    return {c.path: c.after for c in _decode(record).changes if c.before or c.after}


@blocking
def thaw(record: DebateRecord, snapshots: Snapshots) -> Thawed:
    kept, subject = _decode(record), record.subject
    by_path = {
        c.path: dataclasses.replace(
            FileChange.of(c.path, c.before, c.after, c.old_path),
            before_id=c.before_id,
            after_id=c.after_id,
            notes=c.notes or moved_from(c.old_path),
        )
        for c in kept.changes
    }
    requests = [[Part(by_path[path], *rest) for path, *rest in parts] for parts in kept.requests]
    found = _files(record, snapshots)
    base = files.of_commit(snapshots, found.scope, subject.old) if subject.new else found
    changed = [*subject.files, *(o.file for o in subject.excluded)] if subject.new else []
    return Thawed(
        found, Rules(base, agent_files=record.settings.agent_files, changed=changed), requests
    )


def _decode(record: DebateRecord) -> _Frozen:
    return msgspec.json.decode(zlib.decompress(record.snapshot), type=_Frozen)


def _files(record: DebateRecord, snapshots: Snapshots) -> ProjectFiles:
    """Open the pinned files, or today's files if the pinned tree is gone."""
    root, commit = Path(record.project), record.subject.new
    scope = Scope(root, record.variables)
    with suppress(GitError):
        if commit and scope.git.commit_of(commit):
            return files.of_commit(snapshots, scope, commit)
        if record.tree and snapshots.of(scope.git).objects.git.objects([record.tree]):
            return files.of_tree(snapshots, scope, record.tree, record.subject.old, None)
    return files.on_disk(snapshots, root, record.variables)
