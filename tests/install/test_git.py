"""The pre-push hook and the exit codes of `check`, through real pushes and the real Codex."""

import json
import os

from tests.support.models import flag_markers


def push(project, what, check=0):
    done = project.world.run(
        "git", "push", "-q", "origin", *what.split(), cwd=project.root, check=check
    )
    return done.stdout + done.stderr


def commit(project, path, text):
    project.write(path, text)
    project.sh("git add -A && git commit -qm work")


def with_remote(world, name="project"):
    project = world.project(name, {"a.py": "a = 1\n"}, marker=False)
    project.sh(f"git init -q --bare ../{name}.git && git remote add origin ../{name}.git")
    return project


def test_a_push_is_stopped_by_a_finding_and_by_nothing_else(world):
    project, sent = with_remote(world), world.codex.requests
    earlier = '#!/bin/sh -eu\n{ basename "$0"; echo "$1"; cut -d" " -f3; } > ../heard\n'
    hook = project.write(".git/hooks/pre-push", earlier)
    hook.chmod(0o755)
    for _ in range(2):
        assert project.json("install", "git")["installed"]
    assert "no branch to compare with" in push(project, "main")

    project.sh("git switch -qc feat")
    commit(project, "b.py", "b = 1  # BUG:high:Wrong\n")
    project.sh("git switch -q main && git tag -am one v1")
    commit(project, "a.py", "a = 2\n")
    project.write("a.py", "a = 3  # BUG:high:Not-pushed\n")
    said = push(project, "v1 feat main", check=1)
    assert "Wrong" in said and "The push is stopped" in said
    assert sorted(path for request in sent for path in request.files) == ["a.py", "b.py"]
    project.sh("git checkout -q .")
    [found] = project.json("check", "--commit", "feat", check=1)["findings"]
    project.cli("ack", found["id"], "--reason", "It is meant.")
    push(project, "v1 feat main")
    heard = (world.home / "heard").read_text().split()
    assert heard[:2] == ["pre-push", "origin"]
    assert sorted(heard[2:]) == ["refs/heads/feat", "refs/heads/main", "refs/tags/v1"]

    # What a merge brings from the default branch is no part of the push.
    commit(project, "theirs.py", "c = 1  # BUG:high:Theirs\n")
    push(project, "--no-verify main")
    project.sh("git switch -q feat && git merge -q --no-edit main")
    push(project, "feat")
    push(project, ":v1")
    assert len(sent) == 2

    commit(project, "b.py", "b = 2\n")
    world.codex.script = {"status": 400}
    assert "does not stop the push" in push(project, "feat")
    assert project.json("check", check=3)["unreviewed"]
    project.cli("check", "--base", "nowhere", check=2)
    world.codex.script = flag_markers
    sarif = json.loads(project.cli("check", "--format", "sarif").stdout)
    assert sarif["runs"][0]["properties"]["verdict"] == "SAFE"

    project.cli("uninstall", "git")
    assert hook.read_text() == earlier


def test_other_hooks_keep_working_and_no_tracked_file_changes(world):
    project = with_remote(world)
    refusing = '#!/bin/sh\nread a b ref c\necho "refused $ref"\nexit 1\n'
    project.write("tools/refuse", refusing).chmod(0o755)
    commit(project, "hooks/pre-push", "#!/bin/sh\n")
    project.sh("git config core.hooksPath hooks")
    assert "codexd pre-push" in project.cli("install", "git", check=3).stderr
    project.sh("git config core.hooksPath tools")
    project.cli("install", "git")
    assert project.sh("git status --porcelain") == ""
    project.cli("uninstall", "git")
    assert os.listdir(project.root / "tools") == ["refuse"]

    project.sh("git config --unset core.hooksPath && ln -s ../../tools/refuse .git/hooks/pre-push")
    project.cli("install", "git")
    hook = project.root / ".git/hooks/pre-push"
    hook.write_text(hook.read_text().replace("-I", "-I -S"))  # Now codexd cannot be imported.
    said = push(project, "main", check=1)
    assert "codexd could not run" in said and "refused refs/heads/main" in said
    project.cli("uninstall", "git")
    assert hook.is_symlink()

    # A folder of hooks for every repository checks only those that have asked.
    project.sh("git config --global core.hooksPath ~/all-hooks")
    project.cli("install", "git")
    assert push(with_remote(world, "other"), "main") == ""


def test_a_linked_hook_that_goes_by_its_name_and_its_neighbours_still_runs(world):
    project = with_remote(world)
    project.write("tools/any", '#!/bin/sh\n. "$(dirname "$0")/$(basename "$0").sh"\n').chmod(0o755)
    project.write(".git/hooks/pre-push.sh", "echo refused; exit 1\n")
    project.sh("ln -s ../../tools/any .git/hooks/pre-push")
    before = sorted(os.listdir(project.root / ".git/hooks"))
    project.cli("install", "git")
    assert "refused" in push(project, "main", check=1)
    project.cli("uninstall", "git")
    assert sorted(os.listdir(project.root / ".git/hooks")) == before


def test_a_branch_with_a_history_of_its_own_is_checked_whole(world):
    project = with_remote(world)
    push(project, "main")
    project.cli("install", "git")
    project.sh("git checkout -q --orphan pages")
    commit(project, "b.py", "x = 1  # BUG:high:Boom\n")
    assert "Boom" in push(project, "pages", check=1)


def test_a_review_of_what_is_staged_sees_what_a_commit_of_all_files_stages(world):
    project = with_remote(world)
    project.write(".git/hooks/pre-commit", "#!/bin/sh\nexec codexd review --staged\n").chmod(0o755)
    project.sh("echo 'b = 1' > b.py && git add b.py && git commit -qm fine")
    project.sh("echo 'c = 1' > c.py && git add c.py && echo 'x = 1  # BUG:high:Boom' >> a.py")
    assert "Boom" in project.sh("git commit -am faulty 2>&1", check=1)


def test_a_serious_finding_that_no_reviewer_could_call_fixed_stops_the_push(world):
    project = with_remote(world)
    push(project, "main")
    project.cli("install", "git")
    project.sh("git switch -qc feat")
    commit(project, "b.py", "b = 1  # BUG:high:Boom\n")
    push(project, "feat", check=1)
    commit(project, "b.py", "def b():\n    return 2\n")
    world.codex.script = {"status": 400}
    said = " ".join(push(project, "feat", check=1).split())
    assert "Boom" in said and "no reviewer has said that it is fixed" in said
    project.configure(failOn="critical")
    assert "does not stop the push" in push(project, "feat")
