"""Which files somebody wrote between two snapshots.

That is what has changed on disk, less what existing or fetched commits, or a stash, brought in.
"""

from collections.abc import Iterable, Sequence

from codexd.worktree import diff, history
from codexd.worktree.git import Git
from codexd.worktree.history import History
from codexd.worktree.objects import ObjectStore
from codexd.worktree.status import Uncommitted
from codexd.worktree.tree import SUBMODULE, Difference, blob_texts, differences, read_blobs

_FILES_AT_ONCE = 50
_CONFLICT = "\n<<<<<<< "


def written(
    git: Git, store: ObjectStore, past: History, now: Uncommitted, changes: Sequence[Difference]
) -> list[Difference]:
    """Pick what was written in one repository from the `changes` between its two snapshots.

    Each file's `old` becomes the blob that it would hold if nobody had written it.
    """
    files = [change for change in changes if change.mode != SUBMODULE]
    if not (files and now.head):
        return files
    stopped = history.stopped_at(git)
    # An abort also takes the markers away, but leaves neither a commit nor a merge under way.
    resolved = _conflicted(store, ((f.path, f.old) for f in files if stopped or past.made))
    marked = _conflicted(store, ((f.path, f.new) for f in files if f.path in now.unmerged))
    own = {*now.present, *now.deleted, *_committed(git, store, past)} - resolved - marked
    rest = _less_checked_out(git, past.earlier.tips, [f for f in files if f.path in own])
    for old, new in history.steps(git, past, stopped) if rest else ():
        step = {c.path: c for c in differences(git, old or store.empty_tree, new, "--relative")}
        rest = _after(store, step, rest)
    rest = [f for f in rest if f.old != f.new or f.moved_from or f.only_mode]
    return rest + [file for file in files if file.path in resolved]


def _conflicted(store: ObjectStore, blobs: Iterable[tuple[str, str]]) -> set[str]:
    """The paths whose blobs have git's conflict markers."""
    return {path for path, _, text in read_blobs(store.git, blobs) if _CONFLICT in f"\n{text}"}


def _committed(git: Git, store: ObjectStore, past: History) -> set[str]:
    """The files that new commits made unlike every commit that they were built on."""
    if not (past.made and past.now.head):
        return set()
    bases = past.bases or [store.empty_tree]
    changed = (differences(git, base, past.now.head, "--relative") for base in bases)
    return set.intersection(*({change.path for change in some} for some in changed))


def _less_checked_out(git: Git, tips: Sequence[str], files: list[Difference]) -> list[Difference]:
    """Leave out a few files that were taken from a branch, as by `git restore --source`.

    A text that this branch had where the two parted is different: it takes our own work back.
    """

    def holders(commits: Iterable[str]) -> set[tuple[str, Difference]]:
        names = {f"{c}:./{f.path}": (c, f) for c in commits for f in files if f.old != f.new}
        found = git.objects(names).items()
        return {names[name] for name, (id, _, _) in found if id == names[name][1].new}

    taken = holders(tips) if len(files) <= _FILES_AT_ONCE else set()
    forks = (git.merge_base("HEAD", tip) for tip in {tip for tip, _ in taken})
    theirs = {file for _, file in taken} - {file for _, file in holders(filter(None, forks))}
    return [file for file in files if file not in theirs]


def _after(
    store: ObjectStore, step: dict[str, Difference], files: list[Difference]
) -> list[Difference]:
    """Apply a step to each file's `old`, if that explains some of its change."""
    moved = {f.path: step[f.old_path] for f in files if f.old_path in step and step[f.old_path].new}
    step = moved | step
    touched = [file for file in files if file.path in step and file.old != file.new]
    befores: dict[str, str] = {}
    for start in range(0, len(touched), _FILES_AT_ONCE):
        some, blobs = touched[start : start + _FILES_AT_ONCE], []
        ids = {f.path: (f.old, step[f.path].old, step[f.path].new, f.new) for f in some}
        texts = blob_texts(store.git, ((path, id) for path in ids for id in ids[path]))
        for file in some:
            before, old, new, after = (texts.get(id, "") for id in ids[file.path])
            merged = diff.merge(before, old, new)
            if merged == after != before or step[file.path].new == file.new != "":
                befores[file.path] = file.new
            elif diff.distance(merged, after) < diff.distance(before, after):
                blobs.append(merged.encode())
                befores[file.path] = store.blob_id(blobs[-1])
        store.add_blobs(blobs)
    return [f._replace(old=befores[f.path]) if f.path in befores else f for f in files]
