"""Records that a short run of the real Codex does not produce."""

import json

import pytest

from codexd.jobs.chat.rollout import RolloutTurn, Search

MARKER = "[codexd chat-1]"


def event(type, **fields):
    return json.dumps({"type": "event_msg", "payload": {"type": type, **fields}}) + "\n"


def item(type, text):
    return event("item_completed", item={"type": type, "content": [{"text": text}]})


def done(answer):
    return event("task_complete", last_agent_message=answer)


def append(home, name, *lines):
    file = home / f"sessions/2026/01/02/rollout-{name}.jsonl"
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("a") as stream:
        stream.writelines(lines)


def follow(home):
    turn = RolloutTurn(Search([str(home)]).find(MARKER, 0))
    turn.catch_up()
    return turn


def test_only_the_users_message_in_the_first_thread_counts(tmp_path):
    append(tmp_path, "1-quotes-it", item("AgentMessage", MARKER), done("no"))
    append(tmp_path, "2-ours", done("older"), item("UserMessage", MARKER), done("yes"), done("no"))
    append(tmp_path, "3-fork", item("UserMessage", MARKER), done("no"))
    assert follow(tmp_path).answer == "yes"


def test_odd_lines_are_skipped_and_half_a_line_is_waited_for(tmp_path):
    last = done("whole")
    odd = "not json\n", "[]\n", event("new_kind", item=3)
    append(tmp_path, "a", event("user_message", message=MARKER), *odd, last[:30])
    turn = follow(tmp_path)
    assert (turn.answer, turn.failure) == (None, None)
    append(tmp_path, "a", last[30:])
    turn.catch_up()
    assert turn.answer == "whole"


@pytest.mark.parametrize(
    ("lines", "failure"),
    [
        ([event("task_started"), done("of the next turn")], "stopped before"),
        ([done(None)], "without an answer"),
    ],
)
def test_a_turn_with_no_answer_fails(tmp_path, lines, failure):
    append(tmp_path, "a", item("UserMessage", MARKER), *lines)
    turn = follow(tmp_path)
    assert failure in turn.failure and turn.answer is None


def test_a_plan_is_part_of_the_answer_and_a_second_message_is_noticed(tmp_path):
    plan = event("item_completed", item={"type": "Plan", "text": "# Plan"})
    asked = item("UserMessage", MARKER), item("UserMessage", "also")
    append(tmp_path, "a", *asked, plan, done("Here."))
    turn = follow(tmp_path)
    assert (turn.answer, turn.steered) == ("Here.\n\n# Plan", True)
