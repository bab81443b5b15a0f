"""The one way in which a change is reviewed: compose a request, ask, read the answer, place it."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import anyio
import msgspec

from codexd.codex.caller import Caller
from codexd.codex.failures import MAX_RETRIES, Failure
from codexd.codex.request import Access, Progress, TurnRequest
from codexd.codex.service import Codex
from codexd.offload import blocking, in_thread
from codexd.project.change import FileChange
from codexd.project.files import ProjectFiles
from codexd.project.settings import Settings
from codexd.project.words import WordIndex
from codexd.protocol.findings import Finding
from codexd.protocol.text import one_line
from codexd.review import answers, names, packing, placing, prompts
from codexd.review.answers import Answer, AnswerWithFixes, Reported
from codexd.review.packing import Part
from codexd.review.rules import Rules
from codexd.review.tools import ReviewerTools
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
    """This comes before the files, to say such things as what the change is for."""
    background: bool = False
    """Nobody is waiting for a verdict, so even findings that quote nothing real are kept."""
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
    """`reports` has what the model wrote. For a workflow, it has one for each of the findings."""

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
    kind = briefing.answer or (AnswerWithFixes if known else Answer[Reported])
    opening = await in_thread(compose, briefing, parts, known)
    request = TurnRequest(
        caller=briefing.caller,
        root=briefing.files.root,
        settings=briefing.settings,
        instructions=briefing.instructions,
        prompt=follow_up.prompt if follow_up else opening,
        schema=answers.schema_of(kind),
        tools=ReviewerTools(lambda: briefing.files, packing.changes_in(parts)),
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
    changes = packing.changes_in(parts)
    # A file that has moved is also gone from its old place, which others may still name.
    moved = [
        Part(FileChange(c.old_path, "moved\n", "", [Hunk(0, 1, 0, 0)]), "")
        for c in changes
        if c.old_path
    ]
    where = names.describe(
        [*parts, *moved],
        briefing.words,
        [f.quote for f in known if f.status == "open"],
    )
    pieces = [
        briefing.rules.text([change.path for change in changes]),
        briefing.lead,
        *(part.block() for part in parts),
        known and prompts.text("debate-earlier" if briefing.answer else "earlier"),
        known and prompts.fence("earlier", "\n".join(map(_describe, known))),
        where and prompts.fence("map", where),
    ]
    return "\n".join(piece for piece in pieces if piece and isinstance(piece, str))


def _describe(finding: Finding) -> str:
    state = "open, changed" if finding.stale else "open"
    if finding.status == "dismissed":
        state = f"dismissed ({one_line(answers.clean(finding.reason or ''), 500)})"
    what = f"{finding.severity}, {one_line(finding.file, 500)}:{finding.line}: {finding.title}"
    return f"{finding.id} {state}, {what} `{one_line(finding.quote)}`"


@blocking
def _outcome(
    answer: Answer[Any], briefing: Briefing, parts: Sequence[Part], *, insist: bool
) -> ReviewOutcome:
    changes = packing.changes_in(parts)
    findings = placing.place(answer.findings, changes, briefing.files)
    quoting = [
        f for f, r in zip(findings, answer.findings, strict=True) if f.quote and r.is_about_code
    ]
    if insist and not briefing.background and quoting and not any(f.anchored for f in quoting):
        message = "Codex answered about some other revision: none of its quotes is in the target."
        raise Failure("misquoted", message)
    if not briefing.answer:
        findings = placing.adopt_strays(findings, changes, briefing.files)
    fixed = answer.fixed if isinstance(answer, AnswerWithFixes) else []
    return ReviewOutcome(
        findings, frozenset(id.strip().lower() for id in fixed), answer.findings, [answer]
    )


async def for_each(shares: Iterable[T], ask: Callable[[T], Awaitable[None]]) -> None:
    """Ask a few at a time, so that one job never fills the pool. An error waits for the others."""
    waiting, errors = iter(shares), []

    async def keep_asking() -> None:
        for share in waiting:
            try:
                await ask(share)
            except Exception as error:
                errors.append(error)

    async with anyio.create_task_group() as tasks:
        for _ in range(_REQUESTS_AT_ONCE):
            tasks.start_soon(keep_asking)
    if errors:
        raise errors[0]
