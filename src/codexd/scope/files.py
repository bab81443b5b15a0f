"""A project's files at one moment, as a reviewer may see them: in scope, and masked."""

import math
import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from codexd.masking import secrets
from codexd.offload import blocking, heavy
from codexd.project import marker
from codexd.project.marker import Checkout
from codexd.protocol.rpc import CodexdError
from codexd.scope import committed
from codexd.scope.scope import Scope
from codexd.worktree.snapshots import Snapshot, Snapshots, SnapshotStore
from codexd.worktree.tree import FOLDER, LINK, SUBMODULE, Tree

mask = heavy(secrets.mask)


@dataclass(frozen=True)
class ProjectFiles:
    """The files that a reviewer may read. If there are none at all, `problem` says why."""

    scope: Scope
    store: SnapshotStore
    tree: Tree
    head: str | None = None
    problem: str | None = None
    withheld: Collection[str] = ()
    """The files on disk that are not committed, and were left out of the snapshot."""
    branch: str | None = None
    cut_short: set[str] = field(default_factory=set, compare=False)
    """Notes for the user, one for each search of these files that reached a limit."""

    @property
    def root(self) -> Path:
        return self.scope.root

    @cached_property
    def checkout(self) -> Checkout:
        return marker.checkout_of(self.root)

    @property
    def notes(self) -> list[str]:
        unread = f"Codex saw the changes but could not read other files: {self.problem}"
        return [unread] * bool(self.problem) + sorted(self.cut_short)

    @blocking
    def at(self, commit: str | None) -> "ProjectFiles":
        """Open a commit's files. What that commit says is private is added to the scope."""
        if commit:
            self.scope.add_rules(committed.of(self.scope.git, commit))
        return replace(self, tree=self.store.of_commit(self.scope.git, commit))

    def inside(self, named: str) -> str | None:
        """Turn a path that a model named into one from the root, or None if it leads outside."""
        path = os.path.relpath(self.root / named.replace("\0", "").strip(), self.root)
        return None if path.partition("/")[0] == ".." else "" if path == "." else path

    def visible(self, paths: Iterable[str]) -> list[str]:
        listed = list(paths)
        withheld = self.scope.withheld(listed)
        return [path for path in listed if path not in withheld]

    @blocking
    def texts(self, paths: Iterable[str]) -> dict[str, str]:
        found = self.tree.texts(self.visible(paths))
        return {path: mask(text) for path, text in found if isinstance(text, str)}

    def text_of(self, path: str) -> str | None:
        return self.texts([path]).get(path)

    @blocking
    def children(self, folder: str) -> list[str]:
        """List the names in a folder. Those of folders end in a slash."""
        entries = (e for e in self.tree.children(folder) if e.mode not in (LINK, SUBMODULE))
        paths = self.visible(entry.path + "/" * (entry.mode == FOLDER) for entry in entries)
        return [path[len(folder) :].lstrip("/") for path in paths]


@blocking
def on_disk(snapshots: Snapshots, root: Path, env: Mapping[str, str]) -> ProjectFiles:
    """Open the files as they are now. If no snapshot can be taken, `problem` says why."""
    return in_scope(snapshots, Scope(root, env))


@blocking
def in_scope(snapshots: Snapshots, scope: Scope, since: float = math.inf) -> ProjectFiles:
    """Open the files on disk under given rules. A snapshot begun after `since` will do."""
    root, store = scope.root, snapshots.of(scope.git)
    problem = f"{root} is no project: it holds the whole home folder"
    if not marker.holds_home(root):
        try:
            return of_snapshot(scope, store, store.take(scope, since))
        except CodexdError as error:
            problem = str(error).rstrip(".")
    return ProjectFiles(scope, store, store.of_commit(scope.git, None), problem=problem)


def of_snapshot(scope: Scope, store: SnapshotStore, snapshot: Snapshot) -> ProjectFiles:
    own = snapshot.repositories[""]
    return ProjectFiles(scope, store, snapshot.tree, own.head, None, snapshot.withheld, own.branch)


@blocking
def of_tree(
    snapshots: Snapshots, scope: Scope, tree_id: str, head: str | None, branch: str | None
) -> ProjectFiles:
    """Open an earlier snapshot. What it and its commit say is private is added to the scope."""
    store = of_commit(snapshots, scope, head).store
    scope.add_rules(committed.of_tree(store.objects.git, tree_id, scope.root))
    return ProjectFiles(scope, store, store.tree(tree_id), head, branch=branch)


@blocking
def of_commit(snapshots: Snapshots, scope: Scope, commit: str | None) -> ProjectFiles:
    store = snapshots.of(scope.git)
    return ProjectFiles(scope, store, store.of_commit(scope.git, None), commit).at(commit)
