"""Blanks that have no meaning cost no review, and those that may have one are always shown."""

import pytest

from codexd.changes import indentation
from codexd.changes.change import FileChange
from tests.findings.desk import Desk
from tests.support.models import answer


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.js", "/**\n~ * `a\n~ */\nf(() => {\n~g('`', /[`/]/, a / b);~\n~\n})"),
        ("a.js", "{\n~s = `a!\n!b ${{\n~k: `!\n!c`,\n~}.k}!\n!\n!d`;~\n~f();\n}"),
        ("a.js", "~s = 'a\\\n!b';\n~f(a / b / c);\n~if (a) /`/.test(`\n!b`);\n!f();"),
        ("a.js", "!#!/bin/node\n!f();\n~g(a / (b / c)); // `\n~h();"),
        ("a.tsx", '~if (a < b)\n~return <a b="c\n!d">`</a>, `\n!e`'),
        ("a.ts", "~f(<T>(a: T) => a);\n~g();"),
        ("a.go", "~a := '`' // `\n~b := `!\n!c\\`~\n~d()\n!//go:generate x\n/*\n!#if\n*/"),
        ("a.rs", '~f::<\'a>(\'"\', "!\n!b");\n~r#""!\n!"#;\n~g();\n/* /* */ " */ "\n!c";'),
        ("a.cpp", '#define A \\!\n!b\n~f("ERROR");\n~s = R"x(!\n!")x";\n~g();'),
        ("A.java", '~s = """\n!a!\n!""";\n~f();'),
        ("A.cs", '~f();\n~s = @"a\\!\n!b";'),
        ("a.css", "a {\n~b: 'c\\\n!d';~\n}"),
        ("a.json", '{\n~"a": "!"~\n}'),
        *(
            (name, "a:\n!b!")
            for name in "a.py a.yaml Makefile a.sh a.md a.svelte a.scala c".split()
        ),
    ],
)
def test_only_blanks_with_no_meaning_are_passed_over(path, text):
    """A blank comes to stand at each `~`, where it has no meaning, and at each `!`."""

    def with_blanks(places):
        return "".join(" " if i in places else "" if i in marks else c for i, c in enumerate(text))

    marks = {i: c for i, c in enumerate(text) if c in "~!" and text[i - 1 : i + 1] != "#!"}
    for index, mark in marks.items():
        before, after = with_blanks(()), with_blanks({index})
        for pair in (before, after), (after, before):
            assert indentation.is_all_that_changed(path, *pair) == (mark == "~"), pair
            assert bool(FileChange.of(path, *pair).hunks) == (mark == "!"), pair


def test_a_reformat_sends_nothing_and_keeps_coverage_and_findings():
    start = "function f() {\n" + "".join(f"\tstep{n}();\n" for n in range(9)) + "}\n"
    with Desk({"a.js": start, "b.js": start}) as desk:
        desk.edit("a.js", start.replace("step3()", "unsafe_pay()"))
        for path in "a.js", "b.js":
            desk.edit(path, desk.read(path).replace("\t", "  "))
        assert len(desk.requests) == 1
        assert desk.read(".codex-pair/log.jsonl").count(indentation.REASON) == 2
        assert desk.summary() == [("a.js", 5, "open")]
        check = desk.check()
        assert (check.code, check.sent, check.result.covered) == (1, {}, ["a.js"])
        assert [(o.file, o.reason) for o in check.result.excluded] == [("b.js", indentation.REASON)]

        desk.edit("a.js", desk.read("a.js").replace("unsafe_pay", "pay"))
        desk.sh("sed -i 's/^  /    /' a.js")
        assert (desk.check().code, len(desk.requests)) == (0, 2)
        desk.sh("sed -i 's/^ */\\t/; s/step7/jump/' a.js")
        assert desk.check().sent == {"a.js": ["\tjump();"]}
        desk.script = answer()
        assert desk.review().sent == {"a.js": ["\tpay();", "\tjump();"]}
