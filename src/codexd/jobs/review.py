"""A review on request: of uncommitted work, a branch, a commit or files."""

from collections.abc import Sequence
from functools import partial

import anyio

from codexd.codex.caller import Caller
from codexd.codex.failures import Failure
from codexd.codex.request import Access, Progress, TurnRequest
from codexd.codex.service import Codex
from codexd.findings import anchors
from codexd.jobs import target as targets
from codexd.jobs.runner import JobRecord, Run, Runner
from codexd.jobs.target import Target
from codexd.jobs.workspace import Workspace
from codexd.protocol.findings import Threshold, parse_severity, rank, reaches
from codexd.protocol.jobs import Omission, ReviewResult, StartReview
from codexd.protocol.rpc import Code, CodexdError
from codexd.review import answers, masked, prompts, requests
from codexd.review.answers import Answer, Placed, Reported
from codexd.review.requests import Part
from codexd.store import Store

_SECONDS = 20 * 60
_VERDICTS = {
    "code": ("SAFE", "NEEDS_CHANGES"),
    "plan": ("PLAN_APPROVED", "REVISE_PLAN"),
    "doc": ("APPROVED", "REVISE"),
}


async def start(
    runner: Runner,
    codex: Codex,
    store: Store,
    caller: Caller,
    place: Workspace,
    request: StartReview,
) -> JobRecord:
    fail_on = _threshold(request)
    caller.binary()
    target = await anyio.to_thread.run_sync(
        targets.pin, place, request.base, request.commit, request.paths
    )
    instructions = ["reviewer", f"kind-{request.kind}", *(["adversarial"] * request.adversarial)]
    lead = [
        place.context(),
        request.focus
        and f"The user asks you to focus on this: {answers.clean(request.focus, 500_000)}",
    ]
    ask = TurnRequest(
        caller=caller,
        root=place.root,
        settings=place.settings(request, "high", _SECONDS),
        instructions="\n".join(map(prompts.text, instructions)),
        prompt="\n".join(filter(None, [*lead, target.new and prompts.text("other-revision")])),
        schema=answers.SCHEMA,
        access=Access(hidden=masked.update(store, place.root, target.masked)),
    )
    result = ReviewResult(
        target=target.label, pinned=target.pinned, excluded=target.excluded, notes=target.notes
    )
    work = _Review(codex, ask, target, result, request.kind, fail_on)
    seconds = ask.settings.timeout_ms / 1000
    return runner.start(
        "review", target.label, str(place.root), request.session, result, work.run, seconds
    )


def _threshold(request: StartReview) -> Threshold:
    if request.fail_on is None:
        return "off" if request.kind == "plan" else "med"  # a plan's review is advice
    try:
        return "off" if request.fail_on.lower() == "off" else parse_severity(request.fail_on)
    except ValueError as error:
        raise CodexdError(Code.INVALID_PARAMS, f"--fail-on: {error}, or off.") from None


class _Review:
    def __init__(
        self,
        codex: Codex,
        ask: TurnRequest,
        target: Target,
        result: ReviewResult,
        kind: str,
        fail_on: Threshold,
    ) -> None:
        self._codex, self._ask, self._target, self._result = codex, ask, target, result
        self._kind, self._fail_on = kind, fail_on
        self._open = dict.fromkeys(range(len(target.requests)), "the review ended before its turn")
        """The requests that have no answer, with the reason."""
        self._conclude()

    async def run(self, run: Run) -> None:
        await requests.for_each(list(self._open), partial(self._cover, run))

    async def _cover(self, run: Run, index: int) -> None:
        result, target, progress = self._result, self._target, run.progress()
        run.note(f"reviewing part {index + 1} of {len(target.requests)}")
        try:
            found = await review_pinned(
                self._codex, self._ask, target, target.requests[index], progress
            )
            del self._open[index]
            result.findings += [p.problem for p in found if p.problem not in result.findings]
        except Failure as failure:
            self._open[index] = answers.clean(str(failure), 300)
            raise
        finally:
            note = f"Codex could not read other files: {progress.no_shell}."
            if progress.no_shell and note not in result.notes:
                result.notes.append(note)
            self._conclude()

    def _conclude(self) -> None:
        result, target = self._result, self._target
        missing = {p.change.path: why for i, why in self._open.items() for p in target.requests[i]}
        result.reviewed = [change.path for change in target.changes if change.path not in missing]
        result.unreviewed = target.unreviewed + [Omission(*entry) for entry in missing.items()]
        result.findings.sort(key=lambda found: (rank(found.severity), found.file, found.line))
        result.failing = any(reaches(found.severity, self._fail_on) for found in result.findings)
        good, bad = _VERDICTS[self._kind]
        if result.failing or any(reaches(found.severity, "med") for found in result.findings):
            result.verdict = bad
        elif result.unreviewed:
            result.verdict = "INCOMPLETE"
        else:
            result.verdict = good if result.reviewed else "NOTHING_REVIEWED"


async def review_pinned(
    codex: Codex, ask: TurnRequest, target: Target, parts: Sequence[Part], progress: Progress
) -> list[Placed]:
    """The findings on some parts of a target. An answer about other code gets one more try."""
    for _ in range(2):
        found = [
            f
            for a in await requests.review(codex, ask, parts, progress, Answer)
            for f in a.findings
        ]
        placed = await anyio.to_thread.run_sync(place_in_tree, target, parts, found)
        if placed is not None:
            return placed
        progress.on_activity("the answer quoted code that is not in the target")
    raise Failure(
        "error",
        "Codex twice answered about some other revision: none of its quotes is in the target.",
    )


def place_findings(
    target: Target, parts: Sequence[Part], found: Sequence[Reported]
) -> list[Placed]:
    """Findings placed in the files shown, or in others of the pinned tree. Blocks."""
    shown = requests.changes_in(parts)
    by_path = {change.path: change for change in target.changes}
    named = {item.file for item in found} - {change.path for change in shown}
    others = filter(None, (by_path.get(path) or target.other_file(path) for path in sorted(named)))
    return answers.place(found, [*shown, *others], target.place.root)


def place_in_tree(
    target: Target, parts: Sequence[Part], found: Sequence[Reported]
) -> list[Placed] | None:
    """Findings placed in the pinned tree, or None if it has none of their quotes. Blocks."""
    placed = place_findings(target, parts, found)
    if not placed or any(item.anchor for item in placed):
        return placed
    removed = anchors.CodeIndex("\n".join(change.before for change in requests.changes_in(parts)))
    return placed if any(removed.place(item.quote, 1) for item in found) else None
