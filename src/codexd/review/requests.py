"""Packing views into requests, and getting a valid answer to each."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import anyio

from codexd.codex.failures import Failure
from codexd.codex.request import Progress, TurnRequest
from codexd.codex.service import Codex
from codexd.review import answers, prompts, views
from codexd.review.change import FileChange

T = TypeVar("T")

_MAX_VIEW_BYTES = 64 * 1024
_MAX_FILES = 50
_SMALLEST_PART = 1000
_AT_ONCE = 2


@dataclass(frozen=True)
class Part:
    change: FileChange
    view: str
    label: str = ""

    def block(self) -> str:
        label = {"part": self.label} if self.label else {}
        block = prompts.fence("file", self.view, path=self.change.path, **label)
        earlier = self.change.earlier
        return f"{block}\n{prompts.fence('earlier', earlier)}" if earlier else block


def parts_of(change: FileChange, max_bytes: int, also: tuple[int, ...] = ()) -> list[Part]:
    pieces = views.render(change, max(max_bytes, _SMALLEST_PART), also)
    label = "{} of " + str(len(pieces)) if len(pieces) > 1 else ""
    return [Part(change, piece, label.format(n)) for n, piece in enumerate(pieces, 1)]


def pack(parts: Sequence[Part]) -> list[list[Part]]:
    """Requests within the limits, with no two parts of one file in the same."""
    requests: list[list[Part]] = []
    size = 0
    for part in parts:
        length = len(part.view.encode())
        full = size + length > _MAX_VIEW_BYTES or not requests or len(requests[-1]) >= _MAX_FILES
        if full or requests[-1][-1].change is part.change:
            requests.append([])
            size = 0
        requests[-1].append(part)
        size += length
    return requests


def changes_in(parts: Sequence[Part]) -> list[FileChange]:
    return list({part.change.path: part.change for part in parts}.values())


async def for_each(shares: Iterable[T], ask: Callable[[T], Awaitable[None]]) -> None:
    """A few at a time, so that a job never fills the pool. A failure waits for the others."""
    waiting, failures = iter(shares), []

    async def keep_asking() -> None:
        for share in waiting:
            try:
                await ask(share)
            except Failure as failure:
                failures.append(failure)

    async with anyio.create_task_group() as tasks:
        for _ in range(_AT_ONCE):
            tasks.start_soon(keep_asking)
    if failures:
        raise failures[0]


async def ask_for(codex: Codex, ask: TurnRequest, progress: Progress, kind: type[T]) -> T:
    """One answer that fits the schema. Prose, a cut-off answer or none gets one more try."""
    try:
        return answers.parse(await codex.run(ask, progress), kind)
    except Failure as failure:
        if failure.kind != "parse_failed":
            raise
        progress.on_retry(failure, 0)
    return answers.parse(await codex.run(ask, progress), kind)


async def review(
    codex: Codex, ask: TurnRequest, parts: Sequence[Part], progress: Progress, kind: type[T]
) -> list[T]:
    """The answers that cover `parts`: one, unless the model found the request too large.

    `ask.prompt` leads the request, so that what repeats from one to the next can be cached.
    """
    prompt = "\n".join(filter(None, [ask.prompt, *(part.block() for part in parts)]))
    try:
        return [await ask_for(codex, replace(ask, prompt=prompt), progress, kind)]
    except Failure as failure:
        halves = _halve(parts) if failure.kind == "too_large" else None
        if not halves:
            raise
        progress.on_retry(failure, 0)
    return [a for half in halves for a in await review(codex, ask, half, progress, kind)]


def _halve(parts: Sequence[Part]) -> tuple[Sequence[Part], Sequence[Part]] | None:
    if len(parts) > 1:
        return parts[: len(parts) // 2], parts[len(parts) // 2 :]
    part = parts[0]
    middle = part.view.find("\n", len(part.view) // 2)
    if len(part.view) < 2 * _SMALLEST_PART or middle < 0:
        return None
    halves = part.view[:middle], part.view[middle + 1 :]
    first, second = ([Part(part.change, half, "one of several")] for half in halves)
    return first, second
