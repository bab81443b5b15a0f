"""The end of an agent's turn: the Stop gate, and the waiter that wakes an idle session."""

import time
from contextlib import suppress
from dataclasses import dataclass

from codexd.background.notices import Notices
from codexd.background.queue import Queue, Selection
from codexd.delivery import replies
from codexd.delivery.activity import Activity
from codexd.delivery.events import HookReply
from codexd.delivery.hook_call import LONGEST_HOLD, HookCall
from codexd.delivery.mailbox import Mailbox
from codexd.delivery.messages import MAX_NUDGES, PAUSED, Item
from codexd.delivery.sessions import Sessions
from codexd.protocol.findings import reaches
from codexd.store import CannotWrite

LONGEST_WAIT = 3500.0
"""The waiter is installed with a longer timeout than this many seconds."""

_SIBLING_HOOK = 0.5
_NOTICEABLE_SECONDS = 0.5
_WHY_IT_WAITED = (
    "this agent cannot be woken once its turn is over, so each turn waits for its review. "
    "`wakeOn: off` in .codex-pair/context.md turns that off."
)
_GAVE_UP = f"findings are still open after {MAX_NUDGES} rounds. See `codexd findings`."
_STILL_RUNNING = "this turn's review is still running. Any findings come with your next prompt."


@dataclass
class TurnEnd:
    _activity: Activity
    _queue: Queue
    _mailbox: Mailbox
    _sessions: Sessions
    _notices: Notices

    async def stop(self, call: HookCall) -> HookReply:
        event, state, session = call.event, call.state, call.author.session
        self._activity.turn_ended(call)
        # A host that cannot be woken hears of its last review in this hook, or too late.
        waits = [
            settings.stop_wait_ms / 1000
            for settings in call.settings
            if settings.block_on != "off" or (not event.has_waiter and settings.wake_on != "off")
        ]
        state.gating = True
        try:
            if waits and self._sessions.nudges(session) < MAX_NUDGES:
                await self._hold(call, min(max(waits), LONGEST_HOLD))
            reply = await self._nudge(call, gate=True)
        finally:
            state.gating, state.stopped_at = False, time.monotonic()
            self._queue.changed.fire()
        if reply:
            return reply
        await self.announce_departures(call)
        return replies.with_findings(self._mailbox, call, [])

    async def announce_departures(self, call: HookCall) -> None:
        """Tell the user if findings have closed with no review, as when their code is reverted."""
        mailbox, session = self._mailbox, call.author.session
        for project in list(call.projects.values()):
            closed = await mailbox.closed_unannounced(project, session)
            # The code may only have moved, which the scan that this hook began will show.
            if closed and await self._activity.wait_for_scan(project.key):
                closed = await mailbox.closed_unannounced(project, session)
                if closed and not self._activity.is_review_coming(session):
                    with suppress(*CannotWrite):
                        mailbox.announce_closing(project, session, closed)

    async def _hold(self, call: HookCall, seconds: float) -> None:
        """Wait for the turn's reviews, and tell a person who is watching why."""
        session, began = call.author.session, time.monotonic()
        await self._queue.changed.until(
            lambda: not self._activity.is_review_coming(session), seconds
        )
        if not (call.event.attended and call.projects) or call.event.has_waiter:
            return
        project = next(iter(call.projects))
        with suppress(*CannotWrite):
            if self._activity.is_review_coming(session):
                self._notices.add(project, _STILL_RUNNING)
            elif time.monotonic() - began > _NOTICEABLE_SECONDS:
                self._notices.add(project, _WHY_IT_WAITED, once=True)

    async def wait(self, call: HookCall) -> HookReply:
        """Wait for the turn's reviews, and wake the agent if a finding calls for that.

        A session has one waiter. A newer one, a typed prompt or the session's end dismisses it.
        """
        state, session, began = call.state, call.author.session, time.monotonic()
        self._activity.turn_ended(call)
        me = state.waiter = object()
        self._queue.changed.fire()
        waits = [s.stop_wait_ms / 1000 for s in call.settings if s.wake_on != "off"]
        if not waits:
            return HookReply()
        deadline = began + (LONGEST_WAIT if call.event.attended else min(max(waits), LONGEST_WAIT))
        if _is_gated(call):
            # The gate speaks first. The host starts its hook together with this one.
            recently = began - _SIBLING_HOOK
            await self._queue.changed.until(
                lambda: state.gating or state.stopped_at > recently, _SIBLING_HOOK
            )
        while state.waiter is me:
            seen = self._queue.changed.count
            if state.gating and _is_gated(call):
                await self._queue.changed.wait()
                continue
            # This is asked first, so that a review which ends meanwhile is not missed.
            is_coming = self._activity.is_review_coming(session)
            if reply := await self._nudge(call, gate=False):
                return reply
            if self._wakes_for_pause(call):
                return HookReply(PAUSED)
            left = deadline - time.monotonic()
            if left <= 0 or self._sessions.nudges(session) >= MAX_NUDGES or not is_coming:
                break
            await self._queue.changed.wait_after(seen, left)
        return HookReply()

    def _wakes_for_pause(self, call: HookCall) -> bool:
        """Whether to wake a session to show a pause, so that silence is not taken for clean."""
        session = call.author.session
        return bool(
            call.event.attended
            and any(notice.urgent for notice in self._notices.waiting(call.projects))
            and self._queue.count(Selection(session=session), ["waiting"])
            and self._sessions.take_nudge(session, MAX_NUDGES)
        )

    def dismiss_waiter(self, call: HookCall) -> None:
        call.state.waiter = None
        self._queue.changed.fire()

    async def _nudge(self, call: HookCall, *, gate: bool) -> HookReply | None:
        """Make the agent go on, if a finding calls for that and the cap allows it."""
        waiter = call.state.waiter
        heard = await self._mailbox.heard_and_open(call.author) if gate and _is_gated(call) else []
        unheard = await replies.unheard(self._mailbox, call)
        if not gate and call.state.waiter is not waiter:  # It was dismissed meanwhile.
            return None
        heard = [item for item in heard if self._blocks(call, item)]
        blocking = gate and any(self._blocks(call, item) for item in (*heard, *unheard))
        if not (blocking or any(_wakes(call, item) for item in unheard)):
            return None
        if not self._sessions.take_nudge(call.author.session, MAX_NUDGES):
            if gate:
                self._notices.add(next(iter(call.projects)), _GAVE_UP)
            return None
        items = {item.finding.id: item for item in (*heard, *unheard)}
        return replies.with_findings(self._mailbox, call, list(items.values()), blocking=blocking)

    def _blocks(self, call: HookCall, item: Item) -> bool:
        finding = item.finding
        project = call.projects.get(finding.project)
        if not (project and reaches(finding.severity, project.settings.block_on)):
            return False
        # The fix may be in a change whose review could not run.
        its_file = Selection(finding.project, finding.file)
        return not self._queue.count(its_file, ["waiting", "failed"])


def _is_gated(call: HookCall) -> bool:
    return any(settings.block_on != "off" for settings in call.settings)


def _wakes(call: HookCall, item: Item) -> bool:
    threshold = call.projects[item.finding.project].settings.wake_on
    return item.kind == "new" and reaches(item.finding.severity, threshold)
