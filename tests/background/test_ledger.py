"""A finding's life: its id, its line, and how it closes."""

import re

import pytest

from tests.support.models import answer, finding, flag_markers
from tests.support.world import eventually

pytestmark = pytest.mark.no_codex
LINE = "total = price * 1.1  # BUG:high:Tax-twice\n"
TEXT = f"import tax\nimport shop\n{LINE}send(total)\n"


@pytest.fixture
def raised(project, session):
    session.prompt()
    session.reviewed("pay.py", TEXT)
    [found] = project.findings()
    return found


def summary(project, status=None):
    return [(f["id"], f["file"], f["line"], f["status"]) for f in project.findings(status)]


def test_it_keeps_its_id_when_lines_move_and_the_reviewer_rewords_it(
    world, project, session, raised
):
    assert raised["id"] in session.prompt().context
    world.codex.script = answer(
        finding("pay.py", "price * 1.1", title="Surcharge is wrong", id=raised["id"])
    )
    session.reviewed("pay.py", "import a\nimport b\n" + TEXT)
    assert summary(project) == [(raised["id"], "pay.py", 5, "open")]
    assert session.prompt().context == ""


def test_a_worse_problem_on_the_same_line_is_another_finding(world, project, session, raised):
    world.call("findings.dismiss", id=raised["id"], reason="intended")
    world.codex.script = answer(finding("pay.py", "price * 1.1", "critical", "Float money"))
    session.reviewed("pay.py", TEXT + "more()\n")
    assert [found["title"] for found in project.findings()] == ["Float money"]


def test_it_follows_a_renamed_file(world, project, session, raised):
    session.shell("mkdir shop && mv pay.py shop/charge.py")
    project.settle()
    assert summary(project) == [(raised["id"], "shop/charge.py", 3, "open")]
    assert len(world.codex.requests) == 1
    assert session.prompt().context.count("shop/charge.py:3") == 1


def test_a_later_review_is_shown_it_and_may_call_it_fixed(world, project, session, raised):
    world.codex.script = lambda r: answer(fixed=re.findall(r"^(\w+) open, high", r.prompt, re.M))
    session.reviewed("pay.py", TEXT + "undo_tax()\n")
    assert summary(project) == [(raised["id"], "pay.py", 3, "fixed")]


def test_silence_fixes_nothing_and_the_next_review_is_asked_again(world, project, session, raised):
    world.codex.script = answer()
    session.reviewed("pay.py", TEXT + "more()\n")
    assert project.findings()
    session.reviewed("pay.py", fixed := TEXT.replace(LINE, "total = price\n"))
    assert summary(project)[0][3] == "absent"
    world.codex.script = flag_markers
    session.reviewed("pay.py", fixed + "more()\n")
    assert summary(project)[0][3] == "fixed"
    assert raised["body"] in world.codex.requests[-1].prompt


def test_it_is_absent_without_its_file(project, raised):
    (project.root / "pay.py").unlink()
    assert project.findings() == []
    assert [found["id"] for found in project.findings("absent")] == [raised["id"]]


def test_a_revert_is_put_to_the_reviewer_like_any_fix(world):
    project = world.project(files={"a.py": "check()\nrun()\n"})
    session = project.session()
    session.reviewed("a.py", "check()\nwipe()  # BUG:high:Gone\n")
    session.reviewed("a.py", "check()\nrun()\n")
    assert [found["status"] for found in project.findings(None)] == ["fixed"]


def test_it_comes_back_from_a_stash(project, session, raised):
    session.shell("git stash -uq")
    assert project.findings() == []
    session.shell("git stash pop -q")
    session.prompt()
    assert eventually(lambda: summary(project, "open")) == [(raised["id"], "pay.py", 3, "open")]


@pytest.mark.parametrize("report", ["findings", "findings ID", "status --line"])
def test_it_comes_back_from_the_users_own_stash_in_every_report(project, raised, report):
    project.sh("git stash -uq")
    assert project.findings() == []
    project.sh("git stash pop -q")
    shown = project.cli(*report.replace("ID", raised["id"]).split()).stdout
    assert "high" in shown and "fixed" not in shown


def test_a_dismissal_is_for_good_is_explained_and_can_be_undone(world, project, session, raised):
    project.cli("ack", raised["id"], "--reason", "The law says so")
    world.codex.script = answer(finding("pay.py", "price * 1.1", title="Reworded", id=raised["id"]))
    session.reviewed("pay.py", TEXT + "more()\n")
    assert f"{raised['id']} dismissed (The law says so)" in world.codex.requests[1].prompt
    assert project.findings() == []
    assert session.prompt().context == ""
    assert "The law says so" in project.cli("findings", "--status", "dismissed").stdout
    project.cli("ack", raised["id"], "--undo")
    assert summary(project) == [(raised["id"], "pay.py", 3, "open")]


def test_a_dismissal_needs_a_reason_and_a_finding(project, raised):
    project.cli("ack", raised["id"], check=2)
    project.cli("ack", raised["id"], "--reason", " ", check=2)
    assert "no finding zzz" in project.cli("ack", "zzz", "--reason", "r", check=2).stderr


def test_the_list_filters_and_shows_one_with_its_code(project, session, raised):
    session.reviewed("lib/b.py", "b = 1  # BUG:low:Small\n")
    assert [f["title"] for f in project.json("findings")] == ["Tax-twice", "Small"]
    assert [f["title"] for f in project.json("findings", "--severity", "MEDIUM")] == ["Tax-twice"]
    assert [f["title"] for f in project.json("findings", "--file", "lib")] == ["Small"]
    assert f">     3 | {LINE}" in project.cli("findings", raised["id"]).stdout


@pytest.mark.parametrize("dismissed", [False, True])
@pytest.mark.parametrize("quote", ["price * 1.1", f"import shop\n{LINE}"])
def test_another_problem_in_the_same_place_is_not_swallowed(
    world, project, session, raised, dismissed, quote
):
    session.prompt()
    if dismissed:
        world.call("findings.dismiss", id=raised["id"], reason="intended")
    other = finding("pay.py", quote, title="Float money", id="") | {"body": "Cents get lost."}
    world.codex.script = answer(other)
    session.reviewed("pay.py", TEXT + "more()\n")
    assert "Float money" in session.prompt().context
    assert len(project.findings(None)) == 2


def test_one_about_a_removed_line_sits_beside_it_and_outlives_other_changes(world):
    project = world.project(files={"a.py": "start()\ncheck()\nrun()\n"})
    session = project.session()
    world.codex.script = answer(finding("a.py", "check()", title="Unchecked"))
    session.reviewed("a.py", "start()\nrun()\n")
    project.write("a.py", "# a note\nstart()\nrun()\n")
    assert "a.py:3 Unchecked" in session.prompt().context


def test_it_is_still_told_after_a_stash_a_pop_and_an_edit(project, session, raised):
    session.shell("git stash -uq")
    assert project.findings() == []
    project.sh("git stash pop -q")
    assert raised["id"] in session.reviewed("pay.py", TEXT + "more()\n").context
