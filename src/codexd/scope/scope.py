"""Which of a folder's files are private, and which are worth reviewing. Every reader asks here."""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from codexd.masking import known_secrets
from codexd.offload import blocking
from codexd.project import kept_lists, marker
from codexd.scope import committed, denied, links, patterns
from codexd.scope.patterns import Lists, folder_of
from codexd.worktree import filters, source, spelling
from codexd.worktree.git import Git, repository_of
from codexd.worktree.reasons import Cause, Reason

RULE_FILES = ("AGENTS.override.md", "AGENTS.md", "CLAUDE.md", "REVIEW.md")
_ANY_FILE = "file"
_LINKED = "secret file, going by a link to it"
_DELETED = f"the deleted {patterns.OWN_LIST} (write a new one to replace it)"
_NOT_IN_THIS_CLONE = f"it is no text, or this clone lacks it. Check out {marker.EXAMPLE}"


class Scope:
    """The rules of the project that holds `root`, and of every project within it.

    Paths are relative to `root`, and a folder's path ends in a slash. The rules are read once, so
    each review or scan makes its own.
    """

    def __init__(self, root: Path, env: Mapping[str, str]) -> None:
        self.root, self.git, self._env = root, Git.of_user(root, env), marker.variables(env)
        self._lists: dict[str, tuple[Lists, ...]] = {}
        self._paths: dict[str, Reason | None] = {}
        self._filtered: dict[str, Reason | None] = {}
        self._folders: dict[tuple[str, bool], Reason | None] = {}

    def add_rules(self, rules: committed.Committed) -> None:
        """Also hide what a commit or a snapshot says is private."""
        if any(rules) and rules not in self._commits:
            self._commits.append(rules)
            self._lists, self._paths, self._folders = {}, {}, {}
            vars(self).pop("_linked_folded", None)

    @blocking
    def learn_secrets(self) -> None:
        """Have the values in the secret files masked. Any question about a path does this too."""
        _ = self.linked

    def private(self, path: str) -> Reason | None:
        """Say why nothing of this file may leave the machine, going by its name."""
        if path not in self._paths:  # Each request of a large review asks about the same files.
            folder = folder_of(path)
            self._paths[path] = self._of_folder(folder, guess=False) or self._private(path, folder)
        return self._paths[path]

    def excluded(self, path: str, *, named: bool = False) -> Reason | None:
        """Say why this file is not reviewed. One that the user `named` may be in a build folder."""
        folder = folder_of(path)
        reason = self._of_folder(folder, guess=not named) or self._private(path, folder)
        return reason or self._unwanted(path, folder, guess=not named)

    def unstorable(self, path: str) -> Reason | None:
        """Say why a snapshot leaves this file out. It keeps the reviewer's rules unless private."""
        in_folder = f"{marker.EXAMPLE}/" in path or ".claude/rules/" in path
        is_rule = in_folder or os.path.basename(path) in RULE_FILES
        return self.private(path) if is_rule else self.excluded(path)

    def is_brought_back(self, path: str) -> bool:
        """Tell whether the user has vouched for a file with a `!` rule."""
        applying = self._lists_for(folder_of(path))
        return any(lists.brings_back(f"{self.root}/{path}") for lists in applying)

    def named_inside(self, folder: str) -> list[str]:
        """Find the paths in a folder that `ignore` rules spell out, without searching it."""
        named = set()
        for lists in self._lists_for(folder_of(folder)):
            start = f"{self.root}/{folder}"[len(lists.start) :]
            rules = (rule.lstrip("/").rstrip("/*") for rule in patterns.rules(lists.ignore))
            named |= {folder + rule[len(start) :] for rule in rules if rule.startswith(start)}
        present = (path for path in sorted(named) if os.path.exists(self.root / path))
        return [
            path for path in present if os.path.realpath(self.root / path) == f"{self.root}/{path}"
        ]

    def looks_generated(self, path: str) -> bool:
        by_folder = self._of_folder(folder_of(path), guess=True)
        return bool(by_folder or Lists().unwanted(os.path.basename(path)))

    @blocking
    def withheld(self, paths: Iterable[str]) -> dict[str, Reason]:
        """Find the paths that are private or that git encrypts, each with the reason."""
        reasons = {path: self.private(path) for path in paths}
        by_name = {path: reason for path, reason in reasons.items() if reason}
        if fresh := reasons.keys() - by_name.keys() - self._filtered.keys():
            self._filtered |= dict.fromkeys(fresh) | filters.withheld(self.git, fresh)
        return {path: why for path in reasons if (why := self._filtered.get(path))} | by_name

    @blocking
    def obstacle(self) -> Reason | None:
        """Find what keeps every file from being reviewed, such as a damaged list or index."""
        reasons = self.withheld([_ANY_FILE]) or self.git.ignored([_ANY_FILE])
        return next((r for r in reasons.values() if r.cause is Cause.UNREADABLE), None)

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
    def linked(self) -> dict[str, str]:
        """Find what links with a secret's name point at, and learn what secret files hold."""
        if marker.holds_home(self.root):
            return {}
        skipped = patterns.DEPENDENCY_FOLDERS | patterns.PRIVATE_FOLDERS
        found = [links.under(self.root, skipped)]
        # `.env` is often at the top of the checkout, or only in the main one.
        folders = marker.up_to_top(self.root)[1:]
        if self._worktree:
            found.append(links.under(self._in_main_checkout(self.root), skipped))
            folders += list(map(self._in_main_checkout, folders))
        found += (links.under(folder, skipped, deep=False) for folder in folders)
        known_secrets.learn_files(path for files in found for kind in files for path in kind)
        return found[0].linked

    @cached_property
    def _linked_folded(self) -> dict[str, str]:
        """List the secret links by their targets, which they may spell otherwise than the disk."""
        found = (*(commit.linked for commit in self._commits), self.linked)
        return {spelling.folded(target): link for by in found for target, link in by.items()}

    @cached_property
    def _commits(self) -> list[committed.Committed]:
        return committed.of_sparse_head(self.git)

    def _of_folder(self, folder: str, *, guess: bool) -> Reason | None:
        if folder and (folder, guess) not in self._folders:
            outer = folder_of(folder)
            reason = self._of_folder(outer, guess=guess) or self._private(folder, outer)
            # Inside a project of its own, a folder's name above that project means nothing.
            guessed = (
                guess and not self.is_project(folder) and self._unwanted(folder, outer, guess=True)
            )
            self._folders[folder, guess] = reason or guessed or None
        return self._folders.get((folder, guess))

    def _private(self, path: str, folder: str) -> Reason | None:
        linked, whole = self._linked_folded, f"{self.root}/{path}"
        if reason := patterns.secret(path):
            return reason
        if linked and (link := linked.get(spelling.folded(whole.rstrip("/")))):
            return Reason(_LINKED, rule_file=link)
        return next(filter(None, (lists.hides(whole) for lists in self._lists_for(folder))), None)

    def _unwanted(self, path: str, folder: str, *, guess: bool) -> Reason | None:
        """Ask the nearest project's own lists, which are the only ones that count here."""
        own = [lists for lists in self._lists_for(folder) if lists.source == patterns.OWN_LIST]
        nearest = own[-1] if own else Lists(f"{self.root}/")
        return nearest.unwanted(f"{self.root}/{path}", guess=guess)

    def _lists_for(self, folder: str) -> tuple[Lists, ...]:
        """Gather the lists that apply to what is in a folder, outermost first."""
        if folder not in self._lists:
            outer = self._lists_for(folder_of(folder)) if folder else self._outer_lists()
            own = self._read(f"{self.root}/{folder}")
            self._lists[folder] = (*outer, *own, *self._denied_in(folder))
        return self._lists[folder]

    def _denied_in(self, folder: str) -> Iterator[Lists]:
        """List the files denied to a Claude Code that starts in this folder or above the root."""
        for start in [self.root / folder] if folder else marker.up_to_top(self.root):
            files = [] if folder else denied.of_user(self._env)
            for place in dict.fromkeys([start, self._in_main_checkout(start)]):
                files += denied.of_folder(place)
            for file in filter(os.path.lexists, files):
                lists = Lists("/", source=f"a rule of {file}", file=str(file))
                try:
                    if rules := denied.rules(file, start):
                        yield lists._replace(ignore=rules, any_case=spelling.ignores_case(start))
                except source.NotText as reason:
                    yield lists.unusable(file, reason)

    def _outer_lists(self) -> Iterator[Lists]:
        """Read the lists above the root: those in its checkout, and its enclosing project's."""
        project, top = marker.find(self.root, self._env), marker.checkout_of(self.root).top
        # Making a folder a project of its own overrules a rule that leaves out that very folder.
        is_project = project and project.root == self.root
        for above in reversed(self.root.parents):
            if above.is_relative_to(top) or (project and above == project.root):
                for lists in self._read(f"{above}/"):
                    yield from lists.apart_from(f"{self.root}/") if is_project else [lists]

    @cached_property
    def _worktree(self) -> tuple[Path, Path] | None:
        """A linked worktree's top, and the folder whose markers it shares."""
        repository = repository_of(self.root)
        shared = repository and marker.shared_with(repository)
        return (repository.top, shared) if repository and shared else None

    def _in_main_checkout(self, folder: Path) -> Path:
        if self._worktree and folder.is_relative_to(self._worktree[0]):
            return self._worktree[1] / folder.relative_to(self._worktree[0])
        return folder

    def _read(self, start: str) -> Iterator[Lists]:
        """Read a folder's lists. They hold even where reviews are off, or there is no marker."""
        folder = Path(start)
        own, example = folder / marker.FOLDER, folder / marker.EXAMPLE
        if self._worktree and not os.path.lexists(folder / marker.MARKER):
            own = self._in_main_checkout(folder) / marker.FOLDER
        for place in dict.fromkeys([own, folder / marker.FOLDER]):
            if kept := kept_lists.update(place):
                yield Lists(start, kept, source=_DELETED, any_case=spelling.ignores_case(folder))
        for place in filter(os.path.isdir, (own, example)):
            lists = Lists(start, source=f"{place.name}/ignore", file=str(place / "ignore"))
            try:
                ignore = marker.read_text(file := place / "ignore")
                include = marker.read_text(file := place / "include")
                any_case = spelling.ignores_case(place)
                yield lists._replace(ignore=ignore, include=include, any_case=any_case)
            except source.NotText as reason:
                yield lists.unusable(file, reason)
        for text in (commit.lists[folder] for commit in self._commits if folder in commit.lists):
            lists = Lists(start, source=committed.LIST, file=str(example / "ignore"))
            try:
                if text is None:
                    raise source.NotText(_NOT_IN_THIS_CLONE)
                yield lists._replace(ignore=marker.usable_text("ignore", text))
            except source.NotText as reason:
                yield lists.unusable(lists.file, reason)
