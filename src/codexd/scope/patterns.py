"""What a file's name says about it: the built-in lists, and the `ignore` and `include` rules."""

import re
import unicodedata
from functools import lru_cache
from pathlib import Path

from pathspec import GitIgnoreSpec

from codexd.masking import secrets
from codexd.offload import blocking, heavy
from codexd.project.marker import FOLDER
from codexd.scope import build_folders
from codexd.worktree import source, spelling
from codexd.worktree.reasons import Reason

DEPENDENCY_FOLDERS = frozenset(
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
GENERATED_FOLDERS = DEPENDENCY_FOLDERS | _BUILD_FOLDERS | _CACHE_FOLDERS
PRIVATE_FOLDERS = frozenset({".git", ".hg", ".svn", ".jj", FOLDER})
_LOCK_FILES = ("package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "go.sum")
_LOCK_ENDINGS = (".lock", ".lockb", ".lock.json", ".lock.hcl", ".lockfile")
_MINIFIED_ENDINGS = (".min.js", ".min.mjs", ".min.css", ".js.map", ".mjs.map", ".css.map")
_DATA = re.compile(
    r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|`[^`]*+`|[\w+/=%-]{100,}+"""
    r"|\b(?:\d\w*+|\w++:|true|false|null)|[\s,.:\[\]{}()+-]"
)
_WHOLE_DOCUMENT = re.compile(r"[\[{].*[\]}]|<\?xml.*>")


def rules(text: str) -> list[str]:
    """The rules in an `ignore` or `include` file. They are trimmed, as codex-pair trims them."""
    trimmed = (line.strip() for line in text.splitlines())
    return [line for line in trimmed if line and not line.startswith("#")]


def _spelt(text: str, any_case: bool) -> str:
    """Normalise a rule or a path, since an accent has two encodings that look alike."""
    return spelling.folded(text) if any_case else unicodedata.normalize("NFC", text)


@lru_cache(maxsize=64)
def _compile(text: str, any_case: bool) -> tuple[GitIgnoreSpec, list[str]]:
    usable, patterns = [], []
    for rule in rules(text):
        pattern = _spelt(rule, any_case)
        try:
            GitIgnoreSpec.from_lines([pattern])
        except ValueError:
            continue  # as in git, a malformed rule matches nothing
        usable.append(rule)
        patterns.append(pattern)
    return GitIgnoreSpec.from_lines(patterns), usable


def _last_rule(text: str, path: str, any_case: bool) -> str | None:
    spec, usable = _compile(text, any_case)
    index = spec.check_file(_spelt(path, any_case)).index
    return None if index is None else usable[index]


def folders_above(path: str) -> list[str]:
    return [path[: index + 1] for index, char in enumerate(path) if char == "/"]


def folder_of(path: str) -> str:
    """The folder that holds a file or a folder, with a final slash unless it is the root."""
    return path[: path.rfind("/", 0, -1) + 1]


def secret(path: str) -> Reason | None:
    """Why a file is private in every project. A folder's path ends in a slash."""
    if secrets.is_secret(path):
        return Reason("secret file")
    private = PRIVATE_FOLDERS.intersection(path.lower().split("/"))
    return Reason(f"inside {min(private)}") if private else None


def ignoring_rule(path: str, ignore: str, *, any_case: bool = False) -> str | None:
    """Find the rule that hides a path. `any_case` is for a volume that ignores letter case."""
    # As in git, each folder is decided before what is in it.
    for step in (*folders_above(path), path) if ignore else ():
        rule = _last_rule(ignore, step, any_case)
        if rule and not rule.startswith("!"):
            return rule
    return None


def apart_from(folder: str, ignore: str) -> tuple[str, str]:
    """Take the rules that hide a whole folder out of a list.

    Returns the rest, and those taken out that are bare names, which can match again inside it.
    """
    whole = [rule for rule in rules(ignore) if ignoring_rule(f"{folder}\0", rule)]
    names = (r for r in whole if r.strip("*/") and "/" not in r.removeprefix("**/").rstrip("/*"))
    return "\n".join(rule for rule in rules(ignore) if rule not in whole), "\n".join(names)


def is_brought_back(path: str, ignore: str) -> bool:
    return (_last_rule(ignore, path, any_case=False) or "").startswith("!")


def unwanted(
    path: str,
    ignore: str = "",
    include: str = "",
    root: Path | None = None,
    *,
    guess: bool = True,
    any_case: bool = False,
    include_file: str = "",
) -> Reason | None:
    """Why a file that is not private is still not reviewed. With `guess`, it may look generated.

    Given the `root` that the path starts from, git has a say in which folders are generated.
    """
    *folders, name = path.split("/")
    if name and include and not _included(path, include, any_case):
        return Reason(f"file not in {FOLDER}/include", rule_file=include_file)
    if not guess:
        return None
    for folder, step in zip(folders, folders_above(path), strict=True):
        # Only a `!` rule can be left by now, and it takes a folder off the built-in list.
        if folder in GENERATED_FOLDERS and not (
            _last_rule(ignore, step, any_case) or (root and build_folders.holds_source(root / step))
        ):
            return Reason(f"dependency or build folder: {folder}")
    if name.lower() in _LOCK_FILES or name.lower().endswith(_LOCK_ENDINGS):
        return Reason("lock file")
    return Reason("minified file") if name.lower().endswith(_MINIFIED_ENDINGS) else None


def excluded(
    path: str, ignore: str = "", include: str = "", root: Path | None = None
) -> Reason | None:
    """Why a file is out of scope, going by its name and one project's lists alone."""
    if rule := not secret(path) and ignoring_rule(path, ignore):
        return Reason(f"matched {FOLDER}/ignore: {rule}", rule=rule)
    return secret(path) or unwanted(path, ignore, include, root)


def _included(path: str, include: str, any_case: bool) -> bool:
    if rule := _last_rule(include, path, any_case):
        return not rule.startswith("!")
    return all(rule.startswith("!") for rule in _compile(include, any_case)[1])


@blocking
def excluded_text(text: str) -> str | None:
    """Why a file is out of scope, going by what is in it."""
    # Most files have no long line, which is found out without splitting them in another process.
    if all(text.find("\n", start, start + 500) >= 0 for start in range(0, len(text) - 499, 500)):
        return None
    return _minified(text)


@heavy
def _minified(text: str) -> str | None:
    # Minified lines are long and have few spaces, where unwrapped prose has many.
    dense = (
        line for line in source.lines(text) if len(line) > 1000 and len(line) > 10 * line.count(" ")
    )
    is_drawing = text.startswith("<") and text.rstrip().endswith("</svg>")
    packed = (line for line in dense if is_drawing or not _is_long_for_its_data(line))
    return "minified file" if sum(map(len, packed)) * 2 > len(text) else None


def _is_long_for_its_data(line: str) -> bool:
    """Tell whether a line is a long string or table, which people write, and no whole document."""
    return not _WHOLE_DOCUMENT.fullmatch(line) and len(_DATA.sub("", line)) < 200
