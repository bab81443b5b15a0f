"""Sorting the entries of a diff into those to show, those left out and the unreviewed."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from codexd.changes import selection, traits
from codexd.changes.change import RawChange, moved_from, start_of_deleted
from codexd.offload import blocking
from codexd.project import marker
from codexd.protocol.jobs import Omission
from codexd.protocol.rpc import Code, CodexdError
from codexd.scope.files import ProjectFiles
from codexd.worktree import source
from codexd.worktree.git import repository_at
from codexd.worktree.reasons import Cause, Reason, unreadable
from codexd.worktree.snapshots import Snapshot
from codexd.worktree.tree import EXECUTABLE, LINK, SUBMODULE, Difference, TreeEntry, read_entries

MAX_CHARACTERS = 128 * 1024 * 1024
_READ_AT_ONCE = 50
_SCRIPTS = (".sh", ".bash", ".zsh", ".mk", "Makefile", "Dockerfile")
_BINARY = "a binary file was added, changed or deleted"
_SAME_LINES = Reason("no line differs from the base")


@dataclass
class Differences:
    """How `files` differs from `base`. Every entry is in `raw`, `excluded` or `unreviewed`."""

    files: ProjectFiles
    base: ProjectFiles
    raw: list[RawChange] = field(default_factory=list)
    excluded: list[Omission] = field(default_factory=list)
    unreviewed: list[Omission] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)
    """The paths that differ, whether or not they are reviewed."""
    renamed: dict[str, str] = field(default_factory=dict)
    """The old path of each file that was moved."""
    _size: int = 0

    def omit(self, path: str, reason: Reason) -> None:
        omission = Omission(path, str(reason))
        (self.excluded if reason.cause is Cause.RULE else self.unreviewed).append(omission)

    def add(self, path: str, before: str, after: str, old_path: str = "", *notes: str) -> None:
        """Add a change to show. If it has no line to show, its notes stand for it."""
        notes = (*moved_from(old_path), *notes)
        if (reason := selection.of_texts(path, before, after)) and reason.cause is Cause.NO_LINES:
            if before != after:  # The digest keeps one such change from covering the next.
                digest = source.digest(before, after)[:8]
                notes += (f"no line is shown: {reason} (change {digest})",)
            notes = notes or (
                "only its line endings, its encoding or a notebook's outputs changed"
                if after
                else "an empty file was added or deleted",
            )
        if reason and not notes:
            return self.omit(path, reason)
        before, after = ("", "") if reason else (before, after)
        self.raw.append(RawChange(path, before, after, old_path, notes))
        self._size += len(before) + len(after)
        if self._size > MAX_CHARACTERS:
            raise too_large("has more characters than that", MAX_CHARACTERS)
        return None

    @blocking
    def read(
        self,
        changes: Sequence[Difference],
        outside: Mapping[str, Reason],
        only: Sequence[str] = (),
    ) -> None:
        """Sort the entries. Those `outside` the trees differ too, each for the reason given."""
        names = {path for change in changes for path in (change.path, change.old_path)}
        self.paths = [*outside, *names]
        reasons = selection.left_out(self.files.scope, self.paths, self.base.head)
        # A file that moves out of sight is gone, and one that comes into sight is new.
        changes = [
            part
            for c in changes
            for part in (c.unpaired() if reasons.keys() & {c.path, c.old_path} else [c])
        ]
        self.renamed = {c.path: c.old_path for c in changes if c.moved_from}
        wanted = [Path(os.path.realpath(path)) for path in only]

        def is_wanted(path: str) -> bool:
            return not wanted or any(map((self.files.root / path).is_relative_to, wanted))

        reasons |= {p: why for p, why in outside.items() if why.cause is Cause.RULE}
        for path in filter(is_wanted, outside):
            if reason := reasons.get(path):
                self.omit(path, self._unless_own_rule(reason))
            else:
                self._add_unstored(path, outside[path])
        changes = [change for change in changes if is_wanted(change.path)]
        for change in (change for change in changes if change.path in reasons):
            self.omit(change.path, self._unless_own_rule(reasons[change.path]))
        self._name_new_places([c.path for c in changes if c.path in reasons and not c.old], reasons)
        self._add_stored([change for change in changes if change.path not in reasons])
        for omissions in self.excluded, self.unreviewed:
            omissions.sort(key=lambda omission: omission.file)

    def _unless_own_rule(self, reason: Reason) -> Reason:
        """Turn a rule that the change itself brings in into a failure. It still hides the file."""
        if reason.rule_file == selection.ATTRIBUTES:
            lists = [path for path in self.paths if path.endswith(reason.rule_file)]
            old, new = (side.texts(lists) for side in (self.base, self.files))
            added = (set(source.lines(new[p])) - set(source.lines(old.get(p, ""))) for p in new)
            is_own = any("filter" in line for lines in added for line in lines)
        elif reason.rule_file:
            path = os.path.relpath(reason.rule_file, self.files.root)
            before = source.lines(self.base.tree.text(path) or "") if path in self.paths else []
            is_old = reason.rule and reason.rule in map(str.strip, before)
            is_own = path in self.paths and not is_old
        else:
            return reason
        refusal = unreadable(f"this change edits the rule that leaves it out ({reason})")
        return refusal if is_own else reason

    def _name_new_places(self, paths: Sequence[str], reasons: Mapping[str, Reason]) -> None:
        """Show in a line each build folder or generated file that the base does not have."""
        scope, places = self.files.scope, {}
        for path in paths:
            if scope.looks_generated(path) and not (reasons[path].rule_file or scope.private(path)):
                folders = (str(folder) for folder in Path(path).parents[-2::-1])
                place = next((f for f in folders if scope.looks_generated(f"{f}/file")), path)
                places[place] = reasons[path]
        for place in places.keys() - self.base.tree.entries(places).keys():
            self.add(place, "", "", "", f"added, and not shown: {places[place]}")

    def _add_unstored(self, path: str, reason: Reason) -> None:
        """Add an uncommitted entry that a snapshot cannot hold."""
        before, note = self.base.tree.text(path) or "", str(reason)
        if reason == source.A_LINK:
            with suppress(OSError):
                note = traits.link_to(os.readlink(bytes(self.files.root / path)))
        self._add_without_text(path, before, reason, note)

    def _add_without_text(self, path: str, before: str, reason: Reason, note: str) -> None:
        if reason.cause is Cause.UNREADABLE:
            self.omit(path, reason)
        elif reason.cause is Cause.BINARY and before:  # One NUL byte must not hide a source file.
            self.omit(path, unreadable(f"this change makes it a {reason}"))
        else:
            note = _BINARY if reason.cause is Cause.BINARY else note
            self.add(path.rstrip("/"), start_of_deleted(path, before), "", "", note)

    def _add_stored(self, changes: Sequence[Difference]) -> None:
        olds = self.base.tree.entries(change.old_path for change in changes if change.old)
        news = self.files.tree.entries(change.path for change in changes if change.new)
        pairs = [(c, olds.get(c.old_path), news.get(c.path)) for c in changes]
        git = self.files.tree.git
        for start in range(0, len(pairs), _READ_AT_ONCE):
            some = pairs[start : start + _READ_AT_ONCE]
            gone = {c.old_path for c, _, new in some if not new}
            # A deleted file is cut as it is read, or a folder of data would be held whole.
            befores = {
                path: start_of_deleted(path, text)
                if path in gone and isinstance(text, str)
                else text
                for path, text in read_entries(git, (o for c, o, _ in some if o and c.old != c.new))
            }
            afters = dict(read_entries(git, (new for c, _, new in some if new and c.old != c.new)))
            for change, old, new in some:
                before = befores.get(change.old_path, "")
                after = afters.get(change.path, "")
                if not new and isinstance(before, source.NotText):
                    after = before
                text = before if isinstance(before, str) else ""
                if isinstance(after, source.NotText):
                    self._add_without_text(change.path, text, after.reason, self._note_on(old, new))
                    continue
                self.add(
                    change.path, text, after, change.moved_from, *self._notes_on(old, new, after)
                )

    def _note_on(self, old: TreeEntry | None, new: TreeEntry | None) -> str:
        """Describe a link or a submodule."""
        if new and new.mode == LINK:
            return traits.link_to(dict(self.files.tree.git.contents([new.id])).get(new.id, b""))
        if new:
            return traits.submodule_at(new.id)
        return f"a {'submodule' if old and old.mode == SUBMODULE else 'symbolic link'} was deleted"

    def _notes_on(self, old: TreeEntry | None, new: TreeEntry | None, text: str) -> Iterator[str]:
        """Describe what a file's lines do not show: its mode and, in a script, its raw bytes."""
        if old and new and (old.mode == EXECUTABLE) != (new.mode == EXECUTABLE):
            yield traits.MODES[new.mode == EXECUTABLE]
        if new and (text.startswith("#!") or new.path.endswith(_SCRIPTS)):
            data = dict(self.files.tree.git.contents(side.id for side in (old, new) if side))
            was, now = data.get(old.id, b"") if old else b"", data.get(new.id, b"")
            yield from (note for note in traits.of_bytes(now) if note not in traits.of_bytes(was))


def too_large(size: str, limit: int) -> CodexdError:
    message = f"The target {size}, and the limit is {limit:,}. Name paths to review it in parts."
    return CodexdError(Code.LIMIT, message)


def outside_the_tree(
    snapshot: Snapshot, changes: Sequence[Difference], root: Path, *, since_head: bool
) -> dict[str, Reason]:
    """Find what git calls changed, but the snapshot's tree does not show, each with the reason."""
    top, reasons = snapshot.repositories[""], dict[str, Reason]()
    differing = {path for change in changes for path in (change.path, change.old_path)}
    # A file that a branch added, and that has gone again, leaves nothing to speak of.
    deleted = (p for p in top.deleted if since_head or p in differing or p in snapshot.withheld)
    for path in (*top.present, *deleted):
        if path in snapshot.withheld or path not in differing:
            reasons[path] = snapshot.withheld.get(path, _SAME_LINES)
    for path in top.repositories:
        if not ((repository := repository_at(root / path)) and repository.is_linked):
            reasons[f"{path}/"] = Reason("another project")
    pinned = {f"{c.old_path}/": c.old for c in changes if c.mode == SUBMODULE}
    for prefix, inner in snapshot.repositories.items():
        is_nested = any(
            prefix.startswith(other) for other in snapshot.repositories.keys() - {"", prefix}
        )
        if prefix and (inner.present or inner.deleted or prefix in reasons.keys() - pinned.keys()):
            reasons[prefix] = unreadable("a repository of its own; review it from there")
        elif prefix and pinned.get(prefix) != inner.head and not is_nested:
            reasons[prefix] = Reason(traits.submodule_at(inner.head), Cause.LINK)
    reasons |= {prefix: unreadable(why) for prefix, why in snapshot.broken.items()}
    return {path: why for path, why in reasons.items() if marker.FOLDER not in path.split("/")}
