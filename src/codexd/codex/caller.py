"""Whose Codex runs: a client's binary, home and credentials, taken from its environment."""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from msgspec import Struct

from codexd import paths
from codexd.codex import config_files
from codexd.codex.failures import Failure
from codexd.masking import known_secrets
from codexd.project import marker, settings
from codexd.protocol.hosts import HOST_KEYS
from codexd.worktree import source, stamps

WORKER_MARK = "CODEXD_WORKER"

_BASIC = re.compile(
    r"PATH|HOME|USER|LOGNAME|LANG|TZ|TMPDIR|CODEX_HOME|CODEX_SQLITE_HOME"
    r"|DBUS_SESSION_BUS_ADDRESS|XDG_RUNTIME_DIR"  # These find a login in the keyring.
)
_ACCESS = re.compile(
    r"(?i:(https?|all|no|wss?)_proxy)|SSL_CERT_(FILE|DIR)|CODEX_CA_CERTIFICATE"
    r"|OPENAI_(API_KEY|BASE_URL|ORGANIZATION|PROJECT)|CODEX_(API_KEY|ACCESS_TOKEN)"
    r"|CODEX_OSS_(PORT|BASE_URL)|CODEX_REFRESH_TOKEN_URL_OVERRIDE"
)
# These differ from one command to the next, and each new environment would need a new worker.
_PASSING = re.compile(r"_|PWD|OLDPWD|SHLVL|COLUMNS|LINES|CODEX_(THREAD|SESSION|TOOL_CALL)_ID")
# These say how to reach a provider, and not who pays.
_ROUTE = re.compile(r"(?i:\w+_proxy)|SSL_CERT_\w+|CODEX_CA_CERTIFICATE")
_REMEMBERED = 64
_served: dict[str, dict[str, Any]] = {}
"""The providers that Codex has reported, by Codex home."""


@cache
def _salt(file: Path) -> str:
    """Read or make the salt for digests of keys. Stored ones must still match after a restart."""
    salt = os.urandom(16).hex()
    with suppress(OSError):  # On a full disk, queued work can still wait for its own session.
        if not file.exists():
            paths.write_private(file, salt.encode())
        salt = file.read_text(errors="replace")
    return salt


def _digest(*parts: str) -> str:
    return source.digest(_salt(paths.home() / "salt"), *parts)


class Account(Struct, frozen=True):
    """What is stored to identify a caller. It holds no secret."""

    home: str
    needs: frozenset[str]
    caller: str
    keys: str | None = None
    """A digest of the variables that choose who pays. Version 0.2 stored none."""


@dataclass(frozen=True)
class Caller:
    account: Account
    env: dict[str, str]
    """The variables of a worker that only reads."""
    whole_env: dict[str, str]
    """The variables of a worker that writes."""
    variables: dict[str, str]
    """The variables that decide how a project is read, and so which files are hidden."""
    launch: config_files.Launch

    @property
    def lends_key(self) -> bool:
        """Tell whether CODEX_API_KEY is the only login, which `codex app-server` does not read."""
        stored = self.launch.keyring or config_files.login_stamp(self.account.home)
        return bool(self.env.get("CODEX_API_KEY")) and not stored

    def arguments(self) -> list[str]:
        """List the arguments that follow `codex app-server`."""
        in_memory = ['cli_auth_credentials_store="ephemeral"'] if self.lends_key else []
        return [word for each in (*self.launch.overrides, *in_memory) for word in ("-c", each)]

    def binary(self) -> str:
        return find_binary(self.env)

    def login_stamp(self) -> str:
        """Make a digest of the credentials, and of the configuration that picks them."""
        keys = [self.env[name] for name in sorted(self.account.needs)]
        home = self.account.home
        return _digest(repr(keys), config_files.login_stamp(home), config_files.stamp(home))

    def stamp(self) -> str:
        """Make a digest that changes when a running worker would be out of date."""
        return source.digest(
            self.account.caller, self.login_stamp(), stamps.content_stamp(self.binary())
        )


def find_binary(env: Mapping[str, str]) -> str:
    """Find Codex: `codexBinary`, else on PATH, else the one that the `codex` extra supplies."""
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
    return _caller(tuple(env.items()), home, config_files.stamp(home))


def with_provider_variables(caller: Caller, config: Mapping[str, Any]) -> Caller:
    """Give the caller any further variables that `config`'s provider reads.

    An organisation may serve a provider that is in no file, so only Codex can report it.
    """
    home = caller.account.home
    served = {key: config.get(key) for key in ("model_provider", "model_providers")}
    if _served.get(home) != served:
        _served[home] = served
        _caller.cache_clear()
    wider = caller_from(caller.whole_env)
    return wider if wider.env.keys() - caller.env.keys() else caller


@lru_cache(maxsize=_REMEMBERED)
def _caller(variables: tuple[tuple[str, str], ...], home: str, config_stamp: str) -> Caller:
    env, launch = dict(variables), config_files.launch(home, _served.get(home, {}))
    basic = set(filter(_BASIC.fullmatch, env))
    needs = frozenset(
        name
        for name in env.keys() - basic
        if name in launch.names or name.startswith(launch.prefixes) or _ACCESS.fullmatch(name)
    )
    whole = {name: value for name, value in env.items() if not name.startswith(HOST_KEYS)}
    others = {name for name in whole if launch.anything and not _PASSING.fullmatch(name)}
    lean = {name: env[name] for name in sorted(basic | needs | others)}
    paying = needs | {name for name in others if known_secrets.is_secret_variable(name, env[name])}
    keys = {name: env[name] for name in sorted(paying) if not _ROUTE.fullmatch(name)}
    account = Account(home, needs, _digest(repr(lean)), _digest(repr(keys)))
    known_secrets.learn_environment(env)
    return Caller(account, lean, whole | lean, marker.variables(env), launch)


class Callers:
    """The environments of recent clients. They are in memory only, so a restart forgets them."""

    def __init__(self) -> None:
        self._known: dict[str, Caller] = {}
        self._latest_in: dict[str, Account] = {}
        self.on_new: list[Callable[[], None]] = []
        """Callbacks for each new caller, since work may be waiting for its credentials."""

    def register(self, env: Mapping[str, str]) -> Caller:
        caller = caller_from(env)
        is_new = not self._known.pop(caller.account.caller, None)
        self._known[caller.account.caller] = caller
        if len(self._known) > _REMEMBERED:
            del self._known[next(iter(self._known))]
        for tell in self.on_new if is_new else ():
            tell()
        return caller

    def note(self, account: Account, projects: Iterable[str]) -> None:
        """Remember that a client with its own environment has worked in these projects."""
        self._latest_in |= dict.fromkeys(projects, account)

    def lend(self, project: str | None) -> dict[str, str]:
        """Make an environment for a client that has none, from the latest client's.

        The project's own latest client comes first, so that its code does not go out on a key
        that is for other work. Only Codex's variables are lent, and those that hide files.
        """
        account = self._latest_in.get(project or "")
        caller = (account and self.find(account)) or next(reversed(self._known.values()))
        env = caller.env | caller.variables
        ours = (*settings.VARIABLES, settings.KILL_SWITCH, WORKER_MARK)
        return {name: value for name, value in env.items() if name not in ours}

    def environments(self) -> list[dict[str, str]]:
        """List what is needed to register the same callers again, oldest first."""
        return [caller.env for caller in self._known.values()]

    def find(self, account: Account) -> Caller | None:
        """Find that caller, or else the latest one with the same Codex home and the same keys."""
        alike = (
            caller
            for caller in reversed(self._known.values())
            if caller.account.home == account.home
            and account.keys in (None, caller.account.keys)
            and caller.account.needs >= account.needs
        )
        return self._known.get(account.caller) or next(alike, None)
