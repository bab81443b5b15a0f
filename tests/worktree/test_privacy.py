"""What is private is neither stored nor part of a target."""

import hashlib
import os

import pytest

from codexd.scope.files import on_disk
from codexd.worktree.filters import IN_LFS
from tests.worktree.folder import FILES, Folder

TEXT = "".join(f"setting {n}\n" for n in range(9)) + "password hunter2\n"


def filtered(repo, driver, clean):
    repo.write("conf.ini", TEXT)
    repo.write(".gitattributes", f"*.ini filter={driver}\n")
    repo.sh(f"git config filter.{driver}.clean '{clean}'; git add -A; git commit -qm filtered")
    # Git trusts the time of a file only if the index is younger.
    repo.sh("touch -t 202001010000 conf.ini; git status")
    repo.sh(f"git config filter.{driver}.clean 'touch {repo.root}/ran'")


@pytest.mark.parametrize(
    ("driver", "clean"),
    [("git-crypt", "gzip"), ("mine", "base64"), ("redact", "sed s/hunter2/REDACTED/")],
)
def test_a_file_under_a_filter_that_hides_text_is_never_read(repo, driver, clean):
    filtered(repo, driver, clean)
    assert repo.written_by("touch conf.ini") == repo.reviewed() == {}
    repo.sh("cp -R . ../copy")
    assert Folder(repo.root.parent / "copy").reviewed() == {}
    for command in "sed -i.b s/2/3/ conf.ini; rm *.b", "echo more >> conf.ini":
        assert f"filter {driver}" in repo.written_by(command)["conf.ini"]
        assert f"filter {driver}" in repo.reviewed()["conf.ini"]
    assert f"filter {driver}" in repo.reviewed(".")["conf.ini"]
    assert on_disk(repo.snapshots, repo.root, {}).text_of("conf.ini") is None
    assert b"hunter2" not in repo.stored() and not (repo.root / "ran").exists()


def test_an_encrypted_file_that_was_touched_before_we_saw_it_is_left_out(repo):
    filtered(repo, "git-crypt", "tr a-z b-za")
    repo.sh("touch conf.ini")
    assert repo.reviewed() == {"conf.ini": "encrypted by git's filter git-crypt"}


def test_a_filter_that_stores_the_file_as_it_is_hides_no_edit(repo):
    filtered(repo, "same", "cat")
    assert repo.written_by("touch conf.ini") == repo.reviewed() == {}
    assert repo.written_by("echo more >> conf.ini") == repo.reviewed() == {"conf.ini": ["more"]}


def test_a_file_in_lfs_is_unchanged_when_touched_and_named_when_edited(repo):
    pointer = f"oid sha256:{hashlib.sha256(TEXT.encode()).hexdigest()}\nsize {len(TEXT)}\n"
    repo.write("../pointer", pointer)
    filtered(repo, "lfs", "cat >/dev/null; cat ../pointer")
    assert repo.written_by("touch conf.ini") == repo.reviewed() == {}
    assert repo.written_by("sed -i.bak s/2/3/ conf.ini; rm *.bak") == {"conf.ini": IN_LFS}
    assert repo.reviewed() == {"conf.ini": IN_LFS}


def test_the_callers_git_configuration_holds_and_not_the_daemons(home, repo):
    repo.write("mine.txt", "personal\n")
    (home / "ignored").write_text("mine.txt\n")
    (home / "elsewhere").write_text(f"[core]\nexcludesFile = {home}/ignored\n")
    assert "mine.txt" in repo.reviewed()
    repo.env = {"GIT_CONFIG_GLOBAL": str(home / "elsewhere")}
    assert repo.reviewed() == {}
    repo.sh(f"git config --global core.excludesFile {home}/ignored")
    repo.env, os.environ["GIT_CONFIG_GLOBAL"] = {}, os.devnull
    assert repo.reviewed() == {} and repo.scope.git.ignored(["mine.txt"])


def test_ignore_files_hold_without_git(home):
    folder = Folder(home / "plain", FILES | {".gitignore": "lib/\n", "x/.gitignore": "*.txt\n"})
    assert folder.written_by("echo HIDDEN | tee lib/d.py x/e.txt") == {}
    assert folder.reviewed(".").keys() == {".gitignore", "a.py", "b.py", "x/.gitignore"}
    assert folder.scope.git.ignored(["a.py", "lib/c.py", "x/e.txt"]).keys() == {
        "lib/c.py",
        "x/e.txt",
    }
    assert b"HIDDEN" not in folder.stored()


def test_nothing_out_of_scope_is_stored_however_it_gets_there(repo):
    repo.write(".codex-pair/ignore", "private/\n")
    repo.write(".gitignore", "ignored/\n")
    repo.sh("mkdir -p private ignored/x config dist; ln -s ../../config/local.conf ignored/x/.env")
    hidden = "private/a.py ignored/a.py config/local.conf dist/a.js id_rsa uv.lock"
    written = repo.written_by(f"echo HIDDEN | tee {hidden}; echo KEPT >> b.py")
    assert written.pop("b.py") == ["KEPT"]
    assert written.keys() == set(hidden.split()) - {"ignored/a.py"}
    assert "link" in written["config/local.conf"] and "link" in repo.reviewed()["config/local.conf"]
    assert b"KEPT" in repo.stored() and b"HIDDEN" not in repo.stored()


def test_dotfiles_hide_no_clone_when_the_home_folder_is_reached_through_a_link(home, monkeypatch):
    Folder(home / "real").sh("git init -q; echo '*' > .gitignore; git init -q project/api")
    (home / "link").symlink_to(home / "real")
    monkeypatch.setenv("HOME", str(home / "link"))
    assert Folder(home / "real/project").scope.git.ignored(["api/a.py"]) == {}
