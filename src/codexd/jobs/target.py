"""What a review is of, read once and pinned by a hash. Blocks, so it runs in a thread."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from codexd.jobs.workspace import Workspace
from codexd.project import scope
from codexd.protocol.jobs import Omission
from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.text import count
from codexd.review import tree
from codexd.review.change import FileChange
from codexd.review.requests import Part, pack, parts_of
from codexd.worktree import git, source

MAX_FILES = 2000
MAX_REQUESTS = 64
_MAX_CHARACTERS = 64 * 1024 * 1024
_READ_AT_ONCE = 50
_UNNAMED = "unreadable: its name is not plain text"
_NO_FILE = "no file on either side, as with a submodule"


@dataclass
class Target:
    place: Workspace
    label: str
    old: str | None = None
    new: str | None = None
    """Commits. With no `new`, the target is in the work tree."""
    changes: list[FileChange] = field(default_factory=list)
    requests: list[list[Part]] = field(default_factory=list)
    excluded: list[Omission] = field(default_factory=list)
    unreviewed: list[Omission] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    masked: list[str] = field(default_factory=list)

    @cached_property
    def linked_secrets(self) -> dict[str, str]:
        return scope.linked_secrets(self.place.root)

    @property
    def pinned(self) -> str:
        texts = (text for c in self.changes for text in (c.path, c.before, c.after))
        return self.new or source.digest(*texts)

    def other_file(self, path: str) -> FileChange | None:
        """A file of the pinned tree that is no part of the change, if it may be shown."""
        path, root = (
            os.path.relpath(self.place.root / path.replace("\0", ""), self.place.root),
            self.place.root,
        )
        if path.startswith("..") or self.place.excluded(path) or path in self.linked_secrets:
            return None
        with suppress(source.NotText):
            key = self.new or "", path
            text = source.committed(root, [key]).get(key) if self.new else source.read(root, path)
            return FileChange.of(path, text, text) if isinstance(text, str) else None
        return None

    def omit(self, path: str, reason: str) -> None:
        by_rule = not reason.startswith(("unreadable", "larger than"))
        (self.excluded if by_rule else self.unreviewed).append(Omission(path, reason))

    def add(self, path: str, before: str, after: str) -> None:
        if reason := scope.excluded_text(after or before):
            self.omit(path, reason)
            return
        change = FileChange.of(path, before, after)
        self.masked += [path] * change.masked
        if change.hunks:
            self.changes.append(change)
        else:
            self.omit(path, "no line differs: only a mode, a masked secret or what is staged")


def pin(place: Workspace, base: str | None, commit: str | None, paths: Sequence[str]) -> Target:
    """`paths` alone are reviewed whole; with `base` or `commit` they narrow the diff."""
    if base and commit:
        raise CodexdError(Code.INVALID_PARAMS, "Give --base or --commit, not both.")
    target = (
        _whole(place, paths)
        if paths and not (base or commit)
        else _diff(place, base, commit, paths)
    )
    limit = place.defaults.max_file_bytes
    target.requests = pack([p for c in target.changes for p in parts_of(c, limit)])
    if len(target.requests) > MAX_REQUESTS:
        raise _too_large(f"would need {len(target.requests)} requests", MAX_REQUESTS)
    return target


def _too_large(size: str, limit: int) -> CodexdError:
    message = f"The target {size}, and the limit is {limit:,}. Name paths to review it in parts."
    return CodexdError(Code.LIMIT, message)


def resolve(root: Path, revision: str) -> str:
    if commit := git.commit_of(root, revision):
        return commit
    hint = " For a range, use --base." if ".." in revision else ""
    cause = "There is no commit yet" if revision == "HEAD" else f"{revision} is not a commit"
    raise CodexdError(Code.INVALID_PARAMS, f"{cause} in {root}.{hint}")


def _parent(root: Path, commit: str) -> str | None:
    parent = git.commit_of(root, f"{commit}^")
    if (
        not parent
        and b"\nparent " in git.run(root, "cat-file", "commit", commit).partition(b"\n\n")[0]
    ):
        message = "This shallow clone lacks the commit's parent. Run: git fetch --deepen=1"
        raise CodexdError(Code.UNAVAILABLE, message)
    return parent


def _uncommitted(root: Path, repository: git.Repository) -> list[str]:
    """A repository within this one is listed, with a slash, if it has work of its own."""
    listed = git.dirty(root, repository)
    inner = (
        (prefix, git.repository_at(root / prefix)) for prefix in tree.repositories(root, listed)
    )
    busy = [prefix for prefix, found in inner if found and git.dirty(root / prefix, found)]
    return [path for path in listed if not path.endswith("/")] + busy


def _diff(place: Workspace, base: str | None, commit: str | None, only: Sequence[str]) -> Target:
    root, repository = place.root, git.repository_of(place.root)
    if not repository:
        message = f"{root} is not in a git repository. Name the files to review."
        raise CodexdError(Code.INVALID_PARAMS, message)
    if commit:
        new = resolve(root, commit)
        target = Target(place, f"commit {commit}", _parent(root, new), new)
    elif base:
        new = resolve(root, "HEAD")
        fork = git.run(root, "merge-base", resolve(root, base), new, ok=(0, 1)).decode().strip()
        if not fork:
            raise CodexdError(Code.INVALID_PARAMS, f"{base} and HEAD have no commit in common.")
        target = Target(place, f"{base}...HEAD", fork, new)
        if dirty := git.dirty(root, repository):
            target.notes.append(f"Uncommitted work ({count(len(dirty), 'file')}) is not included.")
    else:
        target = Target(place, "uncommitted work", git.commit_of(root, "HEAD"))
    paths = (
        git.changed(root, target.old, target.new) if target.new else _uncommitted(root, repository)
    )
    if only:
        wanted = [Path(os.path.realpath(path)) for path in only]
        paths = [path for path in paths if any(map((root / path).is_relative_to, wanted))]
        if not paths:
            target.notes.append("None of the paths that were named is changed there.")
    deleted = _read(target, paths)
    _pair_renames(target, deleted)
    if not (paths or target.new):
        target.notes.append("All is committed. Name files, or give --base BRANCH or --commit HEAD.")
    return target


def _read(target: Target, paths: Sequence[str], named: Collection[str] = ()) -> set[str]:
    """Returns the files that were deleted. One that was `named` is reviewed in any folder."""
    root, wanted, deleted, size = target.place.root, [], set(), 0
    for path in sorted(set(paths)):
        if reason := target.linked_secrets.get(path) or target.place.excluded(
            path, named=path in named
        ):
            target.omit(path, reason)
        elif path.endswith("/"):
            target.unreviewed.append(
                Omission(path, "a repository of its own; review it from there")
            )
        else:
            wanted.append(path)
    if len(wanted) > MAX_FILES:
        raise _too_large(f"has {len(wanted):,} files", MAX_FILES)
    for start in range(0, len(wanted), _READ_AT_ONCE):
        some = wanted[start : start + _READ_AT_ONCE]
        blobs = source.committed(
            root, [(r, p) for r in (target.old, target.new) if r for p in some]
        )
        for path in some:
            before = blobs.get((target.old or "", path))
            try:
                if target.new:
                    after = blobs.get((target.new, path))
                else:  # a file that became a folder was deleted
                    after = None if (root / path).is_dir() else source.read(root, path)
                if isinstance(after, source.NotText):
                    raise after
                if after is None and not isinstance(before, str):
                    unnamed = "\ufffd" in path or "\n" in path
                    raise before or source.NotText(_UNNAMED if unnamed else _NO_FILE)
            except source.NotText as reason:
                target.omit(path, str(reason))
                continue
            if after is None:
                deleted.add(path)
            target.add(path, before if isinstance(before, str) else "", after or "")
            if (size := size + len(after or "")) > _MAX_CHARACTERS:
                raise _too_large(f"has over {size:,} characters", _MAX_CHARACTERS)
    return deleted


def _pair_renames(target: Target, gone: set[str]) -> None:
    """A file that only moved would otherwise be sent twice over."""
    deleted = {c.before: c.path for c in target.changes if c.path in gone}
    moved = {
        c.path: deleted.pop(c.after) for c in target.changes if not c.before and c.after in deleted
    }
    target.excluded += [
        Omission(new, f"renamed from {old}, unchanged") for new, old in moved.items()
    ]
    paired = {*moved, *moved.values()}
    target.changes = [change for change in target.changes if change.path not in paired]


def _whole(place: Workspace, named: Sequence[str]) -> Target:
    root, inside = place.root, []
    shown = [os.path.relpath(Path(file).parent.resolve() / Path(file).name, root) for file in named]
    target = Target(place, ", ".join(shown))
    for file, path in zip(named, shown, strict=True):
        if os.path.isdir(file):
            if not Path(file).resolve().is_relative_to(root):
                raise CodexdError(
                    Code.INVALID_PARAMS, f"{file} is outside {root}. Run codexd there."
                )
            inside += _files_under(root, os.path.relpath(Path(file).resolve(), root))
            continue
        try:
            text = place.read_named(file)
        except source.NotText as reason:
            target.omit(path, str(reason))
            continue
        if path.startswith("../"):
            target.add(path, "", text)
        else:
            inside.append(os.path.relpath(os.path.realpath(file), root))
    _read(target, inside, shown)
    return target


def _files_under(root: Path, folder: str) -> list[str]:
    if git.repository_of(root):
        listed = git.names(
            root, "ls-files", "-zco", "--exclude-standard", "--", f":(literal){folder}"
        )
        return [path for path in listed if os.path.lexists(root / path)]
    prefix = "" if folder == "." else f"{folder}/"
    return [path for path in scope.walk(root) if path.startswith(prefix)]
