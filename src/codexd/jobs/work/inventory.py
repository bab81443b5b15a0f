"""Every file of a folder at one moment, and what has changed between two such moments.

Unlike a snapshot, it has binary, large and generated files and links, and is never shown to a
model. Of private files and those that git ignores, it has only the stamps.
"""

import os
import stat
from collections.abc import Collection, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import NamedTuple

from codexd.jobs.work.blobs import FOLDER, Blobs, Entry, entry_of
from codexd.offload import blocking
from codexd.scope import patterns, sandbox
from codexd.scope.scope import Scope
from codexd.worktree import filters, stamps
from codexd.worktree.git import Git, GitError, repository_at

MAX_COPIED_BYTES = 4 * 1024**3


class Step(NamedTuple):
    """The change at one path. None means that nothing is there."""

    path: str
    old: Entry | None
    new: Entry | None
    folder_mode: int = 0o755
    """The permissions of a folder that the step or its inverse makes."""

    @property
    def inverse(self) -> "Step":
        return self._replace(old=self.new, new=self.old)

    @property
    def ids(self) -> set[str]:
        return {entry.id for entry in (self.old, self.new) if entry and entry.id}


@dataclass
class Inventory:
    """A folder's files and links. All are in `seen`, and those with a copy are in `entries`."""

    began: float
    seen: dict[str, stamps.Stamp] = field(default_factory=dict)
    folders: dict[str, int] = field(default_factory=dict)
    """The permissions of each folder."""
    entries: dict[str, Entry] = field(default_factory=dict)
    listed: list[str] = field(default_factory=list)
    """The files that git does not ignore."""
    too_large: list[str] = field(default_factory=list)
    packed: dict[str, tuple[int, int]] = field(default_factory=dict)
    """Where each copy lies in the pack of `Blobs`, by its id."""


@blocking
def survey(git: Git, pruned: Collection[str] = ()) -> Inventory:
    """Fill in an inventory, apart from its `entries`. `pruned` counts as ignored by git."""
    found, waiting = Inventory(stamps.file_clock()), [""]
    while waiting:
        folder = waiting.pop()
        try:
            children = list(os.scandir(git.folder / folder))
        except (FileNotFoundError, PermissionError):
            continue
        for child in children:
            path = folder + child.name
            if child.name in patterns.PRIVATE_FOLDERS:
                if folder:  # We note only that an inner repository came or went.
                    found.seen[path] = stamps.Stamp(child.inode(), 0, 0, 0)
            elif child.is_dir(follow_symlinks=False):
                with suppress(FileNotFoundError):
                    found.folders[path] = stat.S_IMODE(child.stat().st_mode)
                waiting.append(f"{path}/")
            elif (child.is_symlink() or child.is_file()) and (stamp := stamps.of(child.path)):
                found.seen[path] = stamp
    found.listed = sorted(set(_listed(git, "", pruned, found)))
    return found


def _listed(git: Git, prefix: str, pruned: Collection[str], found: Inventory) -> Iterator[str]:
    options = "--cached", "--others", "--exclude-standard", *(f"--exclude={n}" for n in pruned)
    listing = os.fsdecode(git.run("ls-files", "-z", *options))  # It need not be UTF-8.
    for path in (path.removesuffix("/") for path in listing.split("\0")[:-1]):
        if prefix + path in found.seen:
            yield prefix + path
        elif (inner := repository_at(git.folder / path)) and not inner.is_linked:
            with suppress(GitError):  # The files of a broken one count as ignored.
                yield from _listed(
                    Git.of_user(inner.top, git.env), f"{prefix}{path}/", pruned, found
                )


def _not_private(scope: Scope, paths: Collection[str]) -> list[str]:
    """Keep the paths that may be copied. A file in LFS is one, though no review reads it."""
    allowed = [path for path in paths if not scope.private(path)]
    filtered = filters.withheld(scope.git, (path for path in allowed if path.isprintable()))
    return [path for path in allowed if filtered.get(path, filters.IN_LFS) == filters.IN_LFS]


@blocking
def take(
    git: Git, pruned: Collection[str], scope: Scope, blobs: Blobs, earlier: Inventory | None = None
) -> Inventory:
    """Copy into `blobs` whatever the `earlier` inventory lacks. Git could prune its own copies."""
    now, known = survey(git, pruned), earlier or Inventory(0)
    # A file that had no copy still gets none, or an edit of .gitignore would make it look new.
    # That holds after a move too, which leaves its inode, size and mtime as they were.
    unsaved = {known.seen[path][:3] for path in known.seen.keys() - known.entries.keys()}
    fresh = [p for p in now.listed if p not in known.seen and now.seen[p][:3] not in unsaved]
    # A new file is the task's work, whatever its name.
    wanted = fresh + _unlisted(git, scope, earlier, now) if earlier else _not_private(scope, fresh)
    wanted += known.entries.keys() & now.seen.keys()
    room = MAX_COPIED_BYTES
    with nullcontext(blobs.add) if earlier else blobs.packing(now.packed) as keep:
        for path in sorted(wanted, key=lambda path: now.seen[path].size):
            stamp = now.seen[path]
            if stamp == known.seen.get(path) and stamps.latest_time(stamp.ctime) < known.began:
                now.entries[path] = known.entries[path]
            elif stamp.size > room:
                now.too_large.append(path)
            else:
                with suppress(PermissionError, FileNotFoundError):
                    if (entry := entry_of(git.folder / path, keep)) and entry.id:
                        now.entries[path] = entry
                        room -= stamp.size if entry != known.entries.get(path) else 0
    return now


def _unlisted(git: Git, scope: Scope, earlier: Inventory, now: Inventory) -> list[str]:
    """List the new files that need a copy although git ignores them."""
    new = now.seen.keys() - earlier.seen.keys()
    # Otherwise the move of a file to a hidden name would be kept as its deletion.
    gone = {earlier.seen[path][:3] for path in earlier.entries.keys() - now.seen.keys()}
    moved = {path for path in new if now.seen[path][:3] in gone}
    if git.folder == scope.root:
        return list(moved)
    # What is not kept of a worktree is gone for good, so only a build's output may be left.
    ignored = {
        p for p in new - {*now.listed} if os.path.basename(p) not in patterns.PRIVATE_FOLDERS
    }
    made = now.folders.keys() - earlier.folders.keys()
    output = tuple(f"{folder}/" for folder in made if sandbox.is_built(scope, f"{folder}/"))
    built = {path for path in ignored if sandbox.is_built(scope, path) or path.startswith(output)}
    # A worktree is one repository, in which the outer rules reach into submodules.
    inner = [
        path
        for nearest, group in scope.git.by_repository(filter(str.isprintable, built))
        if scope.root in nearest.folder.parents
        for path in group.values()
    ]
    return list(moved | (ignored - built) | (inner - scope.git.ignored(inner).keys()))


@blocking
def compare(before: Inventory, after: Inventory) -> tuple[list[Step], list[str]]:
    """List the steps between two inventories, and the files that changed but have no copy."""
    unsaved = {
        *(before.seen.keys() - before.entries.keys()),
        *(after.seen.keys() - after.entries.keys()),
    }
    old, new = (dict.fromkeys(side.folders, FOLDER) | side.entries for side in (before, after))
    modes = after.folders | before.folders
    steps = [
        Step(path, old.get(path), new.get(path), modes.get(path, 0))
        for path in sorted({*old, *new} - unsaved)
        if old.get(path) != new.get(path)
    ]
    changed = sorted(path for path in unsaved if before.seen.get(path) != after.seen.get(path))
    # A folder that came or went with nothing but such files is no step either.
    idle = _folders_of(changed) - _folders_of([step.path for step in steps if step.ids])
    inside = tuple(f"{step.path}/" for step in steps if step.path in idle and not step.ids)
    idle |= {step.path for step in steps if not step.ids and step.path.startswith(inside)}
    return [step for step in steps if step.ids or step.path not in idle], changed


def _folders_of(paths: Collection[str]) -> set[str]:
    folders = {os.path.dirname(path) for path in paths}
    return folders | {str(outer) for folder in folders for outer in PurePosixPath(folder).parents}
