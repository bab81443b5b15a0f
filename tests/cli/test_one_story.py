"""`findings`, `status`, `log`, `jobs`, `review` and `check` tell the same story of a finding."""

import pytest

from tests.support.projects import Project

BUG = "total = price(order)  # BUG:high:Wrong\n"
AGENT = {"CODEXD_AGENT": "1"}


@pytest.fixture
def id(project):
    project.sh("git switch -qc feat")
    project.session().reviewed("pay.py", BUG)
    return project.findings()[0]["id"]


def said(project, *args, **options):
    done = project.cli(*args, **options)
    return " ".join((done.stdout + done.stderr).split())


def test_a_fix_by_hand_stays_in_view_until_a_reviewer_confirms_it(project, id):
    project.write("pay.py", "amount = 0\n")
    for command in "findings", "status":
        assert f"(high, {id}). Its code has changed, but no reviewer" in said(project, command)
    assert "amount" not in said(project, "findings", id)
    assert "Not confirmed as fixed: 1 high." in said(project, "check", "--no-review", check=3)

    assert f"Confirmed as fixed: Wrong ({id})." in said(project, "check")
    assert said(project, "findings") == "No open findings."
    assert [job["outcome"] for job in project.json("jobs")] == ["Passed", "Incomplete"]


def test_code_that_was_taken_back_is_not_brought_up_again(project, id):
    (project.root / "pay.py").unlink()
    assert said(project, "findings") == "No open findings."


def test_an_agents_dismissal_shows_wherever_it_counts(project, id):
    project.cli("ack", id, "--reason", "meant", env=AGENT)
    for command in "findings", "status":
        assert "It fails `check` until a person" in said(project, command)
    for command in "check", "review":
        assert said(project, command, check=1).count("Dismissed only by an agent: 1 high.") == 1
    project.sh("git add pay.py && git commit -qm pay")
    assert "--no-verify" not in said(project, "pre-push", env=AGENT, input="", check=1)

    project.cli("ack", id, "--reason", "meant")
    assert said(project, "findings") == "No open findings."


def test_the_log_says_what_became_of_earlier_findings(project, id):
    project.session().reviewed("pay.py", BUG + "tax = 1\n")
    assert f"Still open: Wrong ({id})" in said(project, "log")
    project.session().reviewed("pay.py", "total = 1\ntax = 1\n")
    assert f"Fixed: Wrong ({id})" in said(project, "log")


def test_no_command_changes_the_files_of_another_clone(world, project, id):
    project.sh("git clone -q . ../second")
    second = Project(world, world.home / "second")
    assert "Run this there" in said(second, "ack", id, "--share", "--reason", "meant", check=2)
    shared = project.json("ack", id, "--share", "--reason", "meant")["shared"]
    assert "Run this there" in said(second, "ack", id, "--undo", check=2)
    assert f"It is in {project.root}." in said(second, "findings", id)

    assert f"Deleted {shared}." in said(project, "ack", id, "--undo")
    assert not (project.root / shared).exists()
    project.cli("ack", id, "--reason", "meant")
    assert "Deleted" not in said(project, "ack", id, "--undo")


def test_status_counts_the_teams_rules_too(project):
    project.write(".codex-pair/ignore", "mine/\n")
    project.write(".codex-pair.example/ignore", "# Customers\ndata/\n")
    assert "2 ignore rules" in said(project, "status")
