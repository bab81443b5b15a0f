"""The permission profile of a task that has a shell: what its commands may read and write."""

import os
import re
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from codexd import paths
from codexd.codex.failures import Failure
from codexd.codex.request import TurnRequest
from codexd.masking import secrets
from codexd.offload import blocking
from codexd.protocol.hosts import HOST_LOGINS
from codexd.scope import sandbox

# It is random, because a project's own Codex configuration could add to a profile it can name.
PROFILE = f"codexd-{os.urandom(4).hex()}"
# Codex's time to start a thread grows with the square of this number, to seconds here.
MAX_HIDDEN = 500
# Codex's own instructions send the model to these.
_OPEN_IN_CODEX_HOME = {"skills", "generated_images", "tmp", "AGENTS.md"}
_CREDENTIAL_STORES = """
    .config/gh .config/gcloud .config/hub .config/op .config/fish
    .config/git/credentials .config/github-copilot .config/rclone .cargo/credentials.toml
    .cargo/credentials .gem/credentials .m2/settings.xml .gradle/gradle.properties .terraform.d
    .local/share/keyrings .cache/huggingface/token .bash_history .zsh_history .mozilla
    .config/google-chrome .config/chromium Library/Keychains Library/Cookies
    """.split()


class Unconfined(Failure):
    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__("error", f"{cause}, so the task cannot be confined.{remedy}")


@blocking
def for_task(request: TurnRequest, codex_files: Sequence[str]) -> dict[str, object]:
    """Build the thread's configuration. Codex needs `codex_files` to run a command."""
    needed = [request.root, *map(Path, codex_files)]
    for folder in () if request.access.files == "write" else _opened_by_minimal():
        if any(path.is_relative_to(folder) for path in needed):
            raise Unconfined(
                f"Codex's sandbox cannot make the project or Codex read-only inside {folder}"
            )
    hidden = _outermost(request.access.hidden())
    if not all(sandbox.can_be_named(str(path)) for path in hidden):
        raise Unconfined(f"{request.root} has a secret file whose name cannot be given to Codex")
    if len(hidden) > MAX_HIDDEN:
        kinds = Counter(path.suffix or path.name for path in hidden)
        [(kind, number)] = kinds.most_common(1)
        raise Unconfined(
            f"{request.root} has over {MAX_HIDDEN} paths to hide, of which {number} end in {kind}",
            " A folder in .codex-pair/ignore counts as one path, so list their folders there."
            " Or use --worktree, whose copy simply lacks them.",
        )
    return _profile(request, hidden, codex_files)


def _outermost(paths: Collection[Path]) -> list[Path]:
    """Drop links, and paths inside another of these. The sandbox cannot cover either."""
    real = {path for path in paths if os.path.exists(path) and not path.is_symlink()}
    return sorted(path for path in real if real.isdisjoint(path.parents))


def _profile(
    request: TurnRequest, hidden: Iterable[Path], codex_files: Iterable[str]
) -> dict[str, object]:
    """Build a profile that denies the `hidden` paths and the user's credentials."""
    writing = request.access.files == "write"
    inside: dict[str, object] = {".": "write" if writing else "read"}
    filesystem: dict[str, object] = {":workspace_roots": inside}
    needed = list(map(Path, codex_files))
    stores = (p for p in _private_paths(request, needed) if not request.root.is_relative_to(p))
    for path in _outermost([*hidden, *stores]):
        if path.is_relative_to(request.root):
            inside[_literal(str(path.relative_to(request.root)), path)] = "deny"
        elif writing:
            filesystem[_literal(str(path), path)] = "deny"
    if writing:
        filesystem[":root"] = "read"
        if scratch := request.access.scratch:
            filesystem[scratch] = "write"
    else:
        filesystem[":minimal"] = "read"
        filesystem |= {f"{folder}/**": "deny" for folder in _opened_by_minimal()}
        # With nothing denied, a command that the user's Codex rules allow skips the sandbox.
        inside.setdefault(".git", "deny")
    filesystem |= dict.fromkeys(map(str, needed), "read")
    profile = {"filesystem": filesystem, "network": {"enabled": request.access.network}}
    return {"default_permissions": PROFILE, "permissions": {PROFILE: profile}}


def _opened_by_minimal() -> tuple[str, ...]:
    """List the folders that `:minimal` opens to commands on macOS. Only a pattern closes them."""
    return ("/private/tmp", "/private/var/tmp") if sys.platform == "darwin" else ()


def _literal(name: str, path: Path) -> str:
    """Escape a name. Codex would read `app/[id]/.env` as a pattern, and miss that file."""
    escaped = re.sub(r"[][*?]", r"[\g<0>]", name)
    return name if escaped == name else escaped + ("/**" if path.is_dir() else "")


def _private_paths(request: TurnRequest, needed: list[Path]) -> set[Path]:
    home = Path(request.caller.env.get("HOME") or Path.home())
    names = os.listdir(home) if home.is_dir() else []
    stores = [*filter(secrets.is_secret_name, names), *secrets.SECRET_FOLDERS, *_CREDENTIAL_STORES]
    stores += HOST_LOGINS
    # A shell's start-up files often export tokens.
    stores += [
        name for name in names if name[0] == "." and sandbox.has_token((home / name).resolve())
    ]
    ours = paths.home(), paths.socket().parent, paths.config().parent
    private = {path.resolve() for path in (*(home / name for name in stores), *ours)}
    # Nothing inside a denied folder can be allowed again, and Codex's home may hold Codex itself.
    codex_home = Path(request.caller.account.home).resolve()
    private.discard(codex_home)
    for entry in codex_home.iterdir() if codex_home.is_dir() else ():
        if entry.name not in _OPEN_IN_CODEX_HOME:
            private.add(entry.resolve())
    return {p for p in private if p.exists() and not any(n.is_relative_to(p) for n in needed)}
