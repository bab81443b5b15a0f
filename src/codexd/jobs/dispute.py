"""An objection to a finding, put to Codex with the code."""

from typing import Annotated

from codexd.findings.ledger import Ledger
from codexd.findings.roots import relative_to
from codexd.jobs.context import Context
from codexd.jobs.runner import JobRecord, Run
from codexd.offload import blocking, in_thread
from codexd.protocol.findings import Finding
from codexd.protocol.jobs import DisputeResult, StartDispute
from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.text import one_line
from codexd.review import answers, packing, prompts
from codexd.review.answers import Answer, Reported
from codexd.review.packing import Part
from codexd.review.pipeline import Briefing, review
from codexd.review.rules import Rules
from codexd.scope.files import ProjectFiles

_SECONDS = 10 * 60
_RULINGS = ("withdraw", "uphold")
_SPELLINGS = {"withdrawn": "withdraw", "upheld": "uphold"}


class DisputeAnswer(Answer[Reported]):
    """Codex's ruling. Its findings are the evidence, and their quotes are checked as usual."""

    reason: str
    ruling: Annotated[str, answers.one_of(_RULINGS)]

    def __post_init__(self) -> None:
        word = self.ruling.strip().lower()
        self.ruling = _SPELLINGS.get(word, word)
        if self.ruling not in _RULINGS or not self.reason.strip():
            raise ValueError("a ruling is withdraw or uphold, with a reason")
        if self.ruling == "uphold" and not any(found.quote.strip() for found in self.findings):
            raise ValueError("a finding is upheld only with a quote as evidence")


async def start(context: Context, request: StartDispute, *, by_agent: bool) -> JobRecord:
    if not (objection := answers.clean(request.reason)):
        raise CodexdError(Code.INVALID_PARAMS, "Give a reason: Codex weighs it.")
    if by_agent and (request.model or request.effort):
        message = "An agent cannot choose its judge. Leave out --model and --effort."
        raise CodexdError(Code.INVALID_PARAMS, message)
    context.caller.binary()
    ledger, found = context.ledger, await context.present_files()
    [finding] = await open_findings(ledger, found, [request.id], dismissed_too=True)
    parts = await in_thread(_view, found, finding)
    _refuse_repeat(context, finding, by_agent=by_agent)
    briefing = Briefing(
        caller=context.caller,
        settings=context.settings("high", _SECONDS),
        files=found,
        rules=Rules(found, agent_files=context.place.defaults.agent_files),
        instructions=prompts.text("dispute"),
        lead=f"{fenced(finding)}\n{prompts.fence('objection', objection)}",
        answer=DisputeAnswer,
    )
    result = DisputeResult(finding=finding, objection=objection)

    async def work(run: Run) -> None:
        run.note("putting the objection to Codex")
        outcome = await review(context.codex, briefing, parts, run.progress())
        rulings = [answer for answer in outcome.answers if isinstance(answer, DisputeAnswer)]
        ruling = next((r for r in rulings if r.ruling == "uphold"), rulings[0])
        reason = answers.clean(ruling.reason)
        if ruling.ruling == "uphold":
            await ledger.dismissals.uphold(finding.id, one_line(reason, 2000))
            result.ruling, result.evidence = "upheld", outcome.findings
        else:
            both = f"{one_line(objection, 1000).rstrip('.')}. Codex withdrew it: {reason}"
            await ledger.dismissals.dismiss([finding.id], both, "codex")
            result.ruling = "withdrawn"
        result.reason = reason
        result.finding = await ledger.sightings.get(finding.id, found.checkout)

    return context.start("dispute", f"{finding.id} {finding.title}", result, work, _SECONDS)


def _refuse_repeat(context: Context, finding: Finding, *, by_agent: bool) -> None:
    """Refuse a dispute that is under way, or that an agent could repeat until it wins."""
    for job in context.runner.running():
        if isinstance(job.result, DisputeResult) and job.result.finding.id == finding.id:
            message = f"{finding.id} is being disputed. `codexd wait {job.id}` gives the answer."
            raise CodexdError(Code.CONFLICT, message)
    if by_agent and (tracked := context.ledger.tables.tracked(finding.id)).disputed:
        state = f"Codex has upheld it: {tracked.upheld}" if tracked.upheld else "It was reopened"
        raise CodexdError(
            Code.CONFLICT,
            f"An agent may dispute {finding.id} only once. {state.rstrip('.')}. "
            "Fix it, or leave it to the user.",
        )


async def open_findings(
    ledger: Ledger, found: ProjectFiles, ids: list[str], *, dismissed_too: bool = False
) -> list[Finding]:
    """Look the findings up, and refuse any that is not open in this checkout.

    With `dismissed_too`, one that an agent dismissed is allowed.
    """
    if found.problem:
        raise CodexdError(Code.UNAVAILABLE, f"{found.problem}.")
    await ledger.follow_moves(found)
    findings = []
    for id in dict.fromkeys(ledger.tables.tracked(id).id for id in ids):
        if (tracked := ledger.tables.tracked(id)).repository != found.checkout.repository:
            message = f"Finding {id} belongs to {tracked.project}. Run this there."
            raise CodexdError(Code.INVALID_PARAMS, message)
        finding = relative_to(found.root, await ledger.sightings.get(id, found.checkout))
        if finding.status != "open" and not (dismissed_too and finding.dismissed_by == "agent"):
            message = f"Finding {id} is {finding.status} here. `codexd findings {id}` shows it."
            raise CodexdError(Code.CONFLICT, message)
        if reason := (await in_thread(found.scope.withheld, [finding.file])).get(finding.file):
            message = f"Finding {id} is in {finding.file}, which Codex may not see: {reason}."
            raise CodexdError(Code.UNAVAILABLE, message)
        findings.append(finding)
    return findings


def fenced(finding: Finding) -> str:
    """Write a finding as data for a prompt."""
    said = (finding.title, f"`{finding.quote}`", finding.body, finding.recommendation)
    return prompts.fence(
        "finding",
        "\n".join(filter(None, said)),
        id=finding.id,
        severity=finding.severity,
        at=f"{finding.file}:{finding.line}",
    )


@blocking
def _view(found: ProjectFiles, finding: Finding) -> list[Part]:
    """Show the finding's lines in their function, with none marked as changed."""
    if found.text_of(finding.file) is None and (found.root / finding.file).exists():
        message = f"{finding.file} is out of scope or no text now, so Codex cannot be shown it."
        raise CodexdError(Code.UNAVAILABLE, message)
    return packing.around(found, [finding])
