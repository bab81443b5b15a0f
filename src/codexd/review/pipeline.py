"""The one way in which a change is reviewed: compose a request, ask, read the answer, place it."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import anyio
import msgspec

from codexd.changes.change import FileChange
from codexd.codex.caller import Caller
from codexd.codex.failures import MAX_RETRIES, Failure
from codexd.codex.request import Access, Progress, TurnRequest
from codexd.codex.service import Codex
from codexd.offload import blocking, in_thread
from codexd.project.settings import Settings
from codexd.protocol.findings import Finding
from codexd.review import answers, names, packing, placing, prompts
from codexd.review.answers import Answer, LedgerAnswer, Reported
from codexd.review.known import describe
from codexd.review.packing import Part
from codexd.review.rules import Rules
from codexd.review.tools import ReviewerTools
from codexd.scope.files import ProjectFiles
from codexd.scope.words import WordIndex
from codexd.worktree.diff import Hunk

T = TypeVar("T")

_REQUESTS_AT_ONCE = 2


@dataclass(frozen=True, kw_only=True)
class Briefing:
    """All that a review needs besides the change itself."""

    caller: Caller
    settings: Settings
    files: ProjectFiles
    rules: Rules
    instructions: str
    lead: str = ""
    """The text before the files, which says such things as what the change is for."""
    background: bool = False
    """Whether nobody waits for a verdict, so that findings which quote nothing real are kept."""
    mid_turn: bool = False
    """The author is still at work, so a finding may be marked as `unfinished`."""
    changes: Sequence[FileChange] = ()
    """The whole change. A request that shows only a part of it names the rest."""
    answer: type[Answer[Any]] | None = None
    """A workflow may ask for more than findings. Its thread is kept, so that it can go on."""

    @cached_property
    def words(self) -> WordIndex:
        return WordIndex(self.files.scope, self.files.tree)


class FollowUp(NamedTuple):
    """A further question in a kept thread. `afresh` follows the files if that thread is lost."""

    thread: str | None
    prompt: str
    afresh: str


@dataclass(frozen=True)
class ReviewOutcome:
    """A review's findings. `reports` has the model's own words: in a workflow, one for each."""

    findings: list[Finding]
    fixed: frozenset[str] = frozenset()
    reports: Sequence[Reported] = ()
    answers: Sequence[Answer[Any]] = ()

    def __add__(self, other: "ReviewOutcome") -> "ReviewOutcome":
        return ReviewOutcome(
            self.findings + other.findings,
            self.fixed | other.fixed,
            [*self.reports, *other.reports],
            [*self.answers, *other.answers],
        )


async def review(
    codex: Codex,
    briefing: Briefing,
    parts: Sequence[Part],
    progress: Progress,
    known: Sequence[Finding] = (),
    follow_up: FollowUp | None = None,
) -> ReviewOutcome:
    """Review one request's worth of parts. It stores nothing, and raises `Failure` with a cause.

    Every further try comes out of `progress.retries`.
    """
    kind = briefing.answer or LedgerAnswer
    unasked = ("id", "fixed") * (not known) + ("unfinished",) * (not briefing.mid_turn)
    opening = await in_thread(compose, briefing, parts, known)
    request = TurnRequest(
        caller=briefing.caller,
        root=briefing.files.root,
        settings=briefing.settings,
        instructions=briefing.instructions,
        prompt=follow_up.prompt if follow_up else opening,
        schema=answers.schema_of(kind, () if follow_up else unasked),
        tools=ReviewerTools(lambda: briefing.files, briefing.changes or packing.changes_in(parts)),
        access=Access("none"),
        background=briefing.background,
        keep=briefing.answer is not None,
        resume=follow_up.thread if follow_up else None,
        restart_stalled=briefing.answer is None,
    )
    while True:
        try:
            answer = answers.parse(await codex.run(request, progress), kind)
            return await in_thread(_outcome, answer, briefing, parts, insist=not follow_up)
        except Failure as failure:
            halves = packing.halve(parts) if failure.kind == "too_large" and not follow_up else []
            if halves and progress.retries.take("too_large", most=MAX_RETRIES):
                progress.on_retry(failure, 0)
                first, second = [await review(codex, briefing, h, progress, known) for h in halves]
                return first + second
            afresh = f"{opening}\n{follow_up.afresh}" if follow_up else None
            again = _next_try(request, failure, progress, afresh)
            if not (again and progress.retries.take(failure.kind)):
                raise
            progress.on_retry(failure, 0)
            request = again


def _next_try(
    request: TurnRequest, failure: Failure, progress: Progress, afresh: str | None
) -> TurnRequest | None:
    """What to ask instead. `Codex.run` has already tried again after the faults that may pass."""
    match failure.kind:
        case "parse_failed":  # Not every provider passes the schema on.
            shape = msgspec.json.encode(request.schema).decode()
            return replace(request, prompt=f"{request.prompt}\n{prompts.text('shape')}\n{shape}")
        case "misquoted":
            return replace(request, prompt=f"{request.prompt}\n{prompts.text('quotes')}")
        case "stalled" if request.keep and progress.thread:
            return replace(request, prompt=prompts.text("resume"), resume=progress.thread)
        case "error" | "too_large" if afresh:
            return replace(request, prompt=afresh, resume=None)
    return None


@blocking
def compose(briefing: Briefing, parts: Sequence[Part], known: Sequence[Finding] = ()) -> str:
    """The prompt. What repeats from one request to the next comes first, so that it is cached."""
    changes, with_text = packing.changes_in(parts), [p for p in parts if p.change.has_text]
    # What has moved is also gone from its old place, which others may still name.
    old_places = (old + "index" * old.endswith("/") for old, _ in packing.moves_in(changes) if old)
    moved = [Part(FileChange(old, "moved\n", "", [Hunk(0, 1, 0, 0)]), "") for old in old_places]
    quotes = [finding.quote for finding in known if finding.status == "open"]
    blocks = {
        "entries": packing.without_text([change for change in changes if not change.has_text]),
        "rest": packing.others(briefing.changes, changes),
        "earlier": describe(known, briefing.files, {part.change.path for part in with_text}),
        "map": names.describe([*with_text, *moved], briefing.words, quotes),
    }
    earlier = "debate-earlier" if briefing.answer else "earlier"
    explained = {"entries": "entries", "rest": "split", "earlier": earlier}
    pieces = [
        briefing.rules.text([change.path for change in changes]),
        prompts.text("mid-turn") if briefing.mid_turn else "",
        briefing.lead,
        *(part.block() for part in with_text),
    ]
    for tag, text in blocks.items():
        if text:
            pieces += (
                prompts.text(explained[tag]) if tag in explained else "",
                prompts.fence(tag, text),
            )
    return "\n".join(filter(None, pieces))


@blocking
def _outcome(
    answer: Answer[Any], briefing: Briefing, parts: Sequence[Part], *, insist: bool
) -> ReviewOutcome:
    changes = packing.changes_in(parts)
    findings = placing.place(answer.findings, changes, briefing.files)
    quoting = [
        f for f, r in zip(findings, answer.findings, strict=True) if f.quote and r.is_about_code
    ]
    # A note can quote code that is not in the target, such as the base's.
    insist &= not (briefing.background or any(change.notes for change in changes))
    if insist and quoting and not any(f.anchored for f in quoting):
        message = "Codex answered about some other revision: none of its quotes is in the target."
        raise Failure("misquoted", message)
    for finding in findings:
        finding.unfinished &= briefing.mid_turn
    if not briefing.answer:
        findings = placing.adopt_strays(findings, changes, briefing.files)
    fixed = answer.fixed if isinstance(answer, LedgerAnswer) else []
    return ReviewOutcome(
        findings, frozenset(id.strip().lower() for id in fixed), answer.findings, [answer]
    )


async def for_each(
    shares: Iterable[T], ask: Callable[[T], Awaitable[None]], *, keep_going: bool = True
) -> None:
    """Ask a few at a time, so that one job never fills the pool. An error waits for the others."""
    waiting, errors = iter(shares), []

    async def keep_asking() -> None:
        for share in waiting:
            try:
                await ask(share)
            except Exception as error:
                errors.append(error)
            if errors and not keep_going:
                return

    async with anyio.create_task_group() as tasks:
        for _ in range(_REQUESTS_AT_ONCE):
            tasks.start_soon(keep_asking)
    if errors:
        raise errors[0]
