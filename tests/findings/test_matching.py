import pytest
from msgspec.structs import replace

from codexd.findings.matching import NEW, match
from codexd.protocol.findings import Finding

KNOWN = Finding(
    id="k",
    file="a.py",
    line=5,
    line_end=5,
    severity="high",
    title="The total is not checked",
    body="",
    recommendation="",
    quote="send(total)",
)
ELSEWHERE = {"line": 9, "line_end": 9, "quote": "store(total)"}


@pytest.mark.parametrize(
    ("known", "reported", "is_same"),
    [
        ({}, {"title": "Negative amounts get through"}, True),
        ({}, {"id": "k", "file": "b.py", "title": "Other"}, True),
        ({}, {"title": "Negative amounts get through", "id": NEW}, False),
        ({}, {"title": "Money is stolen", "severity": "critical"}, False),
        ({}, {"title": "Negative amounts get through", "quote": "send(...)"}, True),
        ({"quote": "se...tal)"}, {"title": "Negative amounts get through"}, True),
        ({}, {"title": "Negative amounts get through", "quote": "..."}, False),
        ({}, ELSEWHERE, False),
        ({}, {"file": "b.py"}, False),
        ({"stale": True}, ELSEWHERE, True),
        ({"stale": True}, ELSEWHERE | {"id": NEW}, False),
        ({"stale": True, "status": "dismissed"}, ELSEWHERE, False),
    ],
)
def test_only_the_same_problem_continues_a_finding(known, reported, is_same):
    found = match([replace(KNOWN, **{"id": ""} | reported)], [replace(KNOWN, **known)])
    assert found == ({0: "k"} if is_same else {})


def test_a_finding_is_continued_once_by_the_likeliest_report():
    reports = [replace(KNOWN, id="", title="Something else"), replace(KNOWN, id="")]
    assert match(reports, [KNOWN]) == {1: "k"}


@pytest.mark.parametrize("id", ["", "mended"])
def test_a_report_on_the_second_of_two_equal_lines_does_not_continue_the_mended_first(id):
    mended = replace(KNOWN, id="mended", line=2, line_end=2, stale=True)
    assert match([replace(KNOWN, id=id)], [mended, KNOWN]) == {0: "k"}
