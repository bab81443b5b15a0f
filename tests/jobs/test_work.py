"""`apply` and `undo` on the files themselves, with no daemon."""

import errno
import itertools
import os
import random
import re
import shutil
from contextlib import nullcontext

import pytest

from codexd.jobs.work import inventory, rewriting
from codexd.jobs.work.backup import Backup
from codexd.jobs.work.describing import describe
from codexd.protocol.jobs import TaskResult
from codexd.protocol.rpc import CodexdError
from codexd.scope import files, sandbox
from codexd.worktree.snapshots import Snapshots
from tests.jobs.trees import state_of
from tests.support.world import files_with

TOKEN = "ghp_" + "a1B2c3" * 6
NAMES = ["a", "b", "-x y", "caf\udce9", "two\nlines"]


class Killed(BaseException):
    pass


@pytest.fixture
def project(world):
    with world.inside():
        yield world.project(marker=False)


def begun(project, *, copy=False):
    base = project.world.base
    found = files.on_disk(Snapshots(base / "snapshots"), project.root, {})
    backup = Backup.create(base / os.urandom(4).hex(), found, {}, str(base / "tmp"), copy=copy)
    if copy:
        backup.make_copy(found.scope, sandbox.survey(found.scope))
    backup.begin()
    return backup


def scramble(root, rng, times):
    """Put files, links and folders in each other's places."""
    for _ in range(times):
        path = root / rng.choice(NAMES)
        if path.is_dir() and not path.is_symlink() and rng.random() < 0.7:
            path /= rng.choice(NAMES)
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
        match rng.randrange(6):
            case 0:
                path.symlink_to(rng.choice([*NAMES, "..", "nowhere"]))
            case 1 | 2:
                path.mkdir(mode=rng.choice([0o700, 0o755]))
                (path / "inner").write_bytes(rng.randbytes(4))
            case 3 | 4:
                path.write_bytes(rng.choice([b"", b"one\r\ntwo", rng.randbytes(50)]))
                path.chmod(rng.choice([0o644, 0o755, 0o400]))


def contents(root):
    """A folder that was there all along keeps the permissions that it has."""
    return {k: v if v[-1] is not True else "folder" for k, v in state_of(root).items()}


@pytest.mark.parametrize("seed", range(2))
def test_it_is_all_or_nothing_wherever_it_is_cut_short(project, monkeypatch, seed):
    rng, root = random.Random(seed), project.root
    scramble(root, rng, 10)
    project.sh("git add -A && git commit -qm more")
    scramble(root, rng, 4)
    states = {"undone": contents(root)}
    backup = begun(project, copy=bool(seed % 2))
    scramble(backup.job_root, rng, 12)
    states["applied"] = contents(backup.job_root)
    backup.finish()
    describe(backup, TaskResult(mode="implement"))
    real = rewriting._expect
    for goal in ["applied", "undone"] if seed % 2 else ["undone", "applied"]:
        start = contents(root)
        for cut in itertools.count():
            calls = itertools.count()

            def fail_once(*args, cut=cut, calls=calls):
                if next(calls) == cut:
                    raise Killed if cut % 2 else OSError(errno.ENOSPC, "full")
                real(*args)

            monkeypatch.setattr(rewriting, "_expect", fail_once)
            try:
                Backup.open(backup.folder).rewrite(goal)
                break
            except Killed:
                Backup.open(backup.folder).roll_back()
            except CodexdError as error:
                assert "full. Nothing was changed" in str(error)
            assert contents(root) == start
        assert cut and contents(root) == states[goal]


def test_what_git_stores_otherwise_or_not_at_all_comes_back_exactly(project, monkeypatch):
    project.write(".gitattributes", "*.txt text eol=crlf\n")
    project.write("crlf.txt", "one\r\n")
    project.write("large.bin", random.Random(0).randbytes(5_000_000))
    project.write("hushed.py", "committed\n")
    project.sh("git add -A && git commit -qm more && git update-index --assume-unchanged hushed.py")
    project.sh("echo mine > hushed.py; ln hushed.py twin.py; mkdir -m 710 empty; git init -q inner")
    project.sh("cd inner && echo kept > f && git add f && git commit -qm f")
    before = state_of(project.root)
    project.write("huge.bin", bytes(6_000_000))
    monkeypatch.setattr(inventory, "MAX_COPIED_BYTES", 5_500_000)
    backup = begun(project)
    project.sh("for f in *.*; do echo task > $f; done; rm -rf inner empty huge.bin")
    backup.finish()
    backup.rewrite("undone")
    assert state_of(project.root) == before
    assert backup.record.unsaved == ["huge.bin", "inner/.git"]


def test_a_clash_touches_nothing_and_no_link_is_followed(project):
    for name in ("a.py", "b.bin", "lib/c.py", "d.py"):
        project.write(name, "\0" * name.endswith("bin") + "old\n")
    backup = begun(project)
    project.sh("for f in *.* lib/*; do echo task >> $f; done")
    backup.finish()
    project.sh("sed -i s/task/mine/ a.py; sed -i '1i mine' b.bin; mv lib ../lib; ln -s ../lib lib")
    edited = state_of(project.root), state_of(project.root / "../lib")
    with pytest.raises(CodexdError, match=r"clash in a\.py, b\.bin, lib/c\.py\. "):
        backup.rewrite("undone")
    assert (state_of(project.root), state_of(project.root / "../lib")) == edited
    assert (backup.versions / "a.py").read_text() == "old\n"


def test_edits_long_after_a_kill_are_not_the_tasks(project):
    project.write("a.py", "mine\n")
    project.write("b.py", "mine\n")
    backup = begun(project)
    project.sh(f"rm b.py; touch -d '1 hour ago' {backup.folder}/record.json; echo later > a.py")
    backup.finish(killed=True)
    describe(backup, result := TaskResult(mode="implement"))
    backup.rewrite("undone")
    assert project.sh(f"cat a.py b.py {backup.versions}/a.py") == "later\nmine\nmine\n"
    assert "after the daemon stopped: a.py" in result.notes[0]


def test_a_secret_that_was_moved_is_neither_copied_nor_deleted(project):
    project.write(".env", "HIDDEN")
    backup = begun(project)
    project.sh("mv .env settings.txt; echo x > a.py")
    backup.finish()
    backup.rewrite("undone")
    assert backup.record.unsaved == [".env", "settings.txt"]
    assert project.sh(f"cat settings.txt {backup.blobs.folder}/*") == "HIDDENx\n"


@pytest.mark.parametrize(
    ("edit", "result"),
    [
        ("sed -i s/1/2/ app.py", f"KEY = '{TOKEN}'\r\nsize = 2\r\n"),
        ("sed -i '1s/=.*/= load()/' app.py", "KEY = load()\nsize = 1\r\n"),
        ("sed -i s/KEY/API_KEY/ app.py", None),
        ("head -1 app.py > keys.py; sed -i 1d app.py", None),
        ("mv app.py moved.py", None),
    ],
)
def test_a_copy_has_tokens_masked_and_apply_never_puts_a_mask_in_their_place(project, edit, result):
    file = project.write("app.py", text := f"KEY = '{TOKEN}'\r\nsize = 1\r\n")
    project.write("wide.txt", text.encode("utf-16"))
    backup = begun(project, copy=True)
    assert not files_with(TOKEN, backup.job_root) and not (backup.job_root / "wide.txt").exists()
    project.sh(f"cd {backup.job_root} && {edit}")
    backup.finish()
    with nullcontext() if result else pytest.raises(CodexdError, match=r"clash in app\.py"):
        backup.rewrite("applied")
        assert file.read_bytes().decode() == result
        backup.rewrite("undone")
    assert file.read_bytes().decode() == text


@pytest.mark.parametrize("copy", [True, False])
def test_no_new_file_is_dropped_for_its_name(project, copy):
    project.write(".codex-pair/ignore", "private/\n")
    names = [".env.example", "locales/en/auth.json", "private/a.py", "certs/a.pem", "build/run.sh"]
    before, backup = state_of(project.root), begun(project, copy=copy)
    for name in names:
        project.write(backup.job_root / name, "the task's\n")
    backup.finish()
    if copy:
        backup.rewrite("applied")
    assert project.sh(f"cat {' '.join(names)}") == "the task's\n" * len(names)
    backup.rewrite("undone")
    assert state_of(project.root) == before


def test_of_what_git_ignores_in_a_copy_only_build_output_is_left(project):
    project.write(".gitignore", ".env*\n*.log\n*.o\ndist/\n")
    project.write("test.log", "mine\n")
    project.write("auth.json", "mine\n")
    backup = begun(project, copy=True)
    for name in ".env.example", "test.log", "auth.json", "a.o", "dist/app.js":
        project.write(backup.job_root / name, "the task's\n")
    backup.finish()
    describe(backup, result := TaskResult(mode="implement"))
    assert [step.path for step in backup.rewrite("applied")] == [".env.example"]
    for name in "test.log", "auth.json":
        assert project.sh(f"cat {name} {backup.versions}/{name}") == "mine\nthe task's\n"
    assert "+++ b/.env.example" in result.diff
    assert result.unsaved == ["a.o", "dist/"] and "test.log" in result.notes[0]


@pytest.mark.parametrize(
    ("leave", "come_back"),
    [
        ("git switch -qc work && git commit -qam work && git switch -q -", "git switch -q work"),
        ("git stash -q", "git stash pop -q"),
        ("git checkout -q old.py", None),
    ],
)
def test_an_undo_waits_for_work_that_is_partly_elsewhere(project, leave, come_back):
    project.write("old.py", "old\n")
    project.sh("git add -A && git commit -qm old")
    before, backup = state_of(project.root), begun(project)
    project.sh("echo task | tee -a old.py new.py")
    backup.finish()
    project.sh(leave)
    if come_back:
        with pytest.raises(CodexdError, match=r"nothing to undo in old\.py"):
            backup.rewrite("undone")
        assert (project.root / "new.py").exists()
        project.sh(come_back)
    backup.rewrite("undone")
    assert state_of(project.root) == before


def test_undo_needs_nothing_that_git_can_prune(project):
    project.write("staged.py", "my only copy\n")
    project.sh("git add staged.py")
    backup = begun(project)
    project.sh("echo task > staged.py; git reset -q; git gc -q --prune=now")
    backup.finish()
    backup.rewrite("undone")
    assert project.sh("cat staged.py") == "my only copy\n"


def test_git_can_apply_the_diff_and_later_edits_merge_unless_they_touch(project):
    rng, lines = random.Random(0), [f"line {n}\n" for n in range(40)]
    for number in range(30):
        project.write(f"{number}.txt", "".join(lines[: number * 2]))
    project.write("merged", "".join(lines))
    backup = begun(project, copy=True)
    for file in backup.job_root.glob("*.txt"):
        edited = (
            rng.choices([x, "", f"new\n{x}"], [8, 1, 1])[0] for x in lines[: rng.randrange(40)]
        )
        file.write_text("".join(edited))
    project.sh(f"sed -i '10s/line/task/' {backup.job_root}/merged")
    written = state_of(backup.job_root)
    backup.finish()
    describe(backup, result := TaskResult(mode="implement"))
    project.write("../patch", re.sub(r"(?m)^\S+ was .*\n", "", result.diff))
    project.sh("git apply ../patch")
    assert state_of(project.root) == written
    project.sh("git apply -R ../patch; sed -i '11s/line/mine/' merged")
    with pytest.raises(CodexdError, match="clash in merged"):
        backup.rewrite("applied")
    project.sh("sed -i '11s/mine/line/; 12s/line/mine/' merged")
    backup.rewrite("applied")
    assert project.sh("sed -n 10,12p merged") == "task 9\nline 10\nmine 11\n"


@pytest.mark.parametrize("name", ["local/notes.o", "notes.key"])
def test_a_move_to_a_name_that_is_never_copied_is_not_kept_as_a_deletion(project, name):
    project.write(".gitignore", "local/\n")
    project.write("notes.txt", "my only copy\n")
    backup = begun(project, copy=True)
    (backup.job_root / "local").mkdir()
    (backup.job_root / "notes.txt").rename(backup.job_root / name)
    backup.finish()
    backup.rewrite("applied")
    assert (project.root / name).read_text() == "my only copy\n"


def test_a_new_file_in_an_inner_repository_goes_by_that_ones_ignore_rules(project):
    project.write(".gitignore", "Makefile\n")
    project.write("lib/.gitignore", "*.o\n")
    project.sh("git init -q lib")
    backup = begun(project, copy=True)
    for name in "Makefile", "lib/Makefile", "lib/a.o":
        (backup.job_root / name).write_text("new\n")
    backup.finish()
    assert [step.path for step in backup.rewrite("applied")] == ["lib/Makefile"]


def test_an_undo_on_a_branch_without_the_work_is_not_used_up(project):
    backup = begun(project)
    project.write("a.py", "new\n")
    backup.finish()
    project.sh("git switch -qc work && git add -A && git commit -qm work && git switch -q -")
    with pytest.raises(CodexdError, match="nothing to undo"):
        backup.rewrite("undone")
    project.sh("git switch -q work")
    backup.rewrite("undone")
    assert not (project.root / "a.py").exists()


def test_a_token_that_is_there_only_while_the_file_is_copied_is_masked(project, monkeypatch):
    file, real = project.write("app.py", "KEY = load()\n"), shutil.copy2

    def copy_with_a_token(source, *args, **options):
        file.write_text(f"KEY = '{TOKEN}'\n")
        real(source, *args, **options)
        file.write_text("KEY = None\n")

    monkeypatch.setattr(shutil, "copy2", copy_with_a_token)
    copy = begun(project, copy=True).job_root
    assert "KEY = '" in (copy / "app.py").read_text() and not files_with(TOKEN, copy)
