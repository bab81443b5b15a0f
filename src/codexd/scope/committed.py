"""What a commit says is private. The disk lacks that for another branch or a sparse checkout."""

import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from codexd.offload import blocking
from codexd.project import marker
from codexd.scope.links import has_secret_name
from codexd.worktree import jj
from codexd.worktree.git import Git, GitError, repository_of
from codexd.worktree.tree import LINK, blob_texts

LIST = f"{marker.EXAMPLE}/ignore"
_SPARSE = "info/sparse-checkout"


class Committed(NamedTuple):
    lists: dict[Path, str | None]
    """The team's `ignore` lists, by folder. One that cannot be read is None."""
    linked: dict[str, str]
    """The links with a secret's name, by the path that each points at."""


@blocking
def of_sparse_head(git: Git) -> list[Committed]:
    """Read the rules that a sparse checkout does not have on the disk."""
    found = repository_of(git.folder)
    if not (found and (jj.is_workspace(found.top) or (found.folder / _SPARSE).exists())):
        return []
    try:
        if not (head := git.commit_of("HEAD")):
            return []
        lists, linked = of(git, head)
    except GitError:
        lists, linked = {found.top: None}, {}
    return [Committed({f: t for f, t in lists.items() if not (f / LIST).exists()}, linked)]


@blocking
def of(git: Git, commit: str) -> Committed:
    found = repository_of(git.folder)
    return of_tree(git.at(found.top), commit, found.top) if found else Committed({}, {})


@lru_cache(maxsize=16)
def of_tree(git: Git, tree: str, top: Path) -> Committed:
    """Read the rules of a commit or a tree, whose files belong in `top`."""
    lists, links = {}, {}
    for row in git.fields("ls-tree", "-r", "-z", tree):
        if row.startswith(LINK) or row.endswith(LIST):
            about, _, path = row.partition("\t")
            name, (mode, _, id) = os.path.basename(path), about.split()
            if mode != LINK and f"/{path}".endswith(f"/{LIST}"):
                lists[path] = id
            elif mode == LINK and has_secret_name(name):
                links[path] = id
    texts: dict[str, str] = {}
    for blob in (lists | links).items():
        with suppress(GitError):  # A partial clone may lack it.
            texts |= blob_texts(git, [blob])
    targets = {
        os.path.normpath((top / path).parent / texts[id]): str(top / path)
        for path, id in links.items()
        if id in texts
    }
    return Committed({(top / p).parents[1]: texts.get(id) for p, id in lists.items()}, targets)
