"""Which of a folder's files are private, and which are worth reviewing. Every reader asks here."""

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from codexd.offload import blocking
from codexd.project import committed, links, marker, patterns
from codexd.worktree import filters, source, spelling
from codexd.worktree.git import Git, repository_of

RULE_FILES = ("AGENTS.override.md", "AGENTS.md", "CLAUDE.md", "REVIEW.md")
_ANY_FILE = "file"
_LINKED = "secret file, going by a link to it"


class _Lists(NamedTuple):
    """One folder's `ignore` and `include`. They apply to `inner + path[skip:]`."""

    skip: int
    inner: str
    ignore: str
    include: str
    name: str = marker.FOLDER
    unreadable: str | None = None
    any_case: bool = False


class Scope:
    """The rules of the project that holds `root`, and of every project within it.

    Paths are relative to `root`, and a folder's path ends in a slash. The rules are read once, so
    each review or scan makes its own.
    """

    def __init__(self, root: Path, env: Mapping[str, str]) -> None:
        self.root, self.git, self._env = root, Git.of_user(root, env), marker.variables(env)
        self._lists: dict[str, tuple[_Lists, ...]] = {}
        self._paths: dict[str, str | None] = {}
        self._filtered: dict[str, str | None] = {}
        self._folders: dict[tuple[str, bool], str | None] = {}
        self._obeyed: list[committed.Committed] = []

    @blocking
    def obey(self, commit: str) -> None:
        """Add what a commit that is not checked out says is private."""
        self._obeyed.append(committed.of(self.git, commit))
        self._lists, self._paths, self._folders = {}, {}, {}
        vars(self).pop("_linked_folded", None)

    def private(self, path: str) -> str | None:
        """Why nothing of this file may leave the machine, going by its name."""
        if path not in self._paths:  # Each request of a large review asks about the same files.
            folder = _folder_of(path)
            self._paths[path] = self._of_folder(folder, guess=False) or self._private(path, folder)
        return self._paths[path]

    def excluded(self, path: str, *, named: bool = False) -> str | None:
        """Why this file is not reviewed. One that the user `named` may be in a build folder."""
        folder = _folder_of(path)
        reason = self._of_folder(folder, guess=not named) or self._private(path, folder)
        return reason or self._unwanted(path, folder, guess=not named)

    def unstorable(self, path: str) -> str | None:
        """Why a snapshot leaves this file out.

        Rules for the reviewer count whatever is included.
        """
        in_folder = f"{marker.EXAMPLE}/" in path or ".claude/rules/" in path
        is_rule = in_folder or os.path.basename(path) in RULE_FILES
        return self.private(path) if is_rule else self.excluded(path)

    def is_brought_back(self, path: str) -> bool:
        """Whether the user has vouched for a file with a `!` rule."""
        return any(
            patterns.is_brought_back(lists.inner + path[lists.skip :], lists.ignore)
            for lists in self._lists_for(_folder_of(path))
        )

    def named_inside(self, folder: str) -> list[str]:
        """What `ignore` rules name by its full path in a folder, which is not searched for it."""
        named = set()
        for lists in self._lists_for(_folder_of(folder)):
            start = lists.inner + folder[lists.skip :]
            rules = (rule.lstrip("/").rstrip("/*") for rule in patterns.rules(lists.ignore))
            named |= {folder + rule[len(start) :] for rule in rules if rule.startswith(start)}
        present = (path for path in sorted(named) if os.path.exists(self.root / path))
        return [
            path for path in present if os.path.realpath(self.root / path) == f"{self.root}/{path}"
        ]

    def looks_generated(self, path: str) -> bool:
        return bool(
            self._of_folder(_folder_of(path), guess=True)
            or patterns.unwanted(os.path.basename(path))
        )

    @blocking
    def withheld(self, paths: Iterable[str]) -> dict[str, str]:
        """The private ones, with those that git encrypts, each with the reason."""
        reasons = {path: self.private(path) for path in paths}
        by_name = {path: reason for path, reason in reasons.items() if reason}
        if fresh := reasons.keys() - by_name.keys() - self._filtered.keys():
            self._filtered |= dict.fromkeys(fresh) | filters.withheld(self.git, fresh)
        return {path: why for path in reasons if (why := self._filtered.get(path))} | by_name

    @blocking
    def obstacle(self) -> str | None:
        """What keeps every file from being reviewed, such as a list or an index that is damaged."""
        reasons = self.withheld([_ANY_FILE]) or self.git.ignored([_ANY_FILE])
        return next((r for r in reasons.values() if r.startswith(("unreadable", "git may"))), None)

    def is_project(self, folder: str) -> bool:
        return os.path.lexists(self.root / folder / marker.MARKER)

    @property
    def own_folder(self) -> Path:
        return self.root / marker.FOLDER

    @property
    def pruned(self) -> list[str]:
        """Patterns for folders that need not be listed at all."""
        own = [rule for lists in self._lists_for("") for rule in patterns.rules(lists.ignore)]
        returned = "".join(rule for rule in own if rule.startswith("!"))
        names = patterns.GENERATED_FOLDERS | patterns.PRIVATE_FOLDERS
        return [f"{name}/" for name in sorted(names) if name not in returned]

    @cached_property
    def linked(self) -> set[str]:
        """What links with a secret's name point at, as real paths."""
        if marker.holds_home(self.root):
            return set()
        return links.secret_targets(
            self.root, patterns.DEPENDENCY_FOLDERS | patterns.PRIVATE_FOLDERS
        )

    @cached_property
    def _linked_folded(self) -> set[str]:
        """A link may spell its target otherwise than the disk does."""
        elsewhere = (path for commit in self._commits for path in commit.linked)
        return set(map(spelling.folded, (*self.linked, *elsewhere)))

    @property
    def _commits(self) -> list[committed.Committed]:
        return self._sparse + self._obeyed

    @cached_property
    def _sparse(self) -> list[committed.Committed]:
        return committed.of_sparse_head(self.git)

    def _of_folder(self, folder: str, *, guess: bool) -> str | None:
        if folder and (folder, guess) not in self._folders:
            outer = _folder_of(folder)
            reason = self._of_folder(outer, guess=guess) or self._private(folder, outer)
            # Inside a project of its own, a folder's name above that project means nothing.
            guessed = (
                guess and not self.is_project(folder) and self._unwanted(folder, outer, guess=True)
            )
            self._folders[folder, guess] = reason or guessed or None
        return self._folders.get((folder, guess))

    def _private(self, path: str, folder: str) -> str | None:
        if reason := patterns.secret(path):
            return reason
        if (
            self._linked_folded
            and spelling.folded(f"{self.root}/{path}".rstrip("/")) in self._linked_folded
        ):
            return _LINKED
        for lists in self._lists_for(folder):
            if lists.unreadable:
                return lists.unreadable
            inside = lists.inner + path[lists.skip :]
            if rule := patterns.ignoring_rule(inside, lists.ignore, any_case=lists.any_case):
                return f"matched {lists.name}/ignore: {rule}"
        return None

    def _unwanted(self, path: str, folder: str, *, guess: bool) -> str | None:
        own = (lists for lists in reversed(self._lists_for(folder)) if lists.name == marker.FOLDER)
        lists = next(own, _Lists(0, "", "", ""))
        inside = lists.inner + path[lists.skip :]
        root = self.root / path[: lists.skip] if lists.skip else self._above(lists.inner)
        return patterns.unwanted(
            inside, lists.ignore, lists.include, root, guess=guess, any_case=lists.any_case
        )

    def _above(self, inner: str) -> Path:
        return self.root.parents[inner.count("/") - 1] if inner else self.root

    def _lists_for(self, folder: str) -> tuple[_Lists, ...]:
        """The lists that apply to what is in a folder, outermost first."""
        if folder not in self._lists:
            outer = self._lists_for(_folder_of(folder)) if folder else self._outer_lists()
            self._lists[folder] = outer + self._read(self.root / folder, len(folder), "")
        return self._lists[folder]

    def _outer_lists(self) -> tuple[_Lists, ...]:
        """Those from the top of the checkout down to the root, and of the project that holds it."""
        project, top = marker.find(self.root, self._env), marker.checkout_of(self.root).top
        found: list[_Lists] = []
        for above in reversed(self.root.parents):
            if above.is_relative_to(top) or (project and above == project.root):
                found += self._read(above, 0, f"{self.root.relative_to(above)}/")
        if not project or project.root != self.root:
            return tuple(found)
        # Making a folder a project of its own overrules a rule that leaves out that very folder.
        kept: list[_Lists] = []
        for lists in found:
            others, by_name = patterns.apart_from(lists.inner, lists.ignore)
            kept += lists._replace(ignore=others), lists._replace(ignore=by_name, inner="")
        return tuple(kept)

    @cached_property
    def _worktree(self) -> tuple[Path, Path] | None:
        """For a linked worktree, its top and the folder whose markers it shares."""
        repository = repository_of(self.root)
        shared = repository and marker.shared_with(repository)
        return (repository.top, shared) if repository and shared else None

    def _read(self, folder: Path, skip: int, inner: str) -> tuple[_Lists, ...]:
        """What they rule out holds even where reviews are off, and in a clone with no marker."""
        own = folder / marker.FOLDER
        if self._worktree and not os.path.lexists(folder / marker.MARKER):
            top, shared = self._worktree
            own = (
                shared / folder.relative_to(top) / marker.FOLDER
                if folder.is_relative_to(top)
                else own
            )
        found = []
        for place in filter(os.path.isdir, (own, folder / marker.EXAMPLE)):
            try:
                ignore = marker.read_text(file := place / "ignore")
                include = marker.read_text(file := place / "include")
                lists = _Lists(skip, inner, ignore, include, place.name)
                found.append(lists._replace(any_case=spelling.ignores_case(place)))
            except source.NotText as reason:
                problem = _unusable(file, reason)
                found.append(_Lists(skip, inner, "", "", place.name, problem))
        texts = (commit.lists[folder] for commit in self._commits if folder in commit.lists)
        return (*found, *(_committed_list(folder, text, skip, inner) for text in texts))


def _committed_list(folder: Path, text: str | None, skip: int, inner: str) -> _Lists:
    lists = _Lists(skip, inner, "", "", marker.EXAMPLE)
    try:
        if text is None:
            raise source.NotText(
                f"it is no text, or this clone lacks it. Check out {marker.EXAMPLE}"
            )
        return lists._replace(ignore=marker.usable_text("ignore", text))
    except source.NotText as reason:
        return lists._replace(unreadable=_unusable(folder / marker.EXAMPLE / "ignore", reason))


def _unusable(file: Path, reason: source.NotText) -> str:
    return f"unreadable: {file} may rule it out, and cannot be used: {reason}"


def _folder_of(path: str) -> str:
    return path[: path.rfind("/", 0, -1) + 1]
