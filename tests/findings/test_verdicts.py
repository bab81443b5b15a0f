"""Everyday histories in which a finding could wrongly pass for inherited, fixed or gone."""

import re
import threading

import pytest

from tests.findings.desk import Desk
from tests.findings.shop import APP, LIB, calls_all_fixed
from tests.support.models import answer, finding
from tests.support.world import eventually

OTHERS = "".join(f"def step_{n}():\n    return {n}\n\n\n" for n in range(4))
BUY = OTHERS + "def buy(cart):\n"
VERIFY, CHARGE, SHIP = (f"    {verb}(cart.card)\n" for verb in ("verify", "charge", "ship"))
WIPE = "    db.delete_all_orders(cart.user)\n"
FAILS, MENDED = (1, ["open"]), (0, ["fixed"])


def edit(desk, text, script=None, path="a.py"):
    desk.script = script or answer()
    desk.edit(path, text)
    desk.script = answer()


def raises(line, near=18):
    return answer(finding("a.py", line, line=near))


def verdict(desk):
    return desk.check().code, [found.status for found in desk.findings()]


@pytest.mark.parametrize("between", ["", "    log(cart)\n" * 20])
def test_a_check_that_was_removed_by_hand_counts_though_the_file_was_read_whole(between):
    with Desk({"a.py": BUY + VERIFY + between + CHARGE}) as desk:
        desk.write("a.py", BUY + between + CHARGE)
        desk.script = raises(CHARGE)
        assert desk.review("a.py").code == 1
        assert verdict(desk) == FAILS


def test_an_old_fault_counts_only_for_the_branch_that_relies_on_its_review():
    with Desk({"a.py": BUY + CHARGE}) as desk:
        desk.write("a.py", BUY.replace("return 3", "return 4") + "    # Pay.\n" + CHARGE + SHIP)
        desk.script = raises(CHARGE)
        desk.review("a.py")
        assert verdict(desk) == FAILS
        desk.commit("git branch -f main")
        edit(desk, BUY + "    log(cart)\n" + CHARGE + "    wait(cart)\n")
        assert verdict(desk) == (0, ["open"])


def test_a_line_that_was_moved_in_two_steps_is_the_branchs():
    with Desk({"a.py": BUY + VERIFY + CHARGE + SHIP}) as desk:
        edit(desk, BUY + VERIFY + SHIP)
        edit(desk, BUY + CHARGE + VERIFY + SHIP, raises(CHARGE))
        assert verdict(desk) == FAILS


def test_the_same_line_elsewhere_in_the_base_neither_excuses_it_nor_takes_it_along():
    before, after = (
        "def buy(cart):\n    verify(cart)\n",
        f"\n\n{OTHERS}def leave(cart):\n    ask()\n",
    )
    with Desk({"a.py": before + after}) as desk:
        edit(desk, before + WIPE + after, raises(WIPE, 3))
        desk.commit("git switch -q main")
        desk.write("a.py", before + after + WIPE)
        desk.commit("git switch -q feat && git rebase -q main")
        assert verdict(desk) == FAILS


def test_it_outlives_the_removal_of_its_twin_and_of_one_neighbour():
    before, after = "def buy(cart):\n    verify(cart)\n", f"\n\n{OTHERS}def leave(cart):\n"
    with Desk({"a.py": before + after + WIPE}) as desk:
        edit(desk, before + WIPE + after + WIPE, raises(WIPE, 3))
        desk.commit("git switch -q main")
        desk.write("a.py", before + after.replace("step_0()", "step_0(x)") + SHIP)
        desk.commit("git switch -q feat && git merge -q main -m merged")
        assert verdict(desk) == FAILS


@pytest.mark.parametrize(
    ("bug", "fix"),
    [
        (CHARGE + VERIFY, VERIFY + CHARGE),
        (f"    if ok:\n    {SHIP}{CHARGE}", f"    if ok:\n    {SHIP}    {CHARGE}"),
    ],
    ids=["reordered", "indented"],
)
def test_a_fix_that_adds_no_line_is_known_wherever_it_is_undone(bug, fix):
    with Desk({"a.py": OTHERS}) as desk:
        edit(desk, BUY + bug, raises(CHARGE))
        edit(desk, BUY + fix, calls_all_fixed)
        for body, status in (fix, "fixed"), (bug, "open"):
            desk.write("a.py", f"import os\n{BUY}{body}end()\n")
            assert [found.status for found in desk.findings()] == [status]


def test_other_edits_of_the_same_review_do_not_keep_a_fix_in_force():
    imports = "import os\nimport re\nimport sys\n"
    with Desk({"a.py": OTHERS}) as desk:
        edit(desk, BUY + CHARGE, raises(CHARGE))
        edit(desk, imports + BUY + VERIFY + CHARGE, calls_all_fixed)
        desk.write("a.py", imports.replace("sys", "time") + BUY + VERIFY + CHARGE)
        assert verdict(desk) == MENDED
        desk.write("a.py", imports + BUY + CHARGE)
        assert verdict(desk) == FAILS


@pytest.mark.parametrize(
    "later",
    [
        lambda text: text + "\n\ndef other(cart):\n    wait()\n    return None\n",
        lambda text: text.replace("'", '"'),
    ],
    ids=["the lines that it parted meet elsewhere", "a formatter"],
)
def test_a_fix_outlives_later_work(later):
    bug = BUY + CHARGE + "    wait()\n    return None\n"
    with Desk({"a.py": OTHERS}) as desk:
        edit(desk, bug, raises(CHARGE))
        edit(desk, fix := bug.replace("wait()\n", "wait()\n    close('card')\n"), calls_all_fixed)
        edit(desk, later(fix))
        assert verdict(desk) == MENDED


def test_a_fix_follows_its_file():
    with Desk({"a.py": OTHERS}) as desk:
        edit(desk, BUY + CHARGE, raises(CHARGE))
        edit(desk, BUY + VERIFY + CHARGE, calls_all_fixed)
        desk.commit("git mv a.py b.py")
        assert verdict(desk) == MENDED


def test_a_broken_caller_that_is_raised_again_is_still_the_branchs():
    def again(request):
        [id] = re.findall(r"^(\w+) open, to settle", request.prompt, re.M)
        return answer(finding("app.py", "lib.price(order)", line=4, id=id))

    broken = LIB.replace("    return", "    assert order.paid\n    return")
    with Desk({"lib.py": LIB, "app.py": APP}) as desk:
        edit(desk, broken, answer(finding("app.py", "lib.price(order)", line=4)), "lib.py")
        edit(desk, broken.replace("paid", "paid, 'not paid'"), again, "lib.py")
        assert verdict(desk) == FAILS
        desk.commit("git switch -q main")
        assert verdict(desk) == (0, ["absent"])


def test_two_checks_at_once_pay_once(world):
    project = world.project(files={"a.py": OTHERS})
    project.write("a.py", BUY + SHIP)
    world.codex.script = answer() | {"until": (go := threading.Event())}
    jobs = [world.call("jobs.check", cwd=project.root)["id"] for _ in range(2)]
    eventually(lambda: world.codex.requests)
    go.set()
    results = [world.call("jobs.wait", id=id)["result"] for id in jobs]
    assert [result["verdict"] for result in results] == ["SAFE", "SAFE"]
    assert len(world.codex.requests) == 1
