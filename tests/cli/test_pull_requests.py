"""`--format github`, at GitHub's limits and with text that looks like a workflow command."""

import pytest

from codexd.cli import following, pull_requests
from codexd.protocol.findings import Finding
from codexd.protocol.jobs import Job, Omission, ReviewResult
from tests.support.runner import commands

AWKWARD = "100%0A, a: b\n::stop-commands::x\r  ::add-mask::y ##[error]z\u2028::debug::"


def found(number=1, severity="high", file="a.py", text="Wrong", **more):
    words = dict.fromkeys(("title", "body", "recommendation", "quote"), text)
    lines = {"line": number, "line_end": number}
    return Finding(file=file, severity=severity, id=f"id{number}", **lines, **words, **more)


@pytest.fixture
def show(capsys, tmp_path, monkeypatch):
    summary = tmp_path / "summary"
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))

    def show(form="github", error=None, **fields):
        result = ReviewResult(target="main...HEAD", pinned="", reviewed=["a.py"], **fields)
        job = Job(id="j", kind="check", title="", project="/p", created=1, ended=2, state="done")
        job.result, job.error = result, error
        summary.write_text("")
        code = following.show(job, form)
        return code, "".join(capsys.readouterr()), summary.read_bytes()

    return show


def test_no_text_becomes_a_workflow_command(show):
    name = "::a,b=c%2C\n::d ##[e].py"
    _, log, _ = show(
        findings=[found(file=name, text=AWKWARD)],
        unreviewed=[Omission(name, AWKWARD)],
        notes=[AWKWARD],
        error=AWKWARD,
        failing=True,
    )
    failure, annotation = commands(log)
    assert (failure.name, annotation.name) == ("error", "error")
    assert annotation.properties.keys() == {"file", "line", "endLine", "title"}
    assert annotation.properties["file"] == name
    assert annotation.message.startswith("100%0A, a: b\n")


def test_what_passes_githubs_limits_is_cut_where_that_shows(show):
    many = [found(n, text="é" * 5000) for n in range(1, 41)] + [found(41, "low")]
    code, log, summary = show(findings=many, failing=True)
    given = commands(log)
    assert [command.name for command in given] == ["error"] * 10 + ["notice"]
    assert code == 1 and given[0].message.startswith("Failed: ")
    assert max(len(command.message) for command in given) <= pull_requests.MAX_MESSAGE
    assert log.count("Past GitHub's limit") == 31
    assert len(summary) <= pull_requests.MAX_SUMMARY_BYTES and "is cut" in summary.decode()


@pytest.mark.parametrize("form", ["text", "markdown", "sarif", "github", "gitlab"])
def test_every_format_names_what_a_person_should_look_at(show, form):
    closed = {"status": "dismissed", "reason": "It is meant"}
    code, said, _ = show(
        form,
        unconfirmed=[found(1)],
        dismissed_by_agent=[found(2, dismissed_by="agent", **closed)],
        dismissed_by_branch=[found(3, shared="team/3.md", **closed)],
    )
    said = " ".join(said.split())
    assert code == 3 and all(f"id{number}" in said for number in (1, 2, 3))
    assert all(text in said for text in ("no reviewer has said", "until a person", "team/3.md"))


def test_a_check_that_passes_says_what_was_read_and_what_is_open(show):
    _, said, _ = show("text", verdict="SAFE", fail_on="med", findings=[found(severity="low")])
    last = "Passed: 1 file reviewed (main...HEAD). Open findings: 1 low, too mild to fail it."
    assert " ".join(said.split()).endswith(last)
    assert (
        b"1 high, but failOn is off." in show(fail_on="off", findings=[found(severity="high")])[2]
    )
