"""A file's mode as a text of its own, so that a change of mode can be a cause, or a fix."""

import os
from collections.abc import Collection, Iterable

from codexd.changes.change import FileChange
from codexd.offload import blocking
from codexd.scope.files import ProjectFiles
from codexd.worktree.tree import EXECUTABLE

NOTES = {True: "made executable", False: "no longer executable"}
"""What a reviewer is told of a change of mode. These are also the modes' texts."""
SUFFIX = " (mode)"
"""The text of a file's mode goes by the file's path with this added."""


def changed_by(changes: Iterable[FileChange]) -> list[FileChange]:
    """Restate the notes on modes as changes of those texts."""
    return [
        FileChange(change.path + SUFFIX, NOTES[not is_executable], note, [])
        for change in changes
        for is_executable, note in NOTES.items()
        if note in change.notes
    ]


@blocking
def with_texts(files: ProjectFiles, paths: Collection[str]) -> dict[str, str]:
    """Read a snapshot's texts, of files and of modes alike."""
    named = {path for path in paths if path.endswith(SUFFIX)}
    entries = files.tree.entries(path.removesuffix(SUFFIX) for path in named).values()
    modes = {entry.path + SUFFIX: NOTES[entry.mode == EXECUTABLE] for entry in entries}
    return modes | files.texts(set(paths) - modes.keys())


def on_disk(path: str) -> str | None:
    """Read the text of a mode, if that is what an absolute path names."""
    file = path.removesuffix(SUFFIX)
    return NOTES[os.access(file, os.X_OK)] if file != path and os.path.isfile(file) else None
