"""Git's pre-push hook, for the repository that the current folder is in."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from codexd.install import files
from codexd.protocol.rpc import Code, CodexdError
from codexd.worktree.git import Repository, repository_of

# One hook can serve many repositories, and only one with this in its git folder has agreed.
_SWITCH = "codexd-pre-push"
_KEPT, _MIRROR = "pre-push.before-codexd", "before-codexd"
_USES_ITS_NAME = re.compile(rb"basename|\$\{0##|\$\{?0\}?\.d|argv\[0\]|PROGRAM_NAME")
_BEGIN, _END = "# Begin codexd. `codexd uninstall git` removes this part.\n", "# End codexd.\n"
_OURS = re.compile(f"{re.escape(_BEGIN)}.*?{re.escape(_END)}".encode(), re.DOTALL)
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
if [ -f "$(git rev-parse --git-common-dir)/{switch}" ]; then
  codexd_refs=$(cat) codexd_status=0
  printf '%s\\n' "$codexd_refs" | {python} -I -m codexd pre-push || codexd_status=$?
  if [ "$codexd_status" = 1 ] && {python} -I -c 'import codexd.cli' 2>/dev/null; then
    exit 1
  elif [ "$codexd_status" != 0 ]; then
    echo "codexd could not run, so this push is not checked." >&2
  fi
  # The rest of the hook reads the same input.
  [ -z "$codexd_refs" ] || exec <<CODEXD_REFS
$codexd_refs
CODEXD_REFS
fi
"""


class _Place(NamedTuple):
    repository: Repository
    hook: Path

    @property
    def switch(self) -> Path:
        return self.repository.common / _SWITCH

    @property
    def kept(self) -> Path:
        return self.hook.with_name(_KEPT)

    @property
    def mirror(self) -> Path:
        return self.hook.with_name(_MIRROR)

    def make_mirror(self) -> None:
        """A hook that goes by its own name is run under that name, among the same neighbours."""
        names = os.listdir(self.hook.parent)
        self.mirror.mkdir()
        for name in names:
            (self.mirror / (self.hook.name if name == _KEPT else name)).symlink_to(f"../{name}")

    @property
    def text(self) -> bytes:
        return self.hook.read_bytes() if self.hook.is_file() else b""

    @property
    def is_shared(self) -> bool:
        return not any(map(self.hook.is_relative_to, (self.repository.top, self.repository.common)))

    @property
    def is_tracked(self) -> bool:
        """The folder may belong to another repository, such as one of dotfiles."""
        folder = self.hook.parent
        if not (folder.is_dir() and (owner := repository_of(folder))):
            return False
        name = f":(literal){self.hook.relative_to(owner.top)}"
        return bool(files.run("git", "-C", str(owner.top), "ls-files", "--", name))

    def exclude(self, *, wanted: bool) -> None:
        """A hook of ours in the work tree has this machine's paths, and must not be committed."""
        top, common = self.repository.top, self.repository.common
        if self.is_shared or self.hook.is_relative_to(common):
            return
        file = common / "info/exclude"
        names = (
            re.sub(r"[][*?\\]", r"\\\g<0>", str(p.relative_to(top)))
            for p in (self.hook, self.kept, self.mirror)
        )
        part = os.fsencode(_BEGIN + "".join(f"/{name}\n" for name in names) + _END)
        others = _OURS.sub(b"", file.read_bytes() if file.is_file() else b"")
        files.write(file, part * wanted + others)


def _place() -> _Place:
    if not (repository := repository_of(Path.cwd().resolve())):
        message = "This folder is not in a git repository. Run it in the one that you push from."
        raise CodexdError(Code.INVALID_PARAMS, message)
    folder = files.run("git", "-C", str(repository.top), "rev-parse", "--git-path", "hooks")
    return _Place(repository, (repository.top / folder.removesuffix("\n")).resolve() / "pre-push")


def is_installed() -> bool:
    place = _place()
    return place.switch.exists() and bool(_OURS.search(place.text))


def install() -> list[str]:
    place = _place()
    hook, text = place.hook, _OURS.sub(b"", place.text)
    if hook.parent.exists() and not hook.parent.is_dir():
        raise CodexdError(Code.CONFLICT, f"core.hooksPath is {hook.parent}, so hooks are off here.")
    if place.is_tracked:
        message = f"{hook} is tracked, so codexd leaves it alone. Add this line to it yourself:"
        raise CodexdError(Code.CONFLICT, f"{message} codexd pre-push || exit 1")
    lines = [f"Each push from this repository is now checked first, by {hook}."]
    # A shell script keeps its name and its folder, since hook managers go by both.
    if not (_SHELL.match(text) and os.access(hook, os.X_OK)) or hook.is_symlink():
        if os.path.lexists(hook):
            for path in filter(os.path.lexists, (place.kept, place.mirror)):
                raise CodexdError(Code.CONFLICT, f"{path} is in the way. Move or delete it.")
            hook.rename(place.kept)
            if _USES_ITS_NAME.search(text):
                place.make_mirror()
            lines.append(f"The hook that was there is now {_KEPT}, and runs afterwards.")
        text = _CHAINING if os.path.lexists(place.kept) else _ALONE
    first, _, rest = text.partition(b"\n")
    part = _BEGIN + _PART.format(switch=_SWITCH, python=shlex.quote(sys.executable)) + _END
    files.write(hook, first + b"\n" + os.fsencode(part) + rest, None if hook.exists() else 0o755)
    place.exclude(wanted=True)
    place.switch.touch()
    if not (place.is_shared or hook.is_relative_to(place.repository.common)):
        lines.append("The hook is in this work tree. Run this again in each other worktree.")
    return [*lines, "What no review has covered is sent to Codex. `git push --no-verify` skips it."]


def uninstall() -> list[str]:
    place = _place()
    place.switch.unlink(missing_ok=True)
    done, rest = "Pushes from this repository are no longer checked.", _OURS.sub(b"", place.text)
    if rest == place.text:
        return [done]
    if place.is_shared or place.is_tracked:
        return [done, f"{place.hook} is left as it is, since other repositories may use it."]
    if rest == _CHAINING and os.path.lexists(place.kept):
        place.kept.replace(place.hook)
        shutil.rmtree(place.mirror, ignore_errors=True)
    elif rest in (_ALONE, _CHAINING):
        place.hook.unlink()
    else:
        files.write(place.hook, rest)
    place.exclude(wanted=False)
    return [done]
