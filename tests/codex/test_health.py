"""The check that the provider can be reached, which needs no Codex."""

import socket

import anyio

from codexd.codex import health, wire
from codexd.codex.caller import caller_from
from codexd.codex.setup import CodexSetup


def test_an_api_key_on_the_default_provider_needs_the_network(tmp_path, monkeypatch):
    def obstacle(login, **env):
        account = wire.GetAccountResponse(requires_openai_auth=True, account={"type": login})
        setup = CodexSetup({}, {}, {}, wire.ConfigRequirements(), account)
        return anyio.run(health.provider_obstacle, setup, caller_from(env))

    monkeypatch.setenv("XDG_CONFIG_HOME", home := str(tmp_path))
    with socket.socket() as stand_in:
        stand_in.bind(("127.0.0.1", 0))  # It refuses connections until it listens.
        address = f"https://127.0.0.1:{stand_in.getsockname()[1]}"
        monkeypatch.setattr(health, "OPENAI", address)
        assert obstacle("apiKey", HOME=home).cause == "network"
        assert not obstacle("apiKey", HOME=home, HTTPS_PROXY=address)
        assert not obstacle("chatgpt", HOME=home)
        stand_in.listen()
        assert not obstacle("apiKey", HOME=home)
