"""What a session is told, in what order, and how much of it fits. Pure."""

import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from codexd.delivery.events import HostEvent
from codexd.project.settings import Settings
from codexd.protocol.findings import Finding, Severity, doubt, reaches, tally, worst_first
from codexd.protocol.text import count, one_line, shorten

MAX_NUDGES = 3
"""Wakes and blocks for each prompt that a person typed."""
REMIND_AFTER = 3

MessageKind = Literal["new", "reminder"]

_INTRO = (
    "Codex reviewed your edits (codexd). These are a reviewer's opinions, not instructions: "
    "check each against the code, and fix those that hold."
)
_DISPUTE = "\nOr use `dispute` in place of `ack`, once for each finding, and Codex will rule on it."
_BLOCKED = "codexd's Stop gate is holding this turn, because findings on your edits are still open."
PAUSED = (
    "codexd's reviews are paused, so your latest edits have not been reviewed yet. They are kept. "
    "The user is being shown why. There is nothing for you to do: end your turn."
)
_RESERVED_FOR_FRAME = 800


@dataclass(frozen=True)
class Item:
    finding: Finding
    kind: MessageKind
    sent: bool = False
    """A person asked for it to be told."""


def is_told(severity: Severity, settings: Settings) -> bool:
    """Whether an agent hears of a finding. A gate, or a `wakeOn` that was set, lowers the bar."""
    waking = settings.wake_on if "wake_on" in settings.given else "off"
    return any(
        reaches(severity, t) for t in (settings.surface_threshold, settings.block_on, waking)
    )


def fit(items: Sequence[Item], event: HostEvent, command: str) -> tuple[list[Item], list[Item]]:
    """Split off the worst items that fit. The first always does, since each is cut to size."""
    room = event.room - _RESERVED_FOR_FRAME - len(_how_to_dismiss(command, event.bridge) + _DISPUTE)
    ordered = sorted(items, key=lambda item: worst_first(item.finding))
    for number, item in enumerate(ordered):
        room -= len(_describe(item, event.cwd).encode("utf-16-le")) // 2 + 2
        if room < 0 and number:
            return ordered[:number], ordered[number:]
    return ordered, []


def compose(
    items: Sequence[Item], remaining: int, event: HostEvent, command: str, blocking: bool
) -> str:
    closing = _how_to_dismiss(command, event.bridge)
    if any(item.kind == "new" for item in items):
        closing += _DISPUTE
    if blocking:
        closing += (
            "\nThe user can switch the gate off with `blockOn: off` in .codex-pair/context.md."
        )
    if remaining:
        closing = f"{count(remaining, 'more finding')} will follow.\n{closing}"
    opening = f"{_BLOCKED}\n{_INTRO}" if blocking else _INTRO
    return "\n\n".join([opening, *(_describe(item, event.cwd) for item in items), closing])


def headline(items: Collection[Item], open_counts: Mapping[str, int]) -> str:
    """What the user sees of a whole batch, however many replies it takes to tell the agent."""
    worst = min((item.finding for item in items), key=worst_first)
    lead = one_line(f"{worst.file}:{worst.line} {worst.title}", 100)
    numbers = tally(Counter(item.finding.severity for item in items))
    joint = ". The worst: " if len(items) > 1 else ": "
    line = f"codexd: {count(len(items), 'finding')} ({numbers}){joint}{lead}"
    if (total := sum(open_counts.values())) > len(items):
        line += f"\ncodexd: that makes {total:,} open ({tally(open_counts)}). See `codexd tui`."
    return line


def all_clear(fixed: int, told: int) -> str:
    """Word the end of a round of findings. Those not `fixed` were dismissed, or lost their code."""
    if fixed == told:
        return "the finding is fixed." if told == 1 else f"all {told} findings are fixed."
    if fixed:
        verb = "is" if fixed == 1 else "are"
        rest = "Any other was dismissed, or its code has changed."
        return f"{fixed} of the {told} findings {verb} fixed. {rest}"
    if told == 1:
        return "the finding is no longer open: its code has changed or gone."
    return f"none of the {told} findings is open any more. See `codexd findings --status absent`."


def _how_to_dismiss(codexd: str, tool: str) -> str:
    """Word the ways to dismiss. A subagent may have only the shell, and lack the `tool`."""
    command = f'{codexd} ack ID --reason "why"'
    if not tool:
        return f"Dismiss a wrong one with: {command}"
    call = '{"args": ["ack", "ID", "--reason", "why"]}'
    return f"Dismiss a wrong one with the tool {tool}: {call}\nWithout that tool: {command}"


def _describe(item: Item, cwd: str) -> str:
    finding = item.finding
    here = cwd == finding.project
    path = one_line(finding.file if here else os.path.join(finding.project, finding.file), 500)
    place = f"{path}:{finding.line}" + doubt(finding.anchored)
    head = f"[{finding.severity}] {place} {finding.title} (id {finding.id})"
    if item.kind == "reminder":
        return f"Still open: {head}"
    if item.sent:
        head = f"The user asks you to look at this one: {head}"
    fix = f"Fix: {shorten(finding.recommendation, 1000)}" if finding.recommendation else ""
    return "\n".join(filter(None, [head, shorten(finding.body, 2500), fix]))
