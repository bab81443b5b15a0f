"""Describes what a job wrote, for its result: names, a masked diff, and what has no copy."""

import re
import stat
from collections import Counter
from collections.abc import Sequence

from codexd.jobs.work.backup import Backup, names, shown
from codexd.jobs.work.blobs import FOLDER, Blobs, Entry
from codexd.jobs.work.inventory import Step
from codexd.offload import blocking, heavy
from codexd.protocol.jobs import TaskResult
from codexd.protocol.text import one_line, printable, shorten
from codexd.scope import patterns
from codexd.scope.files import mask
from codexd.worktree import diff, source

_MAX_DIFF = 1_000_000
_NAMED_IN_A_FOLDER = 10
_CONTEXT = 3
_CACHE = re.compile(r"(^|/)(__pycache__|\.\w+_cache|node_modules/\.(cache|vite|vite-temp))/")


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
            left_out = withheld.get(path) or scope.unstorable(path)
            is_codexs = record.copy and path in withheld and not step.old
            rows.append(_diff(step, backup.blobs, None if is_codexs else left_out))
            size += len(rows[-1])
    result.diff = shorten(printable("".join(rows)[: _MAX_DIFF + 1]), _MAX_DIFF)
    late = names([step.path for step in record.late])
    if late and record.copy:
        result.notes += [
            f"Codex could not see your own {late}, so apply leaves that alone. "
            f"What Codex wrote there is in {backup.versions}."
        ]
    elif late:
        result.notes += [
            f"Undo leaves alone what was edited after the daemon stopped: {late}. "
            f"Any versions from before the task are in {backup.versions}."
        ]


def _grouped(paths: Sequence[str]) -> list[str]:
    """List the paths, but give only the folder for a build folder or one with many of them.

    Every test run rewrites caches, which nobody misses.
    """
    paths = [path for path in paths if not _CACHE.search(path)]
    tops = Counter(path.partition("/")[0] for path in paths)
    grouped = set()
    for path in paths:
        *folders, _ = path.split("/")
        depths = [n for n, name in enumerate(folders, 1) if name in patterns.GENERATED_FOLDERS]
        depths += [1] if folders and tops[folders[0]] > _NAMED_IN_A_FOLDER else []
        grouped.add("/".join(folders[: depths[0]]) + "/" if depths else path)
    return sorted(map(shown, grouped))


def text_bytes(entry: Entry | None, blobs: Blobs) -> bytes | None:
    """Read a file's copy, if there is a file. Raises `NotText` if no review can read it."""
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
    old, new = source.lines(before or ""), source.lines(after or "")
    groups: list[list[diff.Hunk]] = []
    for hunk in diff.hunks(old, new):
        if not groups or hunk.old_start - groups[-1][-1].old_end > 2 * _CONTEXT:
            groups.append([])
        groups[-1].append(hunk)
    rows = [
        "--- /dev/null" if before is None else f"--- a/{path}",
        "+++ /dev/null" if after is None else f"+++ b/{path}",
    ] * bool(groups)
    for group in groups:
        first, last = group[0], group[-1]
        lead, tail = min(first.old_start, _CONTEXT), min(len(old) - last.old_end, _CONTEXT)
        at = first.old_start - lead
        spans = (at, last.old_end + tail), (first.new_start - lead, last.new_end + tail)
        rows.append("@@ -{} +{} @@".format(*(f"{a + (b > a)},{b - a}" for a, b in spans)))
        for hunk in group:
            rows += (f" {line}" for line in old[at : hunk.old_start])
            rows += (f"-{line}" for line in old[hunk.old_start : hunk.old_end])
            rows += (f"+{line}" for line in new[hunk.new_start : hunk.new_end])
            at = hunk.old_end
        rows += (f" {line}" for line in old[at : at + tail])
    return "".join(f"{row}\n" for row in rows)
