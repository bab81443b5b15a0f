"""Snapshots of a folder: the checked-out commit's tree, with the uncommitted files laid over it.

Only those files are stored, and only if they are in scope. What is committed stays in the user's
repository, so a tree may name files that are out of scope, and every reader must apply the scope.
"""

import math
import os
import shutil
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Protocol

from codexd.offload import blocking
from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.text import one_line
from codexd.worktree import filters, objects, source, stamps, status
from codexd.worktree.git import Git, GitError, Repository, repository_at, repository_of
from codexd.worktree.objects import ObjectStore
from codexd.worktree.reasons import Reason, unreadable
from codexd.worktree.status import Uncommitted
from codexd.worktree.tree import FOLDER, Tree

MAX_FILES = 250_000
MAX_BYTES = 2 * 1024**3
UNNAMED = unreadable("unreadable: its name is not UTF-8")
_VANISHED = "unreadable: it vanished while it was read"
_UNUSED_SECONDS = 30 * 24 * 3600
_OPEN_STORES = 32


class SnapshotRules(Protocol):
    """What may be stored. `git` runs in the folder, with the user's configuration."""

    @property
    def git(self) -> Git: ...
    @property
    def pruned(self) -> Sequence[str]: ...
    @property
    def own_folder(self) -> Path: ...
    def unstorable(self, path: str) -> Reason | None: ...
    def is_project(self, folder: str) -> bool: ...


class Snapshot(NamedTuple):
    tree: Tree
    taken: float
    repositories: dict[str, Uncommitted]
    """What is uncommitted, under "" for the folder and `path/` for each repository in it."""
    withheld: dict[str, Reason]
    """The uncommitted files that are not in the tree, each with the reason."""
    broken: dict[str, str]
    """The inner repositories that git cannot read, so that all of their files are withheld."""


class _Stored(NamedTuple):
    """A file as it was last read. It has an `id`, or else the `reason` why it is no text."""

    stamp: stamps.Stamp | None
    mode: str
    id: str
    reason: Reason | None = None


class SnapshotStore:
    """The snapshots of one folder."""

    def __init__(self, root: Path, store: ObjectStore) -> None:
        self.root, self.objects = root, store
        self.lock = threading.RLock()
        self._in_use: weakref.WeakSet[Tree] = weakref.WeakSet()
        self._files: dict[str, _Stored] = {}
        self._taken: tuple[float, Snapshot] | None = None
        self._latest: tuple[object, Tree] | None = None

    def tree(self, id: str) -> Tree:
        self._in_use.add(tree := Tree(self.objects.git, id))
        return tree

    @blocking
    def of_commit(self, git: Git, commit: str | None) -> Tree:
        """Open what a commit has in the folder of `git`. With no commit, the tree is empty."""
        with self.lock:
            self._prepare(repository_of(self.root))
            return self.tree((commit and _subtree(git, commit)) or self.objects.empty_tree)

    @blocking
    def of_index(self, git: Git, index: str | None = None) -> Tree:
        """Build the tree of what is staged, in the usual index or in the one given."""
        head = git.commit_of("HEAD")
        committed = self.of_commit(git, head)
        # Only what differs is named, since a partial clone may lack the content of the rest.
        options = "-z --cached --no-renames --relative --ita-invisible-in-index".split()
        git = Git(git.folder, {**git.env, "GIT_INDEX_FILE": index}) if index else git
        rows = git.fields("diff-index", *options, head or self.objects.empty_tree, "--")
        staged = [(about.split(), path) for about, path in zip(rows[::2], rows[1::2], strict=True)]
        if any(about[4] == "U" for about, _ in staged):
            raise CodexdError(
                Code.CONFLICT, "Some files are unmerged. Resolve and stage them first."
            )
        layout = [objects.put(FOLDER, committed.id, "")] * (committed.id != self.objects.empty_tree)
        layout += [objects.remove(path) for about, path in staged if about[4] == "D"]
        layout += [objects.put(about[1], about[3], p) for about, p in staged if about[4] != "D"]
        with self.lock:
            return self.tree(self.objects.add_tree(layout))

    def graft(self, trees: dict[str, Tree]) -> Tree:
        """Join trees into one. Each goes in the folder that its key names with a final slash."""
        if trees.keys() == {""}:
            return trees[""]
        empty = self.objects.empty_tree
        layout = (objects.put(FOLDER, t.id, p[:-1]) for p, t in trees.items() if t.id != empty)
        with self.lock:
            return self.tree(self.objects.add_tree(layout))

    @blocking
    def take(self, rules: SnapshotRules, since: float = math.inf) -> Snapshot:
        """Take a snapshot, or reuse the last one if it was begun after `since`."""
        with self.lock:
            if self._taken and self._taken[0] >= since:
                return self._taken[1]
            if self.objects.needs_collecting:
                self.collect()
            self._taken = time.time(), self._take(rules)
            if _VANISHED in self._taken[1].withheld.values():  # It may have moved, unlisted.
                self._taken = time.time(), self._take(rules)
            return self._taken[1]

    def collect(self) -> None:
        with self.lock:
            if not self.objects.collect([tree.id for tree in list(self._in_use)]):
                self._files, self._latest, self._taken = {}, None, None

    def _prepare(self, *repositories: Repository | None) -> None:
        if self.objects.prepare(found.common / "objects" for found in repositories if found):
            self._files, self._latest, self._taken = {}, None, None

    def _take(self, rules: SnapshotRules) -> Snapshot:
        began, repository = stamps.file_clock(), repository_of(self.root)
        self._prepare(repository)
        top = status.of_repository(rules.git, repository) if repository else self._listed(rules, "")
        within = dict(_with_inner(rules, "", top))
        repositories = {p: found for p, found in within.items() if isinstance(found, Uncommitted)}
        broken = {p: why for p, why in within.items() if isinstance(why, str)}
        if len(repositories) > 1:
            self._prepare(*(repository_of(self.root / prefix) for prefix in repositories))
        withheld = _withheld(rules, repositories, began)
        present = [p + path for p, u in repositories.items() for path in u.present]
        wanted = {
            path: stamps.of(f"{self.root}/{path}") for path in present if path not in withheld
        }
        self._check_size(wanted)
        layout = [
            objects.put(FOLDER, id, prefix[:-1]) if id else objects.remove(prefix[:-1])
            for prefix, u in repositories.items()
            if (id := u.head and _subtree(rules.git.at(self.root / prefix), u.head)) or prefix
        ]
        deleted = (prefix + path for prefix, u in repositories.items() for path in u.deleted)
        layout += map(objects.remove, sorted({*deleted, *withheld}))
        try:
            tree = self._build(layout, wanted)
        except GitError:
            # What was stored earlier may be gone or spoilt, so every file is read afresh.
            self._files, self._latest, self._taken = {}, None, None
            self.collect()
            tree = self._build(layout, wanted)
        withheld |= {path: file.reason for path, file in self._files.items() if file.reason}
        for prefix, reason in broken.items():
            withheld |= {
                prefix + p: unreadable(reason) for p in self._listed(rules, prefix).present
            }
        return Snapshot(tree, began, repositories, withheld, broken)

    def _listed(self, rules: SnapshotRules, prefix: str) -> Uncommitted:
        """List a folder's files as if it were in no repository."""
        git = rules.git.at(folder := self.root / prefix).in_folder(self.objects.folder, folder)
        return status.of_folder(git, rules.pruned)

    def _check_size(self, wanted: dict[str, stamps.Stamp | None]) -> None:
        size = sum(s.size for s in wanted.values() if s and s.size <= source.MAX_FILE_BYTES)
        if len(wanted) > MAX_FILES or size > MAX_BYTES:
            raise CodexdError(
                Code.LIMIT,
                f"{self.root} has over {MAX_FILES:,} files or {MAX_BYTES >> 30} GB that are not "
                "committed. Commit them, or list them in .gitignore",
            )

    def _build(self, layout: list[bytes], wanted: dict[str, stamps.Stamp | None]) -> Tree:
        unchanged = {
            path: file
            for path, stamp in wanted.items()
            if (file := self._files.get(path)) and stamp and file.stamp == stamp
        }
        is_same = len(unchanged) == len(self._files) == len(wanted)
        if is_same and self._latest and self._latest[0] == layout:
            return self._latest[1]
        files: dict[str, _Stored] = {}

        def changes() -> Iterator[bytes]:
            yield from layout
            for path, stamp in wanted.items():
                file, data = (
                    (unchanged[path], None) if path in unchanged else self._read(path, stamp)
                )
                files[path] = file
                if not file.id:
                    yield objects.remove(path)
                elif data is None:
                    yield objects.put(file.mode, file.id, path)
                else:
                    yield objects.put_data(file.mode, data, path)

        tree = self.tree(self.objects.add_tree(changes()))
        self._files, self._latest = files, (layout, tree)
        return tree

    def _read(self, path: str, stamp: stamps.Stamp | None) -> tuple[_Stored, bytes | None]:
        # A file that has only just changed could change again without its stamp moving.
        stamp = stamp if stamp and stamps.is_settled(stamp) else None
        try:
            data = source.read_unlinked(self.root, path)
            if data is None:
                raise source.NotText(_VANISHED)
            source.check_is_text(data)
        except source.NotText as error:
            return _Stored(stamp, "", "", error.reason), None
        mode = "100755" if os.access(self.root / path, os.X_OK) else "100644"
        return _Stored(stamp, mode, self.objects.blob_id(data)), data


class Snapshots:
    """The stores of all folders, each in its own folder under `home`."""

    def __init__(self, home: Path) -> None:
        self._home, self._lock = home, threading.Lock()
        self._open: weakref.WeakValueDictionary[str, SnapshotStore] = weakref.WeakValueDictionary()
        self._hold_open = lru_cache(_OPEN_STORES)(lambda store: None)

    @blocking
    def of(self, git: Git) -> SnapshotStore:
        repository = repository_of(git.folder)
        config = repository and stamps.content_stamp(repository.common / "config")
        algorithm = _algorithm(git, config) if config else "sha1"
        name = source.digest(str(git.folder), algorithm)
        with self._lock:
            store = self._open.get(name) or SnapshotStore(
                git.folder, ObjectStore(self._home / name, algorithm)
            )
            self._open[name] = store
            self._hold_open(store)
        return store

    @blocking
    def collect(self) -> None:
        """Shrink the stores that are in use, and remove those that have not been for a month."""
        for folder in self._home.glob("*"):
            if store := self._open.get(folder.name):
                store.collect()
            elif folder.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                shutil.rmtree(folder)


def _with_inner(
    rules: SnapshotRules, prefix: str, found: Uncommitted
) -> Iterator[tuple[str, Uncommitted | str]]:
    """Yield what is uncommitted in a repository and those within it, or why one cannot be read.

    Linked worktrees and other projects are passed over.
    """
    yield prefix, found
    git = rules.git.at(rules.git.folder / prefix)
    submodules = _submodules(git, found.head) if found.head else ()
    for path in sorted({*found.repositories, *submodules}):
        inner, folder = f"{prefix}{path}/", git.folder / path
        repository = None if folder.is_symlink() else repository_at(folder)
        if not path or not repository or repository.is_linked:
            continue
        if not (rules.unstorable(inner) or rules.is_project(inner)):
            # If `.git` is damaged, git would look further up and answer for the outer repository.
            own = git.at(folder)
            own = own if repository.is_jj else own.in_folder(repository.folder, folder)
            try:
                yield from _with_inner(rules, inner, status.of_repository(own, repository))
            except GitError as error:
                yield inner, f"unreadable: the repository {inner} is broken: {one_line(str(error))}"


def _withheld(
    rules: SnapshotRules, repositories: dict[str, Uncommitted], began: float
) -> dict[str, Reason]:
    """Find the uncommitted files that may not be stored, and strike off those only touched."""
    withheld: dict[str, Reason] = {}
    for prefix, found in repositories.items():
        git = rules.git.at(rules.git.folder / prefix)
        reasons = {
            path: reason
            for path in sorted(found.present)
            if (reason := UNNAMED if "\ufffd" in path else rules.unstorable(prefix + path))
        }
        reasons |= {path: UNNAMED for path in found.deleted if "\ufffd" in path}
        reasons |= filters.withheld(git, (path for path in found.present if path not in reasons))
        touched = filters.only_touched(git, found, reasons, began)
        withheld |= {prefix + path: why for path, why in reasons.items() if path not in touched}
        found.present[:] = [path for path in found.present if path not in touched]
    return withheld


@lru_cache(maxsize=1024)
def _subtree(git: Git, commit: str) -> str | None:
    return next((id for id, _, _ in git.objects([f"{commit}:./"]).values()), None)


_submodules = lru_cache(maxsize=1024)(status.submodules)


@lru_cache(maxsize=256)
def _algorithm(git: Git, config_stamp: str) -> str:
    return git.text("rev-parse", "--show-object-format")
