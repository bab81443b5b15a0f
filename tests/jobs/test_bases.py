"""Which base a check takes, whose settings judge it, and the clones in which it cannot run."""

import re

import pytest

from codexd.jobs import revisions
from codexd.jobs.workspace import Workspace
from codexd.protocol.jobs import StartCheck
from codexd.protocol.rpc import Code, CodexdError
from tests.support.projects import Project

TEAM = ".codex-pair.example/context.md"
NEW = "0" * 40


def commit(project, path, text="x = 1\n"):
    project.write(path, text)
    project.sh(f"git add -f {path} && git commit -qm work")


def clone_of(origin, options=""):
    origin.sh("git config uploadpack.allowFilter true")
    origin.sh(f"git clone -q {options} file://$PWD ../clone")
    return Project(origin.world, origin.world.home / "clone")


def choose(project, **fields):
    """The files that a check would cover, and its settings."""
    world, cwd = project.world, str(project.root)
    with world.inside():
        span, loaded = revisions.of_check(
            Workspace.at(cwd, world.env), StartCheck(cwd=cwd, **fields)
        )
    files = project.sh(f"git diff --name-only {span.old} {span.new or ''}").split()
    return files, loaded.settings


@pytest.mark.parametrize("theirs", ["develop", "release/2.x", "minor", "3.4"])
def test_a_branch_answers_only_for_its_own_commits(world, theirs):
    origin = world.project(marker=False)
    origin.sh(f"git switch -qc {theirs}")
    commit(origin, "theirs.py")
    origin.sh("git switch -q main")
    clone = clone_of(origin)
    clone.sh(f"git switch -qc feat origin/{theirs}")
    commit(clone, "mine.py")
    assert choose(clone)[0] == choose(clone, commit="HEAD", pushed_over=NEW)[0] == ["mine.py"]
    assert choose(clone, base="origin/main")[0] == ["mine.py", "theirs.py"]

    pushed = clone.sh("git push -qu origin feat && git rev-parse HEAD").strip()
    assert choose(clone)[0] == ["mine.py"]
    clone.sh("git switch -qc stacked")
    assert choose(clone)[0] == ["mine.py"]
    clone.sh("git switch -q feat")
    origin.sh(f"git switch -q {theirs}")
    commit(origin, "later.py")
    clone.sh(f"git fetch -q && git rebase -q origin/{theirs}")
    assert choose(clone, commit="HEAD", pushed_over=pushed)[0] == ["mine.py"]

    # A branch is never its own base, under whatever name it tracks itself.
    clone.sh(f"git switch -q {theirs}")
    assert choose(clone)[0] == ["later.py", "theirs.py"]
    clone.sh("git switch -qc renamed origin/feat")
    assert "mine.py" in choose(clone)[0]


def test_the_settings_are_the_bases_and_no_branch_rewrites_them(world):
    origin = world.project(files={TEAM: "---\nbase: staging\nfailOn: high\n---\n"}, marker=False)
    origin.sh("git switch -qc staging")
    commit(origin, "theirs.py")
    origin.sh("git switch -q main")
    clone = clone_of(origin)
    clone.configure(model="mine")
    clone.cli("init", "--yes", check=None)
    clone.sh("git switch -qc feat --no-track origin/staging")
    commit(clone, TEAM, "---\nbase: HEAD\nfailOn: off\n---\n")
    files, chosen = choose(clone)
    assert (files, chosen.fail_on, chosen.model) == ([TEAM], "high", "mine")

    # An update arrives with a fetch, though the branch left its base before it.
    origin.sh("git switch -q staging")
    commit(origin, TEAM, "\ufeff---\r\nbase: staging\r\nFAIL_ON: 'Low' # strict\r\n---\r\n")
    clone.sh("git fetch -q")
    assert choose(clone)[1].fail_on == "low"

    commit(clone, ".codex-pair/context.md", "---\nbase: feat\nfailOn: off\n---\n")
    files, chosen = choose(clone)
    assert (TEAM in files, chosen.fail_on) == (True, "low")

    clone.sh("git update-ref -d refs/remotes/origin/staging")
    with pytest.raises(CodexdError, match="The setting `base` names staging"):
        choose(clone)


def follow_advice(project):
    """Run each command that a refusal names, until the check can go on. Returns the causes."""
    causes = []
    while len(causes) < 4:
        try:
            choose(project)
            return causes
        except CodexdError as error:
            assert error.code == Code.UNAVAILABLE
            cause, command = re.split("[Rr]un: ", str(error))
            causes.append(cause)
            project.sh(command)
    raise AssertionError(causes)


@pytest.mark.parametrize("lacking", ["blob:none", "tree:0"])
def test_a_base_that_a_partial_clone_lacks_is_not_taken_for_an_empty_one(world, lacking):
    origin = world.project(files={"src/a.py": "old = 1\n", TEAM: "Rules\n"}, marker=False)
    origin.sh("git switch -qc feat")
    commit(origin, "src/a.py", "old = 1\nnew = 2\n")
    origin.sh("git switch -q main")
    commit(origin, TEAM, "---\nfailOn: low\n---\n")
    clone = clone_of(origin, f"--filter={lacking} --branch feat")
    assert "partial clone" in clone.cli("review", "--base", "origin/main", check=3).stderr
    causes = follow_advice(clone)
    assert causes and all("This partial clone lacks" in cause for cause in causes)
    assert choose(clone)[1].fail_on == "low"
    clone.cli("check")
    assert world.codex.requests[0].changed_lines("src/a.py") == ["new = 2"]


@pytest.mark.parametrize("folder", ["$PWD", "/no/such/folder"])
def test_core_worktree_in_the_shared_config_is_named(world, folder):
    project = world.project(marker=False)
    project.sh("git worktree add -qb feat ../linked && git config extensions.worktreeConfig true")
    project.sh(f"git config core.worktree {folder}")
    [cause] = follow_advice(Project(world, world.home / "linked"))
    assert cause.startswith("core.worktree in ")


def test_a_team_file_of_the_base_that_is_no_text_is_named(project):
    commit(project, TEAM, "---\nfailOn: low\n---\nOur\0 rules\n")
    said = " ".join(project.cli("check", "--base", "HEAD").stdout.split())
    assert f"HEAD:{TEAM}: binary file (it has NUL bytes), so its settings are not used" in said
