"""The team's rules: agent files and contexts, from the repository's top down to a changed file."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from codexd.offload import blocking
from codexd.project import marker, settings
from codexd.project.files import ProjectFiles, mask
from codexd.project.patterns import folders_above
from codexd.project.scope import RULE_FILES, Scope
from codexd.review import prompts
from codexd.worktree import source
from codexd.worktree.git import Git, GitError, repository_of
from codexd.worktree.tree import LINK, Tree

MAX_CHARACTERS = 150_000
SHARED_CONTEXT = f"{marker.EXAMPLE}/context.md"
_IMPORT = re.compile(rf"^@(\./)?({'|'.join(map(re.escape, RULE_FILES))})\s*$", re.MULTILINE)
# A shorter paragraph, such as a heading, may mean something else in each place.
_SHORTEST_REPEAT = 25


class RuleFile(NamedTuple):
    """`path` is relative to the project, and starts with `../` for a file above it."""

    path: str
    text: str


class Rules:
    """Committed files are read from `files`.

    For a branch that is its base, so it cannot rewrite them.
    """

    def __init__(
        self, files: ProjectFiles, *, agent_files: bool, changed: Iterable[str] = ()
    ) -> None:
        """`changed` are the branch's own files. A context among them is not read from the disk."""
        self._files, self._changed = files, set(changed)
        self._names = (SHARED_CONTEXT, *(RULE_FILES if agent_files else ()))
        self._by_folder: dict[str, list[RuleFile]] = {}
        self.notes: list[str] = []
        """These name the files that had to be left out."""

    def text(self, paths: Sequence[str]) -> str:
        return "\n".join(
            prompts.fence("context", f.text, path=f.path) for f in self.for_paths(paths)
        )

    @blocking
    def for_paths(self, paths: Sequence[str]) -> list[RuleFile]:
        """The outermost file comes first, and no paragraph comes twice."""
        inside = (path for path in paths if not path.startswith("../"))
        folders = sorted({"", *(folder for path in inside for folder in folders_above(path))})
        self._read([folder for folder in folders if folder not in self._by_folder])
        said: set[str] = set()
        found, room = [], MAX_CHARACTERS
        every = [
            *self._above_root,
            *(file for folder in folders for file in self._by_folder[folder]),
        ]
        # Contexts were written for the reviewer, so they are the last to be left out.
        for file in sorted(every, key=lambda file: not file.path.endswith("context.md")):
            paragraphs = [p for p in re.split(r"\n\s*\n", file.text) if p.strip() and p not in said]
            text = "\n\n".join(paragraphs)
            if len(text) > room:
                self._note(
                    f"{file.path} is not sent: the rules are over the limit of "
                    f"{MAX_CHARACTERS:,} characters"
                )
            elif text and text not in said:
                said.update([text, *(p for p in paragraphs if len(p) >= _SHORTEST_REPEAT)])
                found.append(file._replace(text=text))
                room -= len(text)
        order = [file.path for file in every]
        return sorted(found, key=lambda file: order.index(file.path))

    @blocking
    def everywhere(self) -> list[str]:
        """The paths of all the files that some change would be judged by."""
        names = (*self._names, marker.MARKER)
        holding = (p for p in self._files.tree.paths() if p.endswith(names))
        return [
            file.path
            for file in self.for_paths([re.sub(r"\.codex-pair[^/]*/", "", p) for p in holding])
        ]

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def _read(self, folders: list[str]) -> None:
        files = self._files
        texts = self._committed(files.tree, files.scope, folders)
        wanted = (folder + name for folder in folders for name in self._names)
        for path in files.visible(path for path in wanted if path in files.withheld):
            try:
                source.read(files.root, path)
            except source.NotText as reason:
                if str(reason) != source.A_LINK:
                    self._note(f"{path} is not sent: {reason}")
        for folder in folders:
            own = self._own_context(files.root / folder, folder, texts.get(folder + SHARED_CONTEXT))
            self._by_folder[folder] = [*self._in_folder(folder, texts), *own]

    def _committed(self, tree: Tree, scope: Scope, folders: Sequence[str]) -> dict[str, str]:
        entries = tree.entries(folder + name for folder in folders for name in self._names)
        links = dict(tree.git.contents(e.id for e in entries.values() if e.mode == LINK))
        real = {
            path: os.path.normpath(os.path.join(os.path.dirname(path), os.fsdecode(links[e.id])))
            if e.id in links
            else path
            for path, e in entries.items()
        }
        real = {path: to for path, to in real.items() if not to.startswith(("..", "/"))}
        withheld = scope.withheld({*real, *real.values()})
        found = dict(
            tree.texts(to for path, to in real.items() if withheld.keys().isdisjoint((path, to)))
        )
        for path, reason in found.items():
            if isinstance(reason, source.NotText):
                self._note(f"{path} is not sent: {reason}")
        return {
            path: mask(text)
            for path, to in real.items()
            if path not in withheld and isinstance(text := found.get(to), str)
        }

    def _in_folder(
        self, folder: str, texts: dict[str, str], shown_as: str | None = None
    ) -> list[RuleFile]:
        found = ((name, texts[folder + name]) for name in self._names if folder + name in texts)
        return [
            RuleFile(
                (folder if shown_as is None else shown_as) + name,
                settings.body(text) if name == SHARED_CONTEXT else _IMPORT.sub("", text).strip(),
            )
            for name, text in found
        ]

    def _own_context(self, folder: Path, shown_as: str, shared: str | None) -> list[RuleFile]:
        """The user's own `context.md`, less the lines that were copied from the team's."""
        path = shown_as + marker.MARKER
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
    def _above_root(self) -> list[RuleFile]:
        """A project within a repository also follows that repository's committed rules."""
        files, found = self._files, []
        checkout, git = files.checkout, files.scope.git
        folders = ["", *folders_above(checkout.prefix[:-1])] if checkout.prefix else []
        texts: dict[str, str] = {}
        if folders and files.head:
            top = files.store.of_commit(git.at(checkout.top), files.head)
            texts = self._committed(top, Scope(checkout.top, git.env), folders)
        for folder in folders:
            shown_as = "../" * checkout.prefix[len(folder) :].count("/")
            found += self._in_folder(folder, texts, shown_as)
            found += self._own_context(
                checkout.top / folder, shown_as, texts.get(folder + SHARED_CONTEXT)
            )
        # A repository may itself lie within a project.
        outer = marker.root_of(str(checkout.top.parent))
        if outer and not folders and marker.root_of(str(files.root)) != str(files.root):
            found += self._own_context(Path(outer), os.path.relpath(outer, files.root) + "/", None)
        return found


@lru_cache(maxsize=32)
def _lines_ever_shared(git: Git, as_of: str) -> frozenset[str]:
    """`init` copied the team's context once.

    A rule that the team has dropped since must not linger.
    """
    if repository_of(git.folder):
        with suppress(GitError):
            options = "--patch --unified=0 --format= --no-ext-diff --no-textconv --no-color".split()
            rows = git.text("log", *options, "--", SHARED_CONTEXT).replace("\r", "").split("\n")
            return frozenset(
                row[1:].removeprefix("\ufeff") for row in rows if row.startswith(("+", "-"))
            )
    return frozenset()
