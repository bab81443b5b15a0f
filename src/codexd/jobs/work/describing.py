"""What a job wrote, as its result shows it: names, a masked diff, and what has no copy."""

import difflib
import stat
from collections import Counter
from collections.abc import Sequence

from codexd.jobs.work.backup import Backup, shown
from codexd.jobs.work.blobs import FOLDER, Blobs, Entry
from codexd.jobs.work.inventory import Step
from codexd.offload import blocking, heavy
from codexd.project import patterns
from codexd.project.files import mask
from codexd.protocol.jobs import TaskResult
from codexd.protocol.text import listing, one_line, printable, shorten
from codexd.worktree import source

_MAX_DIFF = 1_000_000
_NAMED_IN_A_FOLDER = 10


@blocking
def describe(backup: Backup, result: TaskResult) -> None:
    record, scope = backup.record, backup.scope()
    steps = [step for step in record.steps if step.ids]
    private = [] if record.copy else record.private
    result.files_changed = sorted(map(shown, {*(step.path for step in steps), *private}))
    result.work, result.unsaved = record.state, _grouped(record.unsaved)
    withheld = scope.withheld(shown(step.path) for step in steps)
    rows, size = [], 0
    for step in steps:
        if size <= _MAX_DIFF:
            path = shown(step.path)
            rows.append(_diff(step, backup.blobs, withheld.get(path) or scope.unstorable(path)))
            size += len(rows[-1])
    result.diff = shorten(printable("".join(rows)[: _MAX_DIFF + 1]), _MAX_DIFF)
    if late := [one_line(shown(step.path), 500) for step in record.late]:
        result.notes += [
            f"Undo leaves alone what was edited after the daemon stopped: {listing(late, 50)}. "
            f"Any versions from before the task are in {backup.versions}."
        ]


def _grouped(paths: Sequence[str]) -> list[str]:
    """List the paths, but give only the folder for a build folder or one with many of them."""
    tops = Counter(path.partition("/")[0] for path in paths)
    names = set()
    for path in paths:
        *folders, _ = path.split("/")
        depths = [n for n, name in enumerate(folders, 1) if name in patterns.GENERATED_FOLDERS]
        depths += [1] if folders and tops[folders[0]] > _NAMED_IN_A_FOLDER else []
        names.add("/".join(folders[: depths[0]]) + "/" if depths else path)
    return sorted(map(shown, names))


def text_bytes(entry: Entry | None, blobs: Blobs) -> bytes | None:
    """Returns None if there is no file. Raises `NotText` for one that no review can read."""
    if not entry or entry == FOLDER:
        return None
    if entry.is_link:
        raise source.NotText(source.A_LINK)
    if (data := source.read_bytes(blobs.path(entry.id))) is None:
        raise source.NotText("unreadable: codexd's copy is missing")
    source.check_is_text(data)
    return data


def _diff(step: Step, blobs: Blobs, left_out: str | None) -> str:
    path, (old, new) = shown(step.path), (None if e == FOLDER else e for e in (step.old, step.new))
    what = "changed" if old and new else "added" if new else "deleted"
    try:
        if left_out:
            raise source.NotText(left_out)
        sides = (text_bytes(entry, blobs) for entry in (old, new))
        texts = [None if data is None else mask(source.decode(path, data)) for data in sides]
    except source.NotText as reason:
        target = new and new.is_link and blobs.path(new.id).read_bytes().decode(errors="replace")
        why = f"a link to {one_line(mask(target), 500)}" if target else reason
        return f"{one_line(path, 4096)} was {what}: {why}\n"
    modes = [f"{stat.S_IMODE(entry.mode):o}" for entry in (old, new) if entry]
    is_news = len(set(modes)) > 1 or (new and not old and new.mode & stat.S_IXUSR)
    mode = f"{one_line(path, 4096)} has mode {modes[-1]}\n" if is_news else ""
    return mode + _unified(path, *texts) or f"{one_line(path, 4096)} was {what}\n"


@heavy
def _unified(path: str, before: str | None, after: str | None) -> str:
    names = (
        "/dev/null" if before is None else f"a/{path}",
        "/dev/null" if after is None else f"b/{path}",
    )
    rows = difflib.unified_diff(
        source.lines(before or ""), source.lines(after or ""), *names, lineterm=""
    )
    return "".join(f"{row}\n" for row in rows)
