from tests import demo


def test_the_demo_shows_both_sides_and_says_that_it_is_scripted(capsys):
    demo.main()
    shown = capsys.readouterr().out
    for text in ("MODELS ARE SCRIPTED", "2+|    return [cents", "[high] bill.py:2", "fixed"):
        assert text in shown
