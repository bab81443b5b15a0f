"""The two lines at the top: the state, the check, the quota, and what is going on."""

from collections.abc import Sequence

from rich.text import Text

from codexd.protocol import wording
from codexd.protocol.jobs import ReviewResult
from codexd.protocol.status import Pause, Status
from codexd.protocol.text import clock, count
from codexd.tui import ink
from codexd.tui.board import Board, ProjectCard


def state(status: Status) -> Text:
    return ink.word(word := wording.state(status), wording.COLOURS[word])


def verdict(card: ProjectCard) -> Text:
    check = card.check
    if not isinstance(check, ReviewResult):
        return ink.word("…" if check is None else "unknown", "dim")
    if check.failing:
        return ink.word("fails", "bold red")
    if check.unreviewed:
        return ink.word(f"{len(check.unreviewed):,} unreviewed", "bold yellow")
    if check.unconfirmed:
        return ink.word(f"{len(check.unconfirmed):,} unconfirmed", "bold yellow")
    if check.dismissed_by_agent:
        return ink.word(f"passes, {len(check.dismissed_by_agent):,} dismissed by agent", "yellow")
    return ink.word("passes" if check.covered else "no changes", "green")


def pause_line(pause: Pause) -> str:
    return f"Paused{wording.until(pause)}: {pause.reason}{'.' * (pause.kind == 'manual')}"


def title(board: Board, width: int) -> Text:
    cards = list(board.cards.values())
    left, right = [ink.word("codexd", "bold")], []
    if board.everywhere:
        left.append(ink.word(f"all projects ({len(cards)})"))
    elif cards:
        card = cards[0]
        branch = f" on {card.branches.current}" if card.branches.current else ""
        left += [state(card.status), ink.word(card.name + branch)]
        when = ink.prose(f" at {clock(card.checked_at)}" if card.checked_at else "", "dim")
        right.append(ink.fixed("check: ", verdict(card), when))
    if used := [window.used_percent for card in cards for window in card.status.quota]:
        spare = max(100 - max(used), 0)
        right.append(ink.word(f"quota {spare:.0f}% left", "red" if spare < 15 else ""))
    return ink.spread(ink.dotted(left), ink.dotted(right), width)


def activity(board: Board) -> Text:
    if board.trouble:
        return ink.word(board.trouble, "bold red")
    cards, parts = list(board.cards.values()), []
    warnings = {
        text: f"{card.name}: " * board.everywhere + text
        for card in cards
        for text in (
            card.problem,
            card.status.reason,
            card.status.pause and pause_line(card.status.pause),
        )
        if text
    }
    parts += [ink.word(text, "yellow") for text in warnings.values()]
    running = [file for card in cards for file in card.status.running]
    queued = [file for card in cards for file in (*card.status.settling, *card.status.waiting)]
    parts += [_files("Reviewing", running, "cyan"), _files("Queued", queued, "")]
    if busy := [job for job in board.jobs if not job.ended]:
        needs = any(job.attention for job in busy)
        text = "A job needs you" if needs else f"{count(len(busy), 'job')} running"
        parts.append(ink.word(text, "bold yellow" if needs else "cyan"))
    latest = max((r for c in cards for r in c.status.reviews), key=lambda r: r.at, default=None)
    if latest and latest.outcome == "failed":
        parts.append(ink.word(f"The last review failed: {latest.cause}", "red"))
    if any(parts) or not board.loaded:
        return ink.dotted(parts)
    last = f" The last review was at {clock(latest.at)}." if latest else ""
    return ink.word(f"Nothing is queued.{last}", "dim")


def _files(label: str, files: Sequence[str], style: str) -> Text:
    more = f" +{len(files) - 1:,}" if len(files) > 1 else ""
    return ink.word(f"{label} {ink.tail(files[0], 30)}{more}", style) if files else Text()
