import pytest

from codexd.findings.anchors import CodeIndex

TEXT = 'def go(url):\n    check(url)\n    return same_site(url, "home")\n\nrun()\n'


def test_the_quote_places_a_finding_and_the_line_number_only_breaks_ties():
    text = CodeIndex("a = 1\nreturn None\nb = 2\nreturn None\n")
    assert text.place("b=2", near=99).line == 3
    assert text.place("3+|b = 2", near=1).line == 3
    assert text.place("return None", near=5).line == 4
    assert text.place("c = 3", near=1) is None


def test_a_mended_line_is_not_mistaken_for_its_twin():
    anchor = CodeIndex("a\nreturn None\nb\nreturn None\nc\n").place("return None", near=2)
    assert CodeIndex("new\na\nreturn  None\nb\nreturn None\nc\n").follow(anchor).line == 3
    assert CodeIndex("a\nreturn 0\nb\nreturn None\nc\n").follow(anchor) is None


@pytest.mark.parametrize(
    "quote",
    [
        "return same_site(...)",
        "+    return same_site(url, 'home');",
        'return same_site(url, "home")  # unchecked',
        'return same_site(uri, "home")',
    ],
)
def test_a_sloppy_quote_is_placed(quote):
    index = CodeIndex(TEXT)
    assert (index.place(quote, 1) or index.guess(quote, 1)).line == 3


def test_a_quote_with_no_code_is_placed_nowhere():
    index = CodeIndex(TEXT)
    assert not any(index.place(q, 1) or index.guess(q, 1) for q in ("", "...", "();", "\n"))


def test_code_is_followed_through_a_formatter_that_splits_and_joins_lines():
    split = CodeIndex(TEXT.replace('url, "home")', "\n        url,\n        'home',\n    )"))
    moved = split.follow(CodeIndex(TEXT).at(3))
    assert (moved.line, moved.line_end) == (3, 5)
    assert CodeIndex(TEXT).follow(split.at(4)).line == 3
