"""Pinning the queued changes to a snapshot, before a commit or a stash can take them away."""

import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from codexd.background.queue import UNREVIEWED, Pin, Queue, Selection
from codexd.background.shell import ShellEdits
from codexd.offload import blocking, in_thread
from codexd.project import marker
from codexd.protocol.rpc import CodexdError
from codexd.scope import files
from codexd.scope.files import ProjectFiles
from codexd.scope.scope import Scope
from codexd.store import CannotWrite
from codexd.worktree.snapshots import Snapshots

_SCAN_PATIENCE = 10


async def add(
    queue: Queue, snapshots: Snapshots, shell: ShellEdits, roots: Collection[str]
) -> None:
    """Pin every session's changes in these projects' checkouts. `commit -a` takes them all."""
    tops = {marker.checkout_of(Path(root)).top for root in roots}
    # Earlier commands' edits must be queued first.
    await queue.changed.until(lambda: not any(map(shell.is_scanning_in, roots)), _SCAN_PATIENCE)
    for root in {root for root, _, _ in queue.groups(UNREVIEWED)}:
        if marker.checkout_of(Path(root)).top not in tops:
            continue
        changes = queue.changes(Selection(root), UNREVIEWED)
        if loose := [change for change in changes if not change.pin]:
            scope = Scope(Path(root), loose[0].origin.variables)
            # With no snapshot, the changes are reviewed as they stand on disk.
            with suppress(CodexdError, *CannotWrite):
                in_use = {change.snapshot for change in changes} - {""}
                queue.pin(root, await in_thread(_take, snapshots, scope, in_use))


@blocking
def _take(snapshots: Snapshots, scope: Scope, in_use: set[str]) -> Pin:
    store, began = snapshots.of(scope.git), time.time()
    with store.lock:
        snapshot = store.take(scope)
        store.objects.keep("pins", {snapshot.tree.id, *in_use})
    top = snapshot.repositories[""]
    return Pin(snapshot.tree.id, top.head, top.branch, began)


@blocking
def files_of(snapshots: Snapshots, scope: Scope, pin: Pin) -> ProjectFiles | None:
    """The pinned files, or None if their snapshot has been lost."""
    if not pin.tree:
        return files.of_commit(snapshots, scope, pin.head)
    if not snapshots.of(scope.git).objects.git.objects([pin.tree]):
        return None
    return files.of_tree(snapshots, scope, pin.tree, pin.head, pin.branch)
