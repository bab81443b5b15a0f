"""Works out what a push sends, from inside its hook, and leaves the hook's input for others."""

import fcntl
import os
import re
import stat
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import click

from codexd.worktree.git import Git

_OWN_INPUT = "/proc/self/fd/0"
_GIT_PUSH = re.compile(r"(?:.*/)?git(?: .*?)? push(?: (.*))?")
_IN_BULK = {"--all": "heads", "--branches": "heads", "--tags": "tags", "--mirror": ""}


class Pushed(NamedTuple):
    """One ref of a push. `replaces` is what the remote has there, or None if no push is running."""

    commit: str
    ref: str
    replaces: str | None


def _parse(data: bytes) -> list[Pushed]:
    """Read the lines that git gives a pre-push hook. A commit that does not exist is all zeros."""
    # The first column is as it was typed, and so may have spaces.
    text = data.decode("utf-8-sig", errors="replace")
    rows = [line.rstrip().rsplit(" ", 3) for line in text.split("\n") if line.strip()]
    if any(len(row) != 4 for row in rows):
        raise click.UsageError("The input is not what git gives a pre-push hook.")
    return [Pushed(*row[1:]) for row in rows]


def find(*, own_input: bool) -> list[Pushed]:
    """Find what is pushed from the hook's input or, if something kept that, from the command."""
    if found := _parse(sys.stdin.buffer.read() if own_input else _borrow_input()):
        return found
    words = _push_command()
    git = Git.of_user(Path.cwd(), os.environ)
    # pre-commit passes on the first ref alone, in variables.
    ref = os.environ.get("PRE_COMMIT_REMOTE_BRANCH", "")
    if source := os.environ.get("PRE_COMMIT_TO_REF") or os.environ.get("PRE_COMMIT_LOCAL_BRANCH"):
        over = os.environ.get("PRE_COMMIT_FROM_REF", "0")
        found = [Pushed(git.commit_of(source) or source, ref or source, over)]
    if words is None:
        return found or [
            Pushed(git.commit_of("HEAD") or "HEAD", git.symbolic("HEAD") or "HEAD", None)
        ]
    return found + [p for p in _named_in(git, words) if p.commit not in (f.commit for f in found)]


def _borrow_input() -> bytes:
    """Read standard input and put it back, since a later line of the hook may be Git LFS."""
    if not sys.stdin or sys.stdin.isatty():
        return b""
    mode = os.fstat(0).st_mode
    if stat.S_ISREG(mode):
        return os.pread(0, os.fstat(0).st_size, os.lseek(0, 0, os.SEEK_CUR))
    if not stat.S_ISFIFO(mode):
        return sys.stdin.buffer.read()
    # Only Linux can open the other end of a pipe. Elsewhere a push's input is left unread.
    if sys.platform != "linux":
        return sys.stdin.buffer.read() if _push_command() is None else b""
    if not (data := sys.stdin.buffer.read()):
        return data
    try:
        with open(_OWN_INPUT, "wb") as pipe:
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, len(data))
            pipe.write(data)
    except OSError as error:
        message = f"The hook's input could not be put back ({error.strerror}). Push fewer refs."
        raise click.UsageError(message) from None
    return data


def _push_command() -> list[str] | None:
    """Find the arguments of the `git push` that this process runs under, if there is one."""
    rows: dict[str, tuple[str, str]] = {}
    with suppress(OSError):
        command = "ps", "-Aww", "-opid=", "-oppid=", "-oargs="
        listing = subprocess.run(command, capture_output=True, text=True, errors="replace").stdout
        rows = {pid: (up, args) for pid, up, args in re.findall(r"(\d+) +(\d+) +(.*)", listing)}
    pid = str(os.getppid())
    while pid in rows:
        pid, args = rows.pop(pid)
        if found := _GIT_PUSH.fullmatch(args.rstrip()):
            return (found[1] or "").split()
    return None


def _named_in(git: Git, words: list[str]) -> list[Pushed]:
    """Find the refs that these arguments of `git push` send. With none named, it is the branch."""
    if {"-d", "--delete"} & {*words}:
        return []
    remotes = git.text("remote").split()
    remote = next((word for word in words if word in remotes), "origin")
    specs = [w.lstrip("+").partition(":") for w in words if w != remote and w[0] != "-"]
    named = {target or source: source for source, _, target in specs if git.commit_of(source)}
    patterns = [f"refs/{_IN_BULK[word]}" for word in words if word in _IN_BULK]
    if patterns := patterns + [source for source, _, _ in specs if "*" in source]:
        named |= {r: r for r in git.text("for-each-ref", "--format=%(refname)", *patterns).split()}
    elif not named and all(source for source, _, _ in specs):
        named = {"HEAD": "HEAD"}
    found = []
    for target, source in named.items():
        name = (git.symbolic("HEAD") if target == "HEAD" else target) or target
        theirs = f"refs/remotes/{remote}/{name.removeprefix('refs/heads/')}"
        found.append(Pushed(git.commit_of(source) or "0", name, git.commit_of(theirs) or "0"))
    return [pushed for pushed in found if pushed.commit != pushed.replaces]
