"""What a review on request is of, in each layout."""

import os
import shutil

import pytest

from codexd import paths
from codexd.jobs import differences, revisions
from codexd.jobs import target as targets
from codexd.jobs.revisions import Span
from codexd.jobs.workspace import Workspace
from codexd.project import marker
from codexd.protocol.rpc import CodexdError
from codexd.review import packing
from codexd.store.texts import Texts
from codexd.worktree import source, tree
from codexd.worktree.git import repository_of
from tests.support import tools
from tests.worktree.folder import FILES, Folder


def requests_for(folder):
    return targets.prepare(folder.target().raw, Texts(paths.texts(), source.digest), 65536)


def module(n, package):
    body = "".join(f"\n\ndef f{n}_{k}(x):\n    return x + {k}\n" for k in range(60))
    return f"import {package}\n{body}"


def test_a_move_sends_one_line_and_a_renamed_package_only_its_changed_lines(home, monkeypatch):
    repo = Folder.committed(home / "repo", {f"old/{n}.py": module(n, "old") for n in range(100)})
    repo.sh("git mv old new")
    [parts] = requests_for(repo)
    assert packing.without_text(packing.changes_in(parts)) == "100 files moved from old/ to new/"
    for n in range(100):
        repo.write(f"new/{n}.py", module(n, "new"))
    assert repo.reviewed() == {f"new/{n}.py": ["import new"] for n in range(100)}
    assert len(requests_for(repo)) <= 4
    # Past the cap on pairing, more is reviewed and not less.
    monkeypatch.setattr(tree, "MAX_RENAMES", 1)
    repo.sh("cd new; for f in *; do mv $f x$f; done")
    assert repo.reviewed()["new/x0.py"][:2] == ["import new", "def f0_0(x):"]


def test_a_deleted_module_is_reviewed_and_deleted_data_is_not_kept(home):
    files = {"m.py": module(0, "m"), "big.csv": "1,2,3\n" * 200_000, "moved.py": "x = 1\n"}
    repo = Folder.committed(home / "repo", files)
    repo.sh("git rm -q m.py big.csv; mkdir vendor; git mv moved.py vendor")
    sizes = {change.path: len(change.before) for change in repo.target().raw}
    assert sizes == {"m.py": len(files["m.py"]), "big.csv": 2048, "moved.py": 6}
    assert repo.store_size() < 100_000


def test_a_base_that_is_behind_its_remote_brings_in_nobody_elses_commits(home, repo):
    clone = Folder(home / "clone")
    clone.sh("git clone -q ../repo .")
    repo.sh("echo colleague >> a.py; git commit -qam theirs")
    clone.sh("git fetch -q; git checkout -qb f origin/main; echo own >> b.py; git commit -qam own")
    assert clone.reviewed(base="main") == {"b.py": ["own"]}


def test_a_shallow_clone_says_how_to_deepen_it(home, repo):
    repo.sh("git checkout -qb f; git commit -qm f --allow-empty; git checkout -q main")
    clone = Folder(home / "clone")
    clone.sh("git clone -q --depth=1 --no-single-branch -b f file://$PWD/../repo .")
    for options in {"base": "origin/main"}, {"commit": "HEAD"}:
        with pytest.raises(CodexdError, match="git fetch --"):
            clone.target(**options)


def test_a_submodule_that_a_branch_moved_is_named(repo):
    repo.sh("git init -q sub; git -C sub commit -qm 1 --allow-empty; git add -A; git commit -qm 1")
    base = Span("base", repo.sh("git rev-parse HEAD").strip(), None)
    place = Workspace.at(str(repo.root), {})
    assert targets.of_span(repo.snapshots, place, base).paths == []
    repo.sh("git -C sub commit -qm 2 --allow-empty; git commit -qam 2")
    [entry] = targets.of_span(repo.snapshots, place, base).raw
    assert entry.path == "sub" and repo.sh("git -C sub rev-parse HEAD")[:12] in entry.notes[0]


@pytest.mark.parametrize("cap", ["MAX_FILES", "MAX_REQUESTS", "MAX_CHARACTERS"])
def test_a_target_that_is_too_large_is_refused(repo, monkeypatch, cap):
    monkeypatch.setattr(targets if hasattr(targets, cap) else differences, cap, 0)
    repo.sh("echo new >> a.py")
    with pytest.raises(CodexdError, match="Name paths to review it in parts"):
        requests_for(repo)


def test_a_file_over_the_size_limit_or_with_an_unreadable_name_is_unreviewed(repo):
    repo.write("a.py", "x\n" * source.MAX_FILE_BYTES)
    assert repo.written_by("echo more >> a.py") == {"a.py": source.TOO_LARGE}
    assert [o.reason for o in repo.target().unreviewed] == [source.TOO_LARGE]
    try:
        repo.write(os.fsdecode(b"\xe9.py"), "x\n")
    except OSError:
        return  # This file system allows no such name.
    for command in "true", "git add -A; git commit -qm x; rm ./*.py":
        repo.sh(command)
        assert "\ufffd.py" in [o.file for o in repo.target().unreviewed]


@pytest.mark.parametrize("bare", ["shop.git", "shop/.git", "shop/.bare"])
def test_init_in_one_worktree_of_a_bare_repository_turns_on_the_others(home, repo, bare):
    repo.sh(f"git clone -q --bare . ../{bare}")
    for name in "one", "two", "three":
        repo.sh(f"git -C ../{bare} worktree add -q {home}/shop/{name}")
    for opted_in in "one", "two":  # The second time, the first worktree has gone.
        assert not marker.find(home / "shop/three", {})
        Folder(home / "shop" / opted_in, {marker.MARKER: "A shop.", ".codex-pair/ignore": "b.py"})
        marker.record_consent(home / "shop" / opted_in)
        project = marker.find(home / "shop/three/lib", {})
        assert (project.root.name, project.context, project.off) == ("three", "A shop.", None)
        assert Folder(project.root).scope.private("b.py")
        shutil.rmtree(home / "shop" / opted_in)


def test_a_jj_workspace_is_refused_with_the_cause_if_jj_does_not_run(home, repo):
    repo.sh("mkdir -p .jj/repo/store; mv .git .jj/repo/store/git")
    repo.write(".jj/repo/store/git_target", "git")
    repo.write(".jj/.gitignore", "/*\n")
    with pytest.raises(CodexdError, match="is a jj workspace, and jj"):
        repo.target()
    assert repo.written_by("echo new >> a.py") == {"a.py": ["new"]}
    assert repo.reviewed(".").keys() == FILES.keys()


@pytest.mark.skipif(not shutil.which("jj", path=tools.PATH), reason="jj: run .ci/team-tools")
@pytest.mark.parametrize("kind", ["own", "colocated", "second"])
def test_a_jj_workspace(home, kind, monkeypatch):
    monkeypatch.setenv("PATH", tools.PATH)
    folder = Folder(home / "first", FILES | {".gitignore": "*.txt\n", "mine.txt": "HIDDEN\n"})
    folder.sh(f"jj --config git.colocate={str(kind == 'colocated').lower()} git init")
    assert folder.reviewed().keys() == {*FILES, ".gitignore"}
    folder.sh("jj commit -m start; jj bookmark create main -r @-")
    if kind == "second":
        folder.sh("jj workspace add ../second")
        folder = Folder(home / "second", {"mine.txt": "HIDDEN\n"})
    assert folder.reviewed() == {}
    assert folder.written_by("echo one >> a.py; jj status") == {"a.py": ["one"]}
    assert folder.reviewed() == {"a.py": ["one"]}
    assert folder.written_by("echo two >> b.py; jj commit -m next") == {"b.py": ["two"]}
    assert folder.reviewed() == {}
    both = {"a.py": ["one"], "b.py": ["two"]}
    assert folder.reviewed(commit="HEAD") == folder.reviewed(base="main") == both
    assert revisions.default_base(folder.scope.git) == "main"
    assert "mine.txt" not in folder.reviewed(".") and b"HIDDEN" not in folder.stored()
    assert folder.reviewed(commit="@-") == both
    with pytest.raises(CodexdError, match="is the working copy"):
        folder.target(commit="@")
    assert folder.written_by("jj sparse set --clear --add lib --add .gitignore") == {}
    assert folder.written_by("rm lib/c.py") == folder.reviewed() == {"lib/c.py": "deleted"}
    folder.written_by("jj sparse reset; jj restore; echo mine >> b.py")
    # As with git, what leaves the work tree before any snapshot has seen it is left to `check`.
    assert folder.written_by("echo left >> a.py; jj new main") == {}
    assert folder.written_by("echo x >> b.py; jj commit -m x; jj new main") == {}
    assert folder.written_by("echo dropped >> b.py; jj abandon") == {}


def test_the_empty_dot_git_that_a_sandbox_leaves_is_no_repository(home, repo):
    (home / "plain/.git").mkdir(parents=True)
    (repo.root / "inner/.git").mkdir(parents=True)
    assert repository_of(home / "plain") is None
    assert repository_of(repo.root / "inner").top == repo.root
