"""Finds out who is logged in and how much quota is left, at no cost, and updates the account."""

import time
from pathlib import Path
from weakref import WeakKeyDictionary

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


class Logins:
    def __init__(self, accounts: Accounts, pool: Pool) -> None:
        self._accounts, self._pool = accounts, pool
        self._setups: WeakKeyDictionary[Worker, CodexSetup] = WeakKeyDictionary()

    async def setup_of(self, worker: Worker, caller: Caller, *, afresh: bool = False) -> CodexSetup:
        """Read the worker's setup once. Only its first turn waits, unless a warm-up has read it."""
        async with worker.setting_up:
            if worker in self._setups and not afresh:
                return self._setups[worker]
            try:
                setup = await read_setup(worker, caller)
                if (wider := with_provider_variables(caller, setup.config)) is not caller:
                    raise NeedsVariables(wider)
            except (Failure, NeedsVariables):
                worker.retire()  # It may hold settings that did not load.
                raise
            if not setup.logged_in:
                worker.retire()
            elif not setup.lacks(caller):
                setup.usage, identity = await read_usage(worker, setup), setup.identity(caller)
                self._accounts.note_login(worker.home, identity, worker.login_file, setup.usage)
            self._setups[worker] = setup
            return setup

    def logged_out(
        self, caller: Caller, cause: str = "Codex is logged out", *, refused: bool = False
    ) -> Paused:
        """Begin a login pause, and return the failure that tells of it."""
        reason = f"{cause}. Run `{login_command(caller.env)}`."
        with self._accounts.changing(caller.account.home) as record:
            record.standing = record.standing.logged_out(reason, time.time(), refused=refused)
            record.login_stamp = caller.login_stamp()
            if refused:
                record.refused_stamp = record.login_stamp
        assert record.standing.pause
        return Paused(record.standing.pause)

    def update_pause(self, caller: Caller, setup: CodexSetup) -> str | None:
        """Begin or end a login pause after a check. Returns what is wrong with the login."""
        if not setup.logged_in:
            self.logged_out(caller)
            return "Codex is logged out."
        with self._accounts.changing(caller.account.home) as record:
            if record.standing.failures and record.refused_stamp == caller.login_stamp():
                return "The provider refused these credentials when they were last used."
            record.standing = record.standing.logged_in()
        return None

    async def recheck(self, caller: Caller, settings: Settings, *, background: bool) -> None:
        """See whether the account's pause still has a cause, when due or after a new login."""
        home, now = caller.account.home, time.time()
        pause = self._accounts.pause(home, settings, background=background)
        with self._accounts.changing(home) as record:
            record.standing = record.standing.at(now)
            if not pause or pause.kind == "limit":
                return
            stamp, is_login = caller.login_stamp(), pause.kind == "login"
            is_due = rules.probe_due(pause, now) if is_login else now >= record.next_check
            # Someone who asks for a job may have just paid for more.
            if not (is_due or record.login_stamp != stamp or not (background or is_login)):
                return
            # The time of the next check is set first, so that one that fails is not repeated.
            record.login_stamp = stamp
            if is_login:
                record.standing = record.standing.logged_out(pause.reason, now)
            else:
                record.checks += is_due
                record.next_check = now + rules.quota_check_delay(record.checks)
        setup = await self._check(caller)
        with self._accounts.changing(home) as record:
            if is_login and setup.logged_in:
                record.standing = record.standing.logged_in()
            elif not is_login and _is_worth_a_request(setup.usage, settings, is_due):
                record.standing = record.standing.probe_wanted(now)
                if record.standing.probing:  # The probe tries every model again.
                    record.spent_models = {}

    async def _check(self, caller: Caller) -> CodexSetup:
        try:
            async with self._pool.worker(caller, Path("/"), "foreground") as worker:
                return await self.setup_of(worker, caller, afresh=True)
        except NeedsVariables as more:
            return await self._check(more.caller)


def _is_worth_a_request(
    usage: wire.GetAccountRateLimitsResponse | None, settings: Settings, is_due: bool
) -> bool:
    """Decide whether to probe with a paid request. If the free check cannot tell, time does."""
    if not usage or usage.ordinary_usage_allowed is None:
        return is_due
    has_credits = bool(usage.rate_limits.credits and usage.rate_limits.credits.can_pay)
    return usage.ordinary_usage_allowed or has_credits or (is_due and bool(settings.fallback_model))
