"""Takes steps in a folder whose files may have been edited since the steps were recorded."""

import errno
import os
import shutil
import stat
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath

from codexd import paths
from codexd.jobs.work.blobs import FOLDER, Blobs, Entry, entry_of
from codexd.jobs.work.inventory import Step
from codexd.offload import blocking, heavy
from codexd.worktree import diff

_DRAFT = ".codexd-draft"


@blocking
def plan(root: Path, steps: Sequence[Step], blobs: Blobs) -> tuple[list[Step], list[Step]]:
    """Work out the steps as they must be taken now, and those that clash with a later edit.

    What would be replaced is copied into `blobs`. Nothing under `root` is touched.
    """
    planned: list[Step] = []
    clashing: list[Step] = []
    for step in sorted(steps, key=lambda step: step.path):
        now, obstacle = _entry(root, step.path), _obstacle(root, step.path)
        if now == step.new:
            continue
        is_blocked = obstacle and not any(s.path == obstacle and s.new == FOLDER for s in planned)
        can_merge = all(entry and entry.is_file for entry in (now, step.old, step.new))
        if is_blocked or (now != step.old and not can_merge):
            clashing.append(step)
            continue
        if now and now.id:
            if not blobs.is_sound(now.id):
                now = now._replace(id=blobs.add_file(root / step.path))
            blobs.flush(now.id)
        if now == step.old:
            planned.append(step)
        elif now and (merged := _merged(now, step, blobs)):
            planned += [Step(step.path, now, merged)] * (merged != now)
        else:
            clashing.append(step)
    return planned, clashing


def _obstacle(root: Path, path: str) -> str | None:
    """Find a link or a file that stands where one of the path's folders should be."""
    for folder in reversed(PurePosixPath(path).parents[:-1]):
        if (root / folder).is_symlink() or (root / folder).is_file():
            return str(folder)
    return None


def _entry(root: Path, path: str) -> Entry | None:
    return None if _obstacle(root, path) else entry_of(root / path)


def _merged(now: Entry, step: Step, blobs: Blobs) -> Entry | None:
    """Merge a step with later edits. Returns None for a binary file or for lines that clash."""
    old, new = step.old, step.new
    if not (old and new and old.is_file and new.is_file):
        return None
    mode = now.mode if old.mode == new.mode else new.mode
    if now.id in (old.id, new.id) or old.id == new.id:
        return Entry(mode, new.id if now.id == old.id else now.id)
    texts = [blobs.text(entry.id) for entry in (now, old, new)]
    merged = None if any("\0" in text for text in texts) else _merged_text(*texts)
    return None if merged is None else Entry(mode, blobs.add_text(merged))


@heavy
def _merged_text(ours: str, base: str, theirs: str) -> str | None:
    """Merge two edits, or return None. A merge each way round agrees only if no lines clash."""
    own, other = (diff.hunks(base.split("\n"), text.split("\n")) for text in (ours, theirs))
    for first, second in (own, other), (other, own):
        ends = {hunk.old_end for hunk in first if hunk.old_end > hunk.old_start}
        if any(hunk.old_start in ends for hunk in second):
            return None  # Edits of neighbouring lines seldom fit together.
    merged = diff.merge(ours, base, theirs)
    return merged if merged == diff.merge(theirs, base, ours) else None


@blocking
def carry_out(root: Path, steps: Collection[Step], blobs: Blobs) -> None:
    """Take the steps. After an `OSError` or a kill, `roll_back` takes back what was done."""
    ordered = sorted(steps, key=lambda step: step.path)
    cleared = {s.path for s in ordered if s.old and (not s.new or FOLDER in (s.old, s.new))}
    for path, old, new, _ in reversed(ordered):
        if path not in cleared:
            continue
        _expect(root, path, old)
        if old != FOLDER:
            (root / path).unlink()
        elif new or not os.listdir(root / path):  # A folder with other files in it stays.
            (root / path).rmdir()
    for path, old, new, folder_mode in ordered:
        if new:
            _expect(root, path, None if path in cleared else old)
            put(root / path, new, blobs)
        if new == FOLDER:
            (root / path).chmod(folder_mode | stat.S_IRWXU)


def _expect(root: Path, path: str, entry: Entry | None) -> None:
    if _obstacle(root, path) or entry_of(root / path) != entry:
        raise OSError(errno.EBUSY, "it was edited at that very moment", str(root / path))


@blocking
def put(file: Path, entry: Entry, blobs: Blobs) -> None:
    """Put the entry in place by a rename, so that a file is never seen half written."""
    (file if entry == FOLDER else file.parent).mkdir(parents=True, exist_ok=True)
    if entry == FOLDER:
        return
    (draft := file.with_name(_DRAFT)).unlink(missing_ok=True)
    with paths.replacing(file, draft):
        if entry.is_link:
            os.symlink(blobs.path(entry.id).read_bytes(), draft)
        else:
            shutil.copyfile(blobs.path(entry.id), draft)
            draft.chmod(stat.S_IMODE(entry.mode))


@blocking
def roll_back(root: Path, steps: Collection[Step], blobs: Blobs) -> None:
    """Take back the steps that were done, but leave any file that was edited since.

    This may itself be cut short, and run again.
    """
    back = []
    for path, old, new, folder_mode in steps:
        draft = (root / path).with_name(_DRAFT)
        if not _obstacle(root, path) and os.path.lexists(draft):
            draft.unlink()
        now = _entry(root, path)
        if now != old and (now == new or (not now and FOLDER in (old, new))):
            back.append(Step(path, now, old, folder_mode))
    carry_out(root, back, blobs)
