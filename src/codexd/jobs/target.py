"""What a review on request is of. It is read once, from a snapshot, and so cannot move."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from codexd.jobs.revisions import Span
from codexd.jobs.workspace import Workspace
from codexd.offload import blocking, heavy
from codexd.project import files, indentation, marker, patterns
from codexd.project.change import FileChange, RawChange, start_of_deleted
from codexd.project.files import ProjectFiles
from codexd.project.scope import Scope
from codexd.protocol.jobs import Omission
from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.text import count
from codexd.review import packing
from codexd.review.packing import Part
from codexd.review.rules import Rules
from codexd.store.texts import Texts
from codexd.worktree import diff, source, status
from codexd.worktree.git import repository_at, repository_of
from codexd.worktree.snapshots import UNNAMED, Snapshot, Snapshots
from codexd.worktree.tree import SUBMODULE, Difference

MAX_FILES = 2000
MAX_REQUESTS = 64
MAX_CHARACTERS = 128 * 1024 * 1024
_READ_AT_ONCE = 50
_SAME_LINES = "no line differs: only a mode, line endings, an empty file or what is staged"
_NOT_BY_RULE = ("unreadable", "larger than", "a repository of its own", "git may", "this change")

_distance = heavy(diff.distance)


@dataclass
class Target:
    """`files` has the target's result, and `base` what it started from."""

    span: Span
    files: ProjectFiles
    base: ProjectFiles
    raw: list[RawChange] = field(default_factory=list)
    excluded: list[Omission] = field(default_factory=list)
    unreviewed: list[Omission] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)
    """Every path that differs is here, whether or not it is reviewed."""
    renamed: dict[str, str] = field(default_factory=dict)
    """This gives the old path of each file that was moved."""

    @property
    def pinned(self) -> str:
        ids = (text for c in self.raw for text in (c.path, c.before_id, c.after_id))
        return self.span.new or source.digest(*ids)

    def rules(self, *, agent_files: bool, by_base: bool = False) -> Rules:
        """Commits are judged by the rules of their base, so that they cannot rewrite them."""
        if self.span.new or by_base:
            return Rules(self.base, agent_files=agent_files, changed=self.paths)
        return Rules(self.files, agent_files=agent_files)

    def omit(self, path: str, reason: str) -> None:
        (self.unreviewed if reason.startswith(_NOT_BY_RULE) else self.excluded).append(
            Omission(path, reason)
        )

    def add(self, change: RawChange) -> None:
        if reason := patterns.excluded_text(change.after or change.before):
            self.omit(change.path, reason)
        elif indentation.is_all_that_changed(change.path, change.before, change.after):
            self.omit(change.path, indentation.REASON)
        elif change.before.removesuffix("\n") != change.after.removesuffix("\n"):
            self.raw.append(change)
        elif change.old_path:
            self.omit(change.path, f"renamed from {change.old_path}, unchanged")
        else:
            self.omit(change.path, _SAME_LINES)


@blocking
def prepare(changes: Sequence[RawChange], texts: Texts, max_file_bytes: int) -> list[list[Part]]:
    """The requests for these changes. Too many are refused before any time is spent on them."""
    if len(changes) > MAX_FILES:
        raise _too_large(f"has {len(changes):,} files", MAX_FILES)
    room = MAX_REQUESTS * packing.MAX_REQUEST_BYTES
    for change in changes:
        before = indentation.like(change.after, change.before, change.path)
        if change.after and (room := room - _distance(before, change.after)) < 0:
            raise _too_large("would need more requests than that", MAX_REQUESTS)
    shown = [FileChange.of(c.path, c.before, c.after, c.old_path) for c in changes]
    requests = packing.pack(
        [part for change in shown for part in packing.parts_of(change, max_file_bytes)]
    )
    if len(requests) > MAX_REQUESTS:
        raise _too_large(f"would need {len(requests)} requests", MAX_REQUESTS)
    for change in changes:  # Coverage refers to them.
        texts.put(change.before)
        texts.put(change.after)
    return requests


def _too_large(size: str, limit: int) -> CodexdError:
    message = f"The target {size}, and the limit is {limit:,}. Name paths to review it in parts."
    return CodexdError(Code.LIMIT, message)


@blocking
def of_span(
    snapshots: Snapshots,
    place: Workspace,
    span: Span,
    only: Sequence[str] = (),
    *,
    staged: bool = False,
) -> Target:
    """What differs over a span. `only` narrows that down to some files and folders."""
    scope = place.scope()
    if (repository := repository_of(place.root)) and repository.is_jj:
        scope.git.follow_jj(repository)  # If that fails, what is committed is not known.
    base, snapshot = files.of_commit(snapshots, scope, span.old), None
    if span.new:
        scope.obey(span.new)
        new = files.of_commit(snapshots, scope, span.new)
    elif staged:
        new = ProjectFiles(scope, base.store, base.store.of_index(scope.git, place.index), span.old)
    else:
        new = files.of_snapshot(scope, base.store, snapshot := base.store.take(scope))
    target = Target(span, new, base)
    changes = new.tree.differences_from(base.tree)
    at_head = span.old == new.head
    left_out = _left_out_of(snapshot, changes, place.root, since_head=at_head) if snapshot else {}
    inner = tuple(filter(None, (*snapshot.repositories, *snapshot.broken))) if snapshot else ()

    def is_shown(path: str) -> bool:
        return path not in left_out and not f"{path}/".startswith(inner)

    # A file that moves out of sight is gone, for the code that stays.
    changes = [
        part
        for c in changes
        for part in ([c] if is_shown(c.path) and not scope.excluded(c.path) else c.unpaired())
        if is_shown(part.path)
    ]
    target.paths = [*left_out, *(path for c in changes for path in {c.path, c.old_path})]
    target.renamed = {c.path: c.old_path for c in changes if c.path != c.old_path}
    if only:
        wanted = [Path(os.path.realpath(path)) for path in only]
        named = {p for p in target.paths if any(map((place.root / p).is_relative_to, wanted))}
        changes, left_out = (
            [c for c in changes if c.path in named],
            {p: why for p, why in left_out.items() if p in named},
        )
        if not named:
            target.notes.append("None of the paths that were named is changed there.")
    befores = dict(base.tree.texts(path for path, why in left_out.items() if why == source.BINARY))
    for path, reason in left_out.items():
        target.omit(path, _blamed(target, reason, befores.get(path, "")))
    _read(target, changes)
    for omissions in target.excluded, target.unreviewed:
        omissions.sort(key=lambda omission: omission.file)
    return target


@blocking
def between(label: str, base: ProjectFiles, new: ProjectFiles, left_out: dict[str, str]) -> Target:
    """What differs between two trees. `left_out` differs too, and gives each file's reason."""
    target, changes = (
        Target(Span(label, None, None), new, base),
        new.tree.differences_from(base.tree),
    )
    target.paths = [*left_out, *(path for c in changes for path in {c.path, c.old_path})]
    for path, reason in left_out.items():
        target.omit(path, reason)
    _read(target, changes)
    return target


@blocking
def of_text(snapshots: Snapshots, place: Workspace, text: str) -> Target:
    """A text that is in no file. The reviewer can still read the project."""
    if not text.strip():
        raise CodexdError(Code.INVALID_PARAMS, "The text to review is empty.")
    found = files.on_disk(snapshots, place.root, place.variables)
    target = Target(Span("standard input", None, None), found, found)
    target.add(RawChange("(stdin)", "", source.normalise("", text)))
    return target


def _left_out_of(
    snapshot: Snapshot, changes: Sequence[Difference], root: Path, *, since_head: bool
) -> dict[str, str]:
    """What git calls changed, but the snapshot's tree does not show, each with the reason."""
    top, reasons = snapshot.repositories[""], {}
    differing = {path for change in changes for path in (change.path, change.old_path)}
    # A file that a branch added, and that has gone again, leaves nothing to speak of.
    deleted = (p for p in top.deleted if since_head or p in differing or p in snapshot.withheld)
    for path in (*top.present, *deleted):
        reasons[path] = snapshot.withheld.get(path) or ("" if path in differing else _SAME_LINES)
    for path in top.repositories:
        repository = repository_at(root / path)
        if not (repository and repository.is_linked):
            reasons[f"{path}/"] = "a submodule that has moved, or another project"
    pinned = {f"{c.old_path}/": c.old for c in changes if c.mode == SUBMODULE}
    for prefix, inner in snapshot.repositories.items():
        if prefix and (inner.present or inner.deleted or prefix in reasons):
            reasons[prefix] = "a repository of its own; review it from there"
        elif prefix and pinned.get(prefix) != inner.head and not _is_nested(prefix, snapshot):
            reasons[prefix] = "a submodule"
    reasons |= snapshot.broken
    return {
        path: why for path, why in reasons.items() if why and marker.FOLDER not in path.split("/")
    }


def _is_nested(prefix: str, snapshot: Snapshot) -> bool:
    return any(prefix.startswith(other) for other in snapshot.repositories.keys() - {"", prefix})


def _blamed(target: Target, reason: str, before: str | source.NotText = "") -> str:
    """A change must not pass for reviewed by writing the rule, or the NUL byte, that hides it."""
    if reason == source.BINARY and before and isinstance(before, str):
        return f"this change makes it a {reason}"
    shared = f"{marker.EXAMPLE}/ignore"
    if shared in reason and any(path.endswith(shared) for path in target.paths):
        return f"this change edits the rule that leaves it out ({reason})"
    return reason


def _read(target: Target, changes: Sequence[Difference]) -> None:
    scope, wanted = target.files.scope, []
    withheld = scope.withheld(path for change in changes for path in (change.path, change.old_path))
    for change in changes:
        if (
            reason := UNNAMED
            if "\ufffd" in change.path
            else withheld.get(change.path) or scope.excluded(change.path)
        ):
            target.omit(change.path, _blamed(target, reason))
        elif change.mode == SUBMODULE:
            target.omit(change.path, "a submodule")
        elif change.old_path != change.path and (
            change.old_path in withheld or scope.excluded(change.old_path)
        ):
            wanted.append(
                change._replace(old="", old_path=change.path)
            )  # It comes into scope whole.
        elif change.old == change.new:
            target.add(
                RawChange(
                    change.path, "", "", change.old_path if change.old_path != change.path else ""
                )
            )
        else:
            wanted.append(change)
    size = 0
    for start in range(0, len(wanted), _READ_AT_ONCE):
        some = wanted[start : start + _READ_AT_ONCE]
        gone = {change.path for change in some if not change.new}
        old = target.base.tree.texts(change.old_path for change in some if change.old)
        befores = {
            p: start_of_deleted(p, t) if p in gone and isinstance(t, str) else t for p, t in old
        }
        afters = dict(target.files.tree.texts(change.path for change in some if change.new))
        for change in some:
            before = befores.get(change.old_path, "") if change.old else ""
            after = afters.get(change.path, before if isinstance(before, source.NotText) else "")
            if isinstance(after, source.NotText):
                target.omit(change.path, _blamed(target, str(after), before))
                continue
            before = before if isinstance(before, str) else ""
            target.add(
                RawChange(
                    change.path,
                    before,
                    after,
                    change.old_path if change.old_path != change.path else "",
                )
            )
            if (size := size + len(before) + len(after)) > MAX_CHARACTERS:
                raise _too_large("has more characters than that", MAX_CHARACTERS)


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
    """Files, each whole. One that is named is reviewed in any folder, even outside the project."""
    root, found = place.root, files.on_disk(snapshots, place.root, place.variables)
    shown = [os.path.relpath(Path(file).parent.resolve() / Path(file).name, root) for file in named]
    target = Target(Span(", ".join(shown), None, None), found, found)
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
        except source.NotText as reason:
            target.omit(path, str(reason))
            continue
        if path.startswith("../"):
            target.add(RawChange(path, "", text))
        else:
            inside[real] = True
    _read_whole(target, found.scope, sorted(inside), {path for path in inside if inside[path]})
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


def _read_whole(target: Target, scope: Scope, paths: Sequence[str], named: Collection[str]) -> None:
    withheld = scope.withheld(paths)
    reasons = {
        path: withheld.get(path) or scope.excluded(path, named=path in named) for path in paths
    }
    if (number := sum(not reason for reason in reasons.values())) > MAX_FILES:
        raise _too_large(f"has {number:,} files", MAX_FILES)
    size = 0
    reason: str | None
    for path, reason in reasons.items():
        try:
            text = None if reason else source.read(scope.root, path)
        except source.NotText as unreadable:
            text, reason = None, str(unreadable)
        if text is None:
            target.omit(
                path, reason or (UNNAMED if "\ufffd" in path else "a submodule, or not checked out")
            )
            continue
        target.add(RawChange(path, "", text))
        if (size := size + len(text)) > MAX_CHARACTERS:
            raise _too_large("has more characters than that", MAX_CHARACTERS)
