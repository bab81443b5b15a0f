"""The end of an agent's turn: the Stop gate, and the waiter that wakes an idle session."""

import time

from codexd.delivery.events import HookReply
from codexd.delivery.hook_call import LONGEST_HOLD, HookCall
from codexd.delivery.messages import MAX_NUDGES, Item
from codexd.protocol.findings import reaches

LONGEST_WAIT = 3500.0
"""Seconds. The waiter is installed with a longer timeout than this."""
_SIBLING_HOOK = 0.5


async def stop(visit: HookCall) -> HookReply:
    pair, event, live = visit.pair, visit.event, visit.live
    visit.flush()
    for project in visit.projects.values():
        pair.shell.snapshot(project)
    # With no waiter and nobody attending, this hook is the run's last chance to hear.
    last_chance = not (event.has_waiter or event.attended)
    waits = [
        settings.stop_wait_ms / 1000
        for settings in visit.settings
        if settings.block_on != "off" or (last_chance and settings.wake_on != "off")
    ]
    live.gating = True
    try:
        if waits and visit.session.nudges < MAX_NUDGES:
            await pair.changed.until(lambda: not visit.is_pending(), min(max(waits), LONGEST_HOLD))
    finally:
        live.gating, live.stopped_at = False, time.monotonic()
        pair.changed.fire()
    return _nudge(visit, gate=True) or visit.reply([])


async def wait(visit: HookCall) -> HookReply:
    """A session has one waiter: a newer one, a typed prompt or the session's end dismisses it."""
    changed, live, began = visit.pair.changed, visit.live, time.monotonic()
    visit.flush()
    me = live.waiter = object()
    waits = [s.stop_wait_ms / 1000 for s in visit.settings if s.wake_on != "off"]
    if not waits:
        return HookReply()
    deadline = began + (LONGEST_WAIT if visit.event.attended else min(max(waits), LONGEST_WAIT))
    if _is_gated(visit):
        # The gate speaks first. The host starts its hook together with this one.
        recently = began - _SIBLING_HOOK
        await changed.until(lambda: live.gating or live.stopped_at > recently, _SIBLING_HOOK)
    while live.waiter is me:
        if live.gating and _is_gated(visit):
            await changed.wait()
            continue
        if reply := _nudge(visit, gate=False):
            return reply
        left = deadline - time.monotonic()
        if left <= 0 or visit.session.nudges >= MAX_NUDGES or not visit.is_pending():
            break
        await changed.wait(left)
    return HookReply()


def _is_gated(visit: HookCall) -> bool:
    return any(settings.block_on != "off" for settings in visit.settings)


def _nudge(visit: HookCall, *, gate: bool) -> HookReply | None:
    """A reply that makes the agent go on, if a finding calls for one and the cap allows it."""
    pair, session, unheard = visit.pair, visit.reload(), visit.unheard()
    heard = pair.mailbox.heard_and_open(visit.author) if gate and _is_gated(visit) else []
    heard = [item for item in heard if _blocks(visit, item)]
    blocking = gate and any(_blocks(visit, item) for item in (*heard, *unheard))
    if not (blocking or any(_wakes(visit, item) for item in unheard)):
        return None
    if session.nudges >= MAX_NUDGES:
        if gate:
            notice = f"findings are still open after {MAX_NUDGES} rounds. See `codexd findings`."
            pair.mailbox.notify(next(iter(visit.projects)), notice)
        return None
    session.nudges += 1
    pair.sessions.put(session)
    items = {item.finding.id: item for item in (*heard, *unheard)}
    return visit.reply(list(items.values()), blocking=blocking)


def _wakes(visit: HookCall, item: Item) -> bool:
    threshold = visit.projects[item.finding.project].settings.wake_on
    return item.kind == "new" and reaches(item.finding.severity, threshold)


def _blocks(visit: HookCall, item: Item) -> bool:
    finding = item.finding
    project = visit.projects.get(finding.project)
    if not (project and reaches(finding.severity, project.settings.block_on)):
        return False
    # The fix may be in a change whose review could not run.
    stuck = "project = ? AND path = ? AND state IN ('held', 'failed')"
    return not visit.pair.changes.count(stuck, finding.project, finding.file)
