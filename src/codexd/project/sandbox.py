"""The paths to deny a Codex that has a shell. Reviewers have none, and read through `files`."""

import os

from codexd.offload import blocking
from codexd.project import marker, patterns
from codexd.project.scope import Scope
from codexd.worktree import filters


@blocking
def hidden_paths(scope: Scope, *, building: bool) -> list[str]:
    """Those under the root are relative to it. A job that is `building` needs git's folder.

    Dependency folders are neither searched nor hidden, since commands cannot run without them.
    """
    hidden, files, waiting = [], [], [""]
    while waiting:
        folder = waiting.pop()
        try:
            entries = list(os.scandir(scope.root / folder))
        except OSError:
            continue
        for entry in entries:
            name, path = entry.name, folder + entry.name
            # The sandbox cannot cover a link, so what a secret one points at is hidden instead.
            if entry.is_symlink() or name in patterns.DEPENDENCY_FOLDERS:
                continue
            if building and name in patterns.PRIVATE_FOLDERS - {marker.FOLDER}:
                continue
            if scope.private(path + "/" * entry.is_dir()):
                hidden.append(path)
            elif entry.is_dir():
                waiting.append(f"{path}/")
            else:
                files.append(path)
    filtered = filters.withheld(scope.git, (path for path in files if path.isprintable()))
    hidden += [path for path, reason in filtered.items() if reason != filters.IN_LFS]
    # Only a job that is building can read outside the project.
    outside = (path for path in scope.linked if not path.startswith(f"{scope.root}/"))
    return hidden + [path for path in outside if building and os.path.isfile(path)]
