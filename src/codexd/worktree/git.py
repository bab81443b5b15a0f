"""Git, run so that it writes nothing and a repository's own configuration executes nothing."""

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from codexd.protocol.rpc import Code, CodexdError

_INERT = {
    "core.fsmonitor": "false",
    "core.hooksPath": os.devnull,
    "log.showSignature": "false",
    # A partial clone would otherwise fetch missing objects, through the repository's ssh command.
    "protocol.allow": "never",
}
_ENV = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "",
    "LC_ALL": "C",
}
_DEADLINE = 60


class GitError(CodexdError):
    def __init__(self, message: str) -> None:
        super().__init__(Code.UNAVAILABLE, message)


class Repository(NamedTuple):
    top: Path
    folder: Path
    """This work tree's git folder."""
    common: Path
    """The git folder that all of its work trees share."""

    @property
    def main_checkout(self) -> Path | None:
        """Set for a linked worktree only."""
        linked = self.folder != self.common and self.common.name == ".git"
        return self.common.parent if linked else None


def repository_at(top: Path) -> Repository | None:
    dot_git = top / ".git"
    if os.path.isdir(dot_git):
        return Repository(top, dot_git, dot_git)
    if not os.path.isfile(dot_git):
        return None
    folder = (top / os.fsdecode(dot_git.read_bytes()).removeprefix("gitdir:").strip()).resolve()
    link = folder / "commondir"
    common = (folder / os.fsdecode(link.read_bytes()).strip()) if link.is_file() else folder
    return Repository(top, folder, common.resolve())


def repository_of(folder: Path) -> Repository | None:
    return next(filter(None, map(repository_at, (folder, *folder.parents))), None)


def run(folder: Path, *args: str, stdin: bytes = b"", ok: tuple[int, ...] = (0,)) -> bytes:
    """Git's output. Blocks, so the daemon calls it from a thread when it may be slow."""
    config = dict(_INERT)
    if args[0] == "status":  # the one command we use that would run a clean filter
        for key in names(folder, "config", "-z", "--name-only", "--list"):
            if key.startswith("filter."):
                config[key] = "false" if key.endswith(".required") else ""
    env = {key: value for key, value in os.environ.items() if not key.startswith("GIT_")} | _ENV
    for index, (key, value) in enumerate(config.items()):
        env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    env["GIT_CONFIG_COUNT"] = str(len(config))
    try:
        done = subprocess.run(
            ["git", "-C", folder, *args],
            input=stdin,
            capture_output=True,
            env=env,
            timeout=_DEADLINE,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise GitError(f"git could not run: {error}") from None
    if done.returncode not in ok:
        raise GitError(f"git {args[0]} failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def names(folder: Path, *args: str, stdin: bytes = b"", ok: tuple[int, ...] = (0,)) -> list[str]:
    """The fields of a command that was given -z."""
    return run(folder, *args, stdin=stdin, ok=ok).decode(errors="replace").split("\0")[:-1]


def commit_of(folder: Path, revision: str) -> str | None:
    if ".." in revision:  # a range, of which rev-parse would print both ends
        return None
    args = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    return run(folder, *args, ok=(0, 1)).decode().strip() or None


def changed(folder: Path, old: str | None, new: str) -> list[str]:
    """The files under `folder`, relative to it, that differ between two commits."""
    if not old:
        return names(folder, "ls-tree", "-rz", "--name-only", new)
    return names(folder, *"diff-tree -r -z --name-only --no-renames --relative".split(), old, new)


def dirty(folder: Path, repository: Repository) -> list[str]:
    """Uncommitted and untracked files. A repository within this one ends in a slash."""
    options = "--porcelain -z --untracked-files=all --no-renames --ignore-submodules=all"
    prefix = "" if folder == repository.top else f"{folder.relative_to(repository.top)}/"
    entries = names(folder, "status", *options.split(), "--", ".", ":(exclude).codex-pair")
    return [entry[3:].removeprefix(prefix) for entry in entries]


def blobs(
    folder: Path, wanted: Iterable[tuple[str, str]], max_bytes: int
) -> dict[tuple[str, str], bytes | None]:
    """File contents by (revision, path from `folder`): None if too large, left out if absent."""
    keys = [key for key in wanted if "\n" not in key[1]]
    if not keys:
        return {}
    specs = "".join(f"{revision}:./{path}\n" for revision, path in keys).encode()
    headers = run(folder, "cat-file", "--batch-check", stdin=specs).split(b"\n")
    found: dict[tuple[str, str], bytes | None] = {}
    small = []
    for key, header in zip(keys, headers, strict=False):
        match header.split():
            case [oid, b"blob", size] if size.isdigit():
                found[key] = None
                if int(size) <= max_bytes:
                    small.append((key, oid, int(size)))
    output = run(folder, "cat-file", "--batch", stdin=b"".join(oid + b"\n" for _, oid, _ in small))
    offset = 0
    for key, _, length in small:
        offset = output.index(b"\n", offset) + 1
        found[key] = output[offset : offset + length]
        offset += length + 1
    return found


def ignored(root: Path, paths: Iterable[str]) -> dict[str, str]:
    """Those that git ignores, or may, with the reason. Each is put to its nearest repository."""
    groups: dict[Path, dict[str, str]] = {}
    for path in paths:
        if repository := repository_of((root / path).parent):
            inside = f"./{(root / path).relative_to(repository.top)}"
            groups.setdefault(repository.top, {})[inside] = path
    reasons: dict[str, str] = {}
    for top, group in groups.items():
        try:
            found = names(
                top, "check-ignore", "-z", "--stdin", stdin="\0".join(group).encode(), ok=(0, 1)
            )
            reasons |= {group[name]: "ignored by git" for name in found}
        except GitError as error:
            reasons |= dict.fromkeys(group.values(), f"git may ignore it, but {error}")
    return reasons
