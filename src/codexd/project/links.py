"""Files with plain names that a link with a secret's name, such as `.env`, points at."""

import os
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from codexd.offload import blocking
from codexd.project import secrets
from codexd.worktree import stamps


class _Folder(NamedTuple):
    stamp: stamps.Stamp | None
    folders: tuple[str, ...]
    links: tuple[str, ...]


@lru_cache(maxsize=16)
def _listings(root: Path) -> dict[str, _Folder]:
    """A folder is listed again only if it has changed, so many files cost one walk, once."""
    return {}


@blocking
def secret_targets(root: Path, skipped: Collection[str]) -> set[str]:
    """The real paths of what the secret links under `root` point at. It has no limit."""
    listings, seen, targets = _listings(root), {}, set()
    waiting = [str(root)]
    while waiting:
        path = waiting.pop()
        stamp, known = stamps.of(path), listings.get(path)
        folder = seen[path] = (
            known if known and known.stamp == stamp else _list(path, stamp, skipped)
        )
        waiting += [f"{path}/{name}" for name in folder.folders]
        targets |= {os.path.realpath(f"{path}/{name}") for name in folder.links}
    listings.clear()
    listings.update(seen)
    return targets


def has_secret_name(name: str) -> bool:
    """A link may stand for a file or for a folder."""
    return secrets.is_secret_name(name) or secrets.is_secret_folder(name)


def _list(path: str, stamp: stamps.Stamp | None, skipped: Collection[str]) -> _Folder:
    folders, links = [], []
    try:
        with os.scandir(path) as entries:
            for entry in entries:
                if entry.is_symlink():
                    if has_secret_name(entry.name):
                        links.append(entry.name)
                elif entry.is_dir() and entry.name not in skipped:
                    folders.append(entry.name)
    except OSError:
        stamp = None
    settled = stamp if stamp and stamps.is_settled(stamp) else None
    return _Folder(settled, tuple(folders), tuple(links))
