"""What git cannot tell of a jj workspace.

Its commits are git's, so where it has no `.git`, a git folder of ours stands in.
That folder is laid out as a linked worktree's is, and its HEAD is the working copy's parent.
"""

import os
import shutil
import subprocess
import threading
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from codexd import paths
from codexd.offload import blocking
from codexd.worktree import source, stamps

_UNBORN = "ref: refs/codexd/unborn"
_INERT = "--ignore-working-copy --no-pager --color=never --quiet"
_DEADLINE = 60

_lock = threading.Lock()


class JjError(Exception):
    pass


def store_of(top: Path) -> Path | None:
    """The git folder that holds the commits of the workspace at `top`, if there is one."""
    try:
        store = _repository(top) / "store"
        return (store / os.fsdecode((store / "git_target").read_bytes())).resolve()
    except (OSError, ValueError):
        return None


def stand_in(top: Path) -> Path:
    return paths.snapshots() / f"jj-{source.digest(str(top))}"


def is_workspace(top: Path) -> bool:
    return os.path.isdir(top / ".jj/working_copy")


def commits(top: Path, revisions: str) -> list[str]:
    ids = _run(top, "log", "--no-graph", f"--revisions={revisions}", '-Tcommit_id ++ " "').split()
    return [id for id in ids if id.strip("0")]


def checked_out(top: Path, paths: list[str]) -> list[str]:
    """Pick the paths that belong on disk. To git, the rest of a sparse workspace is deleted."""
    folders = _sparse_folders(top, stamps.of(top / ".jj/working_copy/tree_state"))
    return paths if "./" in folders else [p for p in paths if f"{p}/".startswith(folders)]


@lru_cache(maxsize=16)
def _sparse_folders(top: Path, as_of: stamps.Stamp | None) -> tuple[str, ...]:
    return tuple(f"{line}/" for line in source.lines(_run(top, "sparse", "list")))


@blocking
def _run(top: Path, *args: str) -> str:
    """Run jj, telling it to leave the working copy alone."""
    usual = (str(Path.home() / folder) for folder in (".cargo/bin", ".local/bin"))
    if not (jj := shutil.which("jj", path=os.pathsep.join([*os.get_exec_path(), *usual]))):
        raise JjError("jj is not on the daemon's PATH. Add it, and run `codexd stop`")
    command = [jj, *_INERT.split(), *args]
    try:
        done = subprocess.run(command, cwd=top, input=b"", capture_output=True, timeout=_DEADLINE)
    except subprocess.TimeoutExpired:
        raise JjError(f"jj {args[0]} did not finish in {_DEADLINE} s") from None
    except OSError as error:
        raise JjError(f"jj could not run: {error}") from None
    if done.returncode:
        raise JjError(f"jj failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout.decode(errors="replace")


def follow(top: Path, store: Path, fill_index: Callable[[str], None]) -> None:
    """Bring the stand-in up to date. Only after an operation of jj's does that start a process."""
    folder, heads = stand_in(top), _repository(top) / "op_heads/heads"
    operations = " ".join(sorted(head.name for head in heads.glob("*"))).encode()
    with _lock:
        if source.read_bytes(folder / "followed") == operations:
            return
        if not (folder / "HEAD").exists():
            paths.write_private(folder / "HEAD", f"{_UNBORN}\n".encode())
        (folder / "commondir").write_bytes(bytes(store))
        parent = next(iter(commits(top, "parents(@)")), "")
        fill_index(parent)
        paths.write(folder / "HEAD", f"{parent or _UNBORN}\n".encode())
        (folder / "followed").write_bytes(operations)


def _repository(top: Path) -> Path:
    """Find jj's repository folder. In all but the first workspace, a file says where it is."""
    repository = top / ".jj/repo"
    is_link = os.path.isfile(repository)
    return top / ".jj" / os.fsdecode(repository.read_bytes()) if is_link else repository
