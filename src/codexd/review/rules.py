"""The team's rules: agent files and contexts, from the repository's top down to a changed file."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from os.path import dirname, join, normpath, relpath
from pathlib import Path
from typing import NamedTuple

from codexd.offload import blocking
from codexd.project import marker, settings
from codexd.review import claude_rules, prompts
from codexd.scope.files import ProjectFiles, mask
from codexd.scope.patterns import folders_above
from codexd.scope.scope import RULE_FILES, Scope
from codexd.worktree import source
from codexd.worktree.git import Git, GitError, repository_of
from codexd.worktree.tree import LINK, Tree

MAX_CHARACTERS = 150_000
SHARED_CONTEXT = f"{marker.EXAMPLE}/context.md"
_REVIEW, _OVERRIDE, _RULES = "REVIEW.md", "AGENTS.override.md", ".claude/rules"
_AGENT_FILES = (_OVERRIDE, "AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md")
_HOLDER = re.compile(rf"((?:[^/]*/)*?)(?:\.codex-pair|\.claude/|(?:{'|'.join(RULE_FILES)})$)")
# A shorter paragraph, such as a heading, may mean something else in each place.
_SHORTEST_REPEAT = 25


class RuleFile(NamedTuple):
    """A file of rules. Its path is relative to the project, with `../` for a file above it."""

    path: str
    text: str


class _Found(NamedTuple):
    """A folder's rule file, with the patterns that limit it to some of that folder's files."""

    file: RuleFile
    globs: list[str]


class Rules:
    """The rules for changes to a project.

    Committed files are read from `files`. For a branch that is its base, so it cannot rewrite them.
    Within this class, a path starts at the top of the repository.
    """

    def __init__(
        self, files: ProjectFiles, *, agent_files: bool, changed: Iterable[str] = ()
    ) -> None:
        """Read rules from `files`. A context that a branch has `changed` is not read from disk."""
        self._files, self._changed, self._agent_files = files, set(changed), agent_files
        self._by_folder: dict[str, list[_Found]] = {}
        self._texts: dict[str, RuleFile | None] = {}
        """Each file that was asked for, under its real path if it is a link."""
        self.notes: list[str] = []
        """Notes that name the files which had to be left out."""

    def text(self, paths: Sequence[str]) -> str:
        return "\n".join(
            prompts.fence("context", f.text, path=f.path) for f in self.for_paths(paths)
        )

    @blocking
    def for_paths(self, paths: Sequence[str], *, any_glob: bool = False) -> list[RuleFile]:
        """The rules for these files. The outermost comes first, and no paragraph comes twice."""
        prefix = self._files.checkout.prefix
        inside = [prefix + path for path in paths if not path.startswith("../")]
        folders = sorted({"", *(f for path in (prefix, *inside) for f in folders_above(path))})
        self._read([folder for folder in folders if folder not in self._by_folder])
        every = list(self._outer_context)
        for folder in folders:
            below = [path[len(folder) :] for path in inside if path.startswith(folder)]
            for file, globs in self._by_folder[folder]:
                every += [file] * (any_glob or not globs or claude_rules.covers(globs, below))
        said: set[str] = set()
        found, room = list[RuleFile](), MAX_CHARACTERS
        # What was written for the reviewer is the last to be left out.
        for file in sorted(every, key=lambda f: not f.path.endswith(("context.md", _REVIEW))):
            paragraphs = [p for p in re.split(r"\n\s*\n", file.text) if p.strip() and p not in said]
            text = "\n\n".join(paragraphs)
            if len(text) > room:
                self._note(
                    file.path, f"the rules are over the limit of {MAX_CHARACTERS:,} characters"
                )
            elif text and not (text in said or any(file.path == sent.path for sent in found)):
                said.update([text, *(p for p in paragraphs if len(p) >= _SHORTEST_REPEAT)])
                found.append(file._replace(text=text))
                room -= len(text)
        order = [file.path for file in every]
        return sorted(found, key=lambda file: order.index(file.path))

    @blocking
    def everywhere(self) -> list[str]:
        """The paths of all the files that some change would be judged by."""
        files = self._files
        holders = {"", *(held[1] for path in files.tree.paths() if (held := _HOLDER.match(path)))}
        folders = [folder for folder in sorted(holders) if not files.scope.excluded(folder)]
        self._read([files.checkout.prefix + folder for folder in folders])
        sent = (self.for_paths([folder], any_glob=True) for folder in folders)
        return list(dict.fromkeys(file.path for some in sent for file in some))

    def _note(self, path: str, reason: object) -> None:
        if (text := f"{path} is not sent: {reason}") not in self.notes:
            self.notes.append(text)

    def _shown(self, path: str) -> str:
        return relpath(f"/{path}", f"/{self._files.checkout.prefix}")

    def _read(self, folders: list[str]) -> None:
        names = (SHARED_CONTEXT, _REVIEW, *(_AGENT_FILES if self._agent_files else ()))
        listed = self._list_rules(folders) if self._agent_files and folders else {}
        wanted = [folder + name for folder in folders for name in names]
        # A rule that the snapshot left out is asked for too, so that the user hears of it.
        left_out = (self._files.checkout.prefix + path for path in self._files.withheld)
        below = tuple(f"{folder}{_RULES}/" for folder in folders if self._agent_files)
        wanted += (path for path in left_out if path.startswith(below) and path.endswith(".md"))
        self._load([*wanted, *(path for paths in listed.values() for path in paths)])
        for folder in folders:
            texts = {n: file.text.strip() for n in names if (file := self._texts[folder + n])}
            if texts.get(_OVERRIDE):
                texts.pop("AGENTS.md", None)
            shared = texts.get(SHARED_CONTEXT)
            found = self._by_folder[folder] = []
            for name, text in texts.items():
                if name.endswith("CLAUDE.md"):
                    found += (_Found(file, []) for file in self._with_imports(folder + name))
                else:
                    text = settings.body(text) if name == SHARED_CONTEXT else text
                    found.append(_Found(RuleFile(self._shown(folder + name), text), []))
            for path in listed.get(folder, ()):
                globs = claude_rules.globs(rule.text) if (rule := self._texts[path]) else []
                found += (_Found(file, globs) for file in self._with_imports(path))
            own = self._own_context(self._files.checkout.top / folder, shared)
            found += (_Found(file, []) for file in own)

    def _with_imports(self, path: str) -> list[RuleFile]:
        """A file of Claude Code's, and all that it imports."""
        found: dict[str, RuleFile] = {}
        fresh = [path]
        for _ in range(claude_rules.MAX_HOPS + 1):
            self._load(fresh)
            files = {p: file for p in fresh if p not in found and (file := self._texts[p])}
            found |= files
            fresh = [path for file in files.values() for path in claude_rules.imports(*file)]
        return [
            RuleFile(self._shown(p), claude_rules.body(*file, found)) for p, file in found.items()
        ]

    def _list_rules(self, folders: list[str]) -> dict[str, list[str]]:
        """The Markdown files under each folder's `.claude/rules`, which may be a link."""
        listed: dict[str, list[str]] = {}
        for top, tree, _, paths in self._by_tree(folder + _RULES for folder in folders):
            for path, real in _real_paths(tree, top, paths).items():
                inner = (
                    t + p for t, at, *_ in self._by_tree([real]) for p in at.paths(real[len(t) :])
                )
                listed[path.removesuffix(_RULES)] = [p for p in inner if p.endswith(".md")]
        return listed

    def _load(self, paths: Iterable[str]) -> None:
        """Read files into `_texts`. What is private or outside the repository is not there."""
        fresh = dict.fromkeys(path for path in paths if path not in self._texts)
        self._texts |= fresh
        real: dict[str, str] = {}
        for top, tree, scope, some in self._by_tree(fresh):
            real |= _real_paths(tree, top, self._visible(top, scope, some))
        texts = {}
        for top, tree, scope, some in self._by_tree(real.values()):
            for path, text in tree.texts(p[len(top) :] for p in self._visible(top, scope, some)):
                if isinstance(text, str):
                    texts[top + path] = RuleFile(top + path, mask(text).replace("\r", "\n"))
                else:
                    self._note(self._shown(top + path), text)
        self._texts |= {path: texts.get(to) for path, to in real.items()}
        unstored = (shown for shown in map(self._shown, fresh) if shown in self._files.withheld)
        for path in self._files.visible(unstored):
            try:
                source.read(self._files.root, path)
                self._note(
                    path, "it is not committed, and is not among the files that are reviewed"
                )
            except source.NotText as reason:
                if str(reason) != source.A_LINK:
                    self._note(path, reason)

    def _visible(self, top: str, scope: Scope, paths: list[str]) -> list[str]:
        withheld = scope.withheld(path[len(top) :] for path in paths)
        return [path for path in paths if path[len(top) :] not in withheld]

    def _by_tree(self, paths: Iterable[str]) -> Iterator[tuple[str, Tree, Scope, list[str]]]:
        """Group paths by the tree that has them, each with its own folder and scope.

        A project within a repository also follows that repository's committed rules.
        """
        files, prefix = self._files, self._files.checkout.prefix
        usable = [path for path in paths if path.split("/")[0] not in ("", ".", "..", "~")]
        if own := [path for path in usable if path.startswith(prefix)]:
            yield prefix, files.tree, files.scope, own
        if files.head and (others := [path for path in usable if not path.startswith(prefix)]):
            yield "", *self._repository, others

    @cached_property
    def _repository(self) -> tuple[Tree, Scope]:
        files = self._files
        top, git = files.checkout.top, files.scope.git
        return files.store.of_commit(git.at(top), files.head), Scope(top, git.env)

    def _own_context(self, folder: Path, shared: str | None) -> list[RuleFile]:
        """The user's own `context.md`, less the lines that were copied from the team's."""
        path = relpath(folder / marker.MARKER, self._files.root)
        if marker.root_of(str(folder)) != str(folder) or not (
            project := marker.reopen(str(folder), {})
        ):
            return []
        text = project.context
        if path in self._changed:
            text = settings.body(self._files.tree.text(path) or "")
        if shared is not None:
            copied = {
                *shared.split("\n"),
                *_lines_ever_shared(self._files.scope.git.at(folder), source.digest(shared)),
            }
            text = "\n".join(
                line for line in text.split("\n") if not line.strip() or line not in copied
            )
        return [RuleFile(path, mask(text.strip()))]

    @cached_property
    def _outer_context(self) -> list[RuleFile]:
        """The context of the project that this whole repository lies in, if there is one."""
        root, top = self._files.root, self._files.checkout.top
        outer = (
            root == top
            and marker.root_of(str(root)) != str(root)
            and marker.root_of(str(top.parent))
        )
        return self._own_context(Path(outer), None) if outer else []


def _real_paths(tree: Tree, top: str, paths: list[str]) -> dict[str, str]:
    """Where each of the paths that exist leads. `top` is the folder that `tree` is of."""
    entries = tree.entries(path[len(top) :] for path in paths)
    links = dict(tree.git.contents(e.id for e in entries.values() if e.mode == LINK))
    return {
        top + path: normpath(join(top, dirname(path), os.fsdecode(links[e.id])))
        if e.id in links
        else top + path
        for path, e in entries.items()
    }


@lru_cache(maxsize=32)
def _lines_ever_shared(git: Git, as_of: str) -> frozenset[str]:
    """Every line that the team's context has ever had.

    `init` once copied that file, and a rule that the team has dropped since must not linger.
    """
    if repository_of(git.folder):
        with suppress(GitError):
            options = "--patch --unified=0 --format= --no-ext-diff --no-textconv --no-color".split()
            rows = git.text("log", *options, "--", SHARED_CONTEXT).replace("\r", "").split("\n")
            return frozenset(
                row[1:].removeprefix("\ufeff") for row in rows if row.startswith(("+", "-"))
            )
    return frozenset()
