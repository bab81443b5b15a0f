"""The store of snapshots stays small, and outlives whatever happens to it or to the repository."""

import random
import shutil

import pytest

from codexd.protocol.rpc import CodexdError
from codexd.scope.files import on_disk
from codexd.scope.words import WordIndex
from codexd.worktree import objects, snapshots
from codexd.worktree.git import GitError
from codexd.worktree.objects import ObjectStore
from tests.worktree.folder import Folder


@pytest.mark.parametrize(
    "harm",
    [
        "touch objects/pack/tmp_pack_x tracker.json.new kept/tracker.new",
        "for p in objects/pack/*.pack; do rm -f $p; echo > $p; done",
        "rm -rf objects; touch config.lock",
        "echo '{' > tracker.json",
        "rm -rf ./*",
    ],
)
def test_an_edit_is_seen_after_a_kill_and_whatever_it_left(repo, harm):
    repo.written_by("echo earlier >> a.py; echo earlier >> b.py")
    Folder(repo.store.objects.folder).sh(harm)
    repo.restart()
    written = repo.written_by("echo new >> a.py")
    # If the last snapshot is lost, more is reviewed and not less.
    assert written["a.py"] == ["new"] or (harm[0] != "t" and written["a.py"] == ["earlier", "new"])
    assert repo.reviewed() == {"a.py": ["earlier", "new"], "b.py": ["earlier"]}


def test_a_store_that_is_removed_under_a_running_daemon_comes_back(repo):
    repo.written_by("echo new >> a.py")
    shutil.rmtree(repo.store.objects.folder)
    assert repo.reviewed() == {"a.py": ["new"]}


def test_many_edits_take_bounded_room_and_a_tree_in_use_stays(repo, monkeypatch):
    monkeypatch.setattr(objects, "_COLLECT_AT_PACKS", 4)
    repo.write("b.py", "pinned\n")
    pinned, noise = repo.store.take(repo.scope).tree, random.Random(0)
    for _ in range(20):
        repo.write("b.py", noise.randbytes(50_000).hex())
        assert len(repo.scan()) <= 1 and repo.store_size() < 600_000
    assert pinned.text("b.py") == "pinned\n"


def test_a_collection_that_cannot_write_drops_nothing(repo, monkeypatch):
    def full(self, roots):
        raise GitError("No space left on device")

    repo.written_by("echo earlier >> a.py")
    with monkeypatch.context() as patch, pytest.raises(GitError):
        patch.setattr(ObjectStore, "_pack", full)
        repo.store.collect()
    assert repo.written_by("echo new >> a.py") == {"a.py": ["new"]}


def test_a_repository_that_is_pruned_of_what_a_snapshot_borrowed(repo):
    repo.sh("git checkout -qb gone; echo gone > lib/c.py; git commit -qam gone")
    repo.written_by("echo earlier >> a.py")
    repo.sh("git checkout -q main; git branch -qD gone; git reflog expire --expire=now --all")
    repo.sh("git gc -q --prune=now")
    repo.store.collect()
    assert repo.written_by("echo new >> b.py")["b.py"] == ["new"]
    assert repo.reviewed() == {"a.py": ["earlier"], "b.py": ["new"]}


@pytest.mark.parametrize(
    "making",
    [
        "cp -R ../up/* .; git init -q --object-format=sha256; git add -A; git commit -qm x",
        "git clone -q ../up .; git update-index --split-index",
        "git clone -q --depth=1 file://$PWD/../up .",
        "git clone -q --shared ../up .; git sparse-checkout set --sparse-index none",
        "git clone -q --filter=blob:none --sparse file://$PWD/../up .",
        "git clone -q --filter=tree:0 file://$PWD/../up .",
        "git -c core.autocrlf=true clone -q ../up .; git config core.autocrlf true",
        "git clone -q --bare ../up ../bare; git -C ../bare worktree add -q ../clone main",
    ],
)
def test_each_kind_of_clone(home, making):
    Folder.committed(home / "up").sh("echo more >> lib/c.py; git commit -qam second")
    clone = Folder(home / "clone")
    clone.sh(making)
    expected = {"a.py": ["new"], "b.py": "deleted", "d.py": ["new"]}
    assert clone.written_by("echo new | tee -a a.py d.py; rm b.py") == clone.reviewed() == expected
    found = on_disk(clone.snapshots, clone.root, {})
    assert {path for path, _, _ in WordIndex(found.scope, found.tree).lines_with(["new"])} == {
        "a.py",
        "d.py",
    }
    clone.sh("git add -A")
    assert clone.reviewed(staged=True) == expected
    assert not any(clone.written_by("git commit -qm x").values())
    clone.store.collect()
    assert clone.reviewed(commit="HEAD") == expected


def test_a_partial_clone_that_lacks_an_old_text_says_how_to_fetch_it(home):
    Folder.committed(home / "up").sh("git mv a.py z.py; echo new >> z.py; git commit -qam moved")
    clone = Folder(home / "clone")
    clone.sh("git clone -q --filter=blob:none file://$PWD/../up .")
    with pytest.raises(CodexdError, match="Run: git diff"):
        clone.reviewed(commit="HEAD")


@pytest.mark.parametrize("cap", ["MAX_FILES", "MAX_BYTES"])
def test_too_much_that_is_uncommitted_is_refused_aloud(repo, monkeypatch, cap):
    monkeypatch.setattr(snapshots, cap, 1)
    repo.sh("echo new | tee -a a.py b.py")
    with pytest.raises(CodexdError, match="not committed"):
        repo.target()
    assert "not committed" in on_disk(repo.snapshots, repo.root, {}).notes[0]
