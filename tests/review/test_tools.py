"""What `read` and `search` answer."""

import json

import anyio
import pytest

from codexd.review import search, tools
from codexd.review.tools import MAX_LINES, MAX_MATCHES, ReviewerTools

TOKEN = "ghp_" + "a1B2c3" * 6
NOTEBOOK = {"cells": [{"cell_type": "code", "source": ["plot()"], "outputs": ["plot of SALARIES"]}]}
FILES = {
    "lib/pay.py": f"def pay(a):\n    return a\nKEY = '{TOKEN}'\n",
    "lib/long.txt": "".join(f"row {n}\n" for n in range(1, 1001)),
    "web/app.ts": "pay(1)\r\n",
    "book.ipynb": json.dumps(NOTEBOOK),
    "run.ps1": "Write-Host pay\n".encode("utf-16"),
    "slow.txt": "a" * 60 + "!\n",
}


@pytest.fixture
def call(world, snapshot):
    project = world.project(files=FILES)
    found = snapshot(project)
    project.write("lib/pay.py", "changed after the snapshot\n")
    return lambda name, **arguments: anyio.run(ReviewerTools(lambda: found).call, name, arguments)


def test_read_gives_numbered_masked_lines_of_the_snapshot_and_says_how_to_go_on(world, call):
    whole = call("read", path="lib/pay.py")
    assert whole.text == "1|def pay(a):\n2|    return a\n3|KEY = '[masked]'"
    assert whole.activity == "read lib/pay.py:1-3"
    for spelling in ("./lib/pay.py", f"{world.home}/project/lib/pay.py", "web/../lib/pay.py"):
        assert call("read", path=spelling, start="2", end=2).text == "2|    return a"
    assert call("read", path="lib/long.txt").text.endswith(f"start={MAX_LINES + 1}.]")
    assert call("read", path="lib/long.txt", start=999).text == "999|row 999\n1000|row 1000"
    assert "1000 lines" in call("read", path="lib/long.txt", start=5000).text
    assert call("read", path="lib/").text == "long.txt\npay.py"
    assert "lib/\n" in call("read", path=".").text
    assert call("read", path="run.ps1").text == "1|Write-Host pay"


def test_search_gives_places_and_is_bounded(call):
    found = call("search", pattern=r"\bpay\(")
    assert found.text == "lib/pay.py:1|def pay(a):\nweb/app.ts:1|pay(1)"
    assert found.activity.endswith("lib/pay.py:1, web/app.ts:1")
    for glob in ("*.ts", "web", "**/*.{ts,tsx}", "!*.py", "./web/*"):
        assert call("search", pattern=r"(?i)PAY\(", glob=glob).text == "web/app.ts:1|pay(1)"
    assert call("search", pattern="Write-Host").text == "run.ps1:1|Write-Host pay"
    many = call("search", pattern=r"^\w+ \d+$").text.split("\n")
    assert len(many) == MAX_MATCHES + 1 and "Narrow" in many[-1]
    assert call("search", pattern="plot").text == "book.ipynb:2|plot()"


def test_a_search_says_nothing_about_what_a_mask_hides(call):
    for frame in ("{}", "KEY = '{}", r"{}|\[masked\]", "{}|'$", "(?:{}|masked)", "KEY(?= = '{})"):
        right, wrong = (call("search", pattern=frame.format(g)) for g in ("ghp_a1", "ghp_z9"))
        assert right.text == wrong.text, frame
    assert call("search", pattern="KEY.*masked").text == "lib/pay.py:3|KEY = '[masked]'"


def test_bad_calls_get_errors(call, monkeypatch):
    monkeypatch.setattr(tools, "SEARCH_SECONDS", 1)
    bad = [
        ("read", {"path": "../outside"}, "no text file"),
        ("read", {"path": "/etc/passwd"}, "no text file"),
        ("read", {"path": ":(glob)**/*.py\0"}, "no text file"),
        ("read", {"path": 5}, "Expected `str`"),
        ("search", {}, "missing required field"),
        ("search", {"pattern": "("}, "not valid"),
        ("search", {"pattern": "x" * 2000}, "1 to 1000"),
        ("search", {"pattern": "(a+)+$"}, "took over 1 s"),
        ("search", {"pattern": "pay", "glob": "*a" * 30}, "stars"),
        ("shell", {}, "no such tool"),
    ]
    for name, arguments, cause in bad:
        reply = call(name, **arguments)
        assert not reply.success and cause in reply.text, reply


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        (r"def\s+charge_card\(", ["charge_card"]),
        ("refund|void", ["refund", "void"]),
        ("refund|.", []),
        ("colou?r_map", ["r_map"]),
        ("(optional)?x+", ["x"]),
        ("(?!secret)mask", []),
    ],
)
def test_the_words_that_narrow_a_search_are_in_every_match(pattern, words):
    assert search.required_words(pattern) == words
