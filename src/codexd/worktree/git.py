"""Running git so that it writes nothing to a repository, and runs nothing configured there."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import IO, NamedTuple

from codexd.offload import blocking
from codexd.paths import holds_home
from codexd.protocol.rpc import Code, CodexdError
from codexd.worktree import jj
from codexd.worktree.reasons import Reason, unreadable

_USER_VARIABLES = (
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
    "XDG_CONFIG_HOME",
)
"""The variables that locate the user's own configuration, and with it their ignore list."""
_LEADS_TO_RULES = re.compile(r"core\.(excludes|attributes)file|include(if\..*)?\.path", re.I)

_INERT = {
    "core.fsmonitor": "false",
    "core.hooksPath": os.devnull,
    "log.showSignature": "false",
    # A partial clone would otherwise fetch missing objects, through the repository's ssh command.
    "protocol.allow": "never",
}
_ENV = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "",
    "LC_ALL": "C",
}
# An older git ignores some of those, and runs the repository's filters and the user's hooks.
OLDEST_GIT = (2, 32)
_DEADLINE = 120
_IGNORED = Reason("ignored by git")


def user_variables(env: Mapping[str, str]) -> dict[str, str]:
    """Pick the variables that decide what the user's git ignores. Others may hold a secret."""
    kept = {name: env[name] for name in _USER_VARIABLES if name in env}
    # A pattern of `includeIf` may name a folder by the link through which the user came to it.
    if (logical := env.get("PWD")) and logical != os.path.realpath(logical):
        kept["PWD"] = logical
    settings = (setting for setting in _settings_in(env) if _LEADS_TO_RULES.fullmatch(setting[0]))
    return kept | _as_variables(list(settings))


def _settings_in(env: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    count = env.get("GIT_CONFIG_COUNT", "")
    for index in range(min(int(count), len(env)) if count.isdecimal() else 0):
        yield env.get(f"GIT_CONFIG_KEY_{index}", ""), env.get(f"GIT_CONFIG_VALUE_{index}", "")


def _as_variables(settings: Sequence[tuple[str, str]]) -> dict[str, str]:
    env = {"GIT_CONFIG_COUNT": str(len(settings))} if settings else {}
    for index, (key, value) in enumerate(settings):
        env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return env


class GitError(CodexdError):
    def __init__(self, message: str) -> None:
        super().__init__(Code.UNAVAILABLE, message)


@cache
def require_version() -> None:
    """Refuse a git that is too old. A refusal is not cached, so an upgrade takes effect at once."""
    try:
        said = subprocess.run(["git", "--version"], capture_output=True, timeout=_DEADLINE).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        raise GitError(f"git could not run: {error}") from None
    version = tuple(map(int, re.findall(rb"\d+", said)[:2]))
    if version < OLDEST_GIT:
        found, oldest = (".".join(map(str, v)) or "unknown" for v in (version, OLDEST_GIT))
        raise GitError(
            f"{shutil.which('git')} is git {found}, and codexd needs {oldest} or later to keep a "
            "repository's filters and hooks from running. Upgrade git, and run `codexd stop`."
        )


class Repository(NamedTuple):
    """A work tree, with its own git `folder` and the `common` one that all work trees share."""

    top: Path
    folder: Path
    common: Path
    is_jj: bool = False

    @property
    def is_linked(self) -> bool:
        return self.folder != self.common

    @property
    def main_checkout(self) -> Path | None:
        """The checkout that a linked worktree was added to. A bare repository has none."""
        return self.common.parent if self.is_linked and self.common.name == ".git" else None


def repository_at(top: Path) -> Repository | None:
    """Find the repository whose top is this folder. Every hook asks, so no process is started."""
    dot_git = top / ".git"
    # Codex's sandbox puts an empty `.git` in each folder that a command may write to.
    if os.path.lexists(f"{dot_git}/HEAD"):
        return Repository(top, dot_git, dot_git)
    if not os.path.isfile(dot_git):
        store = os.path.isdir(f"{top}/.jj") and jj.store_of(top)
        return Repository(top, jj.stand_in(top), store, is_jj=True) if store else None
    folder = (top / os.fsdecode(dot_git.read_bytes()).removeprefix("gitdir:").strip()).resolve()
    link = folder / "commondir"
    common = (folder / os.fsdecode(link.read_bytes()).strip()) if link.is_file() else folder
    return Repository(top, folder, common.resolve())


def repository_of(folder: Path) -> Repository | None:
    return next(filter(None, map(repository_at, (folder, *folder.parents))), None)


@dataclass(frozen=True)
class Git:
    """Runs git in `folder`. `env` adds to the environment, and `config` to the configuration."""

    folder: Path
    env: Mapping[str, str] = field(default_factory=dict, hash=False)
    config: Mapping[str, str] = field(default_factory=dict, hash=False)

    @classmethod
    def of_user(cls, folder: Path, env: Mapping[str, str]) -> "Git":
        return cls(folder, user_variables(env))

    def at(self, folder: Path) -> "Git":
        return Git(folder, self.env)

    def in_folder(self, git_folder: Path, top: Path) -> "Git":
        """Run with this git folder, for a work tree that has no `.git` of its own."""
        return Git(self.folder, {**self.env, "GIT_DIR": str(git_folder), "GIT_WORK_TREE": str(top)})

    def without_filters(self) -> "Git":
        """Turn off the filters, which git would run to compare a file that was touched."""
        keys = self.fields("config", "-z", "--name-only", "--get-regexp", r"^filter\.", ok=(0, 1))
        off = {key: "false" if key.endswith(".required") else "" for key in keys}
        return Git(self.folder, self.env, off)

    def follow_jj(self, repository: Repository) -> None:
        def fill_index(commit: str) -> None:
            git = self.at(repository.top).in_folder(repository.folder, repository.top)
            git = git.without_filters()
            git.run("read-tree", *(("--reset", commit) if commit else ("--empty",)))
            git.run("update-index", "-q", "--ignore-submodules", "--refresh", ok=(0, 1))

        try:
            jj.follow(repository.top, repository.common, fill_index)
        except (jj.JjError, OSError) as error:
            raise GitError(f"{repository.top} is a jj workspace, and {error}.") from None

    def command(self, *args: str) -> tuple[list[str], dict[str, str]]:
        """Build the command line and the environment to run it in."""
        require_version()
        if "GIT_DIR" not in self.env and (found := repository_of(self.folder)) and found.is_jj:
            with suppress(GitError):  # Without jj, the files still show as uncommitted.
                self.follow_jj(found)
            own = self.in_folder(found.folder, found.top).env
            return Git(self.folder, own, self.config).command(*args)
        # The daemon's own variables are those of whoever happened to start it.
        env = {
            name: value
            for name, value in os.environ.items()
            if not (name in (*_USER_VARIABLES, "PWD") or name.startswith("GIT_"))
        }
        settings = [*_settings_in(self.env), *_INERT.items(), *self.config.items()]
        env |= {**_ENV, **self.env, **_as_variables(settings)}
        return ["git", "-C", str(self.folder), *args], env

    @blocking
    def run(self, *args: str, stdin: bytes | IO[bytes] = b"", ok: tuple[int, ...] = (0,)) -> bytes:
        command, env = self.command(*args)
        data, file = (stdin, None) if isinstance(stdin, bytes) else (None, stdin)
        try:
            done = subprocess.run(
                command, input=data, stdin=file, capture_output=True, env=env, timeout=_DEADLINE
            )
        except subprocess.TimeoutExpired:
            raise GitError(f"git {args[0]} did not finish in {_DEADLINE} s") from None
        except OSError as error:
            raise GitError(f"git could not run: {error}") from None
        if done.returncode not in ok:
            raise GitError(f"git {args[0]} failed: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout

    @contextmanager
    def stream(self, *args: str, ok: tuple[int, ...], seconds: float = 0) -> Iterator[IO[bytes]]:
        """Give git's output as it comes. Git is ended at the deadline, or if the reader raises."""
        command, env = self.command(*args)
        seconds, pipe = seconds or _DEADLINE, subprocess.PIPE
        with subprocess.Popen(command, env=env, stdout=pipe, stderr=subprocess.DEVNULL) as git:
            assert git.stdout
            deadline = threading.Timer(seconds, git.kill)
            deadline.daemon = True
            deadline.start()
            try:
                yield git.stdout
                if git.wait() == -signal.SIGKILL:
                    raise GitError(f"git {args[0]} did not finish in {seconds} s")
                if git.returncode not in ok:
                    raise GitError(f"git {args[0]} failed with status {git.returncode}")
            finally:
                deadline.cancel()
                git.kill()

    def text(self, *args: str, stdin: bytes = b"", ok: tuple[int, ...] = (0,)) -> str:
        return self.run(*args, stdin=stdin, ok=ok).decode(errors="replace").strip()

    def fields(self, *args: str, stdin: bytes = b"", ok: tuple[int, ...] = (0,)) -> list[str]:
        """The output of a command that was given -z."""
        return self.run(*args, stdin=stdin, ok=ok).decode(errors="replace").split("\0")[:-1]

    def commit_of(self, revision: str) -> str | None:
        if ".." in revision:  # It is a range, of which rev-parse would print both ends.
            return None
        args = "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"
        return self.text(*args, ok=(0, 1)) or None

    def merge_base(self, one: str, other: str) -> str | None:
        return self.text("merge-base", one, other, ok=(0, 1)) or None

    def symbolic(self, ref: str) -> str:
        """The short name of what `ref` points at, or "" if it is no symbolic reference."""
        return self.text("symbolic-ref", "--quiet", "--short", ref, ok=(0, 1))

    def objects(self, names: Iterable[str]) -> dict[str, tuple[str, str, int]]:
        """The id, type and size of each named object that exists."""
        wanted = [name for name in dict.fromkeys(names) if "\n" not in name]
        if not wanted:
            return {}
        listing = "".join(f"{name}\n" for name in wanted).encode()
        rows = self.text("cat-file", "--batch-check", stdin=listing).split("\n")
        return {
            name: (words[0], words[1], int(words[2]))
            for name, words in zip(wanted, map(str.split, rows), strict=False)
            if len(words) == 3 and words[2].isdecimal()
        }

    def contents(self, ids: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        """The bytes of those objects that exist. The caller has checked their sizes."""
        if not (wanted := list(dict.fromkeys(ids))):
            return
        output = self.run("cat-file", "--batch", stdin="".join(f"{i}\n" for i in wanted).encode())
        offset = 0
        for id in wanted:
            end = output.index(b"\n", offset)
            size, offset = output[offset:end].split()[-1], end + 1
            if size.isdigit():
                yield id, output[offset : offset + int(size)]
                offset += int(size) + 1

    def by_repository(self, paths: Iterable[str]) -> Iterator[tuple["Git", dict[str, str]]]:
        """Group paths by their nearest repository. Each group maps a name there to its path."""

        @cache
        def nearest(folder: str) -> Repository | None:
            if not folder.strip("/"):
                return repository_of(self.folder / folder)
            return repository_at(self.folder / folder) or nearest(os.path.dirname(folder))

        groups: dict[Path, dict[str, str]] = {}
        for path in paths:
            if repository := nearest(os.path.dirname(path)):
                inside = f"{self.folder}/{path}"[len(str(repository.top)) + 1 :]
                groups.setdefault(repository.top, {})[f"./{inside}"] = path
        return ((self.at(top), group) for top, group in groups.items())

    def ignored(self, paths: Iterable[str]) -> dict[str, Reason]:
        """Find the paths that git ignores, or may ignore, each with the reason."""
        rest, reasons = dict.fromkeys(paths), dict[str, Reason]()
        for git, group in self.by_repository(rest):
            reasons |= git._ignored(group)
            # A repository within this folder may be ignored as a whole.
            if self.folder in git.folder.parents and self._ignores_repository(git.folder):
                reasons |= dict.fromkeys(group.values(), _IGNORED)
            for path in group.values():
                del rest[path]
        # Ignore files hold where there is no repository too, but git needs one to read them.
        if loose := {f"./{path}": path for path in rest if not path.startswith(("../", "/"))}:
            with tempfile.TemporaryDirectory() as empty:
                Path(empty, "HEAD").write_text("ref: refs/heads/main\n")
                for name in "objects", "refs":
                    Path(empty, name).mkdir()
                reasons |= self.in_folder(Path(empty), self.folder)._ignored(loose)
        return reasons

    def _ignores_repository(self, top: Path) -> bool:
        """Tell whether an inner repository is ignored. Dotfiles ignore all, so they have no say."""
        outer, inner = repository_of(top.parent), str(top.relative_to(self.folder))
        is_dotfiles = outer and holds_home(outer.top)
        return not is_dotfiles and self.ignored([inner]).get(inner) == _IGNORED

    def _ignored(self, group: Mapping[str, str]) -> dict[str, Reason]:
        listing = "\0".join(group).encode()
        try:
            found = self.fields("check-ignore", "-z", "--stdin", stdin=listing, ok=(0, 1))
        except GitError as error:
            return dict.fromkeys(group.values(), unreadable(f"git may ignore it, but {error}"))
        return {group[name]: _IGNORED for name in found}
