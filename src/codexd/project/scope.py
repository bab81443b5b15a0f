"""Which files are reviewed, and which are hidden from Codex."""

import os
from functools import lru_cache
from pathlib import Path

from pathspec import GitIgnoreSpec

from codexd.project import secrets
from codexd.project.marker import FOLDER
from codexd.protocol.rpc import Code, CodexdError
from codexd.worktree import source

_DEPENDENCY_FOLDERS = frozenset(
    """
    node_modules bower_components vendor .venv venv site-packages .tox .nox .yarn Pods
    """.split()
)
_BUILD_FOLDERS = frozenset(
    """
    dist build target .next .nuxt .svelte-kit .turbo .gradle
    """.split()
)
_CACHE_FOLDERS = frozenset(["__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"])
_GENERATED = _DEPENDENCY_FOLDERS | _BUILD_FOLDERS | _CACHE_FOLDERS
_PRIVATE_FOLDERS = frozenset({".git", ".hg", ".svn", ".jj", FOLDER})
_LOCK_FILES = ("package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "go.sum")
_LOCK_ENDINGS = (".lock", ".lockb", ".lock.json", ".lock.hcl", ".lockfile")
_MINIFIED_ENDINGS = (".min.js", ".min.mjs", ".min.css", ".js.map", ".mjs.map", ".css.map")

MAX_WALK = 500_000
_MAX_FILES_WITHOUT_GIT = 100_000


def rules(text: str) -> list[str]:
    """The rules in an `ignore` or `include` file. They are trimmed, as codex-pair trims them."""
    trimmed = (line.strip() for line in text.splitlines())
    return [line for line in trimmed if line and not line.startswith("#")]


@lru_cache(maxsize=64)
def _compile(text: str) -> tuple[GitIgnoreSpec, list[str]]:
    usable = []
    for rule in rules(text):
        try:
            GitIgnoreSpec.from_lines([rule])
        except ValueError:
            continue  # as in git, a malformed rule matches nothing
        usable.append(rule)
    return GitIgnoreSpec.from_lines(usable), usable


def _last_rule(text: str, path: str) -> str | None:
    spec, usable = _compile(text)
    index = spec.check_file(path).index
    return None if index is None else usable[index]


def _with_folders(path: str) -> list[str]:
    """`a/b/c` as `a/`, `a/b/` and itself: git decides on each folder before what is in it."""
    return [path[: index + 1] for index, char in enumerate(path) if char == "/"] + [path]


def excluded(path: str, ignore: str = "", include: str = "", *, guess: bool = True) -> str | None:
    """Why a file is out of scope, going by its name alone. A folder's path ends in a slash.

    Without `guess`, only what is private or ruled out by the user is, and not what looks generated.
    """
    *folders, name = path.split("/")
    if secrets.is_secret(path):
        return "secret file"
    if private := _PRIVATE_FOLDERS.intersection(path.split("/")):
        return f"inside {min(private)}"
    for step in _with_folders(path):
        rule = _last_rule(ignore, step)
        if rule and not rule.startswith("!"):
            return f"matched {FOLDER}/ignore: {rule}"
    if name and not _included(path, include):
        return f"file not in {FOLDER}/include"
    if not guess:
        return None
    for folder, step in zip(folders, _with_folders(path), strict=False):
        # Only a `!` rule can be left by now, and it takes a folder off the built-in list.
        if folder in _GENERATED and not _last_rule(ignore, step):
            return f"dependency or build folder: {folder}"
    if name.lower() in _LOCK_FILES or name.lower().endswith(_LOCK_ENDINGS):
        return "lock file"
    return "minified file" if name.lower().endswith(_MINIFIED_ENDINGS) else None


def _included(path: str, include: str) -> bool:
    if rule := _last_rule(include, path):
        return not rule.startswith("!")
    return all(rule.startswith("!") for rule in _compile(include)[1])


def excluded_text(text: str) -> str | None:
    """Why a file is out of scope, going by what is in it."""
    # Long lines with few spaces. Unwrapped prose has many.
    dense = (
        line for line in source.lines(text) if len(line) > 1000 and len(line) > 10 * line.count(" ")
    )
    return "minified file" if sum(map(len, dense)) * 2 > len(text) else None


def walk(root: Path, ignore: str = "") -> list[str]:
    """A tree's files, less those in folders that are out of scope. For where there is no git."""
    found: list[str] = []
    for folder, folders, files in os.walk(root):
        prefix = f"{folder}/"[len(str(root)) + 1 :]
        folders[:] = [
            name
            for name in folders
            if name.isprintable() and not excluded(f"{prefix}{name}/", ignore)
        ]
        found += [prefix + name for name in files if name.isprintable()]
        if len(found) > _MAX_FILES_WITHOUT_GIT:
            message = f"{root} is no git repository and has over {_MAX_FILES_WITHOUT_GIT:,} files"
            raise CodexdError(Code.LIMIT, message)
    return found


def linked_secrets(root: Path) -> dict[str, str]:
    """Files with plain names that a link such as `.env` points at, each with the reason to log."""
    hidden = hidden_paths(root, building=False) or []
    return {path: "secret file, going by a link to it" for path in hidden if not excluded(path)}


def hidden_paths(root: Path, *, building: bool) -> list[str] | None:
    """What Codex must not read under `root`, or None if the tree is too large to tell.

    A reviewer is denied dependency and build folders whole, which spares searching them for
    secrets. A job that is `building` needs those and git's folder. Paths outside are absolute.
    """
    whole = {FOLDER}
    if not building:
        whole |= _PRIVATE_FOLDERS | _DEPENDENCY_FOLDERS | _BUILD_FOLDERS
    hidden, folders, seen = [], [""], 0
    while folders and seen <= MAX_WALK:
        folder = folders.pop()
        try:
            entries = list(os.scandir(root / folder))
        except OSError:
            continue
        seen += len(entries)
        for entry in entries:
            name = entry.name
            if entry.is_symlink():
                # The sandbox cannot cover a link, so what a secret-named one points at is hidden.
                if secrets.is_secret_name(name):
                    target = Path(os.path.realpath(entry.path))
                    if target.is_file() and target.is_relative_to(root):
                        hidden.append(str(target.relative_to(root)))
                    elif target.is_file() and building:  # such a job can read outside the project
                        hidden.append(str(target))
            elif not entry.is_dir():
                if secrets.is_secret_name(name) or (name == ".git" and not building):
                    hidden.append(folder + name)
            elif name in whole or secrets.is_secret_folder(name):
                hidden.append(folder + name)
            elif name not in _DEPENDENCY_FOLDERS and name not in _PRIVATE_FOLDERS:
                folders.append(f"{folder}{name}/")
    return None if folders else hidden
