"""Every finding, from the review that raises it until it is fixed or dismissed."""

import os
import time
from collections.abc import Collection, Sequence
from itertools import groupby
from pathlib import Path

import msgspec

from codexd.findings import matching
from codexd.findings.anchors import Anchor, CodeIndex
from codexd.project import secrets
from codexd.protocol.events import FindingChanged, Publish
from codexd.protocol.findings import Finding, FindingStatus, Problem
from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.text import one_line
from codexd.review.answers import Placed
from codexd.store import Store, Table
from codexd.worktree import source

_ID_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"
_LIVE = "status IN ('open', 'dismissed')"
_LAPSE_IS_FINAL = 24 * 3600


class Entry(Finding, kw_only=True):
    """A finding, with what it takes to follow it. The three texts are given as digests."""

    anchor: Anchor | None
    origin: str
    """The file before the change that brought the problem in."""
    reviewed: str
    seen: str
    """The file for which `line` and `stale` hold."""
    survived: int = 0
    lapsed: bool = False
    """Closed without a reviewer's word, so it reopens if the code comes back."""

    def problem(self) -> Problem:
        return Problem(**{name: getattr(self, name) for name in Problem.__struct_fields__})

    def move(self, anchor: Anchor) -> None:
        self.anchor, self.line, self.line_end = anchor, anchor.line, anchor.line_end


class Ledger:
    def __init__(self, store: Store, publish: Publish) -> None:
        self._store, self._publish = store, publish
        self._table = Table(store, "findings", Entry)
        self.where = self._table.where
        self._tried: dict[str, set[str]] = {}
        """By project, the texts in which lapsed findings were last sought. Reports ask often."""

    def get(self, id: str) -> Entry:
        if entry := self._table.get(id.strip().lower()):
            return entry
        raise CodexdError(
            Code.NOT_FOUND, f"There is no finding {id}. `codexd findings` lists them."
        )

    def _save(self, entry: Entry) -> None:
        self._table.put(entry)
        self._publish(FindingChanged(entry.public(), project=entry.project))

    def _set(
        self, entry: Entry, status: FindingStatus, reason: str | None, *, lapsed: bool = False
    ) -> None:
        entry.status, entry.reason, entry.lapsed = status, reason, lapsed
        entry.closed = None if status == "open" else time.time()
        self._save(entry)

    def dismiss(self, id: str, reason: str) -> Entry:
        entry = self.get(id)
        if not reason.strip():
            raise CodexdError(Code.INVALID_PARAMS, "Give a reason: later reviews are told why.")
        self._set(entry, "dismissed", one_line(reason, 2000))
        return entry

    def restore(self, id: str) -> Entry:
        entry = self.get(id)
        if entry.status != "dismissed":
            raise CodexdError(Code.CONFLICT, f"Finding {id} is {entry.status}, not dismissed.")
        self._set(entry, "open", None)
        return entry

    def known(self, project: str, path: str, text: str) -> list[Entry]:
        """The findings that a review of `text` must take into account, placed in it."""
        entries = self.where(f"project = ? AND {_LIVE} AND file = ?", project, path)
        _follow(entries, text)
        lapsed = self.where("project = ? AND lapsed AND file = ?", project, path)
        self._revive(lapsed, text)
        return entries + lapsed

    def _revive(self, lapsed: list[Entry], text: str) -> None:
        """Open again those whose code is back."""
        was_gone = {entry.id for entry in lapsed if entry.stale}
        _follow(lapsed, text)
        for entry in lapsed:
            is_back = entry.id in was_gone and not entry.stale and entry.seen != entry.origin
            if is_back or entry.seen == entry.reviewed:
                self._set(entry, "open", None)

    def look(self, entries: Sequence[Entry]) -> None:
        """Check open findings against their files as they are now."""
        by_file = sorted((e for e in entries if e.status == "open"), key=_file)
        with self._store.transaction():
            for (project, path), group in groupby(by_file, _file):
                self._look(list(group), _read(project, path))

    def _look(self, entries: list[Entry], text: str | None) -> None:
        digest = source.digest(text or "")
        moved = [entry for entry in entries if text is None or entry.seen != digest]
        _follow(moved, text or "")
        for entry in moved:
            if text is None:
                self._set(entry, "fixed", "the file was deleted", lapsed=True)
            elif digest == entry.origin:
                self._set(entry, "fixed", "the change was reverted", lapsed=True)
            else:
                self._save(entry)

    def sweep(self, project: str, pending: Collection[str]) -> None:
        """Account for files that changed with no review to come, as by a checkout or a stash."""
        entries = [
            e
            for e in self.where("project = ? AND status = 'open'", project)
            if e.file not in pending
        ]
        self.look(entries)
        for entry in entries:
            if entry.status != "open" or not entry.stale:
                continue
            if entry.anchor:
                self._set(entry, "fixed", "the quoted code is gone", lapsed=True)
            else:  # nothing says that it no longer holds
                entry.stale, entry.reviewed = False, entry.seen
                self._save(entry)
        self.reopen_returned(project, pending)

    def reopen_returned(self, project: str, pending: Collection[str]) -> None:
        """Findings that lapsed, as by a stash. The review of a `pending` file sees to its own."""
        earlier, self._tried[project] = self._tried.get(project, set()), set()
        for (_, path), group in groupby(sorted(self._lapsed(project), key=_file), _file):
            if path not in pending and (text := _read(project, path)) is not None:
                lapsed = list(group)
                attempt = source.digest(text, *(f"{e.id} {e.closed}" for e in lapsed))
                self._tried[project].add(attempt)
                if attempt not in earlier:
                    self._revive(lapsed, text)

    def _lapsed(self, project: str) -> list[Entry]:
        return self.where(
            "project = ? AND lapsed AND closed > ?", project, time.time() - _LAPSE_IS_FINAL
        )

    def missing_files(self, project: str) -> set[str]:
        """Files with findings that are no longer where they were."""
        sql = f"SELECT DISTINCT file FROM findings WHERE project = ? AND {_LIVE}"
        files = {file for (file,) in self._store.query(sql, project)}
        files |= {entry.file for entry in self._lapsed(project)}
        return {file for file in files if not Path(project, file).exists()}

    def rename(self, project: str, old: str, new: str, text: str) -> None:
        for entry in self.known(project, old, text):
            entry.file = new
            self._save(entry)

    def settle(
        self,
        project: str,
        path: str,
        baseline: str,
        text: str,
        reported: Sequence[Placed],
        fixed: Collection[str],
    ) -> tuple[list[Entry], list[Entry]]:
        """Enter a review of one file. Returns what it raised, and all that is open after it."""
        known = {entry.id: entry for entry in self.known(project, path, text)}
        matched = matching.match(reported, list(known.values()))
        origin, digest = source.digest(baseline), source.digest(text)
        raised, still_open = [], []
        for index, placed in enumerate(reported):
            old = known.pop(matched.get(index, ""), None)
            if old and old.status == "dismissed":
                continue
            entry = Entry(
                **msgspec.structs.asdict(placed.problem),
                id=old.id if old else self._new_id(),
                project=project,
                created=old.created if old else time.time(),
                anchor=placed.anchor,
                origin=old.origin if old and not old.lapsed else origin,
                reviewed=digest,
                seen=digest,
                survived=old.survived + 1 if old and not old.lapsed else 0,
            )
            self._save(entry)
            raised.append(entry)
        shown = CodeIndex(secrets.mask(text)) if known else None
        for entry in known.values():
            if entry.status == "dismissed" or not shown:
                continue
            # The line was edited, yet the quote is still in it and the reviewer saw no fix.
            if entry.stale and entry.anchor and entry.anchor.copies == 1:
                anchor = shown.place(entry.quote, entry.line)
                if anchor and (anchor.above, anchor.below) == (
                    entry.anchor.above,
                    entry.anchor.below,
                ):
                    entry.move(anchor)
                    entry.stale = False
            if entry.id in fixed:
                self._set(entry, "fixed", "a later review found it fixed")
            elif entry.stale or entry.lapsed:
                self._set(entry, "fixed", entry.reason or "the quoted code is gone")
            else:
                entry.survived, entry.reviewed = entry.survived + 1, digest
                self._save(entry)
                still_open.append(entry)
        return raised, raised + still_open

    def _new_id(self) -> str:
        while True:
            # A letter first, so that no reader takes it for a number.
            first, *rest = os.urandom(6)
            id = _ID_LETTERS[first % 23] + "".join(_ID_LETTERS[b % len(_ID_LETTERS)] for b in rest)
            if not self._table.get(id):
                return id


def _file(entry: Entry) -> tuple[str, str]:
    return entry.project, entry.file


def _read(project: str, path: str) -> str | None:
    try:
        return source.read(Path(project), path)
    except source.NotText:
        return ""


def _follow(entries: Sequence[Entry], text: str) -> None:
    digest = source.digest(text)
    behind = [entry for entry in entries if entry.seen != digest]
    shown = CodeIndex(secrets.mask(text) if behind else "")
    for entry in behind:
        if anchor := entry.anchor and shown.follow(entry.anchor):
            entry.move(anchor)
        entry.stale, entry.seen = not anchor and digest != entry.reviewed, digest
