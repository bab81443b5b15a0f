"""Telling a folder of build output from source that has the same name, such as `src/build`."""

from functools import lru_cache
from pathlib import Path

from codexd.worktree import stamps
from codexd.worktree.git import Git, GitError, repository_of

_AMBIGUOUS = frozenset({"build", "dist", "target"})


def holds_source(folder: Path) -> bool:
    """Tell whether git tracks source in a build folder. An npm package's `dist` is none."""
    is_bundle = folder.name == "dist" and (folder.parent / "package.json").exists()
    if folder.name not in _AMBIGUOUS or is_bundle or not (found := repository_of(folder.parent)):
        return False
    index = stamps.of(found.folder / "index")
    return _is_tracked(found.top, str(folder.relative_to(found.top)), index)


@lru_cache(maxsize=1024)
def _is_tracked(top: Path, folder: str, index: stamps.Stamp | None) -> bool:
    try:
        return bool(Git.of_user(top, {}).run("ls-files", "--", f":(literal){folder}/"))
    except GitError:
        return False
