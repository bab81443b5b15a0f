"""The permission profile of a task that has a shell: what its commands may read and write."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from codexd import paths
from codexd.codex.failures import Failure
from codexd.codex.request import TurnRequest
from codexd.offload import blocking
from codexd.project import secrets
from codexd.project.sandbox import hidden_paths
from codexd.project.scope import Scope
from codexd.worktree import git

# It is random, because a project's own Codex configuration could add to a profile it can name.
PROFILE = f"codexd-{os.urandom(4).hex()}"
# Codex's time to start a thread grows with the square of this number.
MAX_HIDDEN = 250
# Codex's own instructions send the model to these.
_OPEN_IN_CODEX_HOME = {"skills", "generated_images", "tmp", "AGENTS.md"}
_AGENT_FILES = ("AGENTS.override.md", "AGENTS.md")
_CREDENTIAL_STORES = """
    .claude .gemini .cursor .config/gh .config/gcloud .config/hub .config/op
    .config/git/credentials .config/github-copilot .config/rclone .cargo/credentials.toml
    .cargo/credentials .gem/credentials .m2/settings.xml .gradle/gradle.properties .terraform.d
    .local/share/keyrings .cache/huggingface/token .bash_history .zsh_history .mozilla
    .config/google-chrome .config/chromium Library/Keychains Library/Cookies
    """.split()


class Unconfined(Failure):
    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__("error", f"{cause}, so the task cannot be confined.{remedy}")


@blocking
def for_task(
    request: TurnRequest, codex_files: Sequence[str], other_agent_files: Sequence[str] = ()
) -> dict[str, object]:
    """Returns the thread's configuration. Codex needs `codex_files` to run a command.

    The user has told Codex to read `other_agent_files` where there is no `AGENTS.md`.
    """
    needed = [request.root, *map(Path, codex_files)]
    for folder in () if request.access.files == "write" else _opened_by_minimal():
        if any(path.is_relative_to(folder) for path in needed):
            raise Unconfined(
                f"Codex's sandbox cannot make the project or Codex read-only inside {folder}"
            )
    hidden = _to_hide(request)
    if not all(path.isprintable() for path in hidden):
        raise Unconfined(f"{request.root} has a secret file whose name cannot be given to Codex")
    if len(hidden) > MAX_HIDDEN:
        kinds = Counter(Path(path).suffix or Path(path).name for path in hidden)
        [(kind, number)] = kinds.most_common(1)
        raise Unconfined(
            f"{request.root} has over {MAX_HIDDEN} paths to hide, of which {number} end in {kind}",
            " A folder in .codex-pair/ignore counts as one path, so list their folders there.",
        )
    config = _profile(request, sorted(hidden), codex_files)
    # Codex refuses to start a thread if its sandbox denies it the project's instructions.
    denied = {request.root / path for path in hidden}
    for name in (*_AGENT_FILES, *other_agent_files):
        real = Path(os.path.realpath(request.root / name))
        if not denied.isdisjoint((real, *real.parents)):
            config["project_doc_max_bytes"] = 0
    return config


def _to_hide(request: TurnRequest) -> set[str]:
    """List the project's private files. Those outside the task's root have absolute paths."""
    building, env = request.access.files == "write", request.caller.whole_env
    found = hidden_paths(Scope(request.root, env), building=building)
    origin = request.access.origin
    project = origin or request.root
    repository = git.repository_at(project)
    # A task that writes can read the whole disk, and so the project's other copies.
    others = (origin, repository and repository.main_checkout) if building else ()
    for other in filter(None, others):
        found += [str(other / path) for path in hidden_paths(Scope(other, env), building=True)]
        found = [path for path in found if not request.root.is_relative_to(path)]
    masked = (project / path for path in request.access.hidden)
    present = (path for path in masked if path.is_file() and path == path.resolve())
    hidden = {*found, *(str(p if origin else p.relative_to(project)) for p in present)}
    # The sandbox does not start if it has to cover a path inside one that it has covered.
    places = {request.root / path for path in hidden}
    return {path for path in hidden if places.isdisjoint((request.root / path).parents)}


def _profile(
    request: TurnRequest, hidden: Iterable[str], codex_files: Iterable[str]
) -> dict[str, object]:
    """Build a profile that denies the `hidden` paths and the user's credentials."""
    writing = request.access.files == "write"
    inside: dict[str, object] = {".": "write" if writing else "read"}
    filesystem: dict[str, object] = {":workspace_roots": inside}
    for path in hidden:
        rules = filesystem if os.path.isabs(path) else inside
        rules[_literal(path, request.root / path)] = "deny"
    if writing:
        filesystem[":root"] = "read"
        if scratch := request.access.scratch:
            filesystem[scratch] = "write"
    else:
        filesystem[":minimal"] = "read"
        filesystem |= {f"{folder}/**": "deny" for folder in _opened_by_minimal()}
        # With nothing denied, a command that the user's Codex rules allow skips the sandbox.
        inside.setdefault(".git", "deny")
    needed = list(map(Path, codex_files))
    for store in _private_paths(request, needed):
        is_readable = writing or store.is_relative_to(request.root)
        if is_readable and not request.root.is_relative_to(store):
            filesystem[_literal(str(store), store)] = "deny"
    filesystem |= dict.fromkeys(map(str, needed), "read")
    profile = {"filesystem": filesystem, "network": {"enabled": request.access.network}}
    return {"default_permissions": PROFILE, "permissions": {PROFILE: profile}}


def _opened_by_minimal() -> tuple[str, ...]:
    """On macOS `:minimal` lets commands read and write these. Only a pattern overrules that."""
    return ("/private/tmp", "/private/var/tmp") if sys.platform == "darwin" else ()


def _literal(name: str, path: Path) -> str:
    """Escape a name. Codex would read `app/[id]/.env` as a pattern, and miss that file."""
    escaped = re.sub(r"[][*?]", r"[\g<0>]", name)
    return name if escaped == name else escaped + ("/**" if path.is_dir() else "")


def _private_paths(request: TurnRequest, needed: list[Path]) -> set[Path]:
    home = Path(request.caller.env.get("HOME") or Path.home())
    names = os.listdir(home) if home.is_dir() else []
    stores = [*filter(secrets.is_secret_name, names), *secrets.SECRET_FOLDERS, *_CREDENTIAL_STORES]
    ours = paths.home(), paths.socket().parent, paths.config().parent
    private = {path.resolve() for path in (*(home / name for name in stores), *ours)}
    # Nothing inside a denied folder can be allowed again, and Codex's home may hold Codex itself.
    codex_home = Path(request.caller.account.home).resolve()
    private.discard(codex_home)
    for entry in codex_home.iterdir() if codex_home.is_dir() else ():
        if entry.name not in _OPEN_IN_CODEX_HOME:
            private.add(entry.resolve())
    return {p for p in private if p.exists() and not any(n.is_relative_to(p) for n in needed)}
