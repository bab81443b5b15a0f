"""What each event in a host does, and what its hook is told."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import anyio

from codexd.background import intake
from codexd.background.authors import Origin
from codexd.background.intake import Located
from codexd.background.journal import Journal
from codexd.background.pauses import Pauses, explain
from codexd.codex.caller import Callers
from codexd.delivery import replies
from codexd.delivery.activity import Activity
from codexd.delivery.events import MODEL_ACTED, HookReply, HostEvent
from codexd.delivery.hook_call import HookCall, HookState, own_command
from codexd.delivery.mailbox import Mailbox
from codexd.delivery.sessions import Sessions
from codexd.delivery.turn_end import TurnEnd
from codexd.findings.ledger import Ledger
from codexd.masking import secrets
from codexd.offload import blocking, in_thread
from codexd.project import marker
from codexd.project.marker import Project
from codexd.protocol.text import count, shorten
from codexd.worktree import push_hook, stamps

_MAX_TASK = 4000
_SUBAGENT_SILENCE = 300
_MAX_STATES = 1000


class _Places(NamedTuple):
    edits: list[tuple[Located, str | None]]
    """Each file comes with its text before, if that is known."""
    named: list[Project]
    """The event itself points to these."""
    earlier: list[Project]
    """The session has been in these before."""


@dataclass
class Hooks:
    _callers: Callers
    _sessions: Sessions
    _mailbox: Mailbox
    _activity: Activity
    _turn_end: TurnEnd
    _ledger: Ledger
    _pauses: Pauses
    _journal: Journal

    def __post_init__(self) -> None:
        self._state_of = lru_cache(_MAX_STATES)(lambda author: HookState())

    async def handle(self, event: HostEvent, env: Mapping[str, str]) -> HookReply:
        now, session = stamps.file_clock(), self._sessions.get(event.author.session)
        # Neither a host that hangs up nor a daemon that stops may drop an edit half way.
        with anyio.CancelScope(shield=True):
            places = await in_thread(_locate, event, env, session.projects if session else [])
        for project in places.named:
            self._warn(project)
        if event.kind == "start":
            self._state_of(event.author).may_inherit = True
        if all(project.off for project in places.named) and not session:
            roots = [project.key for project in places.named] if event.shows_notices else []
            return self._mailbox.take(event.author, [], roots)
        call = self.begin(event, env, places.named, places.earlier)
        self._callers.note(call.origin.account, call.projects)
        previous, call.state.last_hook = call.state.last_hook, now
        self._activity.note(call, now)
        if call.state.may_inherit and call.projects:  # It may have started above its project.
            call.state.may_inherit = False
            for key in call.projects:
                self._mailbox.inherit(call.author.session, key)
        if event.kind in MODEL_ACTED:
            call.state.just_told.clear()

        match event.kind:
            case "start":
                return await self._start(call)
            case "prompt":
                self._prompt(call)
                await self._turn_end.announce_departures(call)
            case "edit":
                edits = [(place, before) for place, before in places.edits if not place.project.off]
                with anyio.CancelScope(shield=True):
                    await self._activity.edited(call, edits)
                await self._activity.hold_for_review([place for place, _ in edits if event.room])
            case "other_tool":  # It may follow an edit whose own hook could not answer.
                await self._activity.hold_for_review([place for place, _ in places.edits])
            case "shell_start":
                await self._activity.command_began(call, now)
            case "shell_end":
                self._activity.command_ended(call, now, previous)
            case "stop":
                return await self._turn_end.stop(call)
            case "wait":
                return await self._turn_end.wait(call)
            case "agent_end" | "end":
                self._leave(call)
                return HookReply()
        items = await replies.unheard(self._mailbox, call)
        return replies.with_findings(self._mailbox, call, items)

    def begin(
        self,
        event: HostEvent,
        env: Mapping[str, str],
        named: Sequence[Project],
        earlier: Sequence[Project] = (),
    ) -> HookCall:
        """Note that a session has been heard from."""
        projects = {project.key: project for project in (*named, *earlier) if not project.off}
        self._sessions.heard_from(event, list(projects))
        account = self._callers.register(env).account
        origin = Origin(event.author, event.tool, account, marker.variables(env), event.in_turn)
        return HookCall(
            event, env, origin, self._state_of(event.author), projects, [p.key for p in named]
        )

    def _warn(self, project: Project) -> None:
        """Tell the user, once each, why a project is off or what is wrong in its settings."""
        if project.off:
            self._journal.notices.add(project.key, f"reviews are off. {project.off}", once=True)
        for problem in () if project.off else project.first_problems:
            self._journal.warn(project, problem, once=True)

    async def _start(self, call: HookCall) -> HookReply:
        """Greet a session with any pause, a lost push hook and the serious findings."""
        serious, warnings = set[str](), []
        for project in list(call.projects.values()):
            await self._ledger.sightings.refresh(checkout := marker.checkout_of(project.root))
            found = self._ledger.tables.listed(checkout, "open", severities=("critical", "high"))
            serious |= {finding.id for finding in found if not finding.unfinished}
            if pause := self._pauses.update(project, call.origin.account.home):
                warnings.append(f"codexd: {explain(pause)}")
            if lost := await in_thread(push_hook.lost, project.root, call.env):
                warnings.append(f"codexd: {lost}")
        items = await replies.unheard(self._mailbox, call)
        reply = replies.with_findings(self._mailbox, call, items)
        reply.notices += [text for text in dict.fromkeys(warnings) if text not in reply.notices]
        if untold := serious - {item.finding.id for item in items}:
            number = count(len(untold), "more " * (untold != serious) + "serious finding")
            line = f"codexd: {number} {'is' if len(untold) == 1 else 'are'} open on this branch."
            line += f" See: {own_command(call.env.get('PATH', ''))} findings"
            reply.include(
                HookReply(line if call.event.room else "", [line] * call.event.shows_notices)
            )
        return reply

    def _prompt(self, call: HookCall) -> None:
        event, session = call.event, call.author.session
        if event.typed:
            shared = any(settings.share_task for settings in call.settings)
            task = shorten(secrets.mask(event.prompt[: 4 * _MAX_TASK]), _MAX_TASK) if shared else ""
            self._sessions.prompted(session, task)
            self._turn_end.dismiss_waiter(call)
        for project in call.projects.values():
            self._pauses.update(project, call.origin.account.home)
        # A subagent that was interrupted may never say that it ended.
        for subagent in self._mailbox.subagents_owed(session):
            if (self._state_of(subagent).last_hook or 0) < time.time() - _SUBAGENT_SILENCE:
                self._mailbox.pass_to_parent(subagent)

    def _leave(self, call: HookCall) -> None:
        self._activity.turn_ended(call)
        self._turn_end.dismiss_waiter(call)
        self._mailbox.take_back(call.author, call.state.just_told)
        call.state.just_told.clear()
        if call.author.agent:
            self._mailbox.pass_to_parent(call.author)


@blocking
def _locate(event: HostEvent, env: Mapping[str, str], earlier: Sequence[str]) -> _Places:
    edits = []
    for file, before, moved_from in event.edits:
        if place := intake.locate(file, env):
            is_hidden = moved_from and not intake.may_be_shown(moved_from, place, env)
            edits.append((place, "" if is_hidden else before))
    at_root = any(place.project.key == event.cwd for place, _ in edits)
    here = marker.find(event.cwd, env) if event.cwd and not at_root else None
    named = {p.key: p for p in (here, *(place.project for place, _ in edits)) if p}
    others = (marker.reopen(root, env) for root in earlier if root not in named)
    return _Places(edits, list(named.values()), [project for project in others if project])
