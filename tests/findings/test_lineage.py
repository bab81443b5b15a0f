"""A finding follows its code and its cause through what people do with git."""

import time

import pytest

from codexd.background.queue import EVERYTHING
from codexd.delivery.events import Edited
from codexd.protocol.rpc import CodexdError
from tests.findings.desk import Desk, Sloppy
from tests.findings.shop import APP, BROKEN_CALLER, BUG, BUGGY, FILES, LIB, PAY, calls_all_fixed
from tests.support.models import answer, finding
from tests.support.world import eventually

SILENT = answer()
UNGUARDED = PAY.replace("    total = shop.price(order)\n", "")
RATE = LIB.replace("(order)", "(order, rate)")
NEW = "0" * 40


def flush(desk):
    assert not desk.portal.call(desk.app.flush, EVERYTHING, 40)


def turn(desk, texts, script=SILENT, session="agent"):
    """Several edits in one review."""
    desk.script = script
    for path, text in texts.items():
        before = desk.read(path)
        desk.write(path, text)
        desk.hook("edit", session, edits=(Edited(str(desk.root / path), before),))
    flush(desk)
    desk.script = SILENT


def shell(desk, command, session="agent"):
    desk.hook("shell_start", session, command=command)
    began = time.time()
    desk.sh(command)
    desk.hook("shell_end", session, command=command, seconds=time.time() - began)
    eventually(lambda: not desk.app.shell.is_scanning)


def raises(severity="high", quote=BUG, **more):
    return answer(finding("pay.py", quote, severity, "Injection", 6, **more))


def noticed_late(desk):
    turn(desk, {"pay.py": BUGGY})
    turn(desk, {"pay.py": BUGGY + "print(1)\n"}, raises())
    desk.write("pay.py", BUGGY)
    desk.commit()
    desk.script = Sloppy()


@pytest.mark.parametrize(
    "command", ["git branch -m other", "git switch -qc other", "git switch -q --detach"]
)
def test_a_late_finding_holds_under_any_branch_name(desk, command):
    noticed_late(desk)
    assert desk.check(review=False).code != 0
    desk.sh(command)
    assert desk.check().code != 0


def test_a_late_finding_stops_the_push_of_a_rebased_branch(desk):
    desk.sh("git clone -q --bare . ../remote && git remote add origin ../remote")
    noticed_late(desk)
    desk.sh("git switch -q main && echo x > note.txt && git add note.txt")
    desk.sh(f"GIT_COMMITTER_DATE=@{time.time() + 5:.0f} git commit -qm later")
    desk.sh("git push -q origin main && git switch -q feat && git rebase -q main")
    assert desk.check(review=False).code != 0
    assert desk.check(commit="feat", pushed_over=NEW).code != 0


def test_a_review_of_a_caller_that_the_branch_broke_fails_the_check(desk):
    turn(desk, {"lib.py": RATE})
    desk.script = BROKEN_CALLER
    assert desk.review("app.py").code == 1
    assert desk.check().code != 0


def test_a_parameter_on_its_own_line_brings_the_bases_new_caller_into_view():
    lib = "def price(\n    order,\n):\n    return order.cents\n"
    with Desk(FILES | {"lib.py": lib}) as desk:
        turn(desk, {"lib.py": lib.replace("    order,\n", "    order,\n    rate,\n")})
        desk.commit("git switch -q main")
        desk.write("report.py", APP.replace("print", "send"))
        desk.commit("git switch -q feat && git rebase -q main")
        assert "report.py" in "".join(desk.check().prompts)


def test_a_caller_that_only_the_base_has_can_be_reported_and_fixed(desk):
    turn(desk, {"lib.py": RATE})
    desk.commit("git switch -q main")
    desk.write("report.py", APP.replace("print", "send"))
    desk.commit("git switch -q feat")
    desk.script = answer(finding("report.py", "send(lib.price(order))", line=4))
    assert desk.check().code == 1
    turn(desk, {"lib.py": LIB.replace("(order)", "(order, rate=1)")}, calls_all_fixed)
    desk.script = calls_all_fixed
    assert desk.check().code == 0


def test_a_finding_that_the_agent_dismissed_can_still_be_fixed(desk):
    turn(desk, {"pay.py": BUGGY}, raises())
    id = desk.ack(desk.findings()[0].id, by_agent=True).id
    desk.script = answer(fixed=[id])
    turn(desk, {"pay.py": BUGGY.replace(BUG, "    log(order.id)\n")}, answer(fixed=[id]))
    desk.script = answer(fixed=[id])
    assert desk.check().code == 0


def test_an_agent_shares_a_serious_dismissal_only_once_a_person_has_made_it(desk):
    turn(desk, {"pay.py": BUGGY}, raises("critical"))
    id = desk.findings()[0].id
    with pytest.raises(CodexdError, match="Only a person"):
        desk.ack(id, by_agent=True, share=True)
    assert desk.check().code == 1 and not (desk.root / ".codex-pair.example").exists()
    desk.ack(id)
    assert desk.ack(id, by_agent=True, share=True).shared


@pytest.mark.parametrize("bug", ["added", "removed"])
def test_a_commit_of_part_of_a_turn_is_not_failed_for_the_rest(desk, bug):
    text, said = (
        (BUGGY, raises()) if bug == "added" else (UNGUARDED, raises(quote="shop.send(total)"))
    )
    turn(desk, {"pay.py": text, "README.md": "Hello\n"}, said)
    desk.sh("git add README.md && git commit -qm docs")
    desk.script = calls_all_fixed
    checked = desk.check(commit="feat")
    assert (checked.code, len(checked.prompts)) == (0, bug == "removed")


def test_a_finding_whose_cause_is_partly_undone_is_put_to_a_reviewer(desk):
    turn(desk, {"pay.py": UNGUARDED, "README.md": "Hello\n"}, raises(quote="shop.send(total)"))
    desk.script = calls_all_fixed
    shell(desk, "git checkout pay.py")
    flush(desk)
    assert desk.check().code == 0


def test_taking_a_faulty_line_out_again_is_reviewed_and_ends_in_an_all_clear(desk):
    turn(desk, {"pay.py": PAY + "more()\n"})
    turn(desk, {"pay.py": BUGGY + "more()\n"}, raises())
    assert "Injection" in desk.hook("prompt")
    turn(desk, {"pay.py": PAY + "more()\n"}, calls_all_fixed)
    desk.hook("prompt")
    assert (desk.check(review=False).code, "fixed" in "".join(desk.notices)) == (0, True)


def test_an_unconfirmed_finding_below_the_threshold_holds_nothing_up(desk):
    turn(desk, {"pay.py": BUGGY}, raises("low"))
    assert desk.check().code == 0
    turn(desk, {"pay.py": BUGGY.replace(BUG, "    log(order.id)\n")})
    checked = desk.check()
    assert (checked.result.verdict, checked.code) == ("SAFE", 0)


def test_an_unfinished_finding_does_not_wait_for_another_sessions_turn(desk):
    turn(desk, {"pay.py": BUGGY}, raises(unfinished=True), "mine")
    turn(desk, {"pay.py": BUGGY + "other()\n"}, SILENT, "theirs")
    assert "Injection" in desk.hook("stop", "mine") + desk.hook("prompt", "mine")


def test_a_commit_that_is_pushed_and_fetched_at_once_is_still_reviewed(desk):
    then = "git push -q origin feat && git fetch -q"
    desk.sh("git clone -q --bare . ../remote && git remote add origin ../remote")
    desk.hook("prompt")
    shell(desk, "true")
    shell(desk, f"echo 'unsafe_x(1)' >> pay.py && git commit -qam work && {then}")
    flush(desk)
    assert len(desk.requests) == 1


def test_a_fix_that_is_rewritten_is_in_doubt_again(desk):
    turn(desk, {"pay.py": BUGGY}, raises())
    desk.commit()
    turn(desk, {"pay.py": BUGGY.replace(BUG, "    log(order.id)\n")}, calls_all_fixed)
    desk.commit()
    turn(desk, {"pay.py": BUGGY.replace("order", "cart")})
    desk.script = Sloppy()
    assert desk.check().code != 0


def test_a_fix_that_was_pushed_costs_the_next_check_nothing(desk):
    desk.sh("git switch -q main && git clone -q --bare . ../remote")
    desk.sh("git remote add origin ../remote && git fetch -q")
    turn(desk, {"pay.py": BUGGY, "lib.py": LIB + "x = 1\n"}, raises())
    turn(desk, {"pay.py": BUGGY.replace(BUG, "    log(order.id)\n")}, calls_all_fixed)
    turn(desk, {"pay.py": BUGGY.replace(BUG, "    note(order)\n")})
    desk.sh("git commit -qm pay pay.py && git push -q origin main")
    desk.commit()
    checked = desk.check()
    assert (checked.code, checked.prompts) == (0, [])


def test_a_file_that_is_made_private_takes_its_findings_out_of_the_check(desk):
    turn(desk, {"pay.py": BUGGY}, raises("med"))
    desk.write(".codex-pair/ignore", "pay.py\n")
    desk.script = calls_all_fixed
    checked = desk.check()
    assert (checked.code, [left.file for left in checked.result.excluded]) == (0, ["pay.py"])


def test_one_change_to_a_minified_line_does_not_cover_the_next():
    page = "<title>Shop</title>\n<script>" + "a(b);c(d);" * 500 + "</script>\n"
    with Desk(FILES | {"page.html": page}) as desk:
        desk.write("page.html", page.replace("a(b)", "x(b)", 1))
        assert desk.check().prompts
        desk.commit("git switch -q main && git merge -q feat && git switch -qc next")
        desk.write("page.html", page.replace("a(b)", "evil(b)", 1))
        assert desk.check().prompts


def test_a_command_that_writes_the_bases_text_again_is_reviewed(desk):
    turn(desk, {"pay.py": BUGGY}, raises())
    shell(desk, "git commit -qam work")
    desk.script = calls_all_fixed
    shell(desk, "sed -i /unsafe/d pay.py")
    flush(desk)
    assert (desk.read("pay.py"), [found.status for found in desk.findings()]) == (PAY, ["fixed"])
