"""Whose Codex runs: a client's binary, home and credentials, taken from its environment."""

import os
import re
import shlex
import shutil
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from msgspec import Struct

from codexd import paths
from codexd.codex.failures import Failure
from codexd.project import settings
from codexd.worktree import source, stamps

WORKER_MARK = "CODEXD_WORKER"

_BASIC = re.compile(
    r"PATH|HOME|USER|LOGNAME|LANG|TZ|TMPDIR|CODEX_HOME|CODEX_SQLITE_HOME"
    r"|DBUS_SESSION_BUS_ADDRESS|XDG_RUNTIME_DIR"  # where a login kept in the keyring is found
)
_ACCESS = re.compile(
    r"(?i:(https?|all|no|wss?)_proxy)|SSL_CERT_(FILE|DIR)|CODEX_CA_CERTIFICATE"
    r"|OPENAI_(API_KEY|BASE_URL|ORGANIZATION|PROJECT)|CODEX_(API_KEY|ACCESS_TOKEN)"
)
_HOSTS_OWN = re.compile(r"ANTHROPIC_.*|CLAUDE.*|CURSOR_.*|GEMINI_.*|GOOGLE_API_KEY")
# So that nothing a worker runs can come back to us as an edit or a job.
_MARKS = {settings.KILL_SWITCH: "1", WORKER_MARK: "1"}
_SALT = os.urandom(16).hex()
_REMEMBERED = 64


class Account(Struct, frozen=True):
    """What is stored about a caller: enough to know it again, and no secret."""

    home: str
    needs: frozenset[str]
    caller: str


@dataclass(frozen=True)
class Caller:
    account: Account
    env: dict[str, str]
    """All that a reviewing worker is given."""
    whole_env: dict[str, str]
    """What a worker that writes is given."""

    def binary(self) -> str:
        return find_binary(self.env)

    def login_stamp(self) -> str:
        """Changes with the credentials, or with the configuration that picks them."""
        keys = [self.env[name] for name in sorted(self.account.needs)]
        files = (
            stamps.content_stamp(f"{self.account.home}/{name}")
            for name in ("auth.json", "config.toml")
        )
        return source.digest(_SALT, repr(keys), *files)

    def stamp(self) -> str:
        """Changes when a running worker would be out of date."""
        return source.digest(
            self.account.caller, self.login_stamp(), stamps.content_stamp(self.binary())
        )


def find_binary(env: Mapping[str, str]) -> str:
    """`codexBinary`, else the Codex on PATH, else the one that the `codex` extra supplies."""
    # A relative entry would let the folder we happen to be in supply the binary.
    path = os.pathsep.join(filter(os.path.isabs, env.get("PATH", "").split(os.pathsep)))
    if chosen := settings.load({}).settings.codex_binary:
        if found := shutil.which(os.path.expanduser(chosen), path=path):
            return found
        raise Failure(
            "spawn_failed", f"codexBinary is {chosen}, which cannot be run. See {paths.config()}."
        )
    if found := shutil.which("codex", path=path):
        return found
    try:
        from codex_cli_bin import bundled_codex_path
    except ImportError:
        message = "Codex is not on PATH. Install it, or install codexd with its `codex` extra."
        raise Failure("spawn_failed", message) from None
    return str(bundled_codex_path())


def login_command(env: Mapping[str, str]) -> str:
    binary = find_binary(env)
    on_path = shutil.which("codex", path=env.get("PATH", "")) == binary
    return shlex.join(["codex" if on_path else binary, "login"])


def caller_from(env: Mapping[str, str]) -> Caller:
    home = env.get("CODEX_HOME") or f"{env.get('HOME') or Path.home()}/.codex"
    return _caller(tuple(env.items()), home, stamps.content_stamp(f"{home}/config.toml"))


@lru_cache(maxsize=_REMEMBERED)
def _caller(variables: tuple[tuple[str, str], ...], home: str, config_stamp: str) -> Caller:
    env = dict(variables)
    try:
        config = source.read_bytes(Path(home, "config.toml")) or b""
    except source.NotText:
        config = b""  # Codex reports this itself
    keys, prefixes = _provider_variables(config)
    needs = frozenset(n for n in env if n in keys or n.startswith(prefixes) or _ACCESS.fullmatch(n))
    lean = {name: env[name] for name in sorted(env) if name in needs or _BASIC.fullmatch(name)}
    whole = {name: value for name, value in env.items() if not _HOSTS_OWN.fullmatch(name)}
    account = Account(home, needs, source.digest(_SALT, repr(lean)))
    return Caller(account, lean | _MARKS, whole | lean | _MARKS)


def _provider_variables(config: bytes) -> tuple[frozenset[str], tuple[str, ...]]:
    """The names, and name prefixes, of the variables that the configured providers read."""
    try:
        parsed = tomllib.loads(config.decode("utf-8-sig"))
        names = {
            name
            for provider in parsed.get("model_providers", {}).values()
            for name in (provider.get("env_key"), *provider.get("env_http_headers", {}).values())
        }
    except (ValueError, AttributeError, TypeError):
        return frozenset(), ()
    bedrock = "bedrock" in str(parsed.get("model_provider"))
    return frozenset(filter(None, names)), ("AWS_",) if bedrock else ()


class Callers:
    """The environments of recent clients. They are in memory only, so a restart forgets them."""

    def __init__(self) -> None:
        self._known: dict[str, Caller] = {}
        self.on_new: list[Callable[[], None]] = []
        """Work that is waiting for credentials may be able to go on."""

    def register(self, env: Mapping[str, str]) -> Caller:
        caller = caller_from(env)
        is_new = not self._known.pop(caller.account.caller, None)
        self._known[caller.account.caller] = caller
        if len(self._known) > _REMEMBERED:
            del self._known[next(iter(self._known))]
        for tell in self.on_new if is_new else ():
            tell()
        return caller

    def latest_env(self) -> dict[str, str]:
        """For a client that brings no environment. It has no settings, and no host's secrets."""
        env = next(reversed(self._known.values())).whole_env
        return {k: v for k, v in env.items() if k not in _MARKS and k not in settings.VARIABLES}

    def environments(self) -> list[dict[str, str]]:
        """Enough to meet the same callers again, oldest first."""
        return [
            {name: value for name, value in caller.env.items() if name not in _MARKS}
            for caller in self._known.values()
        ]

    def find(self, account: Account) -> Caller | None:
        """That very caller, else the latest with the same Codex home and no variable missing."""
        alike = (
            caller
            for caller in reversed(self._known.values())
            if caller.account.home == account.home and caller.account.needs >= account.needs
        )
        return self._known.get(account.caller) or next(alike, None)
