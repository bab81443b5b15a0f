"""A finding that a change of mode caused."""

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
