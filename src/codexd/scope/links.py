"""Finding a project's secret files, and those that a link with a secret's name points at."""

import os
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from codexd.masking import secrets
from codexd.offload import blocking
from codexd.worktree import stamps

# These are full of downloads and logs, whose ids and checksums would pass for secrets.
_CACHES = ("/.terraform/", "/.codex/", "/cache/")


class SecretFiles(NamedTuple):
    named: set[str]
    linked: dict[str, str]
    """The links with a secret's name, by the real path that each points at."""


class _Folder(NamedTuple):
    stamp: stamps.Stamp | None
    folders: tuple[str, ...]
    links: tuple[str, ...]
    files: tuple[str, ...]


@lru_cache(maxsize=16)
def _listings(root: Path) -> dict[str, _Folder]:
    """Keep a root's listings. A folder is listed again only if it has changed."""
    return {}


@blocking
def under(root: Path, skipped: Collection[str], *, deep: bool = True) -> SecretFiles:
    """Find the secret files in a folder. It has no limit."""
    listings, seen, found = _listings(root) if deep else {}, {}, SecretFiles(set(), {})
    waiting = [""]
    while waiting:
        inner = waiting.pop()
        stamp, known = stamps.of(path := f"{root}{inner}"), listings.get(inner)
        folder = seen[inner] = (
            known if known and known.stamp == stamp else _list(path, inner, stamp, skipped)
        )
        waiting += [f"{inner}/{name}" for name in folder.folders if deep]
        for link in (f"{path}/{name}" for name in folder.links):
            found.linked[os.path.realpath(link)] = link
        found.named.update(f"{path}/{name}" for name in folder.files)
    listings.clear()
    listings.update(seen)
    return found


def has_secret_name(name: str) -> bool:
    """Tell whether a link is named like a secret file or a secret folder."""
    return secrets.is_secret_name(name) or secrets.is_secret_folder(name)


def _list(path: str, inner: str, stamp: stamps.Stamp | None, skipped: Collection[str]) -> _Folder:
    folders, links, files = [], [], []
    is_cache = "/." in inner and any(name in f"{inner}/" for name in _CACHES)
    try:
        with os.scandir(path) as entries:
            for entry in entries:
                if entry.is_symlink():
                    if has_secret_name(entry.name):
                        links.append(entry.name)
                elif entry.is_dir():
                    if entry.name not in skipped:
                        folders.append(entry.name)
                elif not is_cache and secrets.is_secret(f"{inner}/{entry.name}"):
                    files.append(entry.name)
    except OSError:
        stamp = None
    settled = stamp if stamp and stamps.is_settled(stamp) else None
    return _Folder(settled, tuple(folders), tuple(links), tuple(files))
