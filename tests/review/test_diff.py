from hypothesis import given
from hypothesis import strategies as st

from codexd.worktree import diff

LINES = st.lists(st.sampled_from("abcdefg"), max_size=40)


@given(LINES, LINES)
def test_hunks_turn_the_old_into_the_new(old, new):
    patched = list(old)
    for hunk in reversed(diff.hunks(old, new)):
        patched[hunk.old_start : hunk.old_end] = new[hunk.new_start : hunk.new_end]
    assert patched == new


@given(st.dictionaries(st.integers(0, 19), st.tuples(st.booleans(), st.integers(0, 2))))
def test_edits_in_different_places_are_both_kept(edits):
    def text(*sides):
        lines = []
        for number in range(20):
            side, size = edits.get(number, (None, 0))
            lines += [f"new {number} {i}" for i in range(size)] if side in sides else [f"{number}"]
            lines.append(f"gap {number}")
        return "\n".join(lines)

    assert diff.merge(text(True), text(), text(False)) == text(True, False)


def test_where_both_changed_a_line_ours_stays():
    assert diff.merge("a\nours\nc\nd", "a\nb\nc\nd", "a\ntheirs\nc\ne") == "a\nours\nc\ne"


def test_a_large_repetitive_file_gives_small_hunks():
    old = ["x", "y"] * 50_000
    new = ["first", *old[1:-1], "last"]
    assert diff.hunks(old, new) == [(0, 1, 0, 1), (99_999, 100_000, 99_999, 100_000)]


def test_a_file_with_no_unique_line_gives_small_hunks():
    old = [f"line {number}" for number in range(300)] * 70
    new = [*old[:50], "changed", *old[51:], "added"]
    assert diff.hunks(old, new) == [(50, 51, 50, 51), (21_000, 21_000, 21_000, 21_001)]
