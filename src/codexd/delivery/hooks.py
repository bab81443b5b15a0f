"""What each event in a host does, and what its hook is told."""

import time
from collections.abc import Mapping

from codexd.background import commands, pauses
from codexd.background.service import Pair
from codexd.delivery import turn_end
from codexd.delivery.events import Edited, HookReply, HostEvent
from codexd.delivery.hook_call import LONGEST_HOLD, HookCall, HookState, reply_with
from codexd.delivery.mailbox import Outgoing
from codexd.delivery.sessions import Author
from codexd.project import marker, secrets
from codexd.project.marker import Project
from codexd.protocol.text import shorten

_MAX_TASK = 4000
_SUBAGENT_SILENCE = 300
_MAX_LIVE = 1000
_MAX_WARNINGS = 10


class Hooks:
    def __init__(self, pair: Pair) -> None:
        self._pair = pair
        self._live: dict[Author, HookState] = {}

    def visit(self, event: HostEvent, env: Mapping[str, str], met: list[Project]) -> HookCall:
        return HookCall(self._pair, event, env, met, self._live_of(event.author))

    def _live_of(self, author: Author) -> HookState:
        live = self._live.pop(author, HookState())
        self._live[author] = live  # the latest comes last
        if len(self._live) > _MAX_LIVE:
            del self._live[next(iter(self._live))]
        return live

    def _give_up_on_subagents(self, session: str) -> None:
        """One that was interrupted may never say that it ended."""
        for subagent in self._pair.mailbox.subagents_owed(session):
            if (self._live_of(subagent).last_hook or 0) < time.time() - _SUBAGENT_SILENCE:
                self._pair.mailbox.pass_to_parent(subagent)

    async def handle(self, event: HostEvent, env: Mapping[str, str]) -> HookReply:
        pair, now = self._pair, commands.file_clock()
        located = ((edit, pair.intake.locate(edit.file, event.tool, env)) for edit in event.edits)
        edits = [(edit, *place) for edit, place in located if place]
        at_root = any(project.key == event.cwd for _, project, _ in edits)
        here = marker.find(event.cwd, env) if event.cwd and not at_root else None
        met = list({p.key: p for p in (here, *(edit[1] for edit in edits)) if p}.values())
        for project in met:
            self._warn(project)
        if event.kind == "start":
            self._live_of(event.author).may_inherit = True
        if all(project.off for project in met) and not pair.sessions.get(event.author.session):
            return reply_with(pair, event, Outgoing(), [p.key for p in met]) if met else HookReply()
        visit = self.visit(event, env, met)
        previous, visit.live.last_hook = visit.live.last_hook, now
        if visit.live.may_inherit and visit.projects:  # it may have started above its project
            visit.live.may_inherit = False
            for key in visit.projects:
                pair.mailbox.inherit(visit.session.id, key)
        match event.kind:
            case "start":
                return _start(visit)
            case "prompt":
                _prompt(visit)
                self._give_up_on_subagents(visit.session.id)
            case "edit":
                await _edit(visit, [edit for edit in edits if not edit[1].off])
            case "shell_start" if event.detached:
                visit.open_commands = [*visit.open_commands, now]
            case "shell_end":
                start = commands.command_start(now, event.seconds, previous)
                # Only what began with this command is closed by it.
                older = [at for at in visit.open_commands if at < start - commands.SAME_MOMENT]
                visit.open_commands = older + [start] * event.detached
                visit.compare(None if commands.only_moves_files(event.command) else start)
            case "stop":
                return await turn_end.stop(visit)
            case "wait":
                return await turn_end.wait(visit)
            case "agent_end" | "end":
                _leave(visit)
                return HookReply()
        return visit.reply(visit.unheard())

    def _warn(self, project: Project) -> None:
        """Tell the user, once each, why a project is off or what is wrong in its settings."""
        pair = self._pair
        if project.off:
            pair.mailbox.notify(project.key, f"reviews are off. {project.off}", once=project.off)
            return
        for problem in project.problems[:_MAX_WARNINGS]:
            if pair.mailbox.notify(project.key, problem, once=problem):
                pair.journal.write(project, level="warning", reason=problem)


def _start(visit: HookCall) -> HookReply:
    pair, reminders = visit.pair, []
    for project in visit.projects.values():
        if pause := pair.pauses.sync(project, visit.origin.account.home):
            reminders.append(f"codexd: {pauses.explain(pause)}")
    reply = visit.reply(visit.unheard())
    reply.notices += [text for text in reminders if text not in reply.notices]
    return reply


def _prompt(visit: HookCall) -> None:
    pair, session = visit.pair, visit.session
    if visit.event.typed:
        shared = any(settings.share_task for settings in visit.settings)
        session.task = shorten(secrets.mask(visit.event.prompt), _MAX_TASK) if shared else ""
        # Commands are still open after an interrupted turn, but the user has had the files since.
        session.nudges, session.open_commands, visit.live.waiter = 0, {}, None
        pair.sessions.put(session)
    for project in visit.projects.values():
        pair.pauses.sync(project, visit.origin.account.home)
        pair.shell.snapshot(project)
    pair.changed.fire()


async def _edit(visit: HookCall, edits: list[tuple[Edited, Project, str]]) -> None:
    pair = visit.pair
    for edit, project, path in edits:
        pair.intake.edit(project, path, edit.before, visit.origin)
        pair.shell.edited(project, path, edit.before, visit.author)
    # With `debounceMs: 0` the review happens inside the hook.
    held = [(project.key, path) for _, project, path in edits if not project.settings.debounce_ms]
    if held and visit.event.room:
        await pair.changed.until(
            lambda: not any(pair.changes.expected("project = ? AND path = ?", *f) for f in held),
            LONGEST_HOLD,
        )


def _leave(visit: HookCall) -> None:
    pair, session = visit.pair, visit.session
    visit.flush()
    visit.live.waiter = None
    if visit.event.kind == "end":
        session.ended = time.time()
    else:
        session.ended_agents = [*session.ended_agents[-200:], visit.author.agent]
    pair.sessions.put(session)
    if visit.author.agent:
        pair.mailbox.pass_to_parent(visit.author)
