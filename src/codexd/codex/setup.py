"""A worker's settings, requirements and login. They are read once, since a change replaces it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import anyio

from codexd.codex import config_files, wire
from codexd.codex.caller import Caller
from codexd.codex.config_files import Provider
from codexd.codex.failures import CallRefused, Failure
from codexd.codex.worker import Worker
from codexd.worktree import source

_NETWORK_DEADLINE = 3.0


@dataclass
class CodexSetup:
    config: dict[str, Any]
    """The user's settings with the profile's on top, and none of any project."""
    profile: dict[str, Any]
    changed_features: dict[str, bool]
    """The defaults of the features that the user has switched."""
    requirements: wire.ConfigRequirements
    login: wire.GetAccountResponse
    models: Sequence[wire.Model] = ()
    """Codex's catalog of models."""
    usage: wire.GetAccountRateLimitsResponse | None = None

    def is_current(self, model: str | None) -> bool:
        """Tell whether Codex knows this model, or else its default one, and names no successor."""
        found = (m for m in self.models if m.model == model or (not model and m.is_default))
        return any(not m.upgrade for m in found)

    @property
    def provider(self) -> Provider:
        name = self.config.get("model_provider") or "openai"
        if name == "openai":
            return Provider(self.config.get("openai_base_url"), requires_openai_auth=True)
        return config_files.providers(self.config).get(name, Provider())

    @property
    def logged_in(self) -> bool:
        return self.login.account is not None or not self.login.requires_openai_auth

    @property
    def on_chatgpt(self) -> bool:
        return (self.login.account or {}).get("type") == "chatgpt"

    def value(self, dotted_key: str) -> object:
        found: object = self.config
        for key in dotted_key.split("."):
            found = found.get(key) if isinstance(found, dict) else None
        return found

    def lacks(self, caller: Caller) -> str | None:
        """Name the variable that should hold the provider's key, if it is not set."""
        name = self.provider.env_key
        return name if name and not caller.env.get(name) else None

    def identity(self, caller: Caller) -> str:
        """Make a digest of who pays, and on which plan."""
        name = "CODEX_API_KEY" if caller.lends_key else self.provider.env_key
        # This is enough to tell two keys apart, and too little to test a guess at one.
        key = source.digest(caller.env.get(name or "", ""))[:4]
        workspace = (self.login.workspace_routing or {}).get("chatgptAccountId")
        account = [(self.login.account or {}).get(part) for part in ("type", "email", "planType")]
        provider = self.config.get("model_provider"), self.provider.base_url
        return source.digest(repr((provider, account, workspace, key)))


async def read_config(worker: Worker, cwd: str | None = None) -> dict[str, Any]:
    try:
        return await worker.call("config/read", {"cwd": cwd}, dict[str, Any], "config")
    except CallRefused as refusal:
        raise Failure("config", f"Codex cannot load its configuration: {refusal.words}") from None


async def read_setup(worker: Worker, caller: Caller) -> CodexSetup:
    profile = config_files.profile(worker.home)
    config = config_files.merged([await read_config(worker), profile])
    worker.databases = config.get("sqlite_home") or worker.databases
    every, kind = {"limit": 10_000}, list[wire.ExperimentalFeature]
    features = await worker.call("experimentalFeature/list", every, kind, "data")
    changed = {f.name: f.default_enabled for f in features if f.enabled != f.default_enabled}
    managed = await worker.call("configRequirements/read", {}, wire.ConfigRequirementsReadResponse)
    requirements = managed.requirements or wire.ConfigRequirements()
    none_needed = wire.GetAccountResponse(requires_openai_auth=False)
    setup = CodexSetup(config, profile, changed, requirements, login=none_needed)
    if "model_provider" not in profile or setup.provider.requires_openai_auth:
        setup.login = await _read_login(worker)
    # Where the store is any other, logging in would write the key to the user's files.
    store = requirements.cli_auth_credentials_store or config.get("cli_auth_credentials_store")
    if caller.lends_key and store == "ephemeral" and setup.login.requires_openai_auth:
        key = {"type": "apiKey", "apiKey": caller.env["CODEX_API_KEY"]}
        await worker.call("account/login/start", key, object)
        setup.login = await _read_login(worker)
    # Codex may ask the network for its models, and a review does not wait long for that.
    with suppress(Failure), anyio.move_on_after(_NETWORK_DEADLINE):
        every = {"includeHidden": True, "limit": 1000}
        setup.models = await worker.call("model/list", every, list[wire.Model], "data")
    return setup


async def _read_login(worker: Worker) -> wire.GetAccountResponse:
    """Ask who is logged in. That may use the network, so a failure does not mean "logged out"."""
    # Where a login has expired, the first call fails and the second finds it gone.
    with suppress(Failure):
        return await worker.call("account/read", {}, wire.GetAccountResponse)
    try:
        return await worker.call("account/read", {}, wire.GetAccountResponse)
    except CallRefused as refusal:
        if "401" in refusal.words or "unauthorized" in refusal.words.lower():
            raise Failure("login", refusal.words) from None
        raise Failure("transient", f"Codex cannot reach OpenAI: {refusal.words}") from None


async def read_usage(worker: Worker, setup: CodexSetup) -> wire.GetAccountRateLimitsResponse | None:
    """Ask for the present quota. That is free, but only a ChatGPT login may do it."""
    if setup.on_chatgpt:
        with suppress(Failure), anyio.move_on_after(_NETWORK_DEADLINE):
            kind = wire.GetAccountRateLimitsResponse
            return await worker.call("account/rateLimits/read", {}, kind)
    return None
