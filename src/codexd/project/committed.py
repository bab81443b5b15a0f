"""What a commit says is private. The disk lacks that for another branch or a sparse checkout."""

import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from codexd.offload import blocking
from codexd.project import marker
from codexd.project.links import has_secret_name
from codexd.worktree import jj
from codexd.worktree.git import Git, GitError, repository_of
from codexd.worktree.tree import LINK, blob_texts

_LIST = f"{marker.EXAMPLE}/ignore"
_SPARSE = "info/sparse-checkout"


class Committed(NamedTuple):
    lists: dict[Path, str | None]
    """These are the team's `ignore` lists, by folder. One that cannot be read is None."""
    linked: frozenset[str]
    """Links with a secret's name point at these paths."""


@blocking
def of_sparse_head(git: Git) -> list[Committed]:
    """A checkout that has all of its files has its rules on the disk, and needs none of these."""
    found = repository_of(git.folder)
    if not (found and (jj.is_workspace(found.top) or (found.folder / _SPARSE).exists())):
        return []
    try:
        if not (head := git.commit_of("HEAD")):
            return []
        lists, linked = of(git, head)
    except GitError:
        lists, linked = {found.top: None}, frozenset()
    return [Committed({f: t for f, t in lists.items() if not (f / _LIST).exists()}, linked)]


@blocking
def of(git: Git, commit: str) -> Committed:
    found = repository_of(git.folder)
    return _read(git.at(found.top), commit) if found else Committed({}, frozenset())


@lru_cache(maxsize=16)
def _read(git: Git, commit: str) -> Committed:
    lists, links = {}, {}
    for row in git.fields("ls-tree", "-r", "-z", commit):
        if row.startswith(LINK) or row.endswith(_LIST):
            about, _, path = row.partition("\t")
            name, (mode, _, id) = os.path.basename(path), about.split()
            if mode != LINK and f"/{path}".endswith(f"/{_LIST}"):
                lists[path] = id
            elif mode == LINK and has_secret_name(name):
                links[path] = id
    texts: dict[str, str] = {}
    for blob in (lists | links).items():
        with suppress(GitError):  # A partial clone may lack it.
            texts |= blob_texts(git, [blob])
    targets = (
        os.path.normpath((git.folder / path).parent / texts[id])
        for path, id in links.items()
        if id in texts
    )
    return Committed(
        {(git.folder / path).parents[1]: texts.get(id) for path, id in lists.items()},
        frozenset(targets),
    )
