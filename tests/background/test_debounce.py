from codexd.background.debounce import Slot, due, next_batch
from codexd.project.settings import Settings


def slot(name, last, session="s", project="p"):
    return Slot(name, project, name, session, last, due(last, last, Settings()))


def names(slots):
    return [slot.path for slot in slots]


def test_a_file_is_due_after_quiet_or_at_the_cap():
    assert due(100, 110, Settings()) == 125
    assert due(100, 155, Settings()) == 160


def test_nothing_goes_before_a_file_is_due():
    assert next_batch([slot("a", 0)], now=14.9) == []


def test_a_due_file_takes_its_sessions_nearly_settled_ones():
    waiting = [
        slot("a", 0),
        slot("b", 8),
        slot("fresh", 14),
        slot("x", 1, "t"),
        slot("y", 1, project="q"),
    ]
    assert names(next_batch(waiting, now=15)) == ["a", "b"]


def test_a_batch_has_eight_files_at_most():
    assert len(next_batch([slot(f"f{n}", 0) for n in range(20)], now=15)) == 8
