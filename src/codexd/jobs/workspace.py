"""Where a job runs, and with which settings. No job needs a project marker."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from codexd.codex.caller import WORKER_MARK
from codexd.masking import secrets
from codexd.offload import blocking
from codexd.project import marker, settings
from codexd.protocol.rpc import Code, CodexdError
from codexd.scope.scope import Scope
from codexd.worktree import filters, source, spelling
from codexd.worktree.git import Git, repository_at


@dataclass(frozen=True)
class Workspace:
    root: Path
    """The repository's top, else the marked project, else the folder itself."""
    folder: Path
    """The folder that the job was started from."""
    defaults: settings.Settings
    variables: Mapping[str, str]
    index: str | None = None
    """The index that git names to a commit's hooks. With `commit -a` it is not the usual one."""

    @classmethod
    @blocking
    def at(cls, cwd: str, env: Mapping[str, str]) -> "Workspace":
        if env.get(WORKER_MARK):
            raise CodexdError(
                Code.CONFLICT, "A Codex that codexd started cannot start jobs itself."
            )
        folder = Path(spelling.real_path(cwd))
        if not folder.is_dir():
            raise CodexdError(Code.INVALID_PARAMS, f"{cwd} is not a folder.")
        root, variables = marker.top(folder), marker.variables(env)
        _require_own_work_tree(Git.of_user(root, variables))
        defaults = marker.settings_with(folder, env).settings
        return cls(root, folder, defaults, variables, env.get("GIT_INDEX_FILE"))

    @property
    def git(self) -> Git:
        return Git.of_user(self.root, self.variables)

    def scope(self) -> Scope:
        return Scope(self.root, self.variables)

    @blocking
    def read_named(self, file: str) -> str:
        """Read a file that the user named, which may lie outside the project."""
        real = Path(spelling.real_path(file))
        named = Path(spelling.real_path(os.path.dirname(file)), os.path.basename(file))
        if named.is_relative_to(self.root) and not real.is_relative_to(self.root):
            raise source.NotText("a link that leads out of the project")
        if any(secrets.is_secret(os.path.relpath(path, self.root)) for path in (named, real)):
            raise source.NotText("secret file")
        inside = str(real.relative_to(self.root)) if real.is_relative_to(self.root) else ""
        if inside and marker.FOLDER not in real.parts and (rule := self.scope().private(inside)):
            raise source.NotText(rule)
        if real.is_dir() or not real.exists():
            raise CodexdError(Code.INVALID_PARAMS, f"There is no file {file}.")
        for reason in filters.withheld(self.git.at(real.parent), [real.name]).values():
            raise source.NotText(reason)
        return source.read(real.parent, real.name) or ""


def _require_own_work_tree(git: Git) -> None:
    """Refuse a checkout whose git would read another folder's files."""
    if not (repository := repository_at(git.folder)) or repository.is_jj:
        return
    config = repository.common / "config"
    key = "config", "--file", str(config), "core.worktree"
    elsewhere = git.at(Path("/")).text(*key, ok=(0, 1))
    if elsewhere and git.text("rev-parse", "--show-toplevel", ok=(0, 128)) != str(git.folder):
        raise CodexdError(
            Code.UNAVAILABLE,
            f"core.worktree in {config} makes git work in {elsewhere}, and not in this folder. "
            "If another checkout needs it, set it there with `git config --worktree`. Then run: "
            f"git -C / config --file {shlex.quote(str(config))} --unset core.worktree",
        )
