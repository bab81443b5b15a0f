"""What a queued change comes to by now, and whether that is worth a request. It writes nothing."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from codexd.background import left_behind
from codexd.background.authors import NOBODY, Author
from codexd.background.left_behind import LeftBehind
from codexd.background.queue import Queue, QueuedChange
from codexd.offload import blocking, heavy, in_thread
from codexd.project import indentation, patterns
from codexd.project.change import FileChange
from codexd.project.scope import Scope
from codexd.store.texts import Texts
from codexd.worktree import diff, source, stamps

MAX_CHANGED_BYTES = 200_000
TOO_LARGE = "the change is too large for a background review. Run `codexd review` on it"
PUT_ASIDE = "the edit was stashed or undone. It is reviewed if it comes back"
# These are the seconds between a file's being written and the arrival of its hook.
_EDIT_HOOK_LAG = 0.5


class Skipped(NamedTuple):
    """`text` is the id of the file's text, if it was read."""

    queued: QueuedChange
    reason: str
    text: str | None = None
    undone: bool = False


@dataclass(frozen=True)
class Due:
    """A change that is worth a review."""

    queued: QueuedChange
    change: FileChange
    undone: bool
    """The file has changed in other ways since, and no longer has all the edits."""
    authors: dict[int, list[Author]] = field(default_factory=dict)
    """If several had a hand in it, this says who wrote each line."""

    def authors_of(self, first: int, last: int) -> list[Author]:
        """Where nobody wrote the lines, all who had a hand in the change answer for them."""
        own = (author for line in range(first, last + 1) for author in self.authors.get(line, ()))
        return list(dict.fromkeys(own)) or self.queued.writers


class Triage:
    def __init__(self, queue: Queue, texts: Texts) -> None:
        self._queue, self._texts = queue, texts

    async def examine(
        self, scope: Scope, batch: Sequence[QueuedChange]
    ) -> list[Due | Skipped | LeftBehind]:
        ruled_out = await in_thread(ruled_out_of, scope, batch)
        return [
            Skipped(queued, reason)
            if (reason := ruled_out.get(queued.path))
            else await self._read(scope, queued)
            for queued in batch
        ]

    async def _read(self, scope: Scope, queued: QueuedChange) -> Due | Skipped | LeftBehind:
        try:
            text = await self._text_now(scope, queued)
        except source.NotText as unreadable:
            return Skipped(queued, str(unreadable))
        if elsewhere := await in_thread(left_behind.find, scope.git, queued, text or ""):
            return elsewhere
        if text is None and queued.latest != self._texts.empty:
            return Skipped(queued, "unreadable: the file was deleted", undone=True)
        return await in_thread(self._compare, queued, text or "")

    async def _text_now(self, scope: Scope, queued: QueuedChange) -> str | None:
        """The file now, unless it holds a later edit. That one has its own author and review."""

        def is_overtaken() -> bool:
            return bool(queued.commit or self._queue.later(queued.project, queued.path))

        def read() -> tuple[str | None, bool]:
            text = source.read(scope.root, queued.path)
            return text, source.digest(text or "") == queued.latest

        text, is_latest = (None, False) if queued.commit else await in_thread(read)
        if is_latest:
            return text
        if written := stamps.of(scope.root / queued.path):
            left = min(written.ctime + _EDIT_HOOK_LAG - time.time(), _EDIT_HOOK_LAG)
            await self._queue.changed.until(is_overtaken, max(left, 0))
        return (
            await in_thread(self._texts.get, queued.latest)
            if is_overtaken()
            else (await in_thread(read))[0]
        )

    @blocking
    def _compare(self, queued: QueuedChange, text: str) -> Due | Skipped:
        if reason := patterns.excluded_text(text):
            return Skipped(queued, reason)
        found = [(self._texts.get(e.before), self._texts.get(e.after)) for e in queued.edits]
        steps = [(before or "", after or "") for before, after in found]
        if any(None in step for step in found):  # With a text lost, all that differs is reviewed.
            steps = [(steps[0][0], text)] * len(steps)
        id = self._texts.put(text)
        baseline, undone, size = _baseline(queued.path, steps, text)
        if baseline == text:
            return Skipped(queued, PUT_ASIDE if undone else "unchanged", id, undone)
        if indentation.is_all_that_changed(queued.path, baseline, text):
            return Skipped(queued, indentation.REASON, id, undone)
        if text and size > MAX_CHANGED_BYTES:
            return Skipped(queued, TOO_LARGE, id, undone)
        change = FileChange.of(queued.path, baseline, text, queued.old_path)
        if not change.hunks:
            return Skipped(queued, "unchanged, but for a final newline", id, undone)
        self._texts.put(baseline)
        if len(queued.writers) < 2:
            return Due(queued, change, undone)
        return Due(queued, change, undone, _authors([e.author for e in queued.edits], steps, text))


@blocking
def ruled_out_of(scope: Scope, batch: Sequence[QueuedChange]) -> dict[str, str]:
    """Why not to review each of those that are out of scope. The rules may have changed."""
    reasons = {queued.path: reason for queued in batch if (reason := scope.excluded(queued.path))}
    rest = [queued for queued in batch if queued.path not in reasons]
    ignored = scope.git.ignored(queued.path for queued in rest)
    return {**scope.withheld(queued.path for queued in rest), **ignored, **reasons}


@blocking
def is_likely_to_be_sent(scope: Scope, queued: QueuedChange) -> bool:
    with suppress(source.NotText):
        text = source.read(scope.root, queued.path) or ""
        return not (ruled_out_of(scope, [queued]) or patterns.excluded_text(text))
    return False


@heavy
def _baseline(path: str, steps: Sequence[tuple[str, str]], text: str) -> tuple[str, bool, int]:
    """The file as it would be without the edits, whether they were undone, and how much differs.

    What others changed between the edits, or since, is merged in, and so is not shown as changed.
    """
    baseline, latest = steps[0]
    for before, after in steps[1:]:
        if after == latest:  # Two reports of one text cover all that either does.
            baseline = max(baseline, before, key=lambda start: diff.distance(start, after))
        else:
            baseline, latest = diff.merge(baseline, latest, before), after
    undone = False
    if text != latest:
        old, new, now = (set(version.split("\n")) for version in (baseline, latest, text))
        undone = not (new - old <= now and now.isdisjoint(old - new))
        baseline = text if text == baseline else diff.merge(baseline, latest, text)
    return baseline, undone, diff.distance(indentation.like(text, baseline, path), text)


@heavy
def _authors(
    authors: Sequence[Author], steps: Sequence[tuple[str, str]], text: str
) -> dict[int, list[Author]]:
    by_line: dict[str, list[Author]] = {}
    for author, (before, after) in zip(authors, steps, strict=True):
        for line in (
            set(after.split("\n")).difference(before.split("\n")) if author != NOBODY else ()
        ):
            by_line.setdefault("".join(line.split()), []).append(author)
    lines = ("".join(line.split()) for line in text.split("\n"))
    return {
        number: by_line[line] for number, line in enumerate(lines, 1) if line and line in by_line
    }
