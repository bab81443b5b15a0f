"""Which changes have had a completed review, whatever commits they have been through since.

A review is kept as a file's text before and after. Starting from a branch's base, the reviewed
edits are played again, and only what the result still lacks is unreviewed.
"""

import time
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from codexd.offload import blocking, heavy
from codexd.project import conflicts, indentation
from codexd.project.change import FileChange, RawChange
from codexd.project.marker import Checkout
from codexd.store import Store
from codexd.store.texts import Texts
from codexd.worktree import diff, source

_MAX_EDITS = 300
_NO_TEXT = source.digest("")


class ReviewedEdit(NamedTuple):
    """`before` and `after` are the ids of two texts. `path` is relative to the checkout's top."""

    before: str
    after: str
    path: str


class Coverage:
    def __init__(self, store: Store, texts: Texts) -> None:
        self._store, self._texts = store, texts

    def add(self, checkout: Checkout, changes: Iterable[FileChange]) -> None:
        """The caller has put both texts of each change into `Texts`."""
        for change in changes:
            row = (
                checkout.repository,
                checkout.prefix + change.path,
                change.before_id,
                change.after_id,
            )
            self._store.query("REPLACE INTO coverage VALUES (?, ?, ?, ?, ?)", *row, time.time())

    def edits(self, checkout: Checkout, change: RawChange) -> list[ReviewedEdit]:
        """The reviews of a file, oldest first, under every name that it has had."""
        waiting = {checkout.prefix + path for path in (change.path, change.old_path) if path}
        seen, texts = set[str](), {change.after_id}
        rows: list[tuple[float, str, str, str]] = []
        by_path = """SELECT at, before, after, path FROM coverage
            WHERE repository = ? AND path = ? ORDER BY at DESC LIMIT ?"""
        by_result = "SELECT path FROM coverage WHERE repository = ? AND after = ? LIMIT 5"
        while (waiting or texts) and len(rows) < _MAX_EDITS:
            if waiting:
                seen.add(path := waiting.pop())
                rows += self._store.query(by_path, checkout.repository, path, _MAX_EDITS)
                texts = ({change.after_id} | {row[1] for row in rows}) - {row[2] for row in rows}
            else:
                # A text that no review of this file led to may have been reviewed under another
                # name.
                for text in texts - {_NO_TEXT, change.before_id}:
                    waiting |= {
                        path for (path,) in self._store.query(by_result, checkout.repository, text)
                    } - seen
                texts = set()
        return [ReviewedEdit(*row[1:]) for row in sorted(rows)]

    def texts_in_use(self, limit: int) -> list[tuple[str, str]]:
        return self._store.query(
            "SELECT after, before FROM coverage ORDER BY at DESC LIMIT ?", limit
        )

    @blocking
    def reviewed_text(self, change: RawChange, edits: Sequence[ReviewedEdit]) -> str:
        """The text nearest to the change's result that reviewed edits lead to from its start."""
        edits = _less_outgrown(edits, change.before_id) if change.before else edits
        if _leads_to(change.before_id, change.after_id, edits):
            return change.after
        ids = {id for edit in edits for id in edit}
        texts = {id: text for id in ids if (text := self._texts.get(id)) is not None}
        usable = [edit for edit in edits if edit.before in texts and edit.after in texts]
        if not usable:
            return change.before
        return replay(change.before, change.after, usable, texts, change.path)


def _less_outgrown(edits: Sequence[ReviewedEdit], base: str) -> list[ReviewedEdit]:
    """Having read a file whole does not cover taking out what the base has gained since."""
    earlier, kept = {base}, []
    for edit in reversed(edits):
        if edit.after in earlier and edit.before == _NO_TEXT:
            continue
        if edit.after in earlier:
            earlier.add(edit.before)
        kept.append(edit)
    return kept[::-1]


def _leads_to(start: str, end: str, edits: Sequence[ReviewedEdit]) -> bool:
    reached = {start}
    while more := {e.after for e in edits if e.before in reached or e.before == _NO_TEXT} - reached:
        reached |= more
    return end in reached


@heavy
def replay(
    base: str, goal: str, edits: Sequence[ReviewedEdit], texts: Mapping[str, str], path: str = ""
) -> str:
    """Of the texts that the edits make from `base`, the one nearest to `goal`.

    An edit is merged in where the text around it differs, as after a rebase or an edit by hand.
    What does not merge cleanly is left out, and so stays unreviewed.
    """
    results = {source.digest(base): base}
    for edit in edits:
        before, after = texts[edit.before], texts[edit.after]
        if before:
            # A resolution was shown whole, and so stands for a change to either side.
            found = [
                _merged(_start_for(side, results.get(edit.before), results), side, after, path)
                for side in conflicts.sides(before, after)
            ]
        else:  # The whole file was read.
            found = [after]
        results[edit.after] = _nearest(after, [*found, results.pop(edit.after, found[0])])
    return indentation.like(goal, _nearest(goal, [base, *reversed(results.values())]), path)


def _merged(text: str, before: str, after: str, path: str) -> str:
    """Indentation that has no meaning was not shown as changed, and is no obstacle either."""
    if text == before:
        return after
    before = indentation.like(after, before, path)
    return diff.merge(indentation.like(before, text, path), before, after)


def _start_for(before: str, previous: str | None, results: dict[str, str]) -> str:
    """An edit that follows another goes on from that one's result, which spares a search."""
    if previous is None or before in results.values():
        return _nearest(before, reversed(results.values()))
    return previous


def _nearest(wanted: str, texts: Iterable[str]) -> str:
    """Of several that are as near, the first wins."""
    distinct = list(dict.fromkeys(texts))
    if wanted in distinct:
        return wanted
    if len(distinct) == 1:
        return distinct[0]
    # After a reformat, most lines of every text differ from those wanted.
    flat = _flat(wanted)
    return min(
        distinct, key=lambda text: (diff.distance(_flat(text), flat), diff.distance(text, wanted))
    )


def _flat(text: str) -> str:
    return "\n".join(map(str.strip, text.split("\n")))
