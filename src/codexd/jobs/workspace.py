"""Where a job runs, and with which settings. No job needs a project marker."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from codexd.codex.caller import WORKER_MARK
from codexd.project import marker, scope, secrets, settings
from codexd.project.marker import Project
from codexd.protocol.jobs import Effort, Start
from codexd.protocol.rpc import Code, CodexdError
from codexd.review import prompts
from codexd.worktree import source


@dataclass(frozen=True)
class Workspace:
    root: Path
    """The repository's top, else the marked project, else the folder itself."""
    project: Project | None
    defaults: settings.Settings

    @classmethod
    def at(cls, cwd: str, env: Mapping[str, str]) -> "Workspace":
        if env.get(WORKER_MARK):
            raise CodexdError(
                Code.CONFLICT, "A Codex that codexd started cannot start jobs itself."
            )
        folder = Path(os.path.realpath(cwd))
        if not folder.is_dir():
            raise CodexdError(Code.INVALID_PARAMS, f"{cwd} is not a folder.")
        project = marker.find(folder, env)
        project = project if project and not project.off else None
        return cls(marker.top(folder), project, (project or settings.load(env)).settings)

    def settings(self, request: Start, effort: Effort, seconds: float) -> settings.Settings:
        """A model that was asked for by name has no fallback."""
        return replace(
            self.defaults,
            model=request.model or self.defaults.model,
            fallback_model=None if request.model else self.defaults.fallback_model,
            reasoning_effort=request.effort or effort,
            timeout_ms=max(round((request.timeout or seconds) * 1000), 1),
        )

    def context(self) -> str:
        text = self.project.context if self.project else ""
        return text and prompts.fence("context", secrets.mask(text))

    def excluded(self, path: str, *, named: bool = False) -> str | None:
        project, full = self.project, self.root / path
        if project and full.is_relative_to(project.root):
            inside = str(full.relative_to(project.root))
            return scope.excluded(inside, project.ignore, project.include, guess=not named)
        return scope.excluded(path, guess=not named)

    def read_named(self, file: str) -> str:
        """The text of a file that the user named, which may lie outside the project."""
        real = Path(os.path.realpath(file))
        named = Path(os.path.realpath(os.path.dirname(file)), os.path.basename(file))
        if named.is_relative_to(self.root) and not real.is_relative_to(self.root):
            raise source.NotText("a link that leads out of the project")
        if any(secrets.is_secret(os.path.relpath(path, self.root)) for path in (named, real)):
            raise source.NotText("secret file")
        text = source.read(real.parent, real.name)
        if text is None:
            raise CodexdError(Code.INVALID_PARAMS, f"There is no file {file}.")
        return text
