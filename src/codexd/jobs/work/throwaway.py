"""A copy of a project's present files, and the repository that stands in for its history.

The copy is no `git worktree`, which would write to the user's `.git` and run its hooks and filters.
"""

import os
import re
import shlex
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from codexd.jobs.work import inventory
from codexd.jobs.work.blobs import Blobs, Entry
from codexd.jobs.work.inventory import Step
from codexd.masking.secrets import MASK
from codexd.offload import blocking
from codexd.project import marker
from codexd.protocol.rpc import Code, CodexdError
from codexd.scope import sandbox
from codexd.scope.files import mask
from codexd.scope.sandbox import Survey
from codexd.scope.scope import Scope
from codexd.worktree import diff, source, stamps
from codexd.worktree.git import Git, repository_of

_NO_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
_CONFIG = {
    "user.name": "codexd",
    "user.email": "codexd@localhost",
    "core.bigFileThreshold": "1",  # One pack is written far sooner than an object for each file.
    "core.compression": "0",
    "core.fsync": "none",
    "gc.auto": "0",
    "maintenance.auto": "false",
}
_AS_THEY_ARE = "* -filter -text -ident -working-tree-encoding\n"
# GIT_DIR itself would also reach the repositories that a project's tests make.
_GIT = """#!/bin/sh
while [ "$1" = -C ]; do cd "$2" || exit 128; shift 2; done
case $1:$GIT_DIR:$(pwd -P)/ in init:* | clone:*) ;; *::{root}/*)
    {git} rev-parse --git-dir >/dev/null 2>&1 || export GIT_DIR={folder} GIT_WORK_TREE={root}
esac
exec {git} "$@"
"""
_CACHES = {".cache", ".vite", ".vite-temp", ".tmp", ".lock", ".gitignore"}


@blocking
def make(copy: Path, scope: Scope, found: Survey, blobs: Blobs) -> dict[str, str]:
    """Copy what a shell may read, and link to the dependencies.

    Tokens are masked in the copy. Returns the blob of the real text for each file that had one.
    """
    # A build starts afresh there, but a lock file or a compiled extension cannot always be remade.
    loose = [p for p in found.built if f"{os.path.dirname(p)}/" not in found.build_folders]
    stamped = {p: s for p in (*found.sources, *loose) if (s := stamps.of(f"{scope.root}/{p}"))}
    if sum(stamp.size for stamp in stamped.values()) > inventory.MAX_COPIED_BYTES:
        limit = f"{inventory.MAX_COPIED_BYTES >> 30} GB"
        raise CodexdError(
            Code.LIMIT, f"{scope.root} has over {limit} to copy. Use a task without --worktree."
        )
    copy.mkdir()
    for path in stamped:
        (copy / path).parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError, PermissionError):
            shutil.copy2(scope.root / path, copy / path, follow_symlinks=False)
    # Most originals are known to be clean, but one that has changed says nothing of its copy.
    suspects = set(sandbox.with_tokens(scope, replace(found, built=loose)))
    suspects.update(p for p, stamp in stamped.items() if stamps.of(f"{scope.root}/{p}") != stamp)
    masked = {p: blobs.add_file(copy / p) for p in suspects if sandbox.has_token(copy / p)}
    for path in masked:
        _mask_or_remove(copy / path)
    _commit(copy / ".git", copy, scope, found.sources, [marker.FOLDER, *found.dependencies])
    for folder in found.dependencies:
        _link_entries(scope.root / folder, copy / folder)
    return masked


def _mask_or_remove(file: Path) -> None:
    with suppress(source.NotText, OSError):
        text = (source.read_bytes(file) or b"").decode(errors="surrogateescape")
        file.write_bytes(mask(text).encode(errors="surrogateescape"))
    if sandbox.has_token(file):
        file.unlink()


@blocking
def unmasked(steps: list[Step], masked: Mapping[str, str], blobs: Blobs) -> list[Step]:
    """Restate the edits of masked files as edits of the real ones.

    If that would put a mask where a token should be, the steps stay as they are, and so clash.
    """
    restated = []
    for step in steps:
        old, new, real = step.old, step.new, masked.get(step.path)
        if real and old and new and new.is_file:
            lines, before, after = (blobs.text(id).split("\n") for id in (real, old.id, new.id))
            for hunk in reversed(diff.hunks(before, after)):
                lines[hunk.old_start : hunk.old_end] = after[hunk.new_start : hunk.new_end]
            edited = blobs.add_text("\n".join(lines))
            step = step._replace(old=old._replace(id=real), new=new._replace(id=edited))
        restated.append(step)

    def masks(entry: Entry | None) -> int:
        return blobs.text(entry.id).count(MASK) if entry and entry.id else 0

    spoilt = restated != steps and any(masks(s.new) > masks(s.old) for s in restated)
    return steps if spoilt else restated


def _link_entries(installed: Path, copy: Path) -> None:
    """Link to installed packages. A workspace's own are relative links, and lead into the copy."""
    copy.mkdir(parents=True, exist_ok=True)
    for entry in installed.iterdir():
        if entry.name in _CACHES or os.path.lexists(link := copy / entry.name):
            continue
        if entry.is_symlink():
            link.symlink_to(entry.readlink())
        elif entry.is_dir() and entry.name.startswith(("@", ".bin")):
            _link_entries(entry, link)
        else:
            link.symlink_to(entry)


@blocking
def stand_in(tools: Path, scope: Scope, found: Survey, tokens: Collection[str]) -> None:
    """Put a `git` in `tools` that knows only the project's readable files, as they are now."""
    readable = set(found.sources).difference(tokens)
    _commit(tools / "history", scope.root, scope, readable, [*found.hidden, *tokens])
    words = {"git": shutil.which("git"), "folder": tools / "history", "root": scope.root}
    (tools / "git").write_text(_GIT.format(**{k: shlex.quote(str(v)) for k, v in words.items()}))
    (tools / "git").chmod(0o700)


def _commit(
    folder: Path, top: Path, scope: Scope, paths: Collection[str], unlisted: Collection[str]
) -> None:
    """Make a repository in `folder`, whose one commit has these paths of `top`."""
    own = Git(top, _NO_CONFIG | {"GIT_DIR": str(folder), "GIT_WORK_TREE": str(top)}, _CONFIG)
    own.run("init", "--template=", "--initial-branch=main")
    (info := folder / "info").mkdir(exist_ok=True)
    (info / "attributes").write_text(_AS_THEY_ARE)
    origin = repository_of(scope.root)
    rules = "".join("\n/" + re.sub(r"[][*?\\ ]", r"\\\g<0>", path) for path in unlisted)
    users = (origin and source.read_bytes(origin.common / "info/exclude")) or b""
    (info / "exclude").write_bytes(users + os.fsencode(rules))
    readable = (path for path in paths if os.access(top / path, os.R_OK, follow_symlinks=False))
    listing = os.fsencode("".join(f"{path}\0" for path in readable))
    own.run("update-index", "--add", "--remove", "-z", "--stdin", stdin=listing)
    own.run("commit", "--quiet", "--allow-empty", "--message=The files at the start")


@blocking
def variables_for_copy(
    tools: Path, origin: Path, copy: Path, env: Mapping[str, str]
) -> dict[str, str]:
    """Choose the variables that lead a command to the copy's files instead of the project's."""
    shutil.copy(Path(__file__).with_name("sitecustomize.py"), tools)
    original = re.compile(rf"(?<![^:]){re.escape(str(origin))}(?![^:/])")
    paths = {name: env[name] for name in env if re.fullmatch(".+PATH|VIRTUAL_ENV", name)}
    moved = {name: original.sub(lambda _: str(copy), value) for name, value in paths.items()}
    return {name: value for name, value in moved.items() if value != env[name]} | {
        "PYTHONPATH": os.pathsep.join(filter(None, (str(tools), moved.get("PYTHONPATH")))),
        "CODEXD_ORIGINAL": str(origin),
        "CODEXD_COPY": str(copy),
        "UV_NO_SYNC": "1",  # `uv run` would install the copy into packages that are read-only.
    }


@blocking
def remove(folder: Path) -> None:
    """Remove the folder, though tools such as Go's leave folders that cannot be written."""
    for parent, names, _ in os.walk(folder):
        for inner in (Path(parent, name) for name in names):
            with suppress(OSError):
                if not inner.is_symlink():
                    inner.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)
