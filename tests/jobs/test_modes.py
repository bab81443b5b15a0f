"""A finding that a change of mode, or of a link, caused."""

import pytest

from tests.findings.desk import Desk
from tests.support.models import answer, finding


@pytest.fixture
def desk():
    with Desk({"run.sh": "#!/bin/sh\necho hi\n", "app.py": "x = 1\n"}) as desk:
        desk.sh("chmod +x run.sh")
        desk.commit("git branch -f main && chmod -x run.sh")
        yield desk


def raised(desk, quote="#!/bin/sh"):
    desk.commit()
    desk.script = answer(finding("run.sh", quote, "high", "It cannot be run", 1))
    return desk.check().result.findings[0].id


@pytest.mark.parametrize("command", ["check", "review"])
@pytest.mark.parametrize("edit", ["true", "echo echo more >> run.sh", "echo y = 2 >> app.py"])
def test_the_reviewer_is_asked_once_the_bit_is_back(desk, edit, command):
    desk.sh(edit)
    id = raised(desk, "" if command == "review" else "#!/bin/sh")
    desk.sh("chmod +x run.sh")
    assert desk.check(review=False).code != 0
    desk.script = answer(fixed=[id])
    asked = getattr(desk, command)()
    assert asked.code == 0 and id in asked.prompts[0]
    assert desk.summary() == [("run.sh", 1, "fixed")] and desk.check(review=False).code == 0
    desk.sh("chmod -x run.sh")
    assert desk.summary() == [("run.sh", 1, "open")] and desk.check(review=False).code == 1


def test_a_finding_that_outlives_the_mode_stays_open(desk):
    id = raised(desk)
    desk.sh("chmod +x run.sh")
    desk.script = answer(finding("run.sh", "#!/bin/sh", "high", "The wrong shell", 1, id=id))
    assert desk.check().code == 1
    assert desk.summary() == [("run.sh", 1, "open")]


def test_the_reviewer_is_told_how_each_mode_stands_now(desk):
    id = raised(desk)
    desk.sh("chmod +x run.sh")
    desk.script = answer(fixed=[id])
    assert "run.sh (mode): made executable" in desk.check().prompts[0]


def test_it_is_open_only_on_the_branches_that_lack_the_bit(desk):
    raised(desk)
    desk.commit("git branch broken && chmod +x run.sh")
    assert desk.elsewhere() == {"broken": 1}


@pytest.mark.parametrize("committed", [True, False])
@pytest.mark.parametrize("in_base", [True, False])
def test_a_finding_on_a_link_follows_its_target(desk, committed, in_base):
    def point_at(target):
        (desk.commit if committed else desk.sh)(f"ln -sfn {target} start")

    desk.sh("chmod +x run.sh")
    if in_base:
        desk.commit("ln -s run.sh start")
        desk.sh("git branch -f main")
    point_at("run.s")
    desk.script = answer(finding("start", "run.s", "high", "It leads nowhere", 1))
    [found] = desk.check().result.findings
    assert desk.check(review=False).code == 1
    point_at("run.sh")
    assert desk.summary() == [("start", 1, "absent")]
    desk.script = answer(fixed=[found.id])
    asked = desk.check()
    assert asked.code == 0 and "start (mode): now a symbolic link to run.sh" in asked.prompts[0]
    point_at("run.s")
    assert desk.summary() == [("start", 1, "open")] and desk.check(review=False).code == 1
