"""What `read` and `search` answer."""

import json
import shutil

import anyio
import pytest

from codexd.changes.change import FileChange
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
    ".env": "pay=1\n",
    "wide.txt": f"{'x ' * 200}needle{' y' * 200}\n{'z ' * 200}\n",
    "slow.txt": "a" * 60 + "!\n",
}


@pytest.fixture
def call(world, snapshot):
    project = world.project(files=FILES)
    found = snapshot(project)
    project.write("lib/pay.py", "changed after the snapshot\n")
    shown = [
        FileChange.of("lib/new.py", f"old = '{TOKEN}'\n", "new = 1\n", "lib/old.py"),
        FileChange.of("gone.py", "gone = 1\n", ""),
    ]
    answer = ReviewerTools(lambda: found, shown).call
    return lambda name, **arguments: anyio.run(answer, name, arguments)


def rows(reply):
    """A reply without its heading."""
    return reply.text.partition("\n")[2].removesuffix("\n")


def test_read_gives_numbered_masked_lines_of_the_snapshot_and_says_how_to_go_on(world, call):
    whole = call("read", path="lib/pay.py")
    assert whole.text == "== lib/pay.py\n1|def pay(a):\n2|    return a\n3|KEY = '[masked]'\n"
    assert whole.activity == "read lib/pay.py:1-3"
    for spelling in ("./lib/pay.py", f"{world.home}/project/lib/pay.py", "web/../lib/pay.py"):
        assert rows(call("read", path=spelling, start="2", end=2)) == "2|    return a"
    assert rows(call("read", path="lib/long.txt")).endswith(f"start={MAX_LINES + 1}.]")
    assert rows(call("read", path="lib/long.txt", start=999)) == "999|row 999\n1000|row 1000"
    assert "1000 lines" in rows(call("read", path="lib/long.txt", start=5000))
    assert rows(call("read", path="lib/")) == "long.txt\npay.py"
    assert "lib/\n" in rows(call("read", path="."))
    assert rows(call("read", path="run.ps1")) == "1|Write-Host pay"


def test_read_gives_a_changed_file_as_it_was(call):
    old = call("read", path="lib/new.py", before=True).text
    assert old == "== lib/old.py before the change\n1|old = '[masked]'\n"
    assert rows(call("read", path="lib/new.py")) == "1|new = 1"
    assert rows(call("read", path="gone.py", before=True)) == "1|gone = 1"
    assert "Only a file in this request" in call("read", path="lib/pay.py", before=True).text


def test_search_gives_places_and_is_bounded(call):
    found = call("search", pattern=r"\bpay\(")
    assert found.text.startswith("== search for \\bpay\\(\n== lib/pay.py\n1|def pay(a):\n")
    assert found.text.endswith("\n== web/app.ts\n1|pay(1)\n")
    assert found.activity.endswith("lib/pay.py:1, web/app.ts:1")
    for glob in ("*.ts", "web", "**/*.{ts,tsx}", "{web,app}/*.{ts,tsx}", "!*.py", "./web/*"):
        assert rows(call("search", pattern=r"(?i)PAY\(", glob=glob)) == "== web/app.ts\n1|pay(1)"
    assert rows(call("search", pattern="Write-Host")) == "== run.ps1\n1|Write-Host pay"
    many = rows(call("search", pattern=r"^\w+ \d+$")).split("\n")
    assert len(many) == MAX_MATCHES + 2 and "Narrow" in many[-1]
    assert "2|plot()" in (cell := call("search", pattern="plot").text) and "SALARIES" not in cell


def test_search_keeps_indentation_and_shows_more_around_fewer_matches(call):
    assert "\n2|    return a\n" in call("search", pattern="return").text
    one = rows(call("search", pattern="row 500")).split("\n")
    assert (one[1], one[-1]) == ("492|row 492", "508|row 508")
    assert "\n104|row 104\n...\n196|row 196\n" in call("search", pattern=r"row \d00$").text


def test_search_marks_where_it_cuts_a_long_line(call):
    _, match, below = rows(call("search", pattern="needle")).split("\n")
    assert match.startswith("1|... x") and "needle" in match and match.endswith(" ...")
    assert below.startswith("2|z") and below.endswith(" ...")


def test_search_says_when_its_glob_matches_no_file(call):
    assert rows(call("search", pattern="absent", glob="*.py")) == "[No match.]"
    for glob in ("*.rb", ".env"):
        assert "No file matches" in call("search", pattern="pay", glob=glob).text


def test_a_search_says_nothing_about_what_a_mask_hides(call):
    for frame in ("{}", "KEY = '{}", r"{}|\[masked\]", "{}|'$", "(?:{}|masked)", "KEY(?= = '{})"):
        right, wrong = (call("search", pattern=frame.format(g)) for g in ("ghp_a1", "ghp_z9"))
        assert rows(right) == rows(wrong), frame
    assert rows(call("search", pattern="KEY.*masked")).endswith("\n3|KEY = '[masked]'")


def test_a_search_ends_git_at_its_deadline(world, call, monkeypatch):
    monkeypatch.setattr(tools, "SEARCH_SECONDS", 0.2)
    slow = world.bin / "git"
    slow.write_text(
        f'#!/bin/sh\n[ "$3" = grep ] && exec sleep 60\nexec {shutil.which("git")} "$@"\n'
    )
    slow.chmod(0o755)
    assert "did not finish" in call("search", pattern="pay").text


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
