"""Finding the project that a path belongs to, and whether its user has opted in."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from codexd import paths
from codexd.offload import blocking
from codexd.paths import holds_home as holds_home
from codexd.project import kept_lists, settings
from codexd.protocol.text import count
from codexd.worktree import git, source, spelling, stamps

FOLDER = ".codex-pair"
MARKER = f"{FOLDER}/context.md"
EXAMPLE = f"{FOLDER}.example"
TEAM_CONTEXT = f"{EXAMPLE}/context.md"
MAX_CONTEXT_BYTES = 100_000

# In the git folder, because nothing there arrives with a clone and every worktree shares it.
_CONSENT = "codexd-consent"
_FIRST_WORKTREE = "codexd-worktree"
_FILES = ("context.md", "ignore", "include")
_ESCAPED_BYTE = re.compile(r"\\x[89a-f][0-9a-f]")
MAX_PROBLEMS_TOLD = 10
_MAX_LOADED = 64


@dataclass(frozen=True)
class Project:
    root: Path
    owner: Path
    """The folder with `.codex-pair/`: the root, or the same folder in the main checkout."""
    settings: settings.Settings
    context: str
    ignore: str
    include: str
    problems: tuple[str, ...]
    off: str | None
    """Why nothing may be reviewed here, if that is so."""
    variables: Mapping[str, str]

    @property
    def key(self) -> str:
        return str(self.root)

    @property
    def folder(self) -> Path:
        return self.owner / FOLDER

    @property
    def first_problems(self) -> list[str]:
        """List the problems that are worth interrupting the user for, and count the rest."""
        rest = len(self.problems[MAX_PROBLEMS_TOLD:])
        more = f"The settings have {count(rest, 'more problem')}. `codexd status` lists them all."
        return [*self.problems[:MAX_PROBLEMS_TOLD], *[more] * bool(rest)]


class Checkout(NamedTuple):
    """Where a folder lies. `repository` is the same for all the worktrees of one repository."""

    root: Path
    top: Path
    repository: str

    @property
    def prefix(self) -> str:
        """The root's path from the top of the checkout, with a final slash unless it is empty."""
        return "" if self.root == self.top else f"{self.root.relative_to(self.top)}/"


_loaded: dict[object, tuple[Project, dict[str, stamps.Stamp | None]]] = {}


def find(path: str | Path, env: Mapping[str, str]) -> Project | None:
    """Find the project that holds `path`, a file or a folder, whether it is on or off."""
    return holding(spelling.real_path(path), env)


@blocking
def holding(real: str, env: Mapping[str, str]) -> Project | None:
    """Find the project that holds a path whose links are already resolved."""
    found = _locate(real)
    return _cached(*found, env) if found else None


@blocking
def settings_with(
    folder: Path,
    env: Mapping[str, str],
    team: settings.SettingsFile | None = None,
    own: str | None = None,
) -> settings.Loaded:
    """Load the settings in any folder. `team` and `own` stand in for those files on the disk."""
    project = find(folder, env)
    team = team or team_file(project.root if project else top(folder))
    if not project or project.off:
        return settings.load(env, team=team)
    file = project.owner / MARKER
    return settings.load(env, file, read_text(file) if own is None else own, team)


def variables(env: Mapping[str, str]) -> dict[str, str]:
    """Pick the variables that decide how a project is read. None of them is secret."""
    claude = {name: env[name] for name in ["CLAUDE_CONFIG_DIR"] if name in env}
    return settings.variables(env) | git.user_variables(env) | claude


def root_of(real: str) -> str | None:
    """Find the root of the project that holds a path, whether it is on or off."""
    found = _locate(real)
    return found[0] if found else None


def checkout_of(root: Path) -> Checkout:
    repository = git.repository_of(root)
    if not repository or holds_home(repository.top):
        return Checkout(root, root, str(root))
    common = repository.common
    return Checkout(root, repository.top, str(common.parent if common.name == ".git" else common))


def shared_with(repository: git.Repository) -> Path | None:
    """Find the folder whose markers a linked worktree uses where it has none of its own."""
    if not repository.is_linked:
        return None
    if _has_main_checkout(repository):
        return repository.main_checkout
    # A bare repository has no main checkout, so the worktree in which `init` was run stands in.
    opted_in = (source.read_bytes(repository.common / _FIRST_WORKTREE) or b"").strip()
    return Path(os.fsdecode(opted_in)) if opted_in else repository.main_checkout


def _has_main_checkout(repository: git.Repository) -> bool:
    """Tell a main checkout from a bare repository called `.git`, which has no index."""
    return bool(repository.main_checkout) and os.path.exists(repository.common / "index")


def top(folder: Path) -> Path:
    """Find the repository that a folder is in, else its marked project, else the folder itself."""
    repository = git.repository_of(folder)
    # A repository of dotfiles makes no project of all that is below the home folder.
    if repository and not holds_home(repository.top):
        return repository.top
    return Path(root_of(spelling.real_path(folder)) or folder)


def missing(path: str) -> str:
    return f"There is no {MARKER} at or above {path}. Run `codexd init` in a project to opt in."


def reopen(root: str, env: Mapping[str, str]) -> Project | None:
    """Open a project that was seen earlier, if it is still there and on."""
    project = find(root, env)
    return project if project and project.key == root and not project.off else None


def _locate(real: str) -> tuple[str, str] | None:
    home = spelling.real_path(os.path.expanduser("~"))
    folder = real
    while folder not in (home, "/"):
        if os.path.lexists(f"{folder}/{MARKER}"):
            return folder, folder
        is_linked = os.path.isfile(f"{folder}/.git") or os.path.isfile(f"{folder}/.jj/repo")
        if is_linked and (shared := _in_main_checkout(real, folder, home)):
            return shared
        folder = os.path.dirname(folder)
    return None


def _in_main_checkout(real: str, top: str, home: str) -> tuple[str, str] | None:
    repository = git.repository_at(Path(top))
    if not (repository and (main := shared_with(repository))):
        return None
    inside = Path(real).relative_to(top)
    for part in (inside, *inside.parents):
        if str(main / part) != home and os.path.lexists(main / part / MARKER):
            return str(top / part), str(main / part)
    return None


def _cached(root: str, owner: str, env: Mapping[str, str]) -> Project:
    """Load a project, or reuse it if none of its files has changed. Every hook asks for one."""
    key = root, owner, os.environ.get("HOME"), *variables(env).items()
    if known := _loaded.get(key):
        project, seen = known
        if all(stamps.of(path, follow=True) == stamp for path, stamp in seen.items()):
            return project
    sources = *_sources(Path(owner)), *(top / TEAM_CONTEXT for top in up_to_top(Path(root)))
    seen = {path: stamps.of(path, follow=True) for path in map(str, sources)}
    is_settled = all(stamps.is_settled(stamp) for stamp in seen.values() if stamp)
    project = _load(Path(root), Path(owner), env)
    if len(_loaded) >= _MAX_LOADED:
        _loaded.clear()
    if is_settled and not project.off:
        _loaded[key] = project, seen
    return project


def _sources(owner: Path) -> list[Path]:
    files = [paths.config(), *(owner / FOLDER / name for name in _FILES)]
    if repository := git.repository_of(owner):
        return [*files, repository.folder / "index", repository.common / _CONSENT]
    return [*files, *(folder / ".git" for folder in (owner, *owner.parents))]


def up_to_top(root: Path) -> list[Path]:
    """List a folder and those above it, as far as the top of its checkout."""
    top = checkout_of(root).top
    return [folder for folder in (root, *root.parents) if folder.is_relative_to(top)]


def team_file(root: Path) -> settings.SettingsFile:
    """Read the team's context.md from the disk, in this project or else nearest above it."""
    for folder in up_to_top(root):
        try:
            if (text := source.read(folder, TEAM_CONTEXT)) is not None:
                return settings.SettingsFile(str(folder / TEAM_CONTEXT), text)
        except source.NotText as reason:
            return settings.SettingsFile.unusable(folder / TEAM_CONTEXT, reason)
    return settings.NO_FILE


def _load(root: Path, owner: Path, env: Mapping[str, str]) -> Project:
    kept_lists.update(owner / FOLDER)
    try:
        texts = []
        for path in (owner / FOLDER / name for name in _FILES):
            if not os.path.realpath(path).startswith(f"{owner}/"):
                raise source.NotText("a link that leads out of the project")
            texts.append(read_text(path))
        off = _without_consent(owner, env)
    except source.NotText as reason:
        # Going on without the user's rules could send files that they ruled out.
        off = f"{path} cannot be used: {reason}. {source.remedy(reason)}"
    if not off and len(texts[0]) > MAX_CONTEXT_BYTES:
        off = f"{owner / MARKER} is over the limit of {MAX_CONTEXT_BYTES:,} characters. Shorten it."
    context, ignore, include = ("", "", "") if off else texts
    team = settings.NO_FILE if off else team_file(root)
    chosen, body, problems = settings.load(env, owner / MARKER, context, team)
    return Project(root, owner, chosen, body, ignore, include, problems, off, variables(env))


def read_text(path: Path) -> str:
    return usable_text(path.name, source.decode(path.name, source.read_bytes(path) or b""))


def usable_text(name: str, text: str) -> str:
    """Clean the text of a context or a list, and check a list's encoding."""
    # Joining two files leaves the second one's byte order mark in the middle.
    text = text.replace("\ufeff", "")
    if name != "context.md":
        for number, line in enumerate(text.splitlines(), 1):
            if not line.lstrip().startswith("#"):
                require_utf_8(line, f"line {number}")
    return text


def require_utf_8(rule: str, place: str) -> None:
    """Refuse a rule in another encoding, since it would match nothing."""
    if _ESCAPED_BYTE.search(rule):
        raise source.NotText(f"{place} is not UTF-8")


def _without_consent(owner: Path, env: Mapping[str, str]) -> str | None:
    repository = git.repository_of(owner)
    if not repository or bytes(owner.relative_to(repository.top)) in _consents(repository):
        return None
    try:
        files = repository.folder / "index", owner / MARKER
        tracked = _tracked(
            git.Git.of_user(owner, env), *(stamps.of(file, follow=True) for file in files)
        )
    except git.GitError as error:
        return f"It is not known whether git tracks {owner / MARKER}: {error}"
    if not tracked:
        return None
    return (
        f"git tracks {owner / MARKER}, so it may have come with the clone. "
        "Run `codexd init` there to turn reviews on."
    )


@lru_cache(maxsize=256)
def _tracked(owner: git.Git, *as_of: object) -> bool:
    # The folder itself is listed if it is a link or a submodule.
    listed = owner.fields("ls-files", "-z", "--", f":(icase){FOLDER}")
    return any(name.lower() in (FOLDER, MARKER) for name in listed)


def _consents(repository: git.Repository) -> list[bytes]:
    return (source.read_bytes(repository.common / _CONSENT) or b"").splitlines()


def record_consent(owner: Path) -> None:
    """Note that this user wants the marker in `owner`, even if git tracks it."""
    if not (repository := git.repository_of(owner)):
        return
    if repository.is_linked and not _has_main_checkout(repository):
        shared, projects = shared_with(repository), map(os.fsdecode, _consents(repository))
        if not (shared and any(os.path.lexists(shared / path / MARKER) for path in projects)):
            (repository.common / _FIRST_WORKTREE).write_bytes(bytes(repository.top))
    if (line := bytes(owner.relative_to(repository.top))) not in _consents(repository):
        with (repository.common / _CONSENT).open("ab") as file:
            file.write(line + b"\n")
