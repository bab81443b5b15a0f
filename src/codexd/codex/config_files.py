"""What must be read from Codex's own files, because it is needed before Codex can be asked."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from codexd.codex.failures import Failure
from codexd.project import settings
from codexd.worktree import source, stamps

_SYSTEM = ("/etc/codex/config.toml",)
_MANAGED = ("/etc/codex/managed_config.toml", "/etc/codex/requirements.toml")
# A profile chooses the model and who serves it. It cannot add tools or instructions.
_FROM_A_PROFILE = """
    model model_provider model_providers model_verbosity model_reasoning_summary service_tier
    model_context_window model_auto_compact_token_limit openai_base_url
    """.split()
# Codex reads these features once, as it starts, so a thread cannot put them back.
_FIXED_AT_START = {"code_mode_host": True, "multi_env_copy_file": False}


class TokenCommand(msgspec.Struct):
    command: str
    args: list[str] = []
    cwd: str | None = None


class Provider(msgspec.Struct):
    base_url: str | None = None
    env_key: str | None = None
    env_http_headers: dict[str, str] | None = None
    auth: TokenCommand | None = None
    requires_openai_auth: bool = False


class Launch(NamedTuple):
    """How to start a worker. `names` and `prefixes` pick the providers' variables."""

    names: frozenset[str]
    prefixes: tuple[str, ...]
    anything: bool
    """Whether the token comes from a command, which may read any variable."""
    keyring: bool
    overrides: tuple[str, ...]


def _profile_file(home: str) -> str | None:
    name = settings.load({}).settings.codex_profile
    return f"{home}/{name}.config.toml" if name else None


def _files(home: str) -> list[str]:
    """List Codex's configuration files. A later one overrides an earlier one."""
    return [*_SYSTEM, f"{home}/config.toml", *filter(None, [_profile_file(home)]), *_MANAGED]


def stamp(home: str) -> str:
    return "\n".join(f"{path} {stamps.content_stamp(path)}" for path in _files(home))


def login_stamp(home: str) -> str:
    return stamps.content_stamp(f"{home}/auth.json")


def global_instructions(home: str) -> list[Path]:
    """List the files that Codex adds to every thread. It has no setting to leave them out."""
    return [Path(home, name) for name in ("AGENTS.md", "AGENTS.override.md")]


def _parse(path: str) -> dict[str, Any] | None:
    data = source.read_bytes(Path(path))
    return None if data is None else tomllib.loads(data.decode("utf-8-sig"))


def profile(home: str) -> dict[str, Any]:
    """Read the settings of `codexProfile`, since `codex app-server` takes no `--profile`."""
    if not (path := _profile_file(home)):
        return {}
    try:
        parsed = _parse(path)
    except (source.NotText, ValueError) as error:
        raise Failure("config", f"codexProfile names {path}, which is not valid: {error}") from None
    if parsed is None:
        raise Failure("config", f"codexProfile names {path}, which does not exist")
    return {key: parsed[key] for key in _FROM_A_PROFILE if key in parsed}


def merged(layers: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Merge layers of settings key by key, as Codex does."""
    result: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            both_tables = isinstance(value, dict) and isinstance(result.get(key), dict)
            result[key] = merged([result[key], value]) if both_tables else value
    return result


def providers(config: Mapping[str, Any]) -> dict[str, Provider]:
    try:
        return msgspec.convert(config.get("model_providers") or {}, dict[str, Provider])
    except msgspec.ValidationError:
        return {}  # Codex reports this itself.


def launch(home: str, served: Mapping[str, Any]) -> Launch:
    """Work out how to start a worker. `served` has what Codex reported, which no file may have."""
    layers = [served]
    for path in _files(home):
        try:
            layers.append(_parse(path) or {})
        except (source.NotText, ValueError):
            continue  # Codex reports this itself.
    config = merged(layers)
    chosen, defined = str(config.get("model_provider")), providers(config)
    names = {
        name
        for provider in defined.values()
        for name in (provider.env_key, *(provider.env_http_headers or {}).values())
        if name
    }
    if command := defined.get(chosen, Provider()).auth:
        names.update(re.findall(r"\b[A-Z][A-Z\d_]+\b", " ".join(command.args)))
    clouds = {"bedrock": ("AWS_",), "gcp": ("GOOGLE_APPLICATION_", "GOOGLE_CLOUD_", "CLOUDSDK_")}
    prefixes = tuple(prefix for cloud in clouds if cloud in chosen for prefix in clouds[cloud])
    keyring = config.get("cli_auth_credentials_store") in ("keyring", "auto")
    # Codex exits on an override that it does not know, so only what the user has set is named.
    features = config.get("features")
    overrides = tuple(
        f"features.{name}={str(default).lower()}"
        for name, default in _FIXED_AT_START.items()
        if isinstance(features, dict) and features.get(name) == (not default)
    )
    return Launch(frozenset(names), prefixes, command is not None, keyring, overrides)
