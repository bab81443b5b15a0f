"""Each letter stands for a line."""

import pytest

from codexd.changes.coverage import ReviewedEdit, replay
from codexd.worktree.source import digest


def text(letters):
    return "".join(f"{letter}\n" for letter in letters)


@pytest.mark.parametrize(
    ("base", "reviews", "goal", "reached"),
    [
        pytest.param("abc", "abc>aXbc aXbc>aXbcY", "aXbcY", "aXbcY", id="in turn"),
        pytest.param("0abc", "abc>abXc", "0abXc", "0abXc", id="rebased"),
        pytest.param("abc", "Habc>HabcX", "HabcX", "abcX", id="by hand before"),
        pytest.param("abc", "abc>Xabc XabHc>XabHcY", "XabHcY", "XabcY", id="by hand between"),
        pytest.param("abc", "abc>Zabc abc>abcX", "abcX", "abcX", id="another branch"),
        pytest.param("aBc", "abc>aXc", "aXc", "aBc", id="a conflict"),
        pytest.param("abc", ">abcX", "abcXH", "abcX", id="read whole"),
        pytest.param("abc", "abc>aXbc", "abcX", "aXbc", id="moved by hand"),
    ],
)
def test_only_reviewed_edits_are_played_again(base, reviews, goal, reached):
    pairs = [list(map(text, review.split(">"))) for review in reviews.split()]
    edits = [ReviewedEdit(*map(digest, pair), "a.py") for pair in pairs]
    texts = {digest(side): side for pair in pairs for side in pair}
    assert replay(text(base), text(goal), edits, texts)[0] == text(reached)
