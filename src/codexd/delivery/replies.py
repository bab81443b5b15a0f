"""Filling a hook's reply from the mailbox."""

from codexd.delivery import messages
from codexd.delivery.events import HookReply
from codexd.delivery.hook_call import HookCall, own_command
from codexd.delivery.mailbox import Mailbox
from codexd.delivery.messages import Item
from codexd.offload import in_thread
from codexd.project import marker


async def unheard(mailbox: Mailbox, call: HookCall) -> list[Item]:
    items = await mailbox.unheard(call.author) if call.event.room else []
    # A shell command may have reached into a project that the session has not been in.
    if others := {item.finding.project for item in items} - call.projects.keys():
        found = await in_thread(lambda: [marker.reopen(root, call.env) for root in others])
        call.projects.update({project.key: project for project in found if project})
        items = await mailbox.unheard(call.author)
    return [item for item in items if item.finding.project in call.projects]


def with_findings(
    mailbox: Mailbox, call: HookCall, items: list[Item], *, blocking: bool = False
) -> HookReply:
    """Make a reply of as many `items` as fit, and of the notices that are waiting."""
    event = call.event
    command = own_command(call.env.get("PATH", "")) if items else ""
    chosen, left = messages.fit(items, event, command)
    roots = [*call.named, *call.projects] if event.shows_notices else []
    reply = mailbox.take(call.author, chosen, roots)
    call.state.just_told += chosen
    if items:
        reply.blocking = blocking
        reply.context = messages.compose(chosen, len(left), event, command, blocking)
    if news := _news(call, chosen, left, repeat=blocking):
        totals = mailbox.open_counts({item.finding.project for item in news})
        reply.notices.insert(0, messages.headline(news, totals))
    return reply


def _news(call: HookCall, chosen: list[Item], left: list[Item], *, repeat: bool) -> list[Item]:
    """What the user is to be shown now. A batch is shown once, and whole."""
    state, news = call.state, call.state.unshown
    if batch := {item.finding.id: item for item in (*chosen, *left)}:
        if repeat or batch.keys() - state.to_follow:
            news |= batch
        state.to_follow = {item.finding.id for item in left}
    if not call.event.shows_notices:
        # A waiter cannot show anything, but the turn that it starts has a hook that can.
        state.unshown = news if call.event.kind == "wait" else {}
        return []
    state.unshown = {}
    return list(news.values())
