"""A finding belongs to its code, on whichever branch, in whichever worktree and file that is."""

import time

from codexd.background.queue import EVERYTHING
from codexd.daemon.housekeeping import prune, tidy
from codexd.delivery.events import Edited
from codexd.project import marker
from tests.findings.desk import Desk
from tests.findings.shop import (
    APP,
    BROKEN_CALLER,
    BUG,
    BUGGY,
    FILES,
    LIB,
    PAY,
    calls_all_fixed,
)
from tests.support.models import answer, finding

OPEN, ABSENT = [("pay.py", 6, "open")], [("pay.py", 6, "absent")]


def test_neither_an_edit_on_another_branch_nor_a_long_stay_there_fixes_it(desk):
    desk.edit("pay.py", BUGGY)
    desk.commit("git switch -qc hotfix main")
    desk.edit("pay.py", PAY + "fix()\n")
    assert (desk.summary(), desk.elsewhere()) == (ABSENT, {"feat": 1})
    totals = desk.portal.call(desk.app.ledger.tables.totals, marker.checkout_of(desk.root), 0)
    assert totals == {"absent": 1}
    assert desk.hook("start", "second") == ""
    desk.portal.call(prune, desk.app.store, time.time() + 1000 * 24 * 3600)
    desk.commit("git switch -q feat")
    assert (desk.summary(), desk.elsewhere()) == (OPEN, {})
    [line] = desk.hook("start", "third").splitlines()
    assert "1 serious finding is open on this branch" in line
    desk.hook("prompt")
    desk.edit("lib.py", LIB + "unsafe_exit(1)\n")
    desk.hook("end")
    assert "1 more serious finding is open" in desk.hook("start", "fourth")


def test_a_worktree_a_rebase_and_a_squash_have_the_same_findings_and_dismissals(desk):
    desk.edit("pay.py", BUGGY + 'unsafe_exit("now")\n')
    desk.ack(desk.findings()[1].id)
    wanted = [(found.id, found.status) for found in desk.findings()]
    assert [status for _, status in wanted] == ["open", "dismissed"]
    desk.commit("git switch -q main && git worktree add -q ../other feat")
    desk.write("pay.py", "# Payments.\n" + PAY)
    desk.commit()
    for folder, command, line in [
        ("other", "true", 6),
        ("other", "git rebase -q main", 7),
        ("project", "git merge -q --squash feat && git commit -qm squashed", 7),
    ]:
        desk.root = desk.home / folder
        desk.sh(command)
        assert [(found.id, found.status) for found in desk.findings()] == wanted
        assert desk.findings()[0].line == line


def test_a_squash_of_reviewed_edits_costs_no_request(desk):
    for text in BUGGY, BUGGY + "more()\n":
        desk.edit("pay.py", text)
    desk.commit("git switch -q main")
    desk.edit("pay.py", text)
    assert (len(desk.requests), desk.summary()) == (2, OPEN)


def test_a_formatter_over_fifty_files_leaves_it_open_and_it_is_heard():
    with Desk({f"m{n}.py": f'name = "{n}"\n' for n in range(49)} | {"pay.py": PAY}) as desk:
        desk.edit("pay.py", BUGGY, "writer")
        desk.script, command = answer(), 'sed -i "s/\\"/\'/g" *.py'
        desk.hook("shell_start", "other", command=command)
        desk.sh(command)
        desk.hook("shell_end", "other", command=command)
        desk.edit("m0.py", "last = 1\n", "other")
        assert desk.check().code == 1
        assert desk.summary() == OPEN
        assert "pay.py:6" in desk.hook("prompt", "writer")


def test_an_old_fault_that_a_formatter_brought_to_light_outlives_its_undoing(desk):
    desk.write("pay.py", BUGGY)
    desk.edit("pay.py", BUGGY.replace('"', "'").replace("    ", "\t").replace(", ", ","))
    desk.write("pay.py", BUGGY)
    assert desk.summary() == OPEN


def test_a_shortened_quote_is_placed_and_outlives_an_unrelated_edit(desk):
    desk.script = answer(finding("pay.py", "return same_site(...)"))
    text = PAY.replace("return total", "return same_site(order.url, shop.host)")
    desk.edit("pay.py", text)
    desk.script = answer()
    desk.edit("pay.py", text.replace("import shop", "import shop as shop"))
    assert desk.summary() == [("pay.py", 7, "open")] and desk.findings()[0].anchored


def test_a_broken_caller_is_told_to_the_author_and_closes_when_it_is_mended(desk):
    desk.script = BROKEN_CALLER
    desk.edit("lib.py", LIB.replace("(order)", "(order, rate)"), "author")
    assert "app.py:4 No rate" in desk.hook("prompt", "author")
    desk.script = answer()
    desk.sh("git stash -q")
    assert desk.summary() == [("app.py", 4, "absent")]
    desk.sh("git stash pop -q")
    assert desk.review().code == 1
    desk.script = calls_all_fixed
    desk.edit("app.py", APP.replace("price(order)", "price(order, 2)"))
    assert desk.summary() == [("app.py", 4, "fixed")]


def test_one_that_is_mended_in_another_file_is_fixed_only_where_the_fix_is(desk):
    text = APP + "".join(f"step_{n}()\n" for n in range(9)) + 'unsafe_run(lib.price("x"))\n'
    desk.edit("app.py", text)
    for review in (
        lambda mended: desk.edit("lib.py", mended),
        lambda mended: (desk.write("lib.py", mended), desk.review("app.py")),
        lambda mended: (desk.write("lib.py", mended), desk.review()),
    ):
        desk.script = calls_all_fixed
        review(LIB.replace("order.cents", f"escape(order, {len(desk.requests)})"))
        assert desk.summary() == [("app.py", 14, "fixed")]
        desk.write("lib.py", LIB)
        assert desk.summary() == [("app.py", 14, "open")]
    # A reviewer that changes its mind about the very same code has fixed nothing.
    assert desk.review("app.py", again=True).code == 1


def test_it_stays_with_its_own_code_among_look_alikes():
    with Desk({"a/pay.py": PAY, "b/pay.py": BUGGY + "other()\n"}) as desk:
        desk.edit("a/pay.py", BUGGY)
        desk.commit("git mv a/pay.py a/charge.py && git mv b c")
        assert desk.summary() == [("a/charge.py", 6, "open")]
        desk.sh("rm a/charge.py")
        assert [found.status for found in desk.findings()] == ["absent"]


def test_a_dismissal_does_not_move_to_the_same_line_in_other_code(desk):
    bug = '    unsafe_log("the order has been paid", order)\n'
    desk.edit("pay.py", BUGGY.replace(BUG, bug))
    desk.ack(desk.findings()[0].id)
    desk.commit("git switch -qc other main")
    desk.edit("mail.py", f"def mail(order):\n{bug}")
    assert desk.summary() == [("mail.py", 2, "open"), ("pay.py", 6, "dismissed")]


def test_a_fix_on_one_branch_does_not_hide_the_code_under_another_name(desk):
    desk.edit("pay.py", BUGGY)
    desk.commit("git branch unmended")
    desk.edit("pay.py", BUGGY.replace(BUG, "    log(order.id)\n"))
    assert (desk.summary(), desk.elsewhere()) == ([("pay.py", 6, "fixed")], {"unmended": 1})
    desk.commit("git switch -q unmended && git mv pay.py charge.py")
    assert desk.summary() == [("charge.py", 6, "open")]


def test_a_fix_outlives_later_edits_but_does_not_vouch_for_another_change(desk):
    desk.edit("pay.py", BUGGY)
    for text, by_agent, status in [
        ("    log(order.id)\n", True, "fixed"),
        ("    log(order.number)\n", False, "fixed"),
        (BUG, False, "open"),
        ("    unsafe_print(order)\n", False, "absent"),
        ("", False, "absent"),
        ("    log(order.id)\n", False, "fixed"),
    ]:
        (desk.edit if by_agent else desk.write)("pay.py", BUGGY.replace(BUG, text))
        assert desk.summary() == [("pay.py", 6, status)], text


def test_a_review_needs_no_init_and_a_dismissed_finding_fails_nothing():
    with Desk(FILES, marked=()) as desk:
        desk.write("pay.py", BUGGY)
        [found] = desk.review().result.findings
        assert [(f.id, f.source) for f in desk.findings()] == [(found.id, "review")]
        desk.script = answer(finding("pay.py", BUG, title="Other words", id=found.id))
        desk.ack(found.id)
        assert [desk.review().code, desk.review(again=True).code, desk.check().code] == [0, 0, 0]
        assert f"{found.id} dismissed (It is meant.)" in desk.requests[-1].prompt


def test_the_root_of_a_monorepo_covers_its_projects():
    with Desk({"web/pay.py": PAY, "api/pay.py": LIB}, marked=("web/", "api/")) as desk:
        desk.edit("web/pay.py", BUGGY)
        assert desk.summary() == [("web/pay.py", 6, "open")]
        for folder, wanted in ("web", OPEN), ("api", []):
            desk.root = desk.home / "project" / folder
            assert desk.summary() == wanted
            assert desk.check().code == 1
        assert len(desk.requests) == 1


def test_a_dismissal_does_not_pass_to_a_copy_of_its_short_line():
    start = "def first():\n    check_the_user()\n\ndef second():\n    read_the_input()\n"
    with Desk({"a.py": start}) as desk:
        desk.edit("a.py", start.replace("user()\n", "user()\n    unsafe_a()\n"))
        [dismissed] = desk.findings()
        desk.ack(dismissed.id)
        desk.commit("git switch -qc other main")
        desk.script = answer(finding("a.py", "unsafe_a()", title=dismissed.title, line=6, id=""))
        desk.edit("a.py", start + "    unsafe_a()\n")
        assert [(f.line, f.status) for f in desk.findings("open")] == [(6, "open")]


def test_a_stashed_edit_is_logged_if_no_hook_saw_it_go():
    with Desk({"a.py": "a = 1\n"}) as desk:
        desk.write("a.py", "a = 2\n")
        desk.hook("edit", edits=(Edited(str(desk.root / "a.py"), "a = 1\n"),))
        desk.sh("git stash -q")
        desk.portal.call(desk.app.flush, EVERYTHING, 40)
        assert "left the work tree" in desk.read(".codex-pair/log.jsonl")
        desk.sh("git stash pop -q")
        assert desk.check().sent == {"a.py": ["a = 2"]}


def test_tidying_keeps_what_a_check_and_the_queue_rely_on(desk, monkeypatch):
    monkeypatch.setattr("codexd.store.texts._GRACE_SECONDS", -1)
    desk.edit("lib.py", LIB + "rate = 2\n")
    desk.write("app.py", APP + "main(1)\n")
    desk.hook("edit", edits=(Edited(str(desk.root / "app.py"), APP),))
    unused = desk.app.texts.put("Nothing refers to this.\n")
    desk.portal.call(tidy, desk.app)
    assert desk.app.texts.get(unused) is None
    assert desk.check().sent == {"app.py": ["main(1)"]}
