"""What a command is credited with, whatever it does with git."""

import math
from types import SimpleNamespace
from unittest import mock

import anyio
import pytest

from codexd.background.authors import Author
from codexd.background.claims import Burst, Claims
from codexd.background.commands import Window
from codexd.worktree import stamps, status, tracker
from tests.worktree.folder import FILES, Folder

RESOLVE = "echo resolved > b.py; git add b.py"
ON_A_BRANCH = "git checkout -qb f; echo new >> a.py; git commit -qam f; git checkout -q main"
BY_PLUMBING = "echo new >> a.py; git add a.py; new=$(git commit-tree -p @ -m x $(git write-tree))"
OURS_TOO = "echo main > lib/c.py; git commit -qam main"


@pytest.fixture
def diverged(repo):
    repo.sh(
        "git checkout -qb other; echo theirs > b.py; echo d > d.py; git add -A; git commit -qm o"
        "; git checkout -q main; echo ours > b.py; git commit -qam ours"
    )
    return repo


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (f"git merge other || true; {RESOLVE}; git commit -q --no-edit", {"b.py": ["resolved"]}),
        (f"git rebase other || true; {RESOLVE}; git rebase --continue", {"b.py": ["resolved"]}),
        (
            f"git cherry-pick other || true; {RESOLVE}; git commit -qm x",
            {"b.py": ["resolved"]},
        ),
        (ON_A_BRANCH, {}),
        ("git cherry-pick -X theirs other", {}),
        ("git checkout -q other -- b.py d.py", {}),
        ("git checkout -q other; git rebase -q -X theirs main; echo e >> a.py", {"a.py": ["e"]}),
        (f"{ON_A_BRANCH}; {OURS_TOO}; git merge f", {"a.py": ["new"], "lib/c.py": ["main"]}),
        (
            f"{ON_A_BRANCH}; sed -i.b 1s/$/!/ a.py; rm *.b; git commit -qam m; git cherry-pick f",
            {"a.py": ["line 1!", "new"]},
        ),
        ("echo new >> a.py; git stash -q", {}),
        ("echo new >> a.py; git commit -qa --amend -m x", {"a.py": ["new"]}),
        # This is how jj and other tools commit.
        (
            "echo new >> a.py; git add a.py"
            "; git commit-tree -p HEAD -m x $(git write-tree) > .git/next; mv .git/next .git/HEAD",
            {"a.py": ["new"]},
        ),
        *(
            (f"{BY_PLUMBING}; git {step} $new", {"a.py": ["new"]})
            for step in ("reset -q", "reset -q --hard", "checkout -q", "merge -q --ff-only")
        ),
        (
            f"git init -q --bare ../up; git remote add up ../up; {BY_PLUMBING}; git reset -q $new"
            "; git push -q up main",
            {"a.py": ["new"]},
        ),
        ("git reset -q --hard other", {}),
        ("git rm -q b.py", {"b.py": "deleted"}),
        ("chmod +x a.py", {"a.py": []}),
        (
            "mkdir vendor; git mv a.py vendor; git commit -qm x",
            {"a.py": "deleted", "vendor/a.py": FILES["a.py"].splitlines()},
        ),
        ("git merge -X theirs other", {}),
    ],
)
def test_what_was_written_is_found(diverged, command, expected):
    assert diverged.written_by(command) == expected


@pytest.mark.parametrize(
    "command",
    [
        "git fetch -q; git reset -q --hard origin/main",
        "git fetch -q ../repo main; git checkout -q FETCH_HEAD",
        "git pull -q",
    ],
)
def test_a_commit_that_was_just_made_elsewhere_is_nobodys_edit(home, repo, command):
    clone = Folder(home / "clone")
    clone.sh("git clone -q ../repo .")
    colleague = "echo theirs >> ../repo/a.py; git -C ../repo commit -qam theirs"
    assert clone.written_by(f"{colleague}; {command}") == {}


@pytest.mark.parametrize("start", ["merge", "rebase"])
def test_a_conflict_that_is_resolved_by_a_later_command(diverged, start):
    assert diverged.written_by(f"git {start} other || true") == {}
    assert diverged.written_by(f"{RESOLVE}; git {start} --continue") == {"b.py": ["resolved"]}


def test_a_stash_and_its_pop_of_many_files_are_nobodys_edit(home):
    repo = Folder.committed(home / "repo", {f"{n}.py": f"x = {n}\n" for n in range(200)})
    for n in range(200):
        repo.write(f"{n}.py", f"x = {n}\nmine\n")
    repo.write("untracked.csv", "1,2\n" * 1000)
    assert repo.written_by("git stash -qu") == {}
    repo.restart()
    assert repo.written_by("git stash pop -q; echo new >> 7.py") == {"7.py": ["new"]}


def test_a_deletion_counts_without_git(home):
    assert Folder(home / "plain", FILES).written_by("rm b.py") == {"b.py": "deleted"}


def test_other_encodings_lose_no_change(repo):
    repo.write("s.ps1", "Write-Host 1\r\n".encode("utf-16"))
    repo.write("g.py", "# 中\n".encode("gbk"))
    repo.sh("git add -A; git commit -qm encoded")
    repo.write("../s.ps1", "Write-Host 1\r\nRemove-Item x\r\n".encode("utf-16"))
    repo.write("../g.py", "# 文\n".encode("gbk"))
    expected = {"s.ps1": ["Remove-Item x"], "g.py": ["# \\xce\\xc4"]}
    assert repo.written_by("cp ../s.ps1 ../g.py .") == repo.reviewed() == expected


def test_every_repository_within_is_followed(repo):
    repo.sh("git init -q 1; echo x > 1/x.py; git -C 1 add -A; git -C 1 commit -qm x")
    repo.sh("for n in $(seq 2 21); do cp -R 1 $n; done; git add -A; git commit -qm inner")
    assert repo.written_by("echo new | tee -a 9/x.py 21/x.py") == {
        "9/x.py": ["new"],
        "21/x.py": ["new"],
    }


@pytest.mark.parametrize(
    ("harm", "tracked"),
    [
        ("echo junk > .git/index", True),
        ("echo junk > .git/index", False),
        ("echo junk > .git/HEAD", True),
    ],
)
def test_a_broken_repository_within_is_named_as_unreviewed(repo, harm, tracked):
    inner = Folder.committed(repo.root / "inner")
    repo.sh("git add inner; git commit -qm inner" * tracked)
    repo.scan()
    inner.sh(harm)
    assert repo.written_by("true") == {}
    written = repo.written_by("echo new | tee -a a.py inner/lib/c.py")
    assert written.pop("a.py") == ["new"] and written.keys() == {"inner/lib/c.py"}
    assert "inner/ is broken" in written["inner/lib/c.py"]
    assert [o.file for o in repo.target().unreviewed] == ["inner/"]
    assert "inner/a.py" in repo.reviewed(".")


def with_clock(monkeypatch, clock):
    real = stamps.of

    def of(path, **options):
        stamp = real(path, **options)
        return stamp and stamp._replace(mtime=clock(stamp.mtime), ctime=clock(stamp.ctime))

    monkeypatch.setattr(stamps, "of", of)


@pytest.mark.parametrize("can_be_read", [True, False])
@pytest.mark.parametrize("clock", [math.floor, lambda t: t - 600, lambda t: t + 600])
def test_a_file_system_with_a_coarse_or_a_wrong_clock(repo, monkeypatch, clock, can_be_read):
    repo.sh("mkdir .codex-pair" * can_be_read)
    with_clock(monkeypatch, clock)
    for n in range(2):
        written = repo.written_by(f"echo {n}{n} | tee b.py lib/{n}.py")
        assert written == {"b.py": [f"{n}{n}"], f"lib/{n}.py": [f"{n}{n}"]}
        assert all(seen.earliest <= seen.latest for seen in repo.tracker.state.observed)


def test_a_clock_that_is_a_little_behind_does_not_move_an_edit_out_of_its_command(
    repo, monkeypatch
):
    repo.sh("mkdir .codex-pair")
    with_clock(monkeypatch, lambda t: t - 30)
    repo.scan()
    repo.tracker.state.taken -= 60
    began = stamps.file_clock()
    repo.write("b.py", "new\n")
    [seen] = repo.scan()
    assert seen.latest >= began


def test_an_old_file_that_comes_into_scope_is_nobodys_edit(repo):
    repo.sh("mkdir .codex-pair; echo old.py > .git/info/exclude; echo old > old.py")
    assert repo.written_by("rm .git/info/exclude") == {}


@pytest.mark.parametrize("cap", ["MAX_CLAIMABLE", "_CLAIMABLE_SECONDS"])
def test_what_is_dropped_before_any_command_claims_it_is_said_aloud(repo, monkeypatch, cap):
    monkeypatch.setattr(tracker, cap, 0)
    repo.written_by("echo new | tee -a a.py b.py")
    assert not repo.tracker.state.forgotten
    dropped = repo.tracker.state.observed[0]
    repo.write("d.py", "d\n")
    repo.tracker.scan(repo.scope, {}, 0)
    project, journal = SimpleNamespace(key=str(repo.root)), mock.Mock()
    queue = mock.Mock(reported_since=lambda *_: [])
    claims = Claims(queue, mock.Mock(), mock.Mock(), journal)
    for start, warnings in (dropped.latest + 1, 0), (dropped.earliest, 1):
        window = Window(project.key, mock.Mock(variables={}, author=Author("s")), start, start + 60)
        anyio.run(claims.enter, project, repo.scope, repo.tracker, window, Burst())
        assert journal.warn.call_count == warnings


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("git checkout --ours b.py; git add b.py", {"b.py": []}),
        ("git checkout --ours b.py; git commit -qam merged", {"b.py": []}),
        ("git merge --abort", {}),
    ],
)
def test_taking_our_side_of_a_conflict_is_a_resolution(diverged, command, expected):
    assert diverged.written_by("git merge other || true") == {}
    assert diverged.written_by(command) == expected


def test_a_snapshot_that_straddles_a_switch_is_not_believed(repo):
    repo.sh("git branch other")
    repo.scan()
    repo.write("a.py", "new\n")
    listed = status.of_repository

    def list_and_switch(*args):
        found = listed(*args)
        repo.sh("git commit -qam new && git switch -q other")
        return found

    with mock.patch.object(status, "of_repository", list_and_switch):
        assert not repo.tracker.scan(repo.scope, {}, stamps.file_clock(), insist=False)
    assert repo.tracker.scan(repo.scope, {"a.py": "new\n"}, stamps.file_clock(), insist=False)
    assert not repo.tracker.state.observed


def test_a_file_that_moves_while_a_snapshot_is_taken_is_in_it(repo):
    repo.write("a.py", "new\n")
    listed = status.of_repository

    def list_and_move(*args):
        found = listed(*args)
        repo.sh("test -e moved.py || mv a.py moved.py")
        return found

    with mock.patch.object(status, "of_repository", list_and_move):
        snapshot = repo.store.take(repo.scope)
    assert (snapshot.tree.text("moved.py"), snapshot.withheld) == ("new\n", {})


def test_a_commit_in_a_repository_with_no_branch_is_not_taken_for_a_copy_of_itself(repo):
    repo.sh("git switch -q --detach; git branch -qD main")
    assert repo.written_by("echo new >> b.py; git commit -qam new") == {"b.py": ["new"]}
