"""A file's mode, or a link's target, as a text of its own. So either can be a cause, or a fix."""

import os
from collections.abc import Collection, Iterable

from codexd.changes.change import FileChange
from codexd.offload import blocking
from codexd.scope.files import ProjectFiles, mask
from codexd.worktree.tree import EXECUTABLE, LINK, Tree

NOTES = {True: "made executable", False: "no longer executable"}
"""What a reviewer is told of a change of mode. These are also the modes' texts."""
LINK_TO = "now a symbolic link to "
SUFFIX = " (mode)"
"""The text of a file's mode goes by the file's path with this added."""


def changed_by(changes: Iterable[FileChange]) -> list[FileChange]:
    """Restate the notes on modes and links as changes of those texts."""
    befores = {NOTES[True]: NOTES[False], NOTES[False]: NOTES[True]}
    return [
        FileChange(change.path + SUFFIX, befores.get(note, ""), note, [])
        for change in changes
        for note in change.notes
        if note in befores or note.startswith(LINK_TO)
    ]


@blocking
def in_tree(tree: Tree, paths: Iterable[str]) -> dict[str, str]:
    """Read the texts of those paths that name a mode."""
    entries = tree.entries(path.removesuffix(SUFFIX) for path in paths if path.endswith(SUFFIX))
    links = dict(tree.git.contents(e.id for e in entries.values() if e.mode == LINK))
    return {
        path + SUFFIX: mask(LINK_TO + links[entry.id].decode(errors="replace"))
        if entry.id in links
        else NOTES[entry.mode == EXECUTABLE]
        for path, entry in entries.items()
    }


@blocking
def with_texts(files: ProjectFiles, paths: Collection[str]) -> dict[str, str]:
    """Read a snapshot's texts, of files and of modes alike. It holds no uncommitted link."""
    unstored = (path for path in paths if path.removesuffix(SUFFIX) in files.withheld)
    modes = {path: text for path in unstored if (text := on_disk(f"{files.root}/{path}"))}
    modes |= in_tree(files.tree, paths)
    return modes | files.texts(set(paths) - modes.keys())


@blocking
def on_disk(path: str) -> str | None:
    """Read the text of a mode, if that is what an absolute path names."""
    if (file := path.removesuffix(SUFFIX)) != path and os.path.islink(file):
        return mask(LINK_TO + os.readlink(file))
    return NOTES[os.access(file, os.X_OK)] if file != path and os.path.isfile(file) else None


@blocking
def describe(files: ProjectFiles, paths: Iterable[str]) -> str:
    """List the texts of the modes among these paths."""
    named = (path.removesuffix(SUFFIX) for path in paths if path.endswith(SUFFIX))
    texts = with_texts(files, [path + SUFFIX for path in files.visible(named)])
    return "\n".join(f"{path}: {text}" for path, text in sorted(texts.items()))
