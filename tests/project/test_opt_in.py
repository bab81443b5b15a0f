"""Nothing happens in a project until its user opts in."""

import os
import sqlite3

BUG = "x = 1  # BUG:high:Boom\n"


def nothing_happened(world, *said):
    assert [(s.code, s.stdout, s.stderr) for s in said] == [(0, "", "")] * len(said)
    assert not world.codex.requests
    assert not world.workers()
    if (world.state / "state.db").exists():
        dump = sqlite3.connect(world.state / "state.db").iterdump()
        assert not [row for row in dump if row.startswith("INSERT")]


def test_without_a_marker(world):
    session = world.project(marker=False).session()
    said = session.start(), session.prompt(), session.edit("a.py", BUG), session.stop()
    nothing_happened(world, *said, session.shell("touch b.py"), session.wait(), session.end())


def test_with_the_kill_switch(world):
    project = world.project(debounceMs=0)
    session = project.session(env={"CODEX_PAIR_DISABLED": "1"})
    nothing_happened(world, session.edit("a.py", BUG), session.stop())
    assert not world.processes()


def test_the_home_folder_is_never_a_project(world):
    (world.home / ".codex-pair").mkdir()
    (world.home / ".codex-pair/context.md").write_text("---\ndebounceMs: 0\n---\n")
    nothing_happened(world, world.project(marker=False).session().edit("a.py", BUG))


def test_a_tracked_marker_stays_off_and_says_so_once_until_init(world):
    project = world.project(debounceMs=0)
    project.sh("git add -f .codex-pair/context.md && git commit -qm marker")
    session = project.session()
    assert "codexd init" in session.edit("a.py", BUG).notice
    assert session.edit("b.py", BUG).stdout == ""
    assert project.status()["state"] == "off"
    assert not world.codex.requests
    project.cli("init", "--yes")
    assert "Boom" in session.edit("c.py", BUG).context


def test_consent_does_not_travel_with_a_clone(world, project):
    project.cli("init", "--yes")
    project.sh("git add -f .codex-pair && git commit -qm marker && git clone -q . ../copy")
    assert project.status()["state"] == "active"
    assert world.call("status", path=world.home / "copy")["state"] == "off"


def test_a_worktree_uses_its_main_checkouts_marker(world):
    main = world.project(files={".gitignore": ".claude/\n"}, debounceMs=0)
    main.sh("git worktree add -q .claude/worktrees/w && git worktree add -q ../beside")
    for folder in (".claude/worktrees/w", "../beside"):
        assert "Boom" in main.session().edit(f"{folder}/a.py", BUG).context
        assert list(world.codex.requests[-1].files) == ["a.py"]
    assert not (world.home / "beside/.codex-pair").exists()


def test_the_project_is_that_of_the_files_real_path(world):
    project, elsewhere = world.project(debounceMs=0), world.project("elsewhere", marker=False)
    os.symlink(project.root, elsewhere.root / "link")
    said = elsewhere.session().edit("link/a.py", BUG)
    assert f"{project.root}/a.py:1" in said.context


def test_changes_to_the_projects_files_apply_at_once(world, project, session):
    session.reviewed("a.py", "x = 1\n")
    project.configure("Now with tax.", model="other-model")
    project.write(".codex-pair/ignore", "\ufeff# generated\r\nb.py\r\n")
    session.reviewed("a.py", "x = 2\n")
    session.reviewed("b.py", "x = 2\n")
    assert len(world.codex.requests) == 2
    assert "Now with tax." in world.codex.requests[1].prompt
    assert world.codex.requests[1].body["model"] == "other-model"
    assert project.log("skipped")[0]["reason"] == "matched .codex-pair/ignore: b.py"


def test_rules_that_cannot_be_read_turn_the_project_off(world, project, session):
    project.write(".codex-pair/ignore", "private/\n".encode("utf-16-le"))
    assert "UTF-8" in session.edit("private/a.py", BUG).notice
    assert project.status()["state"] == "off"


def test_a_wrong_setting_is_told_once(world):
    session = world.project(debounceMs="soon").session()
    assert "context.md:2: debounceMs cannot be 'soon'" in session.prompt().notice
    assert session.prompt().notice == ""
