"""Finds out who is logged in and how much quota is left, at no cost, and updates the account."""

import time
from pathlib import Path
from weakref import WeakKeyDictionary

import anyio

from codexd.codex import pause as rules
from codexd.codex import wire
from codexd.codex.accounts import Accounts
from codexd.codex.caller import Caller, login_command, with_provider_variables
from codexd.codex.failures import Failure, Paused
from codexd.codex.pool import Pool
from codexd.codex.setup import CodexSetup, read_setup, read_usage
from codexd.codex.worker import Worker
from codexd.project.settings import Settings


class NeedsVariables(Exception):
    """The worker lacks a variable that its provider reads. One started for `caller` will not."""

    def __init__(self, caller: Caller) -> None:
        self.caller = caller


class _Known:
    def __init__(self) -> None:
        self.lock = anyio.Lock()
        self.setup: CodexSetup | None = None
        self.usage: wire.GetAccountRateLimitsResponse | None = None


class Logins:
    def __init__(self, accounts: Accounts, pool: Pool) -> None:
        self._accounts, self._pool = accounts, pool
        self._known: WeakKeyDictionary[Worker, _Known] = WeakKeyDictionary()

    async def setup_of(self, worker: Worker, caller: Caller, *, afresh: bool = False) -> CodexSetup:
        """Read the worker's setup once. Only its first turn waits, unless a warm-up has read it."""
        known, home = self._known.setdefault(worker, _Known()), caller.account.home
        async with known.lock:
            if known.setup and not afresh:
                return known.setup
            worker.databases = worker.databases or caller.env.get("CODEX_SQLITE_HOME") or home
            try:
                setup = await read_setup(worker, caller)
                worker.databases = setup.config.get("sqlite_home") or worker.databases
                if (wider := with_provider_variables(caller, setup.config)) is not caller:
                    raise NeedsVariables(wider)
            except (Failure, NeedsVariables):
                self._pool.retire(worker)  # It may hold settings that did not load.
                raise
            if not setup.logged_in:
                self._pool.retire(worker)
            elif not setup.lacks(caller):
                known.usage = await read_usage(worker, setup)
                identity = setup.identity(caller)
                self._accounts.note_login(home, identity, worker.login_file, known.usage)
            known.setup = setup
            return setup

    def logged_out(
        self, caller: Caller, cause: str = "Codex is logged out", *, refused: bool = False
    ) -> Paused:
        event = rules.LoggedOut(f"{cause}. Run `{login_command(caller.env)}`.", refused)
        pause = self._accounts.apply(caller.account.home, event, caller.login_stamp())
        assert pause
        return Paused(pause)

    def update_pause(self, caller: Caller, setup: CodexSetup) -> str | None:
        """Begin or end a login pause after a check. Returns what is wrong with the login."""
        if not setup.logged_in:
            self.logged_out(caller)
            return "Codex is logged out."
        if self._accounts.is_refused(caller.account.home, caller.login_stamp()):
            return "The provider refused these credentials when they were last used."
        self._accounts.apply(caller.account.home, rules.LoggedIn())
        return None

    async def recheck(self, caller: Caller, settings: Settings, *, background: bool) -> None:
        """See whether the account's pause still has a cause, when due or after a new login."""
        accounts, home = self._accounts, caller.account.home
        accounts.apply(home, rules.Tick())
        pause = accounts.pause(home, settings, background=background)
        if not pause or pause.kind == "limit":
            return
        stamp, is_login = caller.login_stamp(), pause.kind == "login"
        is_due = rules.probe_due(pause, time.time()) if is_login else accounts.check_due(home)
        # Someone who asks for a job may have just paid for more.
        if not (is_due or accounts.login_changed(home, stamp) or not (background or is_login)):
            return
        if is_login:  # This sets the time of the next check.
            accounts.apply(home, rules.LoggedOut(pause.reason, False), stamp)
        else:
            accounts.begin_check(home, stamp)
        known = await self._check(caller)
        if is_login and known.setup and known.setup.logged_in:
            accounts.apply(home, rules.LoggedIn())
        elif not is_login and _is_worth_a_request(known.usage, settings, is_due):
            accounts.probe(home)

    async def _check(self, caller: Caller) -> _Known:
        try:
            async with self._pool.worker(caller, Path("/"), "foreground") as worker:
                await self.setup_of(worker, caller, afresh=True)
                return self._known[worker]
        except NeedsVariables as more:
            return await self._check(more.caller)


def _is_worth_a_request(
    usage: wire.GetAccountRateLimitsResponse | None, settings: Settings, is_due: bool
) -> bool:
    """Whether to probe with a paid request. If the free check cannot tell, only time decides."""
    if not usage or usage.ordinary_usage_allowed is None:
        return is_due
    has_credits = bool(usage.rate_limits.credits and usage.rate_limits.credits.can_pay)
    return usage.ordinary_usage_allowed or has_credits or (is_due and bool(settings.fallback_model))
