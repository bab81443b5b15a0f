"""Follows a sent message to its answer. Nothing here presses a key."""

import anyio

from codexd.codex.failures import Failure
from codexd.jobs.chat import rollout, sending
from codexd.jobs.chat.panes import CodexPane
from codexd.jobs.chat.screen import Screen
from codexd.jobs.runner import Run
from codexd.masking import secrets
from codexd.protocol.jobs import ChatResult
from codexd.protocol.text import printable

# Reading the record is cheap, but reading the screen starts a process.
_RECORD_EVERY = 0.05
_SCREEN_EVERY = 0.5
# A screen is believed once it has stood still this long. It needs longer if the record disagrees.
_STILL, _STILL_AGAINST_RECORD = 1.5, 20.0
_STILL_WITHOUT_A_REPLY = 20.0
_CLOCK_SLACK = 60
_HISTORY = 5000


class Watch:
    def __init__(self, run: Run, target: CodexPane, result: ChatResult) -> None:
        self._run, self._target, self._result = run, target, result
        self._marker = sending.marker(run.job.id)
        self._search = rollout.Search(target.homes)
        self._turn: rollout.RolloutTurn | None = None
        self._progress = run.progress()
        self._heard = 0
        self._screen: Screen | None = None
        self._looked = self._changed = anyio.current_time()

    async def until_answered(self) -> None:
        began = anyio.current_time()
        await self._check_pane()
        # The screen is older than the record, so it cannot show an end that the record lacks.
        while not (await self._read_record() or await self._read_screen()):
            # A search lists every thread, so it slows down once it looks like coming to nothing.
            eager = self._turn or anyio.current_time() - began < 3
            await anyio.sleep(_RECORD_EVERY if eager else _SCREEN_EVERY)
            if anyio.current_time() - self._looked >= _SCREEN_EVERY:
                await self._check_pane()

    async def _check_pane(self) -> None:
        before, screen = self._screen, await self._target.screen()
        self._screen, self._looked = screen, anyio.current_time()
        if not (before and screen and before.text() == screen.text()):
            self._changed = self._looked
        need = self._attention_needed(screen) if screen else None
        if need != self._run.job.attention:
            self._run.job.attention = need
            self._run.note("waiting for the user" if need else "waiting for the answer")
        if before and not screen:
            self._run.note(f"Codex in pane {self._result.pane} has been closed")

    def _attention_needed(self, screen: Screen) -> str | None:
        pane = self._result.pane
        if screen.state == "dialog":
            asked = printable(secrets.mask(screen.dialog()))
            return f"decide in pane {pane}, where Codex asks:\n\n{asked}\n"
        if screen.state == "draft" and not self._result.sent:
            return (
                f"the prompt is in pane {pane}, but not submitted. Press Enter there, or clear it."
            )
        return None

    async def _read_record(self) -> bool:
        result = self._result
        if not self._turn:
            since = self._run.job.created - _CLOCK_SLACK
            start = await anyio.to_thread.run_sync(self._search.find, self._marker, since)
            if not start:
                return False
            self._turn = rollout.RolloutTurn(start)
            result.sent, result.thread = True, self._turn.thread
            self._run.save()
        turn = self._turn
        turn.catch_up()
        self._progress.usage, self._progress.model = turn.usage, turn.model
        if turn.answer:
            self._set_answer(turn.answer)
            result.source = "record"
            if turn.steered:
                result.notes.append("Another message joined this turn. The answer may be to both.")
            return True
        if len(turn.said) > self._heard:
            self._heard = len(turn.said)
            result.answer, result.source = secrets.mask("\n\n".join(turn.said)), "record"
            self._run.note(turn.said[-1])
        if turn.failure:
            raise Failure("error", turn.failure)
        return False

    async def _read_screen(self) -> bool:
        result, screen, still = self._result, self._screen, self._looked - self._changed
        if not screen:
            if self._turn and self._turn.has_writer():
                return False
            if await self._read_record():  # Its last words may have come since.
                return True
            raise Failure("gone", f"Codex in pane {result.pane} was closed before it answered.")
        result.sent = result.sent or screen.mentions(self._marker)
        if screen.state not in ("idle", "draft") or self._run.job.attention or still < _STILL:
            return False
        if not result.sent:
            raise Failure("error", f"The prompt was not submitted in pane {result.pane}.")
        # The user may have turned to another thread, while this one goes on.
        if self._turn and (still < _STILL_AGAINST_RECORD or not screen.mentions(self._marker)):
            return False
        whole = await self._target.screen(_HISTORY)
        if not (reply := whole and whole.reply(self._marker)):
            if self._turn:
                self._changed = self._looked
            if self._turn or still < _STILL_WITHOUT_A_REPLY:
                return False
            message = (
                f"The answer is neither in Codex's record nor on screen. See pane {result.pane}."
            )
            raise Failure("parse_failed", message)
        if reply.failed:
            raise Failure("error", f"Codex's turn did not finish. Its screen says: {reply.text}")
        self._set_answer(reply.text)
        result.source = "screen"
        if reply.cut:
            result.notes.append("The beginning of the answer had left the screen.")
        return True

    def _set_answer(self, answer: str) -> None:
        self._result.answer = secrets.mask(answer)
        if self._result.answer != answer:
            self._result.notes.append("What looked like a token in the answer was masked.")
