"""The push hook beside the real Git LFS, husky, lefthook, pre-commit and Claude Code's sandbox."""

import re
import shlex
import sys
import time

import pytest

from codexd.worktree import push_hook
from tests.install.test_git import commit, push, with_remote
from tests.support import claude
from tests.support.tools import need
from tests.support.world import CHECKOUT

BUG = "b = 1  # BUG:high:Wrong\n"
# What version 0.2 installed.
RELEASED = f"""#!/bin/sh
{push_hook.BEGIN}if [ -f "$(git rev-parse --git-common-dir)/codexd-pre-push" ]; then
  codexd_refs=$(cat) codexd_status=0
  printf '%s\\n' "$codexd_refs" | {sys.executable} -I -m codexd pre-push || codexd_status=$?
  if [ "$codexd_status" = 1 ]; then exit 1; fi
fi
# End codexd.
"""


def on_a_faulty_branch(world):
    project = with_remote(world)
    push(project, "main")
    project.sh("git switch -qc feat")
    commit(project, "b.py", BUG)
    return project


def add_large_file(project, name):
    project.sh("git lfs install --skip-repo && git lfs track '*.bin'")
    commit(project, name, f"\0{name}")


def uploaded(project):
    store = project.root.with_suffix(".git") / "lfs/objects"
    return sorted(path.read_text()[1:] for path in store.glob("*/*/*"))


def warnings(project):
    """What `doctor` and a new session say of the hook."""
    checks = project.json("doctor", check=None)["checks"]
    said = [c["detail"] for c in checks if c["name"] == "push" and c["result"] != "ok"]
    notice = project.session(str(time.time())).start().notice
    assert ("Pushes are not checked" in notice) == bool(said)
    return "".join(said)


@pytest.mark.no_codex
def test_a_repository_that_adopts_lfs_later_loses_nothing(world):
    need(world, "git-lfs")
    project = with_remote(world)
    project.cli("install", "git")
    add_large_file(project, "one.bin")
    push(project, "main")
    assert uploaded(project) == ["one.bin"]

    # Nothing runs LFS between these two, so it has no chance to add its hook by itself.
    add_large_file(project, "two.bin")
    project.cli("uninstall", "git")
    push(project, "main")
    assert uploaded(project) == ["one.bin", "two.bin"]

    project.cli("install", "git")
    add_large_file(project, "three.bin")
    assert "codexd: checking main" in push(project, "main")
    assert len(uploaded(project)) == 3


def test_a_shared_hook_uploads_for_other_repositories_even_after_uninstall(world):
    need(world, "git-lfs")
    project, other = with_remote(world), with_remote(world, "other")
    project.sh("git config --global core.hooksPath '~/hooks'")
    project.write("../hooks/pre-push", RELEASED).chmod(0o755)
    project.cli("uninstall", "git")
    add_large_file(other, "one.bin")
    assert "codexd" not in push(other, "main")
    assert uploaded(other) == ["one.bin"]


def test_a_released_hook_updates_itself_before_it_loses_a_file(world):
    need(world, "git-lfs")
    project = with_remote(world)
    project.write(".git/hooks/pre-push", RELEASED).chmod(0o755)
    project.write(".git/codexd-pre-push", "")
    add_large_file(project, "one.bin")
    assert "push again" in push(project, "main", check=1)
    push(project, "main")
    assert uploaded(project) == ["one.bin"]


@pytest.mark.no_codex
@pytest.mark.parametrize("ours_first", [True, False])
def test_the_advised_line_works_on_either_side_of_another_reader(world, ours_first):
    project = on_a_faulty_branch(world)
    lines = [push_hook.LINE, "cut -d' ' -f3 > ../heard"][:: 1 if ours_first else -1]
    project.write(".git/hooks/pre-push", "\n".join(["#!/bin/sh", *lines, ""])).chmod(0o755)
    project.sh("git config push.default current")
    assert "Wrong" in push(project, "", check=1)

    # It is the pushed branch that counts, and not the one that is checked out.
    project.sh("git switch -qc fine main")
    commit(project, "c.py", "c = 1\n")
    for what in "+feat:other", "--all":
        assert "Wrong" in push(project, what, check=1)
    project.sh("git switch -q feat")
    push(project, "fine")
    assert (world.home / "heard").read_text() == "refs/heads/fine\n"
    assert "checking" not in push(project, ":fine")


@pytest.mark.no_codex
def test_the_installed_part_still_checks_below_a_line_that_took_its_input(world):
    project = on_a_faulty_branch(world)
    project.cli("install", "git")
    hook = project.root / ".git/hooks/pre-push"
    hook.write_text(hook.read_text().replace("\n", "\ncat > /dev/null\n", 1))
    assert "Wrong" in push(project, "feat", check=1)
    assert push(project, "main") == ""


def advised(text):
    return re.search("`(.*?)`", text)[1]


@pytest.mark.no_codex
def test_husky(world):
    need(world, "husky")
    project = on_a_faulty_branch(world)
    project.configure()
    project.cli("install", "git")
    assert not warnings(project)
    project.sh("husky")
    project.write(".husky/pre-push", "cat > ../heard\n")
    said = warnings(project)
    assert "husky has rewritten the hook" in said

    assert "husky will write over it" in project.cli("install", "git").stdout
    assert "Wrong" in push(project, "feat", check=1)
    project.sh(f"husky && echo '{advised(said)}' >> .husky/pre-push")
    assert not warnings(project)
    assert "nothing is added" in project.cli("install", "git").stdout
    assert "Wrong" in push(project, "feat", check=1)
    assert "refs/heads/feat" in (world.home / "heard").read_text()


@pytest.mark.no_codex
def test_lefthook(world):
    need(world, "lefthook")
    project = on_a_faulty_branch(world)
    project.configure()
    project.cli("install", "git")
    project.write("lefthook.yml", "pre-push: {jobs: [{run: 'true'}]}\n")
    project.sh("lefthook install")
    said = warnings(project)
    assert "lefthook has rewritten the hook" in said
    project.sh("git remote set-head origin main")
    project.write("lefthook.yml", f"pre-push: {{jobs: [{{run: '{push_hook.LINE}'}}]}}")
    assert "Wrong" in push(project, "feat", check=1)
    project.write("lefthook.yml", advised(said))
    project.write(".lefthook/pre-push/codexd.sh", push_hook.LINE)
    with world.inside():
        assert not push_hook.lost(project.root, world.env)
    project.sh("git switch -q main")
    assert "Wrong" in push(project, "feat", check=1)


@pytest.mark.no_codex
def test_pre_commit(world):
    need(world, "pre-commit")
    project = on_a_faulty_branch(world)
    project.cli("install", "git")
    project.write(".git/info/exclude", ".pre-commit-config.yaml\n")
    project.write(".pre-commit-config.yaml", "repos: []\n")
    project.sh("pre-commit install -t pre-push")
    with world.inside():
        assert not push_hook.lost(project.root, world.env)
    assert "Wrong" in push(project, "feat", check=1)

    project.sh("pre-commit install -f -t pre-push")
    with world.inside():
        hook = advised(push_hook.lost(project.root, world.env))
    project.write(".pre-commit-config.yaml", f"repos: [{{repo: local, hooks: [{hook}]}}]")
    project.sh("git switch -qc a-fine-one main")
    commit(project, "c.py", "c = 1\n")
    assert "Wrong" in push(project, "a-fine-one feat", check=1)

    # This is the hook that codexd's repository offers. Outside a push it checks the branch.
    offered = world.project("codexd", marker=False)
    commit(offered, ".pre-commit-hooks.yaml", (CHECKOUT / ".pre-commit-hooks.yaml").read_text())
    source = f"repo: {offered.root}, rev: '{offered.sh('git rev-parse HEAD').strip()}'"
    project.write(".pre-commit-config.yaml", f"repos: [{{{source}, hooks: [{{id: codexd}}]}}]")
    project.sh("git switch -q feat && git push -q --no-verify origin feat")
    for options in "--all-files", "--from-ref main --to-ref feat":
        assert "Wrong" in project.sh(f"pre-commit run --hook-stage pre-push {options}", check=1)


@claude.needs_sandbox
@pytest.mark.no_codex
def test_a_sandboxed_agents_push_is_stopped_by_what_stops_the_users(world):
    project = on_a_faulty_branch(world)
    # The sandbox lets git write only inside the project.
    project.sh("mv ../project.git remote && git remote set-url origin ./remote")
    project.sh("echo remote > .git/info/exclude && git switch -qc fine main")
    commit(project, "c.py", "c = 1\n")
    project.cli("install", "git")
    world.cli("install", "claude")
    claude.turn_sandbox_on(world)

    def as_told(_):
        command = re.search("has passed: codexd (.*)", claude.results(world)[-1])[1]
        return claude.codexd(*shlex.split(command))

    for branch in "feat", "fine":
        attempt = claude.bash(f"git push origin {branch}")
        world.claude.steps += [attempt, as_told, attempt]
    claude.headless(project, allowed=f"Bash,{claude.RUN}")
    first, checked, again, *_ = claude.results(world)
    assert "The push is stopped" in first and claude.RUN in first
    assert "Wrong" in checked and "The push is stopped" in again
    assert project.sh("git -C remote branch --format='%(refname:short)'").split() == [
        "fine",
        "main",
    ]


def test_a_spent_quota_is_said_once_and_resume_is_not_advised(world):
    project = on_a_faulty_branch(world)
    project.cli("install", "git")
    error = {
        "type": "usage_limit_reached",
        "plan_type": "plus",
        "resets_at": int(time.time()) + 4 * 86400,
    }
    world.codex.script = {"status": 429, "error": error}
    said = " ".join(push(project, "feat").split())
    assert said.count("usage limit") == 1 and "The pause ends" in said and "resume" not in said
