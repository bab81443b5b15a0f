"""Findings that a change with no line to show has caused, such as one of mode."""

import pytest

from tests.findings.desk import Desk
from tests.findings.shop import FILES, calls_all_fixed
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
    assert "run.sh: a text file; made executable" in desk.check().prompts[0]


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
    assert asked.code == 0 and "start: now a symbolic link to run.sh" in asked.prompts[0]
    point_at("run.s")
    assert desk.summary() == [("start", 1, "open")] and desk.check(review=False).code == 1


LINK_AT = "git update-index --add --cacheinfo 160000,{},sub"
OTHERS = {
    "run.sh": "#!/bin/sh\nrun\n",
    "page.html": "<script>" + "a(b);c(d);" * 500 + "</script>\n",
    "logo.bin": "a\0",
    "__init__.py": "",
}


@pytest.mark.parametrize("on_itself", [True, False])
@pytest.mark.parametrize(
    ("path", "fault", "fix"),
    [
        ("sub", LINK_AT.format("2" * 40), LINK_AT.format("3" * 40)),
        ("logo.bin", r"printf 'b\0' > logo.bin", r"printf 'c\0' > logo.bin"),
        ("page.html", "sed -i 's/a(b)/evil(b)/' page.html", "sed -i 's/evil/good/' page.html"),
        ("link", "rm link", "ln -s pay.py link"),
        ("run.sh", r"sed -i 's/$/\r/' run.sh", r"sed -i 's/\r/ /' run.sh"),
        ("__init__.py", "rm __init__.py", "echo x = 1 > __init__.py"),
    ],
    ids=["submodule", "binary", "minified", "deleted link", "CRLF", "deleted empty file"],
)
def test_a_finding_is_open_where_its_cause_is_until_a_reviewer_closes_it(
    path, fault, fix, on_itself
):
    with Desk(FILES | OTHERS) as desk:
        desk.sh(f"ln -s app.py link; mkdir sub; {LINK_AT.format('1' * 40)}")
        desk.commit(f"git branch -f main && {fault}")
        desk.commit()
        desk.script = answer(finding(path, "") if on_itself else finding("app.py", "import lib"))
        assert desk.check().code == 1
        desk.sh("git switch -q main")
        assert [found.status for found in desk.findings()] == ["absent"]
        desk.sh(f"git switch -q feat && {fix}")
        desk.commit()
        assert desk.check(review=False).result.unconfirmed
        desk.script = calls_all_fixed
        assert desk.check().code == 0 and not desk.findings("open")
        desk.sh("git reset -q --hard HEAD~")
        assert desk.check(review=False).code == 1


def test_a_finding_follows_a_submodule_that_is_checked_out(desk):
    desk.write("sub/lib.py", "y = 2\n")
    desk.sh("chmod +x run.sh; cd sub; git init -q; git add -A; git commit -qm one")
    desk.commit("git branch -f main && git -C sub commit -qm two --allow-empty")
    desk.commit()
    desk.script = answer(finding("sub", ""))
    assert desk.check().code == desk.check(commit="feat").code == 1
    assert desk.summary() == [("sub", 1, "open")]
    desk.sh("git -C sub reset -q --soft HEAD~")
    assert desk.summary() == [("sub", 1, "absent")]
