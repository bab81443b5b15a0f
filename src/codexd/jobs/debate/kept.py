"""A debate's files, kept in the snapshot store so that no restart, edit or rebase changes them."""

import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from codexd.changes.change import FileChange
from codexd.jobs.debate.record import DebateRecord
from codexd.offload import blocking
from codexd.review import packing
from codexd.review.packing import Part
from codexd.review.rules import Rules
from codexd.scope import files
from codexd.scope.files import ProjectFiles
from codexd.scope.scope import Scope
from codexd.worktree.git import Git, GitError
from codexd.worktree.snapshots import Snapshots


class Shown(msgspec.Struct):
    """What Codex is shown. Each part of a request is a path, a view and a label."""

    changes: list[FileChange]
    views: list[list[tuple[str, str, str]]] = msgspec.field(name="requests")

    @property
    def requests(self) -> list[list[Part]]:
        by_path = {change.path: change for change in self.changes}
        return [[Part(by_path[path], *rest) for path, *rest in parts] for parts in self.views]


@blocking
def keep(id: str, found: ProjectFiles, requests: Sequence[Sequence[Part]]) -> str:
    """Keep the project's tree and the requests under a debate's id. Returns the requests' blob.

    The tree alone would not do: it lacks outside files, and borrows what a rebase may drop.
    """
    changes = packing.changes_in([part for parts in requests for part in parts])
    views = [[(p.change.path, p.view, p.label) for p in parts] for parts in requests]
    data, objects = msgspec.json.encode(Shown(changes, views)), found.store.objects
    with found.store.lock:
        objects.add_blobs([data])
        objects.keep(id, [found.tree.id, blob := objects.blob_id(data)])
    return blob


@blocking
def shown(record: DebateRecord, snapshots: Snapshots) -> Shown:
    """Read what a debate shows. That is nothing after a month, when the store drops it."""
    if record.snapshot:
        old = msgspec.json.decode(zlib.decompress(record.snapshot))
        for row in old["changes"]:
            change = FileChange.of(
                row["path"], row["before"], row["after"], row.get("old_path", "")
            )
            row |= {"hunks": change.hunks, "notes": change.notes}
        return msgspec.convert(old, Shown)
    objects = snapshots.of(Git.of_user(Path(record.project), record.variables)).objects
    with suppress(GitError):
        return msgspec.json.decode(objects.git.run("cat-file", "blob", record.shown), type=Shown)
    return Shown([], [])


@blocking
def project_files(record: DebateRecord, snapshots: Snapshots) -> ProjectFiles:
    """Open the pinned files, or today's files if the pinned tree is gone."""
    root, commit = Path(record.project), record.subject.new
    scope = Scope(root, record.variables)
    with suppress(GitError):
        if commit and scope.git.commit_of(commit):
            return files.of_commit(snapshots, scope, commit)
        if record.tree and snapshots.of(scope.git).objects.git.objects([record.tree]):
            return files.of_tree(snapshots, scope, record.tree, record.subject.old, None)
    return files.on_disk(snapshots, root, record.variables)


@blocking
def rules(record: DebateRecord, found: ProjectFiles) -> Rules:
    """Read the rules to judge by. Commits get those of their base, which they cannot rewrite."""
    subject, agent_files = record.subject, record.settings.agent_files
    if not subject.new:
        return Rules(found, agent_files=agent_files)
    changed = [*subject.files, *(omission.file for omission in subject.excluded)]
    return Rules(found.at(subject.old), agent_files=agent_files, changed=changed)
