"""Reviewing one batch of changes: triage, the requests, and an outcome for each change."""

from typing import TYPE_CHECKING

from codexd.background import briefing
from codexd.background.outcomes import Outcomes, Subject
from codexd.background.queue import Change
from codexd.background.triage import Triage
from codexd.codex import pause as rules
from codexd.codex.caller import Caller
from codexd.codex.failures import Failure, Paused
from codexd.codex.request import Access, TurnRequest
from codexd.project.marker import Project
from codexd.review import answers, masked, requests
from codexd.review.answers import Answer
from codexd.worktree import source

if TYPE_CHECKING:
    from codexd.background.service import Pair


class Batch:
    def __init__(
        self, pair: "Pair", project: Project, caller: Caller, changes: list[Change]
    ) -> None:
        self._pair, self._project, self._caller = pair, project, caller
        self._outcomes = Outcomes(pair, project, caller.account.home, changes)

    async def run(self) -> None:
        outcomes = self._outcomes
        try:
            await self._send(await Triage(self._pair, self._project, outcomes).subjects())
        except Paused:
            outcomes.requeue()
        except Failure as failure:
            outcomes.fail(failure)
        except Exception as error:
            outcomes.fail(Failure("error", f"codexd could not run the review: {error!r}"))
            raise
        finally:
            outcomes.close()

    async def _send(self, files: list[Subject]) -> None:
        pair, project = self._pair, self._project
        by_path = {file.change.path: file for file in files}
        for parts in requests.pack([part for file in files for part in file.parts]):
            shown = requests.changes_in(parts)
            session = pair.sessions.get(by_path[shown[0].path].change.session)
            ask = TurnRequest(
                caller=self._caller,
                root=project.root,
                settings=project.settings,
                access=Access(hidden=masked.update(pair.store, project.root)),
                background=True,
            )
            ask = briefing.brief(ask, project, session.task if session else "", shown)
            for answer in await self._answers(ask, parts):
                for placed in answers.place(answer.findings, shown, project.root):
                    by_path[placed.problem.file].reported.append(placed)
                for change in shown:
                    by_path[change.path].fixed.update(answer.fixed)
            for part in parts:
                if part is by_path[part.change.path].parts[-1]:
                    self._outcomes.enter(by_path[part.change.path], None)
        if files:
            pair.pauses.report(project, self._caller.account.home, rules.Succeeded())
            pair.scheduler.retry_failed(project.key, only_outages=True)
            if reason := self._outcomes.progress.no_shell:
                notice = f"the reviewer sees the changes but cannot read other files. {reason}."
                pair.mailbox.notify(project.key, notice, once=notice)

    async def _answers(self, ask: TurnRequest, parts: list[requests.Part]) -> list[Answer]:
        # If a later part of a split file fails, the retry does not pay for the earlier ones again.
        key = "answer:" + source.digest(
            ask.prompt, str(ask.settings.model), *(p.block() for p in parts)
        )
        split = any(part.label for part in parts)
        if split and (kept := self._pair.store.fact(key, list[Answer])):
            return kept
        found = await requests.review(self._pair.codex, ask, parts, self._outcomes.progress, Answer)
        if split:
            self._pair.store.remember(key, found)
        return found
