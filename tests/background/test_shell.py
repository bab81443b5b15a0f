"""Edits made through the shell."""

import resource
import sys
import time

import pytest

from codexd.background.claims import MAX_LOGGED
from codexd.protocol.api import MAX_FILES_AT_ONCE
from tests.support.models import flag_markers
from tests.support.world import eventually

pytestmark = pytest.mark.no_codex
FILES = {"a.py": "one\ntwo\nthree\n", "b.py": "b\n"}


@pytest.fixture
def project(world):
    return world.project(files=FILES)


def sent(project):
    project.settle()
    requests = project.world.codex.requests
    return {path: r.changed_lines(path) for r in requests for path in r.files}


def begin(project, id="session-1"):
    """A prompt, and a command whose scan shows that the snapshot has been taken."""
    session = project.session(id)
    session.prompt()
    session.shell("true")
    project.settle()
    return session


@pytest.mark.parametrize("git", [True, False])
def test_only_the_commands_changes_are_reviewed(world, git):
    project = world.project(files=FILES, git=git)
    project.write("a.py", "earlier\ntwo\nthree\n")
    project.write("mine.py", "the user's\n")
    session = begin(project)
    project.write("b.py", "the user, meanwhile\n")
    session.shell("sed -i s/three/3/ a.py; echo new > 'new file.py'")
    assert sent(project) == {"a.py": ["3"], "new file.py": ["new"]}


@pytest.mark.parametrize("git", [True, False])
def test_a_crash_or_a_restart_in_mid_turn_leaves_the_users_lines_theirs(world, git):
    project = world.project(files=FILES, git=git)
    project.write("a.py", "the user's\ntwo\nthree\n")
    session = begin(project)
    world.kill_daemon()
    session.reviewed("b.py", "b\nedited\n")
    world.cli("stop")
    session.shell("sed -i s/three/3/ a.py; echo more >> b.py")
    assert sent(project) == {"a.py": ["3"], "b.py": ["more"]}


def test_a_stored_snapshot_holds_no_text_that_is_out_of_scope(world, project):
    project.write(".codex-pair/ignore", "private/")
    project.sh("git init -q private; git init -q .secrets; ln -s real .env; echo KEPT > b.py")
    project.sh("echo HIDDEN | tee real private/a.py .secrets/a.py")
    begin(project)
    world.cli("stop")
    [store] = world.state.glob("snapshots/*")
    stored = world.run("git", "cat-file", "--batch", "--batch-all-objects", cwd=store).stdout
    plain = b"".join(file.read_bytes() for file in world.state.rglob("*") if file.is_file())
    assert "KEPT" in stored and "HIDDEN" not in stored and b"HIDDEN" not in plain


def test_a_new_clone_in_the_same_place_is_nobodys_change(world):
    upstream = world.project("upstream", files=FILES, marker=False)
    project = world.project(git=False, marker=False)
    project.sh("git clone -q ../upstream .")
    project.configure()
    begin(project)
    upstream.sh("echo theirs >> a.py; git commit -qam theirs")
    project.sh("rm -rf .git *; git clone -q ../upstream new; mv new/.git new/* .; rmdir new")
    begin(project).shell("echo ours >> a.py")
    assert sent(project) == {"a.py": ["ours"]}


def test_a_change_that_beats_the_first_snapshot_is_not_missed(project, session):
    session.shell("sed -i s/two/2/ a.py")
    assert sent(project) == {"a.py": ["2"]}


def test_a_first_snapshot_in_the_middle_of_a_command_does_not_hide_its_edits(project, session):
    tool = {"tool_name": "Bash", "tool_input": {"command": "./generate"}}
    session.hook("PreToolUse", **tool)
    began = time.monotonic()
    project.sh("echo new >> b.py")
    begin(project, "other")
    session.hook("PostToolUse", **tool, duration_ms=(time.monotonic() - began) * 1000)
    assert sent(project) == {"b.py": ["new"]}


def test_a_file_changed_and_committed_in_one_command_counts(project):
    begin(project).shell("sed -i s/two/2/ a.py && git commit -qam two")
    assert sent(project) == {"a.py": ["2"]}


def test_committing_the_users_work_does_not(project):
    project.write("b.py", "the user's\n")
    begin(project).shell("git commit -qam theirs")
    assert sent(project) == {}


def test_a_checkout_a_pull_and_a_stash_are_nobodys_edit(project):
    project.sh("git checkout -qb other && echo x >> b.py && echo c > c.py && git add -A")
    project.sh("git commit -qm other && git checkout -q main && echo dirty >> a.py")
    session = begin(project)
    for command in ("stash", "checkout other", "checkout main", "pull . other", "stash pop"):
        session.shell(f"git {command} -q && pwd")
        assert sent(project) == {}, command


def test_an_edit_beside_a_checkout_still_counts(project):
    project.sh("git checkout -qb other && echo four >> a.py && git commit -qam other")
    project.sh("git checkout -q main")
    begin(project).shell("git checkout -q other && sed -i s/one/1/ a.py")
    assert sent(project) == {"a.py": ["1"]}


def test_another_sessions_edit_is_not_claimed_but_overlapping_commands_both_hear(project):
    slow, quick, editor = (begin(project, id) for id in ("slow", "quick", "editor"))
    command = {"tool_name": "Bash", "tool_input": {"command": "make"}}
    slow.hook("PreToolUse", **command)
    editor.edit("e.py", "x  # BUG:high:Edited\n")
    quick.shell("echo 'x  # BUG:high:Shared' > s.py")
    project.settle()
    slow.hook("PostToolUse", **command)
    project.settle()
    heard = [session.prompt().context for session in (slow, quick, editor)]
    assert ["Shared" in text for text in heard] == [True, True, False]
    assert ["Edited" in text for text in heard] == [False, False, True]
    assert len(project.findings()) == 2


def test_a_failed_or_background_command_counts(project):
    session, tool = begin(project), {"tool_name": "Bash"}
    session.hook("PreToolUse", **tool)
    project.write("a.py", "failed\n")
    session.hook("PostToolUseFailure", **tool, error="Exit code 1")
    session.hook("PostToolUse", **tool, tool_input={"run_in_background": True}, duration_ms=1)
    project.write("b.py", "later\n")
    session.stop()
    assert sent(project) == {"a.py": ["failed"], "b.py": ["later"]}


def test_a_formatter_run_hits_the_cap_with_a_notice(world):
    project = world.project(files={f"f{n}.py": f"x={n}\n" for n in range(300)})
    session = begin(project)
    said = session.shell("sed -i 's/=/ = /' *.py")
    assert len(sent(project)) == MAX_FILES_AT_ONCE
    assert len(project.log("skipped")) == 300 - MAX_FILES_AT_ONCE
    assert "changed 300 files" in said.notice + session.prompt().notice


def test_a_renamed_package_is_reviewed_by_its_changed_lines_and_all_is_logged(world):
    body = "".join(f"x{n} = {n}\n" for n in range(9))
    files = {f"old/{n}.py": f"import {'old' if n < 40 else 'os'}\n{body}# {n}\n" for n in range(80)}
    project = world.project(files=files)
    begin(project).shell("git mv old new; sed -i 's/import old/import new/' new/*; ln -s new ln")
    assert sent(project) == {f"new/{n}.py": ["import new"] for n in range(40)}
    logged = {entry["file"].removeprefix(f"{project.root}/") for entry in project.log()}
    assert logged == {*files, *(path.replace("old", "new") for path in files), "ln"}


def test_files_past_the_cap_on_naming_them_are_counted(project):
    begin(project).shell(f"mkdir dist; cd dist; touch $(seq {MAX_LOGGED + 7})")
    assert sent(project) == {} and len(project.log("skipped")) == MAX_LOGGED
    assert project.log()[-1]["reason"].startswith("7 more files")


def test_a_repositorys_own_configuration_executes_nothing(world, project):
    run = f"touch {world.home}/ran"
    keys = "core.fsmonitor filter.x.clean filter.x.process diff.external diff.x.textconv core.pager"
    for key in keys.split():
        project.sh(f"git config {key} '{run}'")
    project.sh("git config filter.x.required true; echo '* filter=x diff=x' > .gitattributes")
    project.session().shell("sed -i s/two/TWO/ a.py")
    assert sent(project)["a.py"] == ["TWO"]
    project.cli("review")
    assert not (world.home / "ran").exists()


def test_an_edit_that_is_stashed_and_popped_is_reviewed_once(world, project):
    session = begin(project)
    session.edit("a.py", "one\n2\nthree\n")
    session.shell("git stash -q")
    assert sent(project) == {"a.py": ["2"]}
    session.shell("git stash pop -q")
    assert sent(project) == {"a.py": ["2"]} and len(world.codex.requests) == 1


def test_an_edit_in_a_submodule_counts(world, project):
    library = world.project("library", files=FILES, marker=False)
    project.sh(f"git -c protocol.file.allow=always submodule add -q {library.root} lib")
    project.sh("git commit -qm lib")
    begin(project).shell("sed -i s/two/2/ lib/a.py")
    assert sent(project) == {"lib/a.py": ["2"]}


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("mkdir new && git mv *.py new/", {}),
        ("mv a.py c.py && echo four >> c.py", {"c.py": ["four"]}),
        ("mv ../draft lib", {"lib/x.py": ["drafted"]}),
        ("git init -q lib && echo new > lib/x.py", {"lib/x.py": ["new"]}),
        ("git merge other || pwd", {}),
        (
            "git checkout -qb f && echo n >> b.py && git commit -qam f"
            " && git checkout -q - && git merge -q f",
            {"b.py": ["n"]},
        ),
        ("ln -s b.py .env && echo PASS=1 >> .env", {}),
    ],
)
def test_what_a_command_is_credited_with(project, command, expected):
    project.sh("git checkout -qb other && echo theirs > b.py && echo more >> a.py")
    project.sh("git commit -qam other && git checkout -q main && echo ours > b.py")
    project.sh("git commit -qam ours && mkdir ../draft && echo drafted > ../draft/x.py")
    begin(project).shell(command)
    assert sent(project) == expected


def test_a_project_within_the_project_has_its_own_rules_and_is_reviewed_once(world, project):
    inner = world.project("project/inner", git=False)
    inner.write(".codex-pair/ignore", "private.py\n")
    session = begin(project)
    session.shell("echo 'x  # BUG:high:Boom' | tee inner/a.py inner/private.py")
    world.call("flush", wait=50)
    assert [list(request.files) for request in world.codex.requests] == [["a.py"]]
    assert session.prompt().context.count("[high]") == 1


def test_a_broken_repository_within_is_named_and_hides_nothing_else(project):
    project.sh("git init -q inner && echo junk > inner/.git/index")
    project.write("stale/.git", "gitdir: /nowhere\n")
    session = begin(project)
    session.edit("stale/x.py", "x\n")
    session.shell("echo new | tee b.py inner/a.py")
    assert sent(project) == {"b.py": ["new"]}
    reasons = {entry.get("file"): entry.get("reason") for entry in project.log()}
    assert "inner/ is broken" in reasons[f"{project.root}/inner/a.py"]
    assert "edits in inner/ are not reviewed" in reasons[None]


def test_a_background_command_is_remembered_across_a_kill(world, project):
    session, tool = begin(project), {"tool_name": "Bash", "tool_input": {"run_in_background": True}}
    session.hook("PostToolUse", **tool, duration_ms=1, tool_response={"stdout": "cut \ud83d"})
    world.kill_daemon()
    project.write("b.py", "later\n")
    session.stop()
    assert sent(project) == {"b.py": ["later"]}


@pytest.mark.logs_errors
@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_disk_that_fills_during_a_review_costs_no_request_no_edit_and_no_repeat(world, project):
    session, daemon = begin(project), world.daemon()
    session.reviewed("told.py", "x  # BUG:high:Early\n")

    def fill(request):
        world.codex.script = flag_markers
        daemon.rlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        return flag_markers(request)

    world.codex.script = fill
    project.write("a.py", "x  # BUG:high:Held\n")
    world.call("edit", path=project.root / "a.py", session=session.id)
    world.call("flush", path=project.root, wait=0)
    eventually(lambda: daemon.rlimit(resource.RLIMIT_FSIZE)[0] == 0)
    heard = [session.shell(f"echo {n} >> b.py").context for n in range(3)]
    daemon.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    eventually(lambda: sent(project).get("b.py") == ["0", "1", "2"])
    heard = "".join([*heard, session.prompt().context, session.prompt().context])
    assert heard.count("Why: Early") == heard.count("Why: Held") == 1
    assert sum("a.py" in request.files for request in world.codex.requests) == 1


@pytest.mark.no_codex
@pytest.mark.parametrize("then", ["true", "git add -A && git commit -qm moved"])
def test_a_deletion_is_reviewed_though_an_edit_made_a_file_like_it(world, project, session, then):
    text = "".join(f"step_{n} = {n}\n" for n in range(20))
    project.write("old.py", text)
    project.sh("git add old.py && git commit -qm old")
    session.shell("true")
    project.settle()
    session.edit("new.py", text + "more = 1\n")
    session.shell(f"rm old.py && {then}")
    project.settle()
    sent = {path for request in world.codex.requests for path in request.files}
    assert sent == {"old.py", "new.py"}
