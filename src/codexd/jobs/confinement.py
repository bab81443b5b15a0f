"""Denies a task's shell the private files, the project's history, and its other checkouts."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from codexd.codex.permissions import MAX_HIDDEN
from codexd.codex.request import TurnRequest
from codexd.jobs.work import throwaway
from codexd.jobs.work.backup import Backup, names
from codexd.jobs.workspace import Workspace
from codexd.offload import blocking
from codexd.project import marker
from codexd.protocol.jobs import TaskResult
from codexd.scope import denied, sandbox
from codexd.scope.sandbox import Survey
from codexd.scope.scope import Scope
from codexd.worktree.git import repository_at


@dataclass
class Confinement:
    place: Workspace
    result: TaskResult

    @blocking
    def in_place(self, tools: Path | None = None) -> set[Path]:
        """List what to deny a task in the project itself. One that writes gets `git` in `tools`."""
        found = sandbox.survey(scope := self.place.scope())
        if tokens := sandbox.with_tokens(scope, found):
            some = names(sorted(tokens), 5)
            self.result.notes = [
                f"Codex's commands could not read {some}, because of a key or token. --worktree "
                "gives them masked copies, and `!FILE` in .codex-pair/ignore the real one."
            ]
        if not tools:
            return _private(scope, found, tokens)
        outside = _outside(scope, self.place.variables)
        throwaway.stand_in(tools, scope, found, tokens)
        return {*_private(scope, found, tokens), *outside}

    @blocking
    def for_writing(self, turn: TurnRequest, backup: Backup) -> TurnRequest:
        """Confine a task that writes, and make its copy if it works in one."""
        scratch, env = str(backup.scratch), turn.caller.whole_env
        own = dict.fromkeys(("TMPDIR", "XDG_CACHE_HOME", "npm_config_cache"), scratch)
        access = replace(turn.access, scratch=scratch, variables=own)
        if not self.result.worktree:
            # Codex adds its own programs to the PATH that it inherits, and not to one that is set.
            path = os.pathsep.join([str(backup.tools), env.get("PATH", os.defpath)])
            caller = replace(turn.caller, whole_env=env | {"PATH": path})
            access = replace(access, hidden=partial(self.in_place, backup.tools))
            return replace(turn, caller=caller, access=access)
        scope, copy = self.place.scope(), backup.job_root
        backup.make_copy(scope, found := sandbox.survey(scope))
        (copy / marker.FOLDER).mkdir()  # It is never applied, so a write there must fail.
        own |= throwaway.variables_for_copy(backup.tools, scope.root, copy, env)
        outside = _outside(scope, self.place.variables)
        paths = {copy / marker.FOLDER, *_all_but_packages(scope, found, copy), *outside}
        access = replace(access, variables=own, hidden=paths.copy)
        # The daemon's tools would read the project, and not the copy.
        return replace(turn, root=copy, tools=None, access=access)


def _private(scope: Scope, found: Survey, tokens: Collection[str] = ()) -> set[Path]:
    hidden = {scope.root / path for path in (*found.hidden, *tokens)}
    # Python keeps a module's strings in its bytecode.
    return hidden | {file.with_name("__pycache__") for file in hidden if file.suffix == ".py"}


def _all_but_packages(scope: Scope, found: Survey, root: Path) -> set[Path]:
    """Hide a checkout from a task that runs in `root`, so that no test passes on its files."""
    needed = {root, *(scope.root / path for path in found.dependencies)}
    way = {f for path in needed for f in path.parents if f.is_relative_to(scope.root)}
    entries = {entry for folder in way for entry in folder.iterdir()} - way - needed
    rest = {path for path in entries if sandbox.can_be_named(str(path))} if way else {scope.root}
    private = _private(scope, found)
    if len(rest) > MAX_HIDDEN // 4:  # That many would be slow, so hide only its private files.
        private = _private(scope, found, sandbox.with_tokens(scope, found))
        rest = {path for path in rest if not private.isdisjoint(path.parents)}
    return (rest | private) - way - needed


def _outside(scope: Scope, variables: Mapping[str, str]) -> Iterator[Path]:
    """List the places outside a project that are private, or hold versions of its private files."""
    yield from (Path(path) for path in scope.linked if os.path.isfile(path))
    for file in (*denied.of_user(variables), *denied.of_folder(scope.root)):
        # Only a rule with no wildcard can be given to Codex without a search of the disk.
        paths = re.findall(r"(?m)^([^*?[\n]+?)(?:/\*+)?$", denied.rules(file, scope.root))
        yield from (path for path in map(Path, paths) if not scope.root.is_relative_to(path))
    for repository in filter(None, map(repository_at, (scope.root, *scope.root.parents))):
        yield from (repository.folder, repository.common)
    if not (own := repository_at(scope.root)):
        return
    for link in own.common.glob("worktrees/*/gitdir"):
        checkout = (link.parent / os.fsdecode(link.read_bytes()).strip()).resolve().parent
        if not scope.root.is_relative_to(checkout):
            yield checkout
    if own.main_checkout:  # A worktree often uses the packages that are installed there.
        main = Scope(own.main_checkout, scope.git.env)
        yield from _all_but_packages(main, sandbox.survey(main), scope.root)
