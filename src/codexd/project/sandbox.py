"""The paths to deny a Codex that has a shell. Reviewers have none, and read through `files`."""

import os
from collections import Counter
from collections.abc import Sequence

from codexd.offload import blocking
from codexd.project import marker, patterns
from codexd.project.files import has_token
from codexd.project.scope import Scope
from codexd.worktree import filters
from codexd.worktree.git import repository_of

# A build has no use for these, and they are where people keep copies of real data.
_DUMPS = tuple(
    """
    .sql .dump .bak .db .sqlite .sqlite3 .rdb .csv .tsv .jsonl .ndjson .parquet .xls .xlsx .har
    .mbox .eml .sql.gz .csv.gz
    """.split()
)
_MANY = 10


@blocking
def hidden_paths(scope: Scope, *, building: bool) -> list[str]:
    """Those under the root are relative to it. A job that is `building` needs git's folder.

    Dependency folders are neither searched nor hidden, since commands cannot run without them.
    Only what an `ignore` rule names inside one is.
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
            if entry.is_symlink():
                continue
            if name in patterns.DEPENDENCY_FOLDERS:
                hidden += scope.named_inside(f"{path}/")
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
    hidden += local_secrets(scope, [path for path in files if path not in filtered])
    # Only a job that is building can read outside the project.
    outside = (path for path in scope.linked if not path.startswith(f"{scope.root}/"))
    return hidden + [path for path in outside if building and os.path.isfile(path)]


@blocking
def local_secrets(scope: Scope, files: Sequence[str]) -> list[str]:
    """Of the files that git does not track, those with a token, and the ignored dumps of data.

    Other ignored files stay readable, since builds and tests need them.
    """
    git = scope.git
    tracked = set(git.fields("ls-files", "-z")) if repository_of(scope.root) else set()
    local = [
        p for p in files if p not in tracked and p.isprintable() and not scope.looks_generated(p)
    ]
    dumps = git.ignored(path for path in local if path.lower().endswith(_DUMPS))
    found = [path for path in local if path in dumps or has_token(scope.root, path)]
    found = [path for path in found if not scope.is_brought_back(path)]
    # Few paths can be hidden, so an ignored folder with many such files is hidden whole.
    folders = Counter(folder for path in found for folder in patterns.folders_above(path))
    crowded = [folder for folder, number in folders.items() if number >= _MANY]
    kept = (
        {folder for path in tracked for folder in patterns.folders_above(path)}
        if crowded
        else set()
    )
    whole = tuple(git.ignored(folder for folder in crowded if folder not in kept))
    outermost = [f[:-1] for f in whole if not f[:-1].startswith(whole)]
    return outermost + [path for path in found if not path.startswith(whole)]
