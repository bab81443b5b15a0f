"""Screens in the shapes that Codex draws."""

import pytest

from codexd.jobs.chat import sending
from codexd.jobs.chat.screen import Screen, ScreenReply

MARK = "\u203a"
MARKER = sending.marker("chat-1")
MESSAGE = sending.message("chat-1", "a question")


def dim(text):
    return f"\x1b[2m{text}\x1b[0m"


def said(text):
    first, *rest = text.split("\n")
    return [f"{dim(MARK)} {first}", *(f"  {row}" for row in rest), ""]


def screen(above=(), typed=None, title="project", mark=MARK):
    first, *rest = (dim("Any hint at all") if typed is None else typed).split("\n")
    rows = [*above, "─" * 40, f"\x1b[1m{mark}\x1b[0m {first}", *(f"  {row}" for row in rest)]
    return Screen([*rows, "─" * 40, "  ? for shortcuts"], len(rows) - 1, title)


@pytest.mark.parametrize(
    ("shown", "state"),
    [
        (screen(), "idle"),
        (screen(mark="»"), "idle"),
        (screen(["• Working (5s • esc to interrupt)", f"  {MARK} 1. Yes"]), "idle"),
        (screen([f"◦ Working {dim('(1m 05s • esc to…')}"]), "working"),
        (screen(title="⠴ project"), "working"),
        (screen(typed="half"), "draft"),
        (screen(typed="\x1b[38;5;2mgreen is not dim"), "draft"),
        (screen(typed="\nsecond row"), "draft"),
        (screen(typed="1. press enter to confirm"), "draft"),
        (screen(typed="", mark="!"), "draft"),
        (screen(title="[ ! ] Action Required | project"), "dialog"),
        (Screen(["  Run it?", f"{MARK} 1. Yes", "  2. No"], None, ""), "dialog"),
        (Screen([*said("q"), f"  {MARK} Add notes", "  enter to submit answer"], 2, ""), "dialog"),
        (Screen([f"{MARK} {dim('Ask Codex to do anything')}", "$ "], 1, ""), "unknown"),
        (Screen([], None, ""), "unknown"),
    ],
)
def test_state(shown, state):
    assert shown.state == state


@pytest.mark.parametrize(
    ("typed", "held"),
    [
        (MESSAGE, True),
        (f"question\n{MARKER}", True),
        (f"[Pasted Content {len(MESSAGE)} chars]", True),
        ("[Pasted Content 2000 chars]", False),
        (f"mine{MESSAGE}", False),
        (f"{MESSAGE}mine", False),
        ("]", False),
        (None, False),
    ],
)
def test_only_our_own_message_counts_as_held(typed, held):
    assert screen(typed=typed).holds(MESSAGE) is held


@pytest.mark.parametrize(
    ("rows", "reply"),
    [
        (
            [*said(MESSAGE), "• Hm.", "• Yes:", "  • a", dim("  └ Tip: x"), dim("  Worked for 1s")],
            ScreenReply("Yes:\n• a"),
        ),
        ([*said(MESSAGE), "• Ours", *said("later"), "• Theirs"], ScreenReply("Ours")),
        ([*said(MESSAGE), "• Hm.", "■ Interrupted"], ScreenReply("Interrupted", failed=True)),
        ([f"{dim(MARK)} {MARKER} a quest…", "  the end"], ScreenReply("the end", cut=True)),
        ([*said("earlier"), "• Theirs", *said(MESSAGE)], None),
        ([*said("earlier"), "• Theirs"], None),
    ],
)
def test_the_reply_is_never_another_messages(rows, reply):
    assert screen(rows).reply(MARKER) == reply
