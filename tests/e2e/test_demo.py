import re

from tests import day, demo

_VARYING = re.compile(
    r"""
    ((?<=\(id\ )|(?<=:\d\ \ )|(?<=\$\ codexd\ dispute\ ))\w{6}  # a finding's id
    | (?<=[-.])[0-9a-f]{8,12}\b                                # a job's id, or a commit
    | (\w{3}\s\d\d\s\w{3}\s)?\d\d:\d\d                         # a time
    | ^\ \ \w.*                                                # a step of a job's progress
    """,
    re.VERBOSE | re.MULTILINE,
)


def test_the_demo_shows_both_sides_and_says_that_it_is_scripted(capsys):
    demo.main()
    shown = capsys.readouterr().out
    for text in ("MODELS ARE SCRIPTED", "2+|    return [cents", "[high] bill.py:2", "fixed"):
        assert text in shown


def test_the_walk_through_a_day_shows_what_is_printed(world):
    def steady(blocks):
        return [" ".join(_VARYING.sub("", block).split()) for block in blocks]

    assert steady(day.play(world)) == steady(day.BLOCK.findall(day.PAGE.read_text()))
