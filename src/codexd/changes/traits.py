"""What a path's lines do not show, such as its mode or a link's target, as a text of its own.

The ledger goes by texts. With this one, a change that has no line can be a cause, or a fix.
"""

import os
import zlib
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from codexd.changes.change import FileChange
from codexd.offload import blocking
from codexd.scope import patterns
from codexd.scope.files import ProjectFiles, mask
from codexd.worktree import source
from codexd.worktree.git import Git, GitError, repository_at
from codexd.worktree.tree import EXECUTABLE, FOLDER, LINK, SUBMODULE, Tree, TreeEntry

SUFFIX = " (traits)"
"""The text of a path's traits goes by that path with this added."""
MODES = {True: "made executable", False: "no longer executable"}
_MISSING, _A_FOLDER = "not there", "a folder"


def link_to(target: bytes) -> str:
    return mask(f"now a symbolic link to {target.decode(errors='replace')}")


def submodule_at(commit: str | None) -> str:
    return f"a submodule, now at commit {(commit or 'none')[:12]}"


def of_bytes(data: bytes) -> list[str]:
    """List what breaks a script, and is lost when its bytes are read as text."""
    crlf = ["its lines now end in CRLF"] * (b"\r\n" in data)
    return crlf + ["it now starts with a byte order mark"] * data.startswith(b"\xef\xbb\xbf")


def _of_file(data: bytes, size: int, is_executable: bool) -> str:
    """Give a line for each trait. A file that cannot be shown is known by its content."""
    if not data or b"\0" in data or patterns.excluded_text(data.decode(errors="replace")):
        return f"{size:,} bytes with the checksum {zlib.crc32(data):x}, {MODES[is_executable]}"
    return "\n".join(["a text file", MODES[is_executable], *of_bytes(data)])


def _of_entry(entry: TreeEntry | None, contents: Mapping[str, bytes]) -> str:
    if not entry or entry.mode == FOLDER:
        return _A_FOLDER if entry else _MISSING
    if entry.mode == SUBMODULE:
        return submodule_at(entry.id)
    data = contents.get(entry.id, b"")
    if entry.mode == LINK:
        return link_to(data)
    return _of_file(data, entry.size, entry.mode == EXECUTABLE)


@blocking
def in_tree(tree: Tree, paths: Iterable[str]) -> dict[str, str]:
    """Read the texts of those paths that name traits."""
    named = [path.removesuffix(SUFFIX) for path in paths if path.endswith(SUFFIX)]
    entries = tree.entries(named)
    ids = (entry.id for entry in entries.values() if 0 < entry.size <= source.MAX_FILE_BYTES)
    contents = dict(tree.git.contents(ids))
    return {path + SUFFIX: _of_entry(entries.get(path), contents) for path in named}


@blocking
def on_disk(path: str) -> str | None:
    """Read the text of some traits, if that is what an absolute path names."""
    if not path.endswith(SUFFIX):
        return None
    if (file := Path(path.removesuffix(SUFFIX))).is_symlink():
        return link_to(os.readlink(bytes(file)))
    if file.is_file():
        data = b""
        with suppress(source.NotText):
            data = source.read_bytes(file) or b""
        return _of_file(data, file.stat().st_size, os.access(file, os.X_OK))
    with suppress(GitError):
        if repository_at(file):
            return submodule_at(Git(file).commit_of("HEAD"))
        if file.is_dir() and not os.listdir(file):  # It may be a submodule that is not checked out.
            return in_tree(Tree(Git(file.parent), "HEAD"), [name := file.name + SUFFIX])[name]
    return _A_FOLDER if file.is_dir() else _MISSING


@blocking
def with_texts(files: ProjectFiles, paths: Collection[str]) -> dict[str, str]:
    """Read a snapshot's texts, of files and of traits alike. The disk has what it cannot hold."""
    found = in_tree(files.tree, paths)
    for name, text in found.items():
        path = name.removesuffix(SUFFIX)
        is_inner = text == _A_FOLDER and repository_at(files.root / path)
        if is_inner or any(f"{other}/".startswith(f"{path}/") for other in files.withheld):
            found[name] = on_disk(f"{files.root}/{name}") or text
    return found | files.texts(set(paths) - found.keys())


@blocking
def changed_by(files: ProjectFiles, changes: Collection[FileChange]) -> list[FileChange]:
    """Restate changes as the traits that they brought in: those noted, or else what the path is."""
    now, found = with_texts(files, [change.path + SUFFIX for change in changes]), []
    for change in changes:
        lines = now[name := change.path + SUFFIX].split("\n")
        is_new_there = not change.has_text and (change.old_path or len(lines) == 1)
        if own := [line for line in lines if line in change.notes] or lines[: bool(is_new_there)]:
            found.append(FileChange(name, "", "\n".join(own), []))
    return found


@blocking
def describe(files: ProjectFiles, paths: Iterable[str]) -> str:
    """List the texts of the traits among these paths."""
    named = files.visible(path.removesuffix(SUFFIX) for path in paths if path.endswith(SUFFIX))
    texts = with_texts(files, [path + SUFFIX for path in named])
    return "\n".join(f"{p}: {'; '.join(source.lines(texts[p + SUFFIX]))}" for p in sorted(named))
