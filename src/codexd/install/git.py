"""Git's pre-push hook, for the repository that the current folder is in."""

import os
import re
import shlex
import shutil
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from codexd.install import files
from codexd.project import kept_lists, marker
from codexd.protocol.rpc import Code, CodexdError
from codexd.worktree.git import GitError, repository_of
from codexd.worktree.push_hook import BEGIN, LINE, SWITCH, PushHook, text_of

_KEPT, _MIRROR = "pre-push.before-codexd", "before-codexd"
_USES_ITS_NAME = re.compile(rb"basename|\$\{0##|\$\{?0\}?\.d|argv\[0\]|PROGRAM_NAME")
_END = "# End codexd.\n"
_OURS = re.compile(f"{re.escape(BEGIN)}.*?{re.escape(_END)}".encode(), re.DOTALL)
_SHELL = re.compile(rb"#![ \t]*(\S*/env[ \t]+(-S[ \t]+)?|\S*/)(ba|da|k|z)?sh([ \t][^\n]*)?\n")
_ALONE = b"#!/bin/sh\n"
_CHAINING = (
    _ALONE
    + f"""\
kept=${{0%/*}}/{_MIRROR}/pre-push
[ -e "$kept" ] || kept=${{0%/*}}/{_KEPT}
[ -x "$kept" ] || exit 0
exec "$kept" "$@"
""".encode()
)
# Python also exits 1 if codexd has been removed, which must not stop a push.
_PART = """\
codexd_refs=$(cat) codexd_status=0 codexd_git=$(git rev-parse --git-common-dir)
if [ -f "$codexd_git/{switch}" ]; then
  printf '%s\\n' "$codexd_refs" | {python} -I -m codexd pre-push --stdin || codexd_status=$?
  if [ "$codexd_status" = 1 ] && {python} -I -c 'import codexd.cli' 2>/dev/null; then
    exit 1
  elif [ "$codexd_status" != 0 ]; then
    echo "codexd could not run, so this push is not checked. If you removed it, delete" \\
      "$codexd_git/{switch}." >&2
  fi
fi
{lfs}# The rest of the hook reads the same input.
[ -z "$codexd_refs" ] || exec <<CODEXD_REFS
$codexd_refs
CODEXD_REFS
"""
_LFS = """\
# Git LFS adds its own hook only where there is none, so this one uploads in its place.
# If `git lfs install` says that a hook exists, there is nothing to merge.
if [ -d "$codexd_git/lfs/objects" ] || git config lfs.storage >/dev/null; then
  if git config --get-regexp '^filter[.]lfs[.]' >/dev/null; then
    printf '%s\\n' "$codexd_refs" | git lfs pre-push "$@" || exit
  fi
fi
"""


def _hook() -> PushHook:
    if not (repository := repository_of(Path.cwd().resolve())):
        message = "This folder is not in a git repository. Run it in the one that you push from."
        raise CodexdError(Code.INVALID_PARAMS, message)
    return PushHook.of(repository, os.environ)


def _is_shared(hook: PushHook) -> bool:
    return not any(map(hook.path.is_relative_to, (hook.repository.top, hook.repository.common)))


def _is_tracked(hook: PushHook) -> bool:
    """Whether git tracks the hook, here or in another repository such as one of dotfiles."""
    if not (hook.path.parent.is_dir() and (owner := repository_of(hook.path.parent))):
        return False
    name = f":(literal){hook.path.relative_to(owner.top)}"
    return bool(hook.git.at(owner.top).text("ls-files", "--", name))


def _exclude(hook: PushHook, *, wanted: bool) -> None:
    """Keep a hook in the work tree out of commits, since it has this machine's paths."""
    top, common = hook.repository.top, hook.repository.common
    if _is_shared(hook) or hook.path.is_relative_to(common):
        return
    names = (
        re.sub(r"[][*?\\]", r"\\\g<0>", str(hook.path.with_name(name).relative_to(top)))
        for name in (hook.path.name, _KEPT, _MIRROR)
    )
    part = os.fsencode(BEGIN + "".join(f"/{name}\n" for name in names) + _END)
    file = common / "info/exclude"
    files.write(file, part * wanted + _OURS.sub(b"", text_of(file)))


def _move_aside(path: Path) -> None:
    """Rename a hook. One that goes by its own name is run under it, among the same neighbours."""
    kept, mirror = path.with_name(_KEPT), path.with_name(_MIRROR)
    for taken in filter(os.path.lexists, (kept, mirror)):
        raise CodexdError(Code.CONFLICT, f"{taken} is in the way. Move or delete it.")
    path.rename(kept)
    if _USES_ITS_NAME.search(text_of(kept)):
        names = os.listdir(path.parent)
        mirror.mkdir()
        for name in names:
            (mirror / (path.name if name == _KEPT else name)).symlink_to(f"../{name}")


def _add_part(path: Path, script: bytes) -> None:
    """Write `script` with codexd's part at its top."""
    in_place_of_lfs = script == _ALONE or _LFS.encode() in text_of(path)
    python = shlex.quote(sys.executable)
    part = _PART.format(switch=SWITCH, python=python, lfs=_LFS * in_place_of_lfs)
    first, _, rest = script.partition(b"\n")
    files.write(path, first + b"\n" + os.fsencode(BEGIN + part + _END) + rest)
    path.chmod(path.stat().st_mode | 0o111)


def update() -> bool:
    """Rewrite a hook from version 0.2. Returns whether it has kept Git LFS from uploading."""
    if not (repository := repository_of(Path.cwd().resolve())):
        return False
    hook = PushHook.of(repository, os.environ)
    if not (path := hook.ours) or b"pre-push --stdin" in text_of(path) or _is_tracked(hook):
        return False
    _add_part(path, script := _OURS.sub(b"", text_of(path)))
    return script == _ALONE and (repository.common / "lfs/objects").is_dir()


def is_installed() -> bool:
    return _hook().switch.exists()


def install() -> list[str]:
    hook = _hook()
    # The hook outlives a `git clean`, and so must the list.
    for folder in (Path.cwd(), *Path.cwd().parents):
        kept_lists.update(folder / marker.FOLDER)
    path = hook.ours or hook.path
    lines = [f"Each push from this repository is now checked first, by {path}."]
    if path.parent.exists() and not path.parent.is_dir():
        raise CodexdError(Code.CONFLICT, f"core.hooksPath is {path.parent}, so hooks are off here.")
    if hook.is_added_by_hand and hook.runs_codexd and not hook.ours:
        hook.switch.touch()
        return [f"{path} already runs codexd, so nothing is added."]
    if _is_tracked(hook):
        message = f"{path} is tracked, so codexd leaves it alone. Add this line to it yourself:"
        raise CodexdError(Code.CONFLICT, f"{message} {LINE}")
    script = _OURS.sub(b"", text_of(path))
    # A shell script keeps its name and its folder, since hook managers go by both.
    if not (_SHELL.match(script) and os.access(path, os.X_OK)) or path.is_symlink():
        if path.is_symlink() or script.strip() not in (b"", _ALONE.strip(), _CHAINING.strip()):
            _move_aside(path)
            lines.append(f"The hook that was there is now {_KEPT}, and runs afterwards.")
        script = _CHAINING if os.path.lexists(path.with_name(_KEPT)) else _ALONE
    _add_part(path, script)
    _exclude(hook, wanted=True)
    hook.switch.touch()
    if path == hook.path and (manager := hook.manager):
        lines.append(f"{manager.name} will write over it. To keep the check, {manager.way}.")
    elif not (_is_shared(hook) or path.is_relative_to(hook.repository.common)):
        lines.append("The hook is in this work tree. Run this again in each other worktree.")
    return [*lines, "What no review has covered is sent to Codex. `git push --no-verify` skips it."]


def uninstall() -> list[str]:
    update()
    hook = _hook()
    hook.switch.unlink(missing_ok=True)
    done = "Pushes from this repository are no longer checked."
    if hook.is_added_by_hand:
        done = "Your own hook or its manager still runs `codexd pre-push`. Remove it there."
    if not (path := hook.ours):
        return [done]
    if _is_shared(hook) or _is_tracked(hook):
        return [done, f"{path} is left as it is, since other repositories may use it."]
    rest, kept = _OURS.sub(b"", text_of(path)), path.with_name(_KEPT)
    uploaded = _LFS.encode() in text_of(path) and (hook.repository.common / "lfs/objects").is_dir()
    if rest == _CHAINING and os.path.lexists(kept):
        kept.replace(path)
        shutil.rmtree(path.with_name(_MIRROR), ignore_errors=True)
    elif rest in (_ALONE, _CHAINING):
        path.unlink()
    else:
        files.write(path, rest)
    _exclude(hook, wanted=False)
    return [done, *(_hand_back_to_lfs(hook) if uploaded else ())]


def _hand_back_to_lfs(hook: PushHook) -> list[str]:
    """Have Git LFS add its own hook, or else the next push would leave its files behind."""
    with suppress(GitError):
        replace(hook.git, config={"core.hooksPath": str(hook.path.parent)}).run("lfs", "update")
        return ["Git LFS has its own hook again."]
    return ["No hook uploads Git LFS files now. Before you push, run: git lfs update --manual"]
