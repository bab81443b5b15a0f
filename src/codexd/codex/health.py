"""Finds what would make every review fail, without spending quota."""

import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import anyio

from codexd.codex import requirements, threads
from codexd.codex.caller import Caller
from codexd.codex.config_files import TokenCommand
from codexd.codex.failures import Failure
from codexd.codex.logins import Logins, NeedsVariables
from codexd.codex.pool import Pool
from codexd.codex.request import Access, TurnRequest
from codexd.codex.setup import CodexSetup
from codexd.project import settings
from codexd.protocol.status import Health, Obstacle
from codexd.protocol.text import one_line

_DEADLINE = 10.0
OPENAI = "https://api.openai.com/v1"


async def examine(caller: Caller, pool: Pool, logins: Logins) -> Health:
    health, sandbox_problem = Health(), None
    try:
        health.binary = caller.binary()
        async with pool.worker(caller, Path("/"), "foreground") as worker:
            health.version = worker.version
            sandbox_problem = (await threads.probe_sandbox(worker)).problem
            health.sandbox = not sandbox_problem
            setup = await logins.setup_of(worker, caller, afresh=True)
            health.logged_in, health.model = setup.logged_in, setup.config.get("model")
            health.tasks_forbidden = requirements.forbidden(Access("write"), setup.requirements)
            refusal = logins.update_pause(caller, setup)
            health.obstacle = (
                Obstacle("key" if setup.provider.env_key else "login", refusal)
                if refusal
                else await provider_obstacle(setup, caller)
            )
            if not health.obstacle:
                # Codex finds some faults in its settings only as a thread opens.
                request = TurnRequest(
                    caller=caller,
                    root=Path("/"),
                    settings=settings.load({}).settings,
                    instructions="Nothing is asked.",
                    access=Access("none"),
                )
                trial = await threads.open_thread(worker, setup, request, None, None)
                await worker.unload(trial.thread.id)
                health.models = [m.model for m in setup.models] if setup.on_chatgpt else []
    except NeedsVariables as more:
        return await examine(more.caller, pool, logins)
    except Failure as failure:
        health.obstacle = _obstacle(failure)
    health.problem = health.obstacle.message if health.obstacle else sandbox_problem
    return health


def _obstacle(failure: Failure) -> Obstacle:
    match failure.kind:
        case "config" | "error":
            return Obstacle("config", str(failure))
        case "transient":
            return Obstacle("network", str(failure))
        case "login":
            return Obstacle("login", f"Codex's login was refused: {failure}")
    return Obstacle("codex", str(failure))


async def provider_obstacle(setup: CodexSetup, caller: Caller) -> Obstacle | None:
    provider = setup.provider
    if name := setup.lacks(caller):
        return Obstacle("key", f"Codex's provider takes its key from {name}, which is not set.")
    if provider.auth and (why := await _no_token(provider.auth, caller)):
        return Obstacle("key", f"The provider's auth.command, {provider.auth.command}, {why}")
    # Only Codex knows its way through a proxy.
    proxied = any(n.lower() in ("http_proxy", "https_proxy", "all_proxy") for n in caller.env)
    # Reading a ChatGPT login has used the network already, but reading an API key has not.
    usual = OPENAI if provider.requires_openai_auth and not setup.on_chatgpt else None
    address = provider.base_url or usual
    return await _unreachable(address) if address and not proxied else None


async def _no_token(auth: TokenCommand, caller: Caller) -> str | None:
    try:
        with anyio.fail_after(_DEADLINE):
            ran = await anyio.run_process(
                [auth.command, *auth.args],
                stdin=subprocess.DEVNULL,
                check=False,
                cwd=auth.cwd or caller.account.home,
                env=caller.env,
            )
    except OSError as error:
        return f"did not run: {error.strerror or 'it took too long'}."
    if ran.returncode:  # What it printed may hold the token.
        return f"exited with status {ran.returncode}."
    return None if ran.stdout.strip() else "printed no token."


async def _unreachable(base_url: str) -> Obstacle | None:
    try:
        url = urlsplit(base_url)
        host, port = url.hostname, url.port or (443 if url.scheme == "https" else 80)
    except ValueError:
        host = None
    if not host:
        return Obstacle("config", "The provider's base_url is not an address.")
    try:
        with anyio.fail_after(_DEADLINE):
            await (await anyio.connect_tcp(host, port)).aclose()
    except OSError as error:
        why = one_line(str(error)) or "no answer"
        return Obstacle("network", f"Codex's provider at {host}:{port} cannot be reached: {why}")
    return None
