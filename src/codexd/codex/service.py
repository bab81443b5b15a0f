"""The one way to ask Codex something: pause check, pool, turn, retries and fallback."""

import re
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

import anyio
import structlog
from anyio.abc import TaskGroup

from codexd.codex import health
from codexd.codex.accounts import Accounts
from codexd.codex.caller import Caller, Callers
from codexd.codex.failures import Failure, Paused
from codexd.codex.head_start import HeadStart
from codexd.codex.logins import Logins, NeedsVariables
from codexd.codex.pool import Lane, Pool
from codexd.codex.request import Progress, TurnRequest
from codexd.codex.seeds import Seeds
from codexd.codex.threads import open_thread
from codexd.codex.turn import Turn
from codexd.codex.worker import Worker
from codexd.masking import secrets
from codexd.offload import in_thread
from codexd.protocol.status import Health
from codexd.protocol.text import one_line
from codexd.scope.scope import Scope
from codexd.store import Store

log = structlog.get_logger()
# A pause gives its own end, and Codex's wording of that time may differ from it.
_OWN_TIME = re.compile(r",? or try again at [^.]*| Try again at [^.]*\.?")


class Codex:
    def __init__(self, store: Store, tasks: TaskGroup) -> None:
        self.callers = Callers()
        self.accounts = Accounts(store)
        self.pool = Pool(tasks, self.accounts.report)
        self.logins = Logins(self.accounts, self.pool)
        self._tasks, self._seeds = tasks, Seeds(store)
        self._head_starts: defaultdict[str, HeadStart] = defaultdict(HeadStart)

    async def run(self, request: TurnRequest, progress: Progress) -> str:
        """Ask one prompt. Raises `Paused` if the account cannot be used, or else `Failure`."""
        home, settings = request.caller.account.home, request.settings
        await self.logins.recheck(request.caller, settings, background=request.background)
        request = await in_thread(_without_known_secrets, request)
        fallback = settings.fallback_model if settings.fallback_model != settings.model else None
        models = [settings.model, fallback] if fallback else [settings.model]
        if fallback and self.accounts.of(home).is_on_fallback(settings):
            models = [fallback]
        for model in models:
            progress.fell_back, began = model != settings.model, time.time()
            try:
                answer = await self._retrying(request, model, progress)
            except Failure as failure:
                # A fallback that this account may not use is as good as spent.
                if failure.kind != "quota" and not (progress.fell_back and failure.kind == "error"):
                    raise
                with self.accounts.changing(home) as record:
                    reset = record.spend(model, began, settings)
                reason = one_line(_OWN_TIME.sub("", str(failure)), 400)
                if request.access.writes and progress.usage.input:
                    break  # It may have written already, and must not start over.
            else:
                with self.accounts.changing(home) as record:
                    record.standing = record.standing.succeeded()
                return answer
        with self.accounts.changing(home) as record:
            reset = min(reset, record.spent_models.get(settings.model or "", reset))
            until = None if record.workspace_refused_at >= began else reset
            record.standing = record.standing.paused("quota", reason, until, time.time())
        assert record.standing.pause
        raise Paused(record.standing.pause)

    async def _retrying(self, request: TurnRequest, model: str | None, progress: Progress) -> str:
        while True:
            try:
                return await self._attempt(request, model, progress)
            except NeedsVariables as more:
                request = replace(request, caller=more.caller)
            except Failure as failure:
                may_have_written = request.access.writes and progress.thread
                left_to_caller = failure.kind == "stalled" and not request.restart_stalled
                final = may_have_written or left_to_caller
                if final or (delay := progress.retries.delay_after(failure)) is None:
                    if failure.kind == "login":
                        cause = f"Codex's login was refused ({one_line(str(failure))})"
                        raise self.logins.logged_out(request.caller, cause, refused=True) from None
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
            self._check_pause(request)  # A pause may have begun during the wait.
            setup = await self.logins.setup_of(worker, request.caller)
            if not setup.logged_in:
                raise self.logins.logged_out(request.caller)
            self._check_pause(request)  # A new worker has just read the quota.
            if request.access.images and not await worker.call(
                "modelProvider/capabilities/read", {}, bool, "imageGeneration"
            ):
                raise Failure("error", "This Codex's model provider offers no image tool.")
            if pause := self.accounts.count_request(home, request.settings.max_requests_per_hour):
                raise Paused(pause)
            await progress.on_slot()
            try:
                with anyio.fail_after(seconds):
                    opened = await open_thread(worker, setup, request, model, self._seeds)
                    progress.thread, progress.model = opened.thread.id, opened.model
                    return await Turn(worker, progress.thread, request, progress, head_start).run()
            except TimeoutError:
                raise Failure("timeout", f"Codex did not finish in {seconds:g} s") from None
            except Failure as failure:
                if failure.kind == "login":
                    worker.retire()  # A new one reads the login afresh.
                raise

    def warm_up(self, caller: Caller) -> None:
        """Start a worker for a review that is about to come due, if there is none at all."""
        with suppress(Failure):  # The review itself reports what is wrong.
            if not self.pool.size:
                worker = self.pool.start(caller, caller.stamp())
                self._tasks.start_soon(self._prepare, worker, caller)

    async def _prepare(self, worker: Worker, caller: Caller) -> None:
        try:
            await worker.ready()
            await self.logins.setup_of(worker, caller)
        except Exception as error:  # The review meets it again, and reports it.
            log.info("warm_up_failed", error=repr(error))

    def _check_pause(self, request: TurnRequest) -> None:
        account = request.caller.account.home, request.settings
        pause = self.accounts.pause(*account, background=request.background)
        if pause and not self.accounts.may_probe(*account, background=request.background):
            raise Paused(pause)

    async def health(self, caller: Caller) -> Health:
        return await health.examine(caller, self.pool, self.logins)


def _without_known_secrets(request: TurnRequest) -> TurnRequest:
    """Mask a whole request, since findings and prompts may be older than what we now know."""
    Scope(request.root, request.caller.whole_env).learn_secrets()
    instructions = request.instructions and secrets.mask_known(request.instructions)
    return replace(request, prompt=secrets.mask_known(request.prompt), instructions=instructions)
