"""What `check` sends, and what it holds against a branch."""

import pytest

from codexd.delivery.events import Edited
from tests.findings.desk import Desk
from tests.findings.shop import BROKEN_CALLER, BUG, BUGGY, LIB, PAY
from tests.support.models import answer

LONGER = PAY.replace("    shop.undo", "    shop.lock(order)\n    shop.undo")


def test_coverage_survives_what_git_does_and_only_the_rest_is_sent(desk):
    desk.edit("pay.py", LONGER)
    desk.edit("new.py", "one = 1\n")
    desk.edit("new.py", "one = 1\ntwo = 2\n")
    for command in [
        "true",
        "git add pay.py && git commit -qm one && git add -A && git commit -qm two",
        "git commit -q --amend -m reworded",
        "git reset -q --soft main && git commit -qm squashed",
        "git switch -q main && sed -i '1i import os' pay.py && git commit -qam ahead",
        "git switch -q feat && git rebase -q main",
        "git mv pay.py charge.py && git mv new.py newer.py",
    ]:
        desk.sh(command)
        checked = desk.check()
        assert (checked.code, checked.sent) == (0, {}), command
    assert checked.result.reviewed == ["charge.py", "newer.py"] and len(desk.requests) == 4
    assert desk.check().result.covered == ["charge.py", "newer.py"]
    desk.write("charge.py", desk.read("charge.py") + "by_hand()\n")
    desk.edit("small.py", "x = 1\n")
    desk.sh("cp small.py copy.py")
    unsent = desk.check(review=False)
    assert (unsent.code, unsent.sent) == (3, {})
    assert desk.check().sent == {"charge.py": ["by_hand()"], "copy.py": ["x = 1"]}
    assert desk.check(review=False).code == 0


def test_it_fails_on_what_the_branch_brought_in_and_not_on_what_it_inherited(desk):
    desk.edit("pay.py", BUGGY)
    desk.write("by_hand.py", "x = 1\n")
    assert desk.check(review=False).code == 1
    assert desk.check(review=False, fail_on="critical").code == 3
    desk.commit("git branch -f main")
    desk.edit("pay.py", BUGGY + "more()\n")
    assert (desk.check().code, len(desk.findings("open"))) == (0, 1)
    desk.sh("git checkout -q . && echo '{}' > package-lock.json")
    checked = desk.check()
    assert (checked.code, checked.result.verdict) == (0, "NOTHING_TO_REVIEW")


def test_a_caller_that_a_later_turn_broke_counts_against_the_branch(desk):
    desk.edit("lib.py", LIB.replace("(order)", "(order, rate=1)"))
    desk.script = BROKEN_CALLER
    desk.edit("lib.py", LIB.replace("(order)", "(order, rate)"))
    assert desk.check().code == 1
    desk.commit("git branch -f main")
    desk.script = answer()
    desk.edit("lib.py", desk.read("lib.py") + "more()\n")
    assert desk.check().code == 0


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("if ok:\n    a()\n    charge(card)\n", "if ok:\n    a()\ncharge(card)\n"),
        ("lock()\na()\nlock()\ncharge(card)\n", "lock()\na()\ncharge(card)\n"),
        ("verify(card)\ncharge(card)\n", "charge(card)\nverify(card)\n"),
    ],
    ids=["indented", "a repeated line removed", "reordered"],
)
def test_a_fault_whose_line_the_base_has_too_counts_against_the_branch(desk, before, after):
    desk.write("card.py", before)
    desk.commit("git branch -f main")
    desk.edit("card.py", "import card\n" + before)
    desk.script = answer(
        {"file": "card.py", "quote": "charge(card)", "severity": "high", "title": "No"}
    )
    desk.edit("card.py", "import card\n" + after)
    assert desk.check().code == 1


def test_a_commit_that_is_not_checked_out_keeps_its_findings_through_a_rename(desk):
    desk.edit("new.py", f"def log(order):\n{BUG}")
    desk.commit("git switch -qc moved && git mv new.py newer.py")
    desk.commit("git switch -q feat")
    checked = desk.check(commit="moved")
    assert (checked.code, checked.sent, checked.result.findings[0].file) == (1, {}, "newer.py")


def test_what_is_staged_and_a_range_are_reviewed_once_and_count_as_coverage(desk):
    desk.write("a.py", "staged = 1\n")
    desk.sh("git add a.py && echo 'unstaged = 1' >> a.py")
    assert desk.review(staged=True).sent == {"a.py": ["staged = 1"]}
    assert desk.review(staged=True).sent == {}
    assert desk.review(staged=True, again=True).sent == {"a.py": ["staged = 1"]}
    desk.sh("git commit -qm one && git commit -qam two")
    assert desk.review(range="HEAD~..HEAD").sent == {"a.py": ["unstaged = 1"]}
    assert desk.check(review=False).code == 0


def test_only_the_commits_of_what_is_still_unreviewed_are_quoted(desk):
    desk.edit("read.py", "x = 1\n")
    desk.sh("git add -A && git commit -qm 'Already read'")
    desk.write("[a].py", "y = 1\n")
    desk.sh("git add -A && git commit -qm 'Written by hand'")
    desk.check()
    assert "Written by hand" in desk.requests[-1].prompt
    assert "Already read" not in desk.requests[-1].prompt


def test_a_conflict_that_was_resolved_with_an_edit_tool_is_not_sent_again():
    start = "".join(f"a{n} = {n}\n" for n in range(12))
    for command in "rebase", "merge":
        with Desk({"a.py": start}) as desk:
            desk.edit("a.py", start.replace("a1 = 1", "a1 = mine").replace("= 9", "= mine"))
            desk.sh("sed -i 's/a5 = 5/a5 = by_hand/' a.py")
            desk.commit("git switch -q main && sed -i 's/a1 = 1/a1 = theirs/' a.py")
            desk.commit(f"git switch -q feat && ! git {command} main")
            kept = [line for line in desk.read("a.py").splitlines(True) if line[0] == "a"]
            desk.edit("a.py", "".join(kept))
            assert sorted(desk.requests[-1].changed_lines("a.py")) == ["a1 = mine", "a1 = theirs"]
            desk.sh(f"git add -A && GIT_EDITOR=true git {command} --continue")
            assert desk.check().sent == {"a.py": ["a5 = by_hand"]}


def test_a_local_base_does_not_vouch_for_what_is_pushed(desk):
    start = desk.sh("git rev-parse main").stdout.strip()
    desk.edit("pay.py", BUGGY)
    desk.commit("git switch -q main && git merge -q feat")
    assert "main is the base itself" in desk.check().result.notes[0]
    # A bare clone has no remote branches, and nor has a push to an address.
    assert desk.check(commit="main", pushed_over=start).code == 1
    desk.sh(f"git update-ref refs/remotes/origin/main {start}")
    for over in start, "0":
        assert desk.check(commit="main", pushed_over=over, base="main").code == 1


def test_other_peoples_commits_are_no_part_of_the_branch(desk):
    start = desk.sh("git rev-parse main").stdout.strip()
    desk.edit("mine.py", "mine = 1\n")
    desk.commit(f"git update-ref refs/remotes/origin/main {start} && git switch -qd main")
    desk.write("theirs.py", "unsafe_theirs(1)\n")
    desk.commit("git update-ref refs/remotes/upstream/main HEAD && git switch -q feat")
    for command in "git merge --no-commit upstream/main", "git commit -qm merged":
        desk.sh(command)
        checked = desk.check()
        assert (checked.code, checked.sent) == (0, {}), command
    assert desk.check(commit="upstream/main", pushed_over=start).sent == {}
    desk.sh("git mv mine.py moved.py")
    assert not desk.check().result.excluded


def test_a_revert_to_a_text_that_was_once_read_whole_is_sent(desk):
    desk.edit("new.py", "def act():\n    go()\n")
    desk.commit()
    desk.edit("new.py", "def act():\n    authorise()\n    go()\n")
    desk.commit("git branch -f main && git revert --no-edit HEAD")
    assert desk.check(review=False).code == 3
    assert desk.review("new.py").sent
    assert desk.check(review=False).code == 0


def test_a_remote_with_no_recorded_head_may_call_its_default_branch_trunk(desk):
    desk.edit("pay.py", BUGGY)
    desk.commit("git update-ref refs/remotes/origin/trunk main && git branch -qD main")
    assert desk.check(commit="feat", pushed_over="0").code == 1


def test_a_source_file_that_turns_binary_is_unreviewed_and_a_new_binary_is_named(desk):
    desk.write("logo.png", "\0PNG")
    assert desk.check().code == 0 and "logo.png: a binary file" in desk.requests[0].prompt
    desk.write("pay.py", BUGGY + "\0")
    assert desk.check().code == 3


def test_a_check_does_not_wait_for_an_agent_that_works_on(desk):
    def edit(path):
        desk.write(path, "x = 1\n")
        desk.hook("edit", edits=(Edited(str(desk.root / path), ""),))

    def edits_during_the_first_review(request):
        if len(desk.requests) == 1:
            edit("later.py")
        return answer()

    desk.script = edits_during_the_first_review
    edit("first.py")
    checked = desk.check()
    assert checked.code == 0 and checked.result.reviewed == ["later.py"]
