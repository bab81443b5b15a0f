"""Files that git stores through a filter, such as git-crypt or LFS. No filter is ever run."""

import hashlib
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from codexd.worktree import diff, source
from codexd.worktree.git import Git, GitError

IN_LFS = "kept in Git LFS"
_ENCRYPTS = re.compile(r"crypt|secret|sops|vault|strongbox|gpg|cipher|\b(age|enc)\b", re.I)
_ONLY_TIDIES = re.compile(r"nbstrip|nbdev|nb-?clean|strip.?(notebook|output)|jupyter", re.I)
_NO_FILTER = ("unspecified", "unset", "set")


def withheld(git: Git, paths: Iterable[str]) -> dict[str, str]:
    """Those whose text git does not store as it stands, each with the reason.

    A filter of unknown purpose counts as encryption, unless what it stored resembles the file.
    """
    reasons: dict[str, str] = {}
    for inner, group in git.by_repository(paths):
        try:
            reasons |= {group[name]: why for name, why in _in_repository(inner, group).items()}
        except GitError as error:
            reasons |= dict.fromkeys(group.values(), f"git may encrypt it, but {error}")
    return reasons


def _in_repository(git: Git, names: Iterable[str]) -> dict[str, str]:
    rows = git.fields("check-attr", "-z", "--stdin", "filter", stdin="\0".join(names).encode())
    reasons, unknown = {}, {}
    for name, driver in zip(rows[::3], rows[2::3], strict=True):
        if driver == "lfs":
            reasons[name] = IN_LFS
        elif _ENCRYPTS.search(driver):
            reasons[name] = f"encrypted by git's filter {driver}"
        elif driver not in _NO_FILTER and not _ONLY_TIDIES.search(driver):
            unknown[name] = driver
    stored = _stored(git, unknown)
    for name, driver in unknown.items():
        if not _resembles(git.folder, name, stored.get(name)):
            reasons[name] = f"stored through git's filter {driver}, which may encrypt it"
    return reasons


def _stored(git: Git, names: Iterable[str]) -> dict[str, bytes]:
    found = git.objects(f":{name}" for name in names)
    small = {name[1:]: id for name, (id, _, size) in found.items() if size <= source.MAX_FILE_BYTES}
    contents = dict(git.contents(small.values()))
    return {name: contents[id] for name, id in small.items() if id in contents}


def _resembles(top: Path, name: str, stored: bytes | None) -> bool:
    with suppress(source.NotText):
        if stored is not None and (text := source.read(top, name)) is not None:
            return diff.likeness(source.decode(name, stored), text) >= 0.5
    return False


def unchanged_in_lfs(git: Git, paths: Iterable[str]) -> set[str]:
    """Those that were only touched: each still has the hash that its committed pointer names."""
    pointers = {
        n: id
        for n, (id, _, size) in git.objects(f"HEAD:./{p}" for p in paths).items()
        if size < 1024
    }
    contents, same = dict(git.contents(pointers.values())), set()
    for name, id in pointers.items():
        path = name.removeprefix("HEAD:./")
        with suppress(OSError), (git.folder / path).open("rb") as file:
            sized = b"\nsize %d\n" % (git.folder / path).stat().st_size in contents[id]
            if sized and hashlib.file_digest(file, "sha256").hexdigest().encode() in contents[id]:
                same.add(path)
    return same
