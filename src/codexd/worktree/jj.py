"""A jj workspace that has no `.git`. Its commits are git's, so a git folder of ours stands in.

That folder is laid out as a linked worktree's is, and its HEAD is the working copy's parent.
"""

import os
import shutil
import subprocess
import threading
from collections.abc import Callable
from pathlib import Path

from codexd import paths
from codexd.offload import blocking
from codexd.worktree import source

_UNBORN = "ref: refs/codexd/unborn"
_LOG = "log --ignore-working-copy --no-pager --no-graph --color=never --quiet"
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


@blocking
def commits(top: Path, revisions: str) -> list[str]:
    """It changes nothing, since jj is told to leave the working copy alone."""
    usual = (str(Path.home() / folder) for folder in (".cargo/bin", ".local/bin"))
    if not (jj := shutil.which("jj", path=os.pathsep.join([*os.get_exec_path(), *usual]))):
        raise JjError("jj is not on the daemon's PATH. Add it, and run `codexd stop`")
    command = [jj, *_LOG.split(), f"--revisions={revisions}", '--template=commit_id ++ " "']
    try:
        done = subprocess.run(command, cwd=top, input=b"", capture_output=True, timeout=_DEADLINE)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise JjError(f"jj could not run: {error}") from None
    if done.returncode:
        raise JjError(f"jj failed: {done.stderr.decode(errors='replace').strip()}")
    return [id for id in done.stdout.decode().split() if id.strip("0")]


def follow(top: Path, store: Path, fill_index: Callable[[str], None]) -> None:
    """Bring the stand-in up to date. Only after an operation of jj's does that start a process."""
    folder, heads = stand_in(top), _repository(top) / "op_heads/heads"
    operations = " ".join(sorted(head.name for head in heads.glob("*"))).encode()
    with _lock:
        if source.read_bytes(folder / "followed") == operations:
            return
        if not (folder / "HEAD").exists():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (folder / "HEAD").write_text(f"{_UNBORN}\n")
        (folder / "commondir").write_bytes(bytes(store))
        parent = next(iter(commits(top, "parents(@)")), "")
        fill_index(parent)
        (folder / "HEAD.new").write_text(f"{parent or _UNBORN}\n")
        (folder / "HEAD.new").replace(folder / "HEAD")
        (folder / "followed").write_bytes(operations)


def _repository(top: Path) -> Path:
    """In all but the first workspace, this is a file that says where the folder is."""
    repository = top / ".jj/repo"
    is_link = os.path.isfile(repository)
    return top / ".jj" / os.fsdecode(repository.read_bytes()) if is_link else repository
