"""Which of a project's files a shell may read. Reviewers have none, and read through `files`."""

import os
import re
from array import array
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from codexd.masking import known_secrets
from codexd.offload import blocking
from codexd.scope import patterns
from codexd.scope.files import mask
from codexd.scope.patterns import folder_of
from codexd.scope.scope import Scope
from codexd.worktree import filters, source, stamps
from codexd.worktree.git import repository_of

# These names add to the lists in `patterns`. They count only where git ignores them.
_DEPENDENCIES = re.compile(r"deps|__pypackages__|\.(pixi|eggs|pnpm-store|dart_tool)|.*\.egg-info")
_BUILT = re.compile(
    r"""(bin|obj|[._]build|\.libs|\.deps|cmake-build-.*|CMakeFiles|zig-out|\.zig-cache)/
    | .*\.(o|a|so[.\d]*|dylib|dll|l[oa]|d|pyc|class|jar|node|wasm|tsbuildinfo|d\.ts)
    | .*(_pb2\w*|\.pb|\.gen|\.generated)\.\w+
    | config\.h|configure|Makefile|_version\.py|\.pnp\.[\w.]+|\.coverage|\.DS_Store""",
    re.VERBOSE,
)
_CHUNK = 1 << 20
_OVERLAP = 1 << 14


@dataclass
class Survey:
    """A project's paths, sorted by what a shell may do with them. All are relative to its root."""

    hidden: list[str] = field(default_factory=list)
    """What is private, and what git ignores and no build needs."""
    sources: list[str] = field(default_factory=list)
    built: list[str] = field(default_factory=list)
    build_folders: set[str] = field(default_factory=set)
    dependencies: list[str] = field(default_factory=list)
    """Folders of packages, which are not searched. Only an `ignore` rule hides a part of one."""


@blocking
def survey(scope: Scope) -> Survey:
    listing = "ls-files", "-z", "--recurse-submodules"
    tracked = set(scope.git.fields(*listing) if repository_of(scope.root) else ())
    tracked |= {folder for path in tracked for folder in patterns.folders_above(path)}
    found, level = Survey(), [""]
    while level:  # Git is asked once for each depth.
        paths = [path for folder in level for path in _children(scope.root, folder)]
        built = {path for path in paths if folder_of(path) in found.build_folders}
        unknown = (p for p in paths if p not in tracked and p not in built and can_be_named(p))
        ignored, level = scope.git.ignored(unknown), []
        built.update(path for path in ignored if is_built(scope, path))
        for path in paths:
            if _holds_dependencies(scope.root / path, path in tracked, path in ignored):
                folder = f"{path.rstrip('/')}/"
                found.dependencies += [folder] * (folder_of(path) not in found.build_folders)
                found.hidden += scope.named_inside(folder)
            elif os.path.islink(scope.root / path):
                # The sandbox cannot cover a link, so what a secret one points at is hidden instead.
                is_ignored = path in ignored or path in built
                found.sources += [path] * (not is_ignored and not scope.private(path))
            elif scope.private(path) or (path in ignored and not _is_needed(scope, path, built)):
                found.hidden.append(path.rstrip("/"))
            elif path.endswith("/"):
                level.append(path)
                found.build_folders |= {path} & built
            elif path in built and not scope.is_brought_back(path):
                found.built.append(path)
            else:
                found.sources.append(path)
    vendored = tuple(found.dependencies)
    inside = (p for p in tracked if p.startswith(vendored) and os.path.isfile(scope.root / p))
    found.sources += [path for path in inside if not scope.private(path)]
    filtered = filters.withheld(scope.git, filter(can_be_named, found.sources))
    encrypted = {path for path, reason in filtered.items() if reason != filters.IN_LFS}
    found.hidden += encrypted
    found.sources = [path for path in found.sources if path not in encrypted]
    return found


def can_be_named(path: str) -> bool:
    """Tell whether Codex can be given this name, which must be UTF-8 and one line."""
    return not re.search("[\0-\x1f\ud800-\udfff]", path)


def _children(root: Path, folder: str) -> list[str]:
    """List the paths in a folder. Those of folders end in a slash."""
    with suppress(OSError), os.scandir(root / folder) as entries:
        usual = (e for e in entries if e.is_file() or e.is_dir() or e.is_symlink())
        return [folder + e.name + "/" * e.is_dir(follow_symlinks=False) for e in usual]
    return []


def _below(root: Path, path: str) -> Iterator[str]:
    yield path
    for child in _children(root, path) if path.endswith("/") else ():
        yield from _below(root, child)


def _holds_dependencies(folder: Path, is_tracked: bool, is_ignored: bool) -> bool:
    marks = (os.path.exists(f"{folder}/{name}") for name in ("pyvenv.cfg", "conda-meta"))
    is_known = folder.name in patterns.DEPENDENCY_FOLDERS or (
        is_ignored and _DEPENDENCIES.fullmatch(folder.name)
    )
    return folder.is_dir() if is_known else not is_tracked and any(marks)


def _is_needed(scope: Scope, ignored: str, built: set[str]) -> bool:
    return ignored in built or any(map(scope.is_brought_back, _below(scope.root, ignored)))


def is_built(scope: Scope, ignored: str) -> bool:
    """Tell whether a file or folder that git ignores is a build's output, going by its name."""
    if ignored.endswith(".js") and (scope.root / ignored).with_suffix(".ts").exists():
        return True
    name = ignored.removeprefix(folder_of(ignored))
    return bool(_BUILT.fullmatch(name)) or scope.looks_generated(re.sub("/$", "/file", ignored))


@blocking
def with_tokens(scope: Scope, found: Survey, copy: Path | None = None) -> list[str]:
    """List the files that masking would change, in the project or in a `copy` of it."""
    vendored = tuple(found.dependencies)
    own = (path for path in (*found.sources, *found.built) if not path.startswith(vendored))
    remembered = _clean_files(scope.root, known_secrets.count())
    was_clean, clean, tokens = set(remembered), array("q"), []
    for path in own:
        stamp = stamps.of(f"{copy or scope.root}/{path}")
        is_settled, key = stamp and stamps.is_settled(stamp), hash((path, stamp))
        if key not in was_clean and has_token((copy or scope.root) / path):
            tokens.append(path)
        elif is_settled:
            clean.append(key)
    if not copy:
        remembered[:] = clean
    return [path for path in tokens if not _is_vouched_for(scope, path)]


@lru_cache(maxsize=16)
def _clean_files(root: Path, secrets_known: int) -> "array[int]":
    """Hold a hash of each file's stamp that had no token. A newly known secret starts afresh."""
    return array("q")


def _is_vouched_for(scope: Scope, path: str) -> bool:
    """Tell whether a `!` rule names this very file. `!src/` says nothing about tokens."""
    any_other = f"{folder_of(path)}\0{Path(path).suffix}"
    return scope.is_brought_back(path) and not scope.is_brought_back(any_other)


@blocking
def has_token(file: Path) -> bool:
    """Tell whether masking would change a text file. All of it is searched, whatever its size."""
    if file.is_symlink() or not file.is_file():
        return False
    with suppress(OSError, source.NotText), file.open("rb") as stream:
        source.check_is_text(stream.read(1024))
        stream.seek(0)
        data = b""
        while more := stream.read(_CHUNK):
            data = data[-_OVERLAP:] + more
            # Without its NUL bytes, UTF-16 has the same tokens.
            text = data.replace(b"\0", b"").decode(errors="replace")
            if any(mask(form) != form for form in {text, _unescaped(text, file)}):
                return True
    return False


def _unescaped(text: str, file: Path) -> str:
    return text.replace('\\"', '"').replace('\\n"', "\n") if file.suffix == ".ipynb" else text
