"""Which changes have had a completed review, whatever commits they have been through since.

A review is kept as a file's text before and after. Starting from a branch's base, the reviewed
edits are played again, and only what the result still lacks is unreviewed.
"""

import time
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import NamedTuple

from codexd.changes import conflicts, indentation
from codexd.changes.change import FileChange, RawChange
from codexd.offload import blocking, heavy
from codexd.project.marker import Checkout
from codexd.store import Store
from codexd.store.texts import Texts
from codexd.worktree import diff, source

_MAX_EDITS = 300
_NO_TEXT = source.digest("")
_NOTE = "note"


class ReviewedEdit(NamedTuple):
    """A reviewed edit, as the ids of two texts. `path` is relative to the checkout's top.

    A note, such as that a file has moved, is kept as an edit from `_NOTE` to the note's digest.
    """

    before: str
    after: str
    path: str
    head: str | None = None
    """The commit that was checked out when it was reviewed."""

    @property
    def key(self) -> str:
        return source.digest(self.path, self.before, self.after)


class Covered(NamedTuple):
    """How far reviews lead from a change's start, and which of its notes they have not shown."""

    text: str
    unread_notes: tuple[str, ...]
    relied_on: list[ReviewedEdit]
    in_base: list[ReviewedEdit]
    """The edits that lead up to the change's start."""


def edits_of(change: FileChange | RawChange, prefix: str) -> list[ReviewedEdit]:
    """List what a review of a change has read."""
    path = prefix + change.path
    edits = [ReviewedEdit(change.before_id, change.after_id, path)] * change.has_text
    return edits + [ReviewedEdit(_NOTE, source.digest(note), path) for note in change.notes]


class Coverage:
    def __init__(self, store: Store, texts: Texts) -> None:
        self._store, self._texts = store, texts

    def add(self, checkout: Checkout, changes: Iterable[FileChange], head: str | None) -> None:
        """Record that changes were reviewed. The caller has put their texts into `Texts`."""
        for edit in (edit for change in changes for edit in edits_of(change, checkout.prefix)):
            row = checkout.repository, edit.path, edit.before, edit.after, time.time(), head
            self._store.query("REPLACE INTO coverage VALUES (?, ?, ?, ?, ?, ?)", *row)

    def edits(self, checkout: Checkout, change: RawChange) -> list[ReviewedEdit]:
        """List the reviews of a file, oldest first, under every name that it has had."""
        waiting = {checkout.prefix + path for path in (change.path, change.old_path) if path}
        seen, texts = set[str](), {change.after_id}
        rows: list[tuple[float, str, str, str, str | None]] = []
        by_path = """SELECT at, before, after, path, head FROM coverage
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
                for text in texts - {_NO_TEXT, _NOTE, change.before_id}:
                    waiting |= {
                        path for (path,) in self._store.query(by_result, checkout.repository, text)
                    } - seen
                texts = set()
        return [ReviewedEdit(*row[1:]) for row in sorted(rows, key=itemgetter(0))]

    def texts_in_use(self, limit: int) -> list[tuple[str, str]]:
        return self._store.query(
            "SELECT after, before FROM coverage ORDER BY at DESC LIMIT ?", limit
        )

    @blocking
    def of(self, change: RawChange, edits: Sequence[ReviewedEdit]) -> Covered:
        """Find the text nearest to a change's result that reviewed edits lead to from its start."""
        notes = {edit.after: edit for edit in edits if edit.before == _NOTE}
        read = [notes[id] for id in map(source.digest, change.notes) if id in notes]
        unread = tuple(note for note in change.notes if source.digest(note) not in notes)
        edits = [edit for edit in edits if edit.before != _NOTE]
        in_base = _past_of(change.before_id, edits) if change.before else []
        # Having read a file whole does not cover taking out what the base has gained since.
        edits = [edit for edit in edits if edit.before != _NO_TEXT or edit not in in_base]
        if not change.has_text:
            return Covered(change.after, unread, read, in_base)
        if way := _leading_to(change.after_id, _following(change.before_id, edits)):
            return Covered(change.after, unread, way + read, in_base)
        ids = {id for edit in edits for id in (edit.before, edit.after)}
        texts = {id: text for id in ids if (text := self._texts.get(id)) is not None}
        if not (usable := [edit for edit in edits if edit.before in texts and edit.after in texts]):
            return Covered(change.before, unread, read, in_base)
        text, way = replay(change.before, change.after, usable, texts, change.path)
        return Covered(text, unread, way + read, in_base)


def _past_of(base: str, edits: Sequence[ReviewedEdit]) -> list[ReviewedEdit]:
    """Find the edits that led up to the base's text, one after the other."""
    earlier, past = {base}, []
    for edit in reversed(edits):
        if edit.after in earlier:
            past.append(edit)
            earlier |= {edit.before} - {_NO_TEXT}
    return past


def _following(start: str, edits: Sequence[ReviewedEdit]) -> list[ReviewedEdit]:
    """Find the edits that can be reached from a text, or from nothing, without returning to it."""
    reached, onward = {start, _NO_TEXT}, [edit for edit in edits if edit.after != start]
    while more := {edit.after for edit in onward if edit.before in reached} - reached:
        reached |= more
    return [edit for edit in onward if edit.before in reached]


def _leading_to(end: str, edits: Sequence[ReviewedEdit]) -> list[ReviewedEdit]:
    """Find the edits on any way to a text."""
    reached = {end}
    while more := {edit.before for edit in edits if edit.after in reached} - reached - {_NO_TEXT}:
        reached |= more
    return [edit for edit in edits if edit.after in reached]


@heavy
def replay(
    base: str, goal: str, edits: Sequence[ReviewedEdit], texts: Mapping[str, str], path: str = ""
) -> tuple[str, list[ReviewedEdit]]:
    """Find the text nearest to `goal` that the edits make from `base`, and the edits that do.

    An edit is merged in where the text around it differs, as after a rebase or an edit by hand.
    What does not merge cleanly is left out, and so stays unreviewed.
    """
    results = {source.digest(base): base}
    ways: dict[str, set[ReviewedEdit]] = {base: set()}
    for edit in edits:
        before, after, found = texts[edit.before], texts[edit.after], []
        # A resolution was shown whole, and so stands for a change to either side.
        for side in conflicts.sides(before, after):
            start = _start_for(side, results.get(edit.before), results) if before else base
            found.append(text := _merged(start, side, after, path) if before else after)
            if text not in (base, start):
                ways[text] = {*ways.get(text, ()), *ways[start], edit}
        results[edit.after] = _nearest(after, [*found, results.pop(edit.after, found[0])])
    nearest = _nearest(goal, [base, *reversed(results.values())])
    return indentation.reindented(goal, nearest, path), [e for e in edits if e in ways[nearest]]


def _merged(text: str, before: str, after: str, path: str) -> str:
    """Merge an edit into a text. Indentation that has no meaning is no obstacle."""
    if text == before:
        return after
    before = indentation.reindented(after, before, path)
    return diff.merge(indentation.reindented(before, text, path), before, after)


def _start_for(before: str, previous: str | None, results: dict[str, str]) -> str:
    """Choose the text to merge an edit into. One that follows another takes its result."""
    if previous is None or before in results.values():
        return _nearest(before, reversed(results.values()))
    return previous


def _nearest(wanted: str, texts: Iterable[str]) -> str:
    """Pick the text that is most like another. Of several that are as near, the first wins."""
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
