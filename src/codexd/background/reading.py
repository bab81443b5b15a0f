"""What a queued change comes to by now, and whether that is worth a request. It writes nothing."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from codexd.background import intake
from codexd.background.authors import NOBODY, Author
from codexd.background.queue import Queue, QueuedChange
from codexd.changes import selection
from codexd.changes.change import FileChange
from codexd.findings.anchors import squeeze
from codexd.offload import blocking, heavy, in_thread
from codexd.scope import patterns
from codexd.scope.scope import Scope
from codexd.store.texts import Texts
from codexd.worktree import diff, source, stamps
from codexd.worktree.reasons import Reason
from codexd.worktree.tree import Tree

MAX_CHANGED_BYTES = 200_000
TOO_LARGE = "the change is too large for a background review. Run `codexd review` on it"
GONE = "the edit has left the work tree. If it was kept, `codexd check` covers it"
# These are the seconds between a file's being written and the arrival of its hook.
_EDIT_HOOK_LAG = 0.5


class Skipped(NamedTuple):
    """A change that gets no review. `text` is the id of the file's text, if it was read."""

    queued: QueuedChange
    reason: str
    text: str | None = None


@dataclass(frozen=True)
class Due:
    """A change that is worth a review."""

    queued: QueuedChange
    change: FileChange
    authors: dict[int, list[Author]] = field(default_factory=dict)
    """Who wrote each line, if several had a hand in the change."""

    def authors_of(self, first: int, last: int) -> list[Author]:
        """List who wrote these lines. If nobody did, all who had a hand in the change answer."""
        own = (author for line in range(first, last + 1) for author in self.authors.get(line, ()))
        return list(dict.fromkeys(own)) or self.queued.writers


class ChangeReader:
    def __init__(self, queue: Queue, texts: Texts) -> None:
        self._queue, self._texts = queue, texts

    async def examine(
        self, scope: Scope, batch: Sequence[QueuedChange], pinned: Tree | None = None
    ) -> list[Due | Skipped]:
        ruled_out = await in_thread(ruled_out_of, scope, batch)
        return [
            Skipped(queued, reason)
            if (reason := ruled_out.get(queued.path))
            else await self._read(scope, queued, pinned)
            for queued in batch
        ]

    async def _read(self, scope: Scope, queued: QueuedChange, pinned: Tree | None) -> Due | Skipped:
        try:
            text = await self._text_now(scope, queued, pinned)
        except source.NotText as unreadable:
            return Skipped(queued, str(unreadable))
        if text is None and queued.latest != self._texts.empty:
            return Skipped(queued, "unreadable: the file was deleted")
        return await in_thread(self._compare, scope, queued, text or "")

    async def _text_now(
        self, scope: Scope, queued: QueuedChange, pinned: Tree | None
    ) -> str | None:
        """The file now, unless it holds a later edit. That one has its own author and review."""

        def is_overtaken() -> bool:
            is_newer = queued.pin and queued.last > queued.pin.at
            return bool(is_newer or self._queue.later(queued.project, queued.path, queued.snapshot))

        def read() -> tuple[str | None, bool]:
            text = source.read(scope.root, queued.path)
            return text, source.digest(text or "") == queued.latest

        text, is_latest = await in_thread(read)
        if is_latest:
            return text
        if not pinned and (written := stamps.of(scope.root / queued.path)):
            left = min(written.ctime + _EDIT_HOOK_LAG - time.time(), _EDIT_HOOK_LAG)
            await self._queue.changed.until(is_overtaken, max(left, 0))
        text = await in_thread(pinned.text, queued.path) if pinned else (await in_thread(read))[0]
        # A snapshot lacks the files that were hidden when it was taken.
        if is_overtaken() and not (pinned and text is None):
            return await in_thread(self._texts.get, queued.latest)
        return text

    @blocking
    def _compare(self, scope: Scope, queued: QueuedChange, text: str) -> Due | Skipped:
        found = [(self._texts.get(e.before), self._texts.get(e.after)) for e in queued.edits]
        steps = [(before or "", after or "") for before, after in found]
        if any(None in step for step in found):  # With a text lost, all that differs is reviewed.
            steps = [(steps[0][0], text)] * len(steps)
        id = self._texts.put(text)
        if _is_replaced_by_git(scope, queued, steps, text):
            return Skipped(queued, GONE, id)
        baseline = _baseline(steps, text)
        if baseline == text and id != queued.latest:
            return Skipped(queued, GONE, id)
        if reason := selection.of_texts(queued.path, baseline, text):
            return Skipped(queued, reason, id)
        if text and selection.size(queued.path, baseline, text) > MAX_CHANGED_BYTES:
            return Skipped(queued, TOO_LARGE, id)
        change = FileChange.of(queued.path, baseline, text, queued.old_path)
        self._texts.put(baseline)
        if len(queued.writers) < 2:
            return Due(queued, change)
        return Due(queued, change, _authors([e.author for e in queued.edits], steps, text))


def _is_replaced_by_git(
    scope: Scope, queued: QueuedChange, steps: Sequence[tuple[str, str]], text: str
) -> bool:
    """Whether the file is as it is committed, with none of the edits' lines, as after a switch."""
    if text == steps[-1][1]:
        return False
    added = set(steps[-1][1].split("\n")).difference(steps[0][0].split("\n"))
    is_gone = bool(added) and added.isdisjoint(text.split("\n"))
    return is_gone and text == intake.committed_text(scope.root / queued.path, scope.git.env)


@blocking
def ruled_out_of(scope: Scope, batch: Sequence[QueuedChange]) -> dict[str, Reason]:
    """Say why not to review each of those that are out of scope. The rules may have changed."""
    paths, pin = {queued.path for queued in batch}, batch[0].pin
    reasons = selection.left_out(scope, paths, pin.head if pin else "HEAD")
    # A snapshot never has what git ignores, but a hook may report an edit to any file.
    return scope.git.ignored(paths - reasons.keys()) | reasons


@blocking
def is_likely_to_be_sent(scope: Scope, queued: QueuedChange) -> bool:
    with suppress(source.NotText):
        text = source.read(scope.root, queued.path) or ""
        return not (ruled_out_of(scope, [queued]) or patterns.excluded_text(text))
    return False


@heavy
def _baseline(steps: Sequence[tuple[str, str]], text: str) -> str:
    """Work out the file as it would be without the edits.

    What others changed between the edits, or since, is merged in, and so is not shown as changed.
    """
    baseline, latest = steps[0]
    for before, after in steps[1:]:
        if after == latest:  # Two reports of one text cover all that either does.
            baseline = max(baseline, before, key=lambda start: diff.distance(start, after))
        else:
            baseline, latest = diff.merge(baseline, latest, before), after
    return text if text == baseline else diff.merge(baseline, latest, text)


@heavy
def _authors(
    authors: Sequence[Author], steps: Sequence[tuple[str, str]], text: str
) -> dict[int, list[Author]]:
    by_line: dict[str, list[Author]] = {}
    for author, (before, after) in zip(authors, steps, strict=True):
        added = set(after.split("\n")).difference(before.split("\n")) if author != NOBODY else ()
        for line in filter(None, map(squeeze, added)):
            by_line.setdefault(line, []).append(author)
    lines = enumerate(map(squeeze, text.split("\n")), 1)
    return {number: by_line[line] for number, line in lines if line in by_line}
