"""Files that git stores through a filter, such as git-crypt or LFS. No filter is ever run."""

import hashlib
import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from codexd.worktree import diff, source, stamps
from codexd.worktree.git import Git, GitError
from codexd.worktree.reasons import Reason, unreadable
from codexd.worktree.status import Uncommitted

_ATTRIBUTES = ".gitattributes"
IN_LFS = Reason("kept in Git LFS", rule_file=_ATTRIBUTES)
_ENCRYPTS = re.compile(r"crypt|secret|sops|vault|strongbox|gpg|cipher|\b(age|enc)\b", re.I)
_ONLY_TIDIES = re.compile(r"nbstrip|nbdev|nb-?clean|strip.?(notebook|output)|jupyter", re.I)
_STAGED_SIZE = re.compile(r"([^\0]*)\0[^\0]*?  size: (\d+)\t.*\n")
_COMMITTED, _POINTER_BYTES = "HEAD:./", 1023
_NO_FILTER = ("unspecified", "unset", "set")


def withheld(git: Git, paths: Iterable[str]) -> dict[str, Reason]:
    """Find the files whose text git does not store as it stands, each with the reason.

    A filter of unknown purpose counts as encryption, unless it stored the file as it stood:
    one that only takes out a password leaves the rest alike.
    """
    reasons: dict[str, Reason] = {}
    for inner, group in git.by_repository(paths):
        try:
            reasons |= {group[name]: why for name, why in _in_repository(inner, group).items()}
        except GitError as error:
            reasons |= dict.fromkeys(group.values(), unreadable(f"git may encrypt it, but {error}"))
    return reasons


def _in_repository(git: Git, names: Iterable[str]) -> dict[str, Reason]:
    rows = git.fields("check-attr", "-z", "--stdin", "filter", stdin="\0".join(names).encode())
    reasons, unknown = {}, {}
    for name, driver in zip(rows[::3], rows[2::3], strict=True):
        if driver == "lfs":
            reasons[name] = IN_LFS
        elif _ENCRYPTS.search(driver):
            reasons[name] = Reason(f"encrypted by git's filter {driver}", rule_file=_ATTRIBUTES)
        elif driver not in _NO_FILTER and not _ONLY_TIDIES.search(driver):
            unknown[name] = driver
    stored = _contents(git, ":", unknown, source.MAX_FILE_BYTES)
    sizes = _staged_sizes(git) if unknown else {}
    for name, driver in unknown.items():
        is_as_it_stood = name in stored and len(stored[name]) == sizes.get(name[2:])
        if not (is_as_it_stood and _resembles(git.folder, name, stored[name])):
            text = f"stored through git's filter {driver}, which may encrypt it"
            reasons[name] = Reason(text, rule_file=_ATTRIBUTES)
    return reasons


def _blobs(git: Git, place: str, paths: Iterable[str], most: float = math.inf) -> dict[str, str]:
    """Find the ids of the files of at most a size, in a place such as `HEAD:./`, by path."""
    found = git.objects(place + path for path in paths).items()
    return {name.removeprefix(place): id for name, (id, _, size) in found if size <= most}


def _contents(git: Git, place: str, paths: Iterable[str], most: int) -> dict[str, bytes]:
    ids = _blobs(git, place, paths, most)
    contents = dict(git.contents(ids.values()))
    return {path: contents[id] for path, id in ids.items() if id in contents}


def _staged_sizes(git: Git) -> dict[str, int]:
    """How large each file was on disk when git last saw it match the index."""
    listing = git.run("ls-files", "-z", "--debug").decode(errors="replace")
    return {name: int(size) for name, size in _STAGED_SIZE.findall(listing)}


def _resembles(top: Path, name: str, stored: bytes) -> bool:
    with suppress(source.NotText):
        if (text := source.read(top, name)) is not None:
            return diff.likeness(source.decode(name, stored), text) >= 0.5
    return False


def _points_to(pointer: bytes, file: Path) -> bool:
    """Whether a file has the size and the hash that a pointer of LFS names."""
    with suppress(OSError):
        if (stamp := stamps.of(file)) and stamp.size and b"\nsize %d\n" % stamp.size in pointer:
            digest = _sha256 if stamps.is_settled(stamp) else _sha256.__wrapped__
            return digest(file, stamp) in pointer
    return False


def only_touched(
    git: Git, found: Uncommitted, reasons: Mapping[str, Reason], now: float
) -> set[str]:
    """Pick the filtered files that look changed, but hold what is committed.

    A pointer of LFS has a hash to go by. For other filters, it notes a hash of each file that git
    calls unchanged `now`, for the next time.
    """
    in_lfs = (path for path, reason in reasons.items() if reason == IN_LFS)
    pointers = _contents(git, _COMMITTED, in_lfs, _POINTER_BYTES).items()
    touched = {path for path, pointer in pointers if _points_to(pointer, git.folder / path)}
    if not found.filters:
        return touched
    changed = set(found.present)
    wanted = [f":(attr:filter={name})" for name in found.filters if not _ONLY_TIDIES.search(name)]
    with suppress(GitError):
        for row in git.fields("ls-files", "-z", "--stage", "--", *wanted) if wanted else ():
            about, _, path = row.partition("\t")
            known = _plain_hashes(about.split()[1])
            if not known and path not in changed and (plain := _plain_hash(git.folder, path)):
                stamp = stamps.of(git.folder / path)
                if stamp and stamps.latest_time(stamp.ctime) < now:
                    known.add(plain)
    for path, blob in _blobs(git, _COMMITTED, changed).items():
        if (known := _plain_hashes(blob)) and _plain_hash(git.folder, path) in known:
            touched.add(path)
    return touched


@lru_cache(maxsize=4096)
def _plain_hashes(blob: str) -> set[bytes]:
    """Keep, in memory only, the hashes of the plain texts that a filtered blob has stood for."""
    return set()


def _plain_hash(root: Path, path: str) -> bytes | None:
    with suppress(source.NotText):
        if (data := source.read_unlinked(root, path)) is not None:
            return hashlib.sha256(data).digest()
    return None


@lru_cache(maxsize=4096)
def _sha256(path: Path, as_of: stamps.Stamp) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().encode()
