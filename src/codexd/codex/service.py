"""The one way to ask Codex something: pause check, pool, turn, retries and fallback."""

import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from codexd.codex import pause as rules
from codexd.codex import wire
from codexd.codex.accounts import Accounts
from codexd.codex.caller import Caller, Callers, login_command
from codexd.codex.failures import Failure, Paused
from codexd.codex.head_start import HeadStart
from codexd.codex.pool import Lane, Pool
from codexd.codex.request import Progress, TurnRequest
from codexd.codex.threads import Threads
from codexd.codex.turn import Turn
from codexd.codex.worker import Worker
from codexd.protocol.status import Health
from codexd.protocol.text import one_line
from codexd.store import Store


class Codex:
    def __init__(self, store: Store, tasks: TaskGroup) -> None:
        self.callers = Callers()
        self.accounts = Accounts(store)
        self.pool = Pool(tasks, self.accounts.report)
        self._threads = Threads(store)
        self._head_starts: defaultdict[str, HeadStart] = defaultdict(HeadStart)

    async def run(self, request: TurnRequest, progress: Progress) -> str:
        """The answer to one prompt. Raises `Paused` if the account cannot be used, or `Failure`."""
        home, settings = request.caller.account.home, request.settings
        await self.recheck_login(request.caller)
        fallback = settings.fallback_model if settings.fallback_model != settings.model else None
        models = [settings.model, fallback] if fallback else [settings.model]
        if fallback and self.accounts.is_spent(home, settings.model):
            models = [fallback]
        for model in models:
            progress.fell_back, began = model != settings.model, time.time()
            try:
                answer = await self._retrying(request, model, progress)
            except Failure as failure:
                # A fallback that this account may not use is as good as spent.
                if failure.kind != "quota" and not (progress.fell_back and failure.kind == "error"):
                    raise
                reset = self.accounts.spend(home, model, began, settings)
                reason = one_line(str(failure), 400)
                if request.access.writes and progress.usage.input:
                    break  # it may have written already, and must not start over
            else:
                self.accounts.apply(home, rules.Succeeded())
                return answer
        reset = min(reset, self.accounts.spent_until(home, settings.model) or reset)
        pause = self.accounts.apply(home, rules.Exhausted("quota", reason, reset))
        assert pause
        raise Paused(pause)

    async def _retrying(self, request: TurnRequest, model: str | None, progress: Progress) -> str:
        while True:
            try:
                return await self._attempt(request, model, progress)
            except Failure as failure:
                may_have_written = request.access.writes and progress.thread
                left_to_caller = failure.kind == "stalled" and not request.restart_stalled
                final = may_have_written or left_to_caller
                if final or (delay := progress.retries.delay_after(failure)) is None:
                    if failure.kind == "login":
                        cause = f"Codex's login was refused ({one_line(str(failure))})"
                        raise self._logged_out(request.caller, cause, refused=True) from None
                    raise
                progress.on_retry(failure, delay)
                await anyio.sleep(delay)

    async def _attempt(self, request: TurnRequest, model: str | None, progress: Progress) -> str:
        lane: Lane = "background" if request.background else "foreground"
        lane = "writing" if request.access.writes else lane
        home, seconds = request.caller.account.home, request.settings.timeout_ms / 1000
        self._check_pause(request)
        head_start = self._head_starts[home]
        async with (
            self.pool.worker(request.caller, request.root, lane) as worker,
            head_start.turn(),
        ):
            self._check_pause(request)  # it may have begun while this waited
            if not await self._logged_in(worker):
                raise self._logged_out(request.caller)
            if request.access.images and not await _draws(worker):
                raise Failure("error", "This Codex's model provider offers no image tool.")
            if pause := self.accounts.count_request(home, request.settings.max_requests_per_hour):
                raise Paused(pause)
            await progress.on_slot()
            try:
                with anyio.fail_after(seconds):
                    thread = await self._threads.open(worker, request, model, progress)
                    return await Turn(worker, thread, request, progress, head_start).run()
            except TimeoutError:
                raise Failure("timeout", f"Codex did not finish in {seconds:g} s") from None
            except Failure as failure:
                if failure.kind == "login":
                    self.pool.retire(worker)  # a new one reads the login afresh
                raise

    def warm_up(self, caller: Caller) -> None:
        """Start a worker for a review that is about to come due."""
        with suppress(Failure):  # the review itself reports what is wrong
            self.pool.warm_up(caller)

    def _check_pause(self, request: TurnRequest) -> None:
        home = request.caller.account.home
        if pause := self.accounts.pause(home, request.settings, background=request.background):
            raise Paused(pause)

    async def _logged_in(self, worker: Worker) -> bool:
        if not worker.logged_in:
            login = await worker.call("account/read", {}, wire.GetAccountResponse)
            worker.logged_in = login.account is not None or not login.requires_openai_auth
        if not worker.logged_in:
            self.pool.retire(worker)
        return worker.logged_in

    def _logged_out(
        self, caller: Caller, cause: str = "Codex is logged out", *, refused: bool = False
    ) -> Paused:
        event = rules.LoggedOut(f"{cause}. Run `{login_command(caller.env)}`.", refused)
        pause = self.accounts.apply(caller.account.home, event, caller.login_stamp())
        assert pause
        return Paused(pause)

    async def recheck_login(self, caller: Caller) -> None:
        """End a login pause if a free check passes. One runs when due, or after a new login."""
        home = caller.account.home
        pause = self.accounts.apply(home, rules.Tick())
        if not (pause and pause.kind == "login"):
            return
        if rules.probe_due(pause, time.time()) or self.accounts.login_changed(
            home, caller.login_stamp()
        ):
            # This sets the time of the next check.
            self.accounts.apply(home, rules.LoggedOut(pause.reason, False), caller.login_stamp())
            async with self.pool.worker(caller, Path("/"), "foreground") as worker:
                if await self._logged_in(worker):
                    self.accounts.apply(home, rules.LoggedIn())

    async def health(self, caller: Caller) -> Health:
        health = Health()
        try:
            health.binary = caller.binary()
            async with self.pool.worker(caller, Path("/"), "foreground") as worker:
                health.version = worker.version
                health.logged_in = await self._logged_in(worker)
                if health.logged_in:
                    self.accounts.apply(caller.account.home, rules.LoggedIn())
                else:
                    self._logged_out(caller)
                health.problem = (await self._threads.probe_sandbox(worker)).problem
                health.sandbox = not health.problem
        except Failure as failure:
            health.problem = str(failure)
        return health


async def _draws(worker: Worker) -> bool:
    kind = wire.ModelProviderCapabilitiesReadResponse
    return (await worker.call("modelProvider/capabilities/read", {}, kind)).image_generation
