"""What a file's name says about it: the built-in lists, and the `ignore` and `include` rules."""

import re
import unicodedata
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from codexd.masking import secrets
from codexd.offload import blocking, heavy
from codexd.project.marker import FOLDER
from codexd.scope import build_folders
from codexd.worktree import spelling
from codexd.worktree.reasons import Reason, unreadable
from codexd.worktree.source import NotText, lines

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
OWN_LIST = f"{FOLDER}/ignore"
_LOCK_FILES = ("package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "go.sum")
_LOCK_ENDINGS = (".lock", ".lockb", ".lock.json", ".lock.hcl", ".lockfile")
_MINIFIED_ENDINGS = (".min.js", ".min.mjs", ".min.css", ".js.map", ".mjs.map", ".css.map")
# Swap, backup and lock files, and the first half of an atomic save.
_SCRATCH = re.compile(
    r".*(~|\.sw[a-p]|\.swx|\.kate-swp|\.bck|\.crswap|\.tmp(\.[\d.a-f]+)?|___jb_\w+___)"
    r"|#.*#|\.#.*|4913|\.goutputstream-.*|\.DS_Store"
)
_DATA = re.compile(
    r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|`[^`]*+`|[\w+/=%-]{100,}+"""
    r"|\b(?:\d\w*+|\w++:|true|false|null)|[\s,.:\[\]{}()+-]"
)
_WHOLE_DOCUMENT = re.compile(r"[\[{].*[\]}]|<\?xml.*>")


def rules(text: str) -> list[str]:
    """List the rules in an `ignore` or `include` file, trimmed as codex-pair trims them."""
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


def folders_above(path: str) -> list[str]:
    return [path[: index + 1] for index, char in enumerate(path) if char == "/"]


def folder_of(path: str) -> str:
    """Give the folder that holds a file or a folder, with a final slash unless it is the root."""
    return path[: path.rfind("/", 0, -1) + 1]


def is_scratch(path: str) -> bool:
    return bool(_SCRATCH.fullmatch(path.rpartition("/")[2]))


def secret(path: str) -> Reason | None:
    """Say why a file is private in every project. A folder's path ends in a slash."""
    if secrets.is_secret(path):
        return Reason("secret file")
    private = PRIVATE_FOLDERS.intersection(path.lower().split("/"))
    return Reason(f"inside {min(private)}") if private else None


class Lists(NamedTuple):
    """One folder's `ignore` and `include`. The paths that it is asked about begin with `start`."""

    start: str = ""
    ignore: str = ""
    include: str = ""
    source: str = OWN_LIST
    """What a reason calls the `ignore` rules."""
    file: str = ""
    any_case: bool = False
    """Whether the volume ignores letter case."""
    problem: Reason | None = None

    def unusable(self, file: Path | str, reason: NotText) -> "Lists":
        """Hide everything, since a list that cannot be read might."""
        problem = unreadable(f"unreadable: {file} may rule it out, and cannot be used: {reason}")
        return self._replace(problem=problem)

    def _last_rule(self, text: str, inside: str) -> str:
        spec, usable = _compile(text, self.any_case)
        index = spec.check_file(_spelt(inside, self.any_case)).index
        return "" if index is None else usable[index]

    def hides(self, path: str) -> Reason | None:
        inside = path[len(self.start) :]
        # As in git, each folder is decided before what is in it.
        for step in (*folders_above(inside), inside) if self.ignore else ():
            if (rule := self._last_rule(self.ignore, step)) and not rule.startswith("!"):
                return Reason(f"matched {self.source}: {rule}", rule_file=self.file, rule=rule)
        return self.problem

    def brings_back(self, path: str) -> bool:
        exact = self._replace(any_case=False)
        return exact._last_rule(self.ignore, path[len(self.start) :]).startswith("!")

    def unwanted(self, path: str, *, guess: bool = True) -> Reason | None:
        """Say why a file that is not private is not reviewed. `guess` adds what looks generated."""
        *folders, name = (inside := path[len(self.start) :]).split("/")
        if name and self.include and not self._includes(inside):
            file = self.file and self.file.removesuffix("ignore") + "include"
            return Reason(f"file not in {FOLDER}/include", rule_file=file)
        if not guess:
            return None
        for folder, step in zip(folders, folders_above(inside), strict=True):
            # Only a `!` rule can be left by now, and it takes a folder off the built-in list.
            if folder in GENERATED_FOLDERS and not (
                self._last_rule(self.ignore, step)
                or (self.start and build_folders.holds_source(Path(self.start + step)))
            ):
                return Reason(f"dependency or build folder: {folder}")
        if name.lower() in _LOCK_FILES or name.lower().endswith(_LOCK_ENDINGS):
            return Reason("lock file")
        return Reason("minified file") if name.lower().endswith(_MINIFIED_ENDINGS) else None

    def _includes(self, inside: str) -> bool:
        if rule := self._last_rule(self.include, inside):
            return not rule.startswith("!")
        return all(rule.startswith("!") for rule in _compile(self.include, self.any_case)[1])

    def apart_from(self, folder: str) -> tuple["Lists", "Lists"]:
        """Take out the rules that hide a whole folder. A bare name can still match inside it."""
        every = rules(self.ignore)
        whole = [rule for rule in every if Lists(self.start, rule).hides(f"{folder}\0")]
        bare = (r for r in whole if r.strip("*/") and "/" not in r.removeprefix("**/").rstrip("/*"))
        rest = self._replace(ignore="\n".join(rule for rule in every if rule not in whole))
        return rest, self._replace(start=folder, ignore="\n".join(bare))


def excluded(
    path: str, ignore: str = "", include: str = "", root: Path | None = None
) -> Reason | None:
    """Say why a file is out of scope, going by its name and one project's lists alone."""
    lists = Lists(start := f"{root}/" if root else "", ignore, include)
    return secret(path) or lists.hides(start + path) or lists.unwanted(start + path)


@blocking
def excluded_text(text: str) -> str | None:
    """Say why a file is out of scope, going by what is in it."""
    # Most files have no long line, which is found out without splitting them in another process.
    if all(text.find("\n", start, start + 500) >= 0 for start in range(0, len(text) - 499, 500)):
        return None
    return _minified(text)


@heavy
def _minified(text: str) -> str | None:
    # Minified lines are long and have few spaces, where unwrapped prose has many.
    dense = (line for line in lines(text) if len(line) > 1000 and len(line) > 10 * line.count(" "))
    is_drawing = text.startswith("<") and text.rstrip().endswith("</svg>")
    packed = (line for line in dense if is_drawing or not _is_long_for_its_data(line))
    return "minified file" if sum(map(len, packed)) * 2 > len(text) else None


def _is_long_for_its_data(line: str) -> bool:
    """Tell whether a line is a long string or table, which people write, and no whole document."""
    return not _WHOLE_DOCUMENT.fullmatch(line) and len(_DATA.sub("", line)) < 200
