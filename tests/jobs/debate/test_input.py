"""Reading the agent's JSON."""

import re

import pytest

from codexd.cli import debate_input
from codexd.protocol.rpc import CodexdError
from tests.support.world import CHECKOUT


@pytest.mark.parametrize(
    "text",
    [
        '{"findings": [{"file": "a.py", "line": 3, "severity": "Medium", "title": "T"}]}',
        '[{"path": "a.py", "line_start": "3", "severity": "P2", "title": "T", "quote": null}]',
        '```json\n{"findings": [{"file": "a.py", "line": 3, "severity": "med", "title": "T",'
        ' "id": "mine", "category": "Correctness"}], "notes": 1, "assessment": "Fine."}\n```',
    ],
)
def test_spellings_of_one_finding(text):
    [found] = debate_input.analysis("d", text).findings
    assert (found.file, found.line_start, found.severity) == ("a.py", 3, "med")
    assert found.category == "bug"


@pytest.mark.parametrize(
    ("read", "text", "named"),
    [
        ("analysis", "", "is empty"),
        ("analysis", '{"findings": [', "line 1 column 15"),
        ("analysis", "[" * 100_000, "not valid JSON"),
        ("analysis", "7", "JSON object"),
        ("analysis", '{"finding": []}', "`findings`"),
        ("analysis", '[{"severity": "high"}]', "`title` - at `$.findings[0]`"),
        ("analysis", '[{"severity": "awful", "title": "T"}]', "findings[0]: 'awful'"),
        ("analysis", '[{"severity": "low", "title": "T", "category": "x"}]', "not a category"),
        ("analysis", str([{"severity": "low", "title": "T"}] * 201).replace("'", '"'), "200"),
        ("reply", "{}", '"positions"'),
        ("reply", '{"responses": [], "findings": []}', "`responses`"),
        ("reply", '[{"id": "ISSUE-1", "position": "accept|dispute"}]', "not a position"),
    ],
    ids=lambda value: value[:30],
)
def test_an_error_names_what_is_wrong(read, text, named):
    with pytest.raises(CodexdError, match=re.escape(named)):
        getattr(debate_input, read)("d", text)


def test_the_examples_in_the_manual_are_accepted():
    manual = (CHECKOUT / "docs/debate.md").read_text()
    analysis, reply = re.findall(r"```json\n(.*?)```", manual, re.S)
    assert debate_input.analysis("d", analysis).assessment.scope == "As asked."
    assert [p.position for p in debate_input.reply("d", reply).positions] == ["accept", "maintain"]
