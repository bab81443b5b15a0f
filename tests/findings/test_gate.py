"""Only a reviewer or a person closes a finding, and no entry of a diff passes unread."""

import re
import shutil
from unicodedata import normalize

import pytest

from codexd.findings.anchors import CodeIndex
from tests.findings.desk import Desk, Sloppy
from tests.findings.shop import APP, BROKEN_CALLER, BUG, BUGGY, FILES, LIB, PAY, calls_all_fixed
from tests.support.models import answer, finding, to_settle

SILENT = answer()
SHARED = ".codex-pair.example/dismissed"


def edit(desk, text, script=SILENT, path="pay.py"):
    desk.script = script
    desk.edit(path, text)
    desk.script = SILENT


def raises(severity="high", title="Injection", quote=BUG, **more):
    return answer(finding("pay.py", quote, severity, title, 6, **more))


def statuses(desk):
    return sorted((found.severity, found.status) for found in desk.findings())


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_finding_that_was_noticed_late_outlives_the_edit_that_prompted_it(desk, by_hand):
    edit(desk, BUGGY)
    edit(desk, BUGGY + "print(1)\n", raises())
    desk.write("pay.py", BUGGY) if by_hand else edit(desk, BUGGY)
    assert (desk.check().code, statuses(desk)) == (1, [("high", "open")])


def test_putting_back_a_guard_is_reviewed_and_fixes_its_finding(desk):
    edit(desk, PAY.replace("    total = shop.price(order)\n", ""), raises(quote="shop.send(total)"))
    edit(desk, PAY, calls_all_fixed)
    assert (statuses(desk), len(desk.requests)) == ([("high", "fixed")], 2)


def test_a_broken_caller_whose_line_the_base_rewrites_is_put_to_a_reviewer(desk):
    edit(desk, LIB.replace("(order)", "(order, rate)"), BROKEN_CALLER, "lib.py")
    [found] = desk.findings()
    desk.commit("git switch -q main && sed -i s/order/cart/g app.py")
    desk.commit("git switch -q feat && git rebase -q main")
    unasked = desk.check(review=False)
    assert (unasked.code, [f.id for f in unasked.result.unconfirmed]) == (3, [found.id])
    assert desk.check().code == 3
    assert "lib.price(cart)" in desk.requests[-1].prompt
    desk.script = answer(finding("app.py", "lib.price(cart)", line=4, id=found.id))
    assert [f.id for f in desk.check().result.findings] == [found.id]


def test_a_reviewers_word_at_a_check_holds_through_later_edits(desk):
    edit(desk, BUGGY, raises())
    edit(desk, fixed := BUGGY.replace(BUG, "    log(order.id)\n"))
    desk.script = calls_all_fixed
    assert desk.check().code == 0
    edit(desk, fixed + "more()\n")
    checked = desk.check()
    assert (checked.code, checked.prompts) == (0, [])


def test_a_bug_on_an_old_line_counts_even_if_a_later_review_skips_over_its_own(desk):
    desk.write("pay.py", text := PAY.replace("    total = shop.price(order)\n", ""))
    desk.script = raises(quote="shop.send(total)")
    desk.review("pay.py")
    desk.script = SILENT
    desk.write("pay.py", text + "more()\n")
    assert (desk.review().code, desk.check().code) == (1, 1)


@pytest.mark.parametrize("id", [{}, {"id": ""}])
def test_a_report_that_is_not_called_known_is_new(desk, id):
    edit(desk, BUGGY, raises("low", "Missing null check on user"))
    desk.ack(desk.findings()[0].id)
    edit(desk, BUGGY + "a()\n", raises("critical", "Missing ownership check on user", **id))
    edit(desk, BUGGY + "b()\n", raises("low", "Missing type check on user", **id))
    edit(desk, BUGGY + "c()\n", raises("low", "Missing ownership check on user", **id))
    assert statuses(desk) == [("critical", "open"), ("low", "dismissed"), ("low", "open")]
    assert desk.check().code == 1


def test_a_renamed_parameter_and_silence_fix_nothing(desk):
    edit(desk, BUGGY, raises())
    edit(desk, BUGGY.replace("order", "cart"))
    assert (statuses(desk), desk.check().code) == ([("high", "absent")], 3)
    desk.script = Sloppy()
    assert (desk.check().code, statuses(desk)) == (1, [("high", "open")])


@pytest.mark.parametrize("quote", ["return None", "return ..."])
def test_the_reviewer_is_always_told_of_a_dismissal(desk, quote):
    edit(
        desk, PAY + "\n\ndef wipe():\n    return None\n", answer(finding("pay.py", quote, line=16))
    )
    id = desk.ack(desk.findings()[0].id).id
    edit(desk, desk.read("pay.py") + "    done()\n")
    assert f"{id} dismissed" in desk.requests[-1].prompt
    desk.commit("git mv pay.py charge.py")
    edit(desk, desk.read("charge.py") + "more()\n", path="charge.py")
    assert f"{id} dismissed" in desk.requests[-1].prompt


@pytest.mark.parametrize("guard", ["", "    pass\n"])
def test_a_fix_that_loses_one_of_its_lines_is_put_to_the_reviewer(desk, guard):
    edit(desk, BUGGY, raises())
    fix = "    user = order.user\n    log(user)\n{}" + BUG
    edit(desk, BUGGY.replace(BUG, fix.format("    verify(user)\n")), calls_all_fixed)
    assert desk.check(review=False).code == 0
    edit(desk, BUGGY.replace(BUG, fix.format(guard)))
    assert to_settle(desk.requests[-1]) and desk.check().code == 1


@pytest.mark.parametrize("how", ["mv {0} {1}", "git clone -q {0} {1} && rm -rf {0}"])
def test_the_ledger_follows_its_repository_to_another_folder(desk, how):
    desk.edit("pay.py", BUGGY + 'unsafe_exit("now")\n')
    desk.ack(desk.findings()[1].id)
    known = [(found.id, found.status) for found in desk.findings()]
    desk.commit()
    old, desk.root = desk.root, desk.home
    desk.sh(how.format(old, desk.home / "renamed"))
    desk.root = desk.home / "renamed"
    assert [(found.id, found.status) for found in desk.findings()] == known
    checked = desk.check(base="origin/main" if "clone" in how else "main")
    assert (checked.code, checked.prompts) == (1, [])


def test_the_ledger_of_a_folder_without_git_follows_it_too(desk):
    shutil.rmtree(desk.root / ".git")
    desk.edit("pay.py", BUGGY)
    desk.root = desk.root.rename(desk.home / "renamed")
    assert desk.summary() == [("pay.py", 6, "open")]


def test_a_quote_that_stands_thousands_of_times_goes_by_its_line():
    text = "".join(f"step_{n}()\nreturn None\n" for n in range(2500))
    for line in 2, 2400, 4998:
        anchor = CodeIndex(text).place("return None", line)
        assert (anchor.line, CodeIndex(f"new\n{text}").follow(anchor).line) == (line, line + 1)


@pytest.mark.parametrize(("severity", "code"), [("med", 0), ("high", 1)])
def test_an_agent_cannot_dismiss_a_serious_finding_past_the_check(desk, severity, code):
    edit(desk, BUGGY, raises(severity))
    id = desk.ack(desk.findings()[0].id, by_agent=True).id
    assert (desk.hook("prompt"), desk.check().code) == ("", code)
    assert (f"codexd ack {id}" in "".join(desk.notices)) == bool(code)
    desk.ack(id)
    assert desk.ack(id, by_agent=True).dismissed_by == "user" and desk.check().code == 0


def test_a_fix_that_is_not_committed_is_named(desk):
    edit(desk, BUGGY, raises())
    desk.commit()
    edit(desk, BUGGY.replace(BUG, "    log(order.id)\n"), calls_all_fixed)
    for options, code in ({}, 0), ({"commit": "feat"}, 1):
        checked = desk.check(**options)
        assert (checked.code, checked.prompts) == (code, [])
        assert "Commit the change that removes it" in checked.result.notes[-1]


SCRIPT = "#!/bin/sh\nrun\n"
TEMPLATE = "<title>Shop</title>\n<script>" + "a(b);c(d);" * 500 + "</script>\n"
LINK_AT = "git update-index --add --cacheinfo 160000,{},sub"


@pytest.mark.parametrize("committed", [True, False])
@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("git mv lib.py billing.py", r"(?s)billing.py: moved from lib.py.*app.py"),
        ("chmod -x run.sh", "run.sh: no longer executable"),
        ("ln -sfn lib.py link", "link: now a symbolic link to lib.py"),
        ("ln -sf /dev/null lib.py", 'path="lib.py" note="now a symbolic link to /dev/null"'),
        (r"sed -i 's/$/\r/' run.sh", "run.sh: its lines now end in CRLF"),
        (r"printf 'more\r\n' >> run.sh", 'note="its lines now end in CRLF"'),
        ("sed -i 's/Shop/{{ name|safe }}/' page.html", r"1\+\|<title>{{ name\|safe"),
        ("sed -i 's/a(b)/evil(b)/' page.html", "page.html: no line is shown: minified"),
        ("mkdir .docker; echo 'USER root' > .docker/Dockerfile", r"1\+\|USER root"),
        (": > empty.py", "empty.py: an empty file"),
    ],
)
def test_every_entry_of_the_diff_is_shown_once(command, said, committed):
    with Desk(FILES | {"run.sh": SCRIPT, "page.html": TEMPLATE}) as desk:
        desk.sh("chmod +x run.sh; ln -s app.py link")
        desk.commit(f"git branch -f main && {command}")
        if committed:
            desk.commit()
        assert desk.check(review=False).code == 3
        [prompt] = desk.check().prompts
        assert re.search(said, prompt) and len(prompt) < 3000
        desk.commit()
        assert desk.check(review=False).code == 0


def test_a_submodule_bump_is_shown(desk):
    desk.sh(f"mkdir sub; {LINK_AT.format('1' * 40)}; git commit -qm sub; git branch -f main")
    desk.sh(f"{LINK_AT.format('2' * 40)}; git commit -qm bump")
    [prompt] = desk.check().prompts
    assert "sub: a submodule, now at commit 222222222222" in prompt


def test_a_finding_on_a_move_fails_the_branch_alone(desk):
    desk.commit("git mv lib.py billing.py")
    desk.script = answer(finding("app.py", "import lib"))
    assert desk.check().code == desk.check().code == 1
    desk.commit("git switch -q main")
    assert desk.summary() == [("app.py", 1, "absent")]


def test_moving_600_files_costs_one_small_request():
    with Desk({f"old/m{n}.py": f"x = {n}\n" for n in range(600)}) as desk:
        desk.commit("git mv old new")
        [prompt] = desk.check().prompts
        assert "600 files moved from old/ to new/" in prompt and len(prompt) < 1000


@pytest.mark.parametrize(
    ("file", "rule"),
    [
        (".codex-pair/ignore", "pay.py"),
        (".codex-pair/include", "docs/"),
        (".codex-pair.example/ignore", "pay.py"),
        (".gitattributes", "pay.py filter=git-crypt"),
        (".gitattributes", "pay.py filter=lfs"),
        (".gitattributes", "pay.py linguist-generated"),
        (".claude/settings.json", '{"permissions": {"deny": ["Read(./pay.py)"]}}'),
        (".gitignore", "pay.py"),
    ],
)
def test_a_branch_cannot_excuse_itself(desk, file, rule):
    desk.write(file, f"{rule}\n")
    desk.write("pay.py", BUGGY)
    desk.sh(f"git add -f pay.py {file} && git commit -qm excused")
    assert desk.check().code != 0 and desk.check(commit="feat").code != 0


def test_the_bases_rules_excuse_a_file_and_a_new_build_folder_is_named(desk):
    desk.write(".gitattributes", "gen/** linguist-generated\n")
    desk.write(".codex-pair.example/ignore", "pay.py\n")
    desk.commit("git branch -f main && echo other.py >> .codex-pair.example/ignore")
    desk.edit("gen/api.py", BUGGY)
    desk.write("pay.py", BUGGY)
    desk.write("vendor/deep/evil.py", BUGGY)
    desk.commit()
    checked = desk.check()
    assert (checked.code, len(desk.requests)) == (0, 1) and "unsafe" not in checked.prompts[0]
    assert "vendor: added, and not shown" in checked.prompts[0]


@pytest.mark.parametrize("then", ["true", "git rebase -q main", "git merge -q main -m merged"])
def test_a_caller_that_the_base_has_gained_is_shown_with_the_signature(desk, then):
    edit(desk, LIB.replace("(order)", "(order, rate)"), path="lib.py")
    desk.commit("git switch -q main && echo 'note = 1' > note.py")
    desk.commit("git switch -q feat")
    assert desk.check().prompts == []
    desk.sh("git switch -q main")
    desk.write("report.py", APP.replace("print", "send"))
    desk.commit(f"git switch -q feat && {then}")
    checked = desk.check()
    assert checked.sent == {"lib.py": ["def price(order, rate):"]}
    assert "in report.py: send(lib.price(order))" in checked.prompts[0]
    assert desk.check().prompts == []


def test_a_shared_dismissal_holds_wherever_its_file_is(desk):
    desk.edit("pay.py", BUGGY)
    found = desk.ack(desk.findings()[0].id, share=True)
    assert found.shared == f"{SHARED}/{found.id}.toml"
    desk.commit("git clone -q . ../clone")
    desk.root = desk.home / "clone"
    text = desk.read(found.shared)
    desk.write(found.shared, "\ufeff# Agreed.\r\n" + text.replace("\n", "\r\n"))
    desk.write(f"{SHARED}/broken.toml", "reason = no quotes\n")
    checked = desk.check(base="origin/main")
    assert checked.code == 0 and "dismissed (It is meant.)" in checked.prompts[0]
    assert [f.reason for f in checked.result.dismissed_by_branch] == ["It is meant."]
    assert "broken.toml is not used" in "".join(checked.result.notes)
    desk.sh(f"rm -r {SHARED}")
    assert desk.check(base="origin/main").code == 1


@pytest.mark.parametrize(("in_code", "in_dismissal"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_a_shared_dismissal_holds_however_its_accents_are_encoded(desk, in_code, in_dismissal):
    path, text = (normalize(in_code, t) for t in ("café.py", 'a = 1\nunsafe_run("é" + a)\n'))
    desk.edit(path, text)
    found = desk.ack(desk.findings()[0].id, share=True)
    desk.write(found.shared, normalize(in_dismissal, desk.read(found.shared)))
    desk.commit("git clone -q . ../clone")
    desk.root = desk.home / "clone"
    assert desk.check(base="origin/main").code == 0
    assert desk.summary() == [(path, 2, "dismissed")]
