"""Reads the changes that a job reviews. They come from a snapshot, and so cannot move."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from codexd.changes import selection
from codexd.changes.change import RawChange
from codexd.jobs import differences
from codexd.jobs.differences import Differences, too_large
from codexd.jobs.revisions import Span
from codexd.jobs.workspace import Workspace
from codexd.offload import blocking
from codexd.project import marker
from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.text import count
from codexd.review import packing
from codexd.review.packing import Part
from codexd.scope import files
from codexd.scope.files import ProjectFiles
from codexd.store.texts import Texts
from codexd.worktree import source, status
from codexd.worktree.git import repository_of
from codexd.worktree.reasons import Cause, Reason
from codexd.worktree.snapshots import Snapshots

MAX_FILES = 2000
MAX_REQUESTS = 64


@dataclass(kw_only=True)
class Target(Differences):
    span: Span
    notes: list[str] = field(default_factory=list)

    @property
    def pinned(self) -> str:
        ids = (text for c in self.raw for text in (c.path, c.before_id, c.after_id))
        return self.span.new or source.digest(*ids)


@blocking
def prepare(changes: Sequence[RawChange], texts: Texts, max_file_bytes: int) -> list[list[Part]]:
    """Pack changes into requests. Too many are refused before any time is spent on them."""
    if (number := sum(change.has_text for change in changes)) > MAX_FILES:
        raise too_large(f"has {number:,} files", MAX_FILES)
    room = MAX_REQUESTS * packing.MAX_REQUEST_BYTES
    for change in changes:
        if (
            change.after
            and (room := room - selection.size(change.path, change.before, change.after)) < 0
        ):
            raise too_large("would need more requests than that", MAX_REQUESTS)
    shown = [change.shown() for change in changes]
    requests = packing.pack(
        [part for change in shown for part in packing.parts_of(change, max_file_bytes)]
    )
    if len(requests) > MAX_REQUESTS:
        raise too_large(f"would need {len(requests)} requests", MAX_REQUESTS)
    for change in changes:  # Coverage refers to them.
        texts.put(change.before)
        texts.put(change.after)
    return requests


@blocking
def of_span(
    snapshots: Snapshots,
    place: Workspace,
    span: Span,
    only: Sequence[str] = (),
    *,
    staged: bool = False,
) -> Target:
    """Read what differs over a span. `only` narrows that down to some files and folders."""
    scope = place.scope()
    if (repository := repository_of(place.root)) and repository.is_jj:
        scope.git.follow_jj(repository)  # If that fails, what is committed is not known.
    base, snapshot = files.of_commit(snapshots, scope, span.old), None
    if span.new:
        new = files.of_commit(snapshots, scope, span.new)
    elif staged:
        new = ProjectFiles(scope, base.store, base.store.of_index(scope.git, place.index), span.old)
    else:
        new = files.of_snapshot(scope, base.store, snapshot := base.store.take(scope))
    target, changes = Target(new, base, span=span), new.tree.differences_from(base.tree)
    outside: dict[str, Reason] = {}
    if snapshot:
        at_head = span.old == new.head
        outside = differences.outside_the_tree(snapshot, changes, place.root, since_head=at_head)
        inner = tuple(filter(None, (*snapshot.repositories, *snapshot.broken)))

        def is_in_tree(path: str) -> bool:
            return path not in outside and not f"{path}/".startswith(inner)

        parts = (
            [c] if is_in_tree(c.path) and is_in_tree(c.old_path) else c.unpaired() for c in changes
        )
        changes = [part for some in parts for part in some if is_in_tree(part.path)]
    target.read(changes, outside, only)
    if only and not (target.raw or target.excluded or target.unreviewed):
        target.notes.append("None of the paths that were named is changed there.")
    return target


@blocking
def of_text(snapshots: Snapshots, place: Workspace, text: str) -> Target:
    """Make a target of a text that is in no file. The reviewer can still read the project."""
    if not text.strip():
        raise CodexdError(Code.INVALID_PARAMS, "The text to review is empty.")
    found = files.on_disk(snapshots, place.root, place.variables)
    target = Target(found, found, span=Span("standard input", None, None))
    _add_whole(target, "(stdin)", source.normalise("", text))
    return target


@blocking
def note_uncommitted(target: Target) -> None:
    git = target.files.scope.git
    if repository := repository_of(git.folder):
        found = status.of_repository(git, repository)
        paths = [p for p in (*found.present, *found.deleted) if marker.FOLDER not in p.split("/")]
        if paths:
            target.notes.append(f"Uncommitted work ({count(len(paths), 'file')}) is not included.")


@blocking
def of_paths(snapshots: Snapshots, place: Workspace, named: Sequence[str]) -> Target:
    """Make a target of whole files. One that is named may be in any folder, or outside."""
    root, found = place.root, files.on_disk(snapshots, place.root, place.variables)
    shown = [os.path.relpath(Path(file).parent.resolve() / Path(file).name, root) for file in named]
    target = Target(found, found, span=Span(", ".join(shown), None, None))
    inside: dict[str, bool] = {}
    for file, path in zip(named, shown, strict=True):
        real = os.path.relpath(os.path.realpath(file), root)
        if os.path.isdir(file):
            if real.partition("/")[0] == "..":
                raise CodexdError(
                    Code.INVALID_PARAMS, f"{file} is outside {root}. Run codexd there."
                )
            inside |= dict.fromkeys(_files_under(found, "" if real == "." else real), False)
            continue
        try:
            text = place.read_named(file)
        except source.NotText as error:
            _omit_whole(target, path, error.reason)
            continue
        if path.startswith("../"):
            _add_whole(target, path, text)
        else:
            inside[real] = True
    _read_whole(target, sorted(inside), {path for path in inside if inside[path]})
    return target


def _files_under(found: ProjectFiles, folder: str) -> list[str]:
    if found.problem:
        raise CodexdError(Code.LIMIT, f"{found.problem}.")
    withheld = (path for path in found.withheld if not folder or path.startswith(f"{folder}/"))
    return [
        path
        for path in (*found.tree.paths(folder), *withheld)
        if marker.FOLDER not in path.split("/")
    ]


def _read_whole(target: Target, paths: Sequence[str], named: Collection[str]) -> None:
    scope = target.files.scope
    reasons = selection.left_out(scope, paths, target.files.head, named)
    if (number := len(paths) - len(reasons)) > MAX_FILES:
        raise too_large(f"has {number:,} files", MAX_FILES)
    for path in paths:
        try:
            if reason := reasons.get(path):
                raise source.NotText(reason)
            if (text := source.read(scope.root, path)) is None:
                raise source.NotText(Reason("a submodule, or not checked out"))
            _add_whole(target, path, text)
        except source.NotText as error:
            _omit_whole(target, path, error.reason)


def _add_whole(target: Target, path: str, text: str) -> None:
    if reason := selection.of_texts(path, "", text):
        _omit_whole(target, path, reason if text.strip() else Reason("an empty file"))
    else:
        target.add(path, "", text)


def _omit_whole(target: Target, path: str, reason: Reason) -> None:
    """Leave out a file that was to be read whole. With no change at stake, no text is an excuse."""
    target.omit(path, reason if reason.cause is Cause.UNREADABLE else Reason(reason))
