"""A copy of a project's present files, in a repository of its own.

It is no `git worktree`, which would write to the user's `.git` and run its hooks and filters.
"""

import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from codexd.jobs.work import inventory
from codexd.offload import blocking
from codexd.project import sandbox
from codexd.project.scope import Scope
from codexd.protocol.rpc import Code, CodexdError
from codexd.worktree import source
from codexd.worktree.git import Git, repository_of

_NO_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
_CONFIG = {
    "user.name": "codexd",
    "user.email": "codexd@localhost",
    "core.bigFileThreshold": "1",  # One pack is written far sooner than an object for each file.
    "core.compression": "1",
    "core.fsync": "none",
    "gc.auto": "0",
    "maintenance.auto": "false",
}
_AS_THEY_ARE = "* -filter -text -ident -working-tree-encoding\n"


@blocking
def make(
    copy: Path, git: Git, pruned: Collection[str], scope: Scope, hidden: Collection[str]
) -> None:
    """Copy the project, leaving out what is private, `hidden`, or ignored by git."""
    found = inventory.survey(git, pruned)
    allowed = inventory.not_private(scope, found.listed)
    # The copy tracks every file, so the sandbox could no longer tell which were untracked.
    left_out = {*hidden, *sandbox.local_secrets(scope, allowed)}
    paths = [path for path in allowed if path not in left_out]
    if sum(found.seen[path].size for path in paths) > inventory.MAX_COPIED_BYTES:
        limit = f"{inventory.MAX_COPIED_BYTES >> 30} GB"
        raise CodexdError(
            Code.LIMIT, f"{scope.root} has over {limit} to copy. Use a task without --worktree."
        )
    copy.mkdir()
    for path in paths:
        (copy / path).parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError, PermissionError):
            shutil.copy(scope.root / path, copy / path, follow_symlinks=False)
    own, origin = Git(copy, _NO_CONFIG, _CONFIG), repository_of(scope.root)
    own.run("init", "--template=", "--initial-branch=main")
    (info := copy / ".git/info").mkdir()
    (info / "attributes").write_text(_AS_THEY_ARE)
    (info / "exclude").write_bytes(
        (origin and source.read_bytes(origin.common / "info/exclude")) or b""
    )
    own.run("add", "--all", "--force")
    own.run("commit", "--quiet", "--allow-empty", "--message=The files at the start")


@blocking
def remove(folder: Path) -> None:
    """Remove the folder, though tools such as Go's leave folders that cannot be written."""
    for parent, names, _ in os.walk(folder):
        for inner in (Path(parent, name) for name in names):
            with suppress(OSError):
                if not inner.is_symlink():
                    inner.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)
