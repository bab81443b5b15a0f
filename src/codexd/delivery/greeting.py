"""What is said once: to a session that starts, and to the user about a project's set-up."""

from dataclasses import dataclass

from codexd.background.journal import Journal
from codexd.background.notices import Notices
from codexd.background.pauses import Pauses, explain
from codexd.delivery.events import HookReply
from codexd.delivery.hook_call import HookCall, own_command
from codexd.findings.ledger import Ledger
from codexd.project import marker
from codexd.project.marker import Project
from codexd.protocol.text import count


@dataclass
class Greeting:
    _ledger: Ledger
    _pauses: Pauses
    _journal: Journal
    _notices: Notices

    def warn(self, project: Project) -> None:
        """Tell the user, once each, why a project is off or what is wrong in its settings."""
        if project.off:
            self._notices.add(project.key, f"reviews are off. {project.off}", once=project.off)
            return
        for problem in project.first_problems:
            if self._notices.add(project.key, problem, once=problem):
                self._journal.write(project, level="warning", reason=problem)

    def pauses(self, call: HookCall) -> list[str]:
        """Bring the session's pauses up to date, and describe those that are in force."""
        found = (self._pauses.update(p, call.origin.account.home) for p in call.projects.values())
        return [f"codexd: {explain(pause)}" for pause in found if pause]

    async def open_findings(self, call: HookCall) -> set[str]:
        """The ids of the serious findings that are open in the session's projects."""
        found: set[str] = set()
        for project in list(call.projects.values()):
            await self._ledger.sightings.refresh(checkout := marker.checkout_of(project.root))
            serious = self._ledger.tables.listed(checkout, "open", severities=("critical", "high"))
            found |= {finding.id for finding in serious if not finding.unfinished}
        return found


def about_open_findings(call: HookCall, number: int, *, besides: bool) -> HookReply:
    """Count the serious findings that are open, `besides` any that are being told in full."""
    command = own_command(call.env.get("PATH", ""))
    verb = "is" if number == 1 else "are"
    noun = "more " * besides + "serious finding"
    line = f"codexd: {count(number, noun)} {verb} open on this branch."
    line += f" See: {command} findings"
    return HookReply(line if call.event.room else "", [line] * call.event.shows_notices)
