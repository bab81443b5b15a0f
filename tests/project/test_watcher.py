"""The watcher by itself, on each way of learning about changes."""

import os
import subprocess
import sys
import threading
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from codexd.project import marker
from codexd.protocol.rpc import CodexdError
from codexd.watch import notifications, watcher
from tests.support.world import eventually

linux = pytest.mark.skipif(sys.platform != "linux", reason="it is about inotify")


class Watching:
    def __init__(self, project):
        self.root = project.root
        self.watcher = watcher.Watcher(marker.find(project.root, {}))
        self.ticks = self.watcher.ticks()
        assert next(self.ticks) == self.watcher.folders

    @property
    def folders(self):
        return {os.path.relpath(folder, self.root) for folder in self.watcher.folders}

    def until_quiet(self):
        """The folders that are reported until two ticks in a row have none."""
        touched = set()
        while more := next(self.ticks) or next(self.ticks):
            touched |= {os.path.relpath(folder, self.root) for folder in more}
        return touched

    def comes_to(self, *folders):
        eventually(lambda: [next(self.ticks)] and self.folders == {".", *folders})
        self.until_quiet()

    def sees_a_file_in(self, folder):
        (self.root / folder / f"{os.urandom(4).hex()}.py").write_text("a = 1\n")
        eventually(lambda: self.root / folder in next(self.ticks))


@pytest.fixture
def watch(world, monkeypatch):
    monkeypatch.setattr(notifications, "QUIET_SECONDS", 0.02)
    with world.inside(), ExitStack() as stack:

        def start(project):
            watching = Watching(project)
            stack.enter_context(closing(watching.ticks))
            watching.until_quiet()
            return watching

        yield start


@pytest.fixture(params=["native", "whole trees", "polling"])
def any_notifier(request, monkeypatch, watch):
    if request.param == "whole trees":
        monkeypatch.setattr(notifications, "notifier", notifications.Watchfiles)
    elif request.param == "polling":
        os.environ["WATCHFILES_FORCE_POLLING"] = "1"
        os.environ["WATCHFILES_POLL_DELAY_MS"] = "20"


def test_folders_are_followed_as_they_come_move_and_go(project, watch, any_notifier):
    watching = watch(project)
    project.sh("mkdir -p a/b node_modules/x && ln -s a link")
    watching.comes_to("a", "a/b")
    watching.sees_a_file_in("a/b")
    project.sh("rm link && mv a c")
    watching.comes_to("c", "c/b")
    watching.sees_a_file_in("c/b")
    project.sh("rm -r c && mkdir c")
    watching.comes_to("c")
    watching.sees_a_file_in("c")


@linux
def test_folders_that_swap_names_are_reported_under_their_new_ones(project, watch):
    project.sh("mkdir -p a/x b/x")
    watching = watch(project)
    project.sh("mv a t && mv b a && mv t b")
    watching.until_quiet()
    for folder in ("a/x", "b/x"):
        project.write(f"{folder}/f.py", "")
        assert watching.until_quiet() == {folder}


def test_ignore_rules_hold_as_in_git_and_as_they_change(world, watch):
    project = world.project(files={".gitignore": "out/\n", "src/a.py": ""})
    project.sh(
        "mkdir -p out src/out/kept src/out/loose inner/out && touch src/out/kept/a.py"
        "&& git add -f src/out/kept && git init -q inner"
    )
    watching = watch(project)
    always = "src", "src/out", "src/out/kept", "inner"
    assert watching.folders == {".", *always, "inner/out"}
    project.write("inner/.gitignore", "out/\n")
    watching.comes_to(*always)
    project.write(".gitignore", "")
    watching.comes_to(*always, "out", "src/out/loose")
    project.write(".codex-pair/ignore", "src/\n")
    watching.comes_to("inner", "out")


def test_if_git_fails_the_folders_are_watched_all_the_same(project, watch):
    project.sh("mkdir -p broken/src && echo nonsense > broken/.git")
    watch(project).sees_a_file_in("broken/src")


@linux
def test_a_new_folder_is_all_that_is_read(project, watch, monkeypatch):
    project.sh("mkdir -p old/a old/b")
    watching, read, scandir = watch(project), [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: read.append(path) or scandir(path))
    project.sh("mkdir -p old/new/deep && touch old/new/.gitignore old/include")
    assert watching.until_quiet() == {"old", "old/new", "old/new/deep"}
    assert {os.path.relpath(path, project.root) for path in read} == {"old/new", "old/new/deep"}
    monkeypatch.undo()


def test_nothing_is_lost_while_folders_are_being_made(project, watch):
    watching, made = watch(project), [f"d{n % 7}/{n}/deep" for n in range(600)]
    maker = threading.Thread(target=lambda: [project.write(f"{path}/a.py", "") for path in made])
    maker.start()
    touched = watching.until_quiet()
    maker.join()
    assert touched | watching.until_quiet() >= set(made)
    for path in made:
        project.write(f"{path}/a.py", "a = 1\n")
    assert watching.until_quiet() >= set(made)


@linux
def test_when_the_kernel_drops_events_everything_is_looked_at(project, watch):
    project.sh("mkdir busy quiet && touch busy/0 busy/1")
    watching = watch(project)
    for number in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) + 1):
        os.utime(project.root / f"busy/{number % 2}")
    project.write("quiet/new/a.py", "")
    assert "quiet/new" in watching.until_quiet()
    watching.sees_a_file_in("quiet/new")


@linux
def test_scratch_files_and_odd_names_are_no_trouble(project, watch):
    watching = watch(project)
    project.write(".a.py.swp", "")
    project.write(".codex-pair/log.jsonl", "")
    assert not watching.until_quiet()
    os.mkdir(bytes(project.root) + b"/\xff")
    watching.until_quiet()
    watching.sees_a_file_in(".")


@pytest.mark.parametrize("command", ["rm .codex-pair/context.md", "mv ../project ../moved"])
def test_it_ends_when_the_project_does(project, watch, command):
    watching = watch(project)
    project.sh(command)
    with pytest.raises(CodexdError, match="no longer on"):
        eventually(lambda: not [next(watching.ticks)])


@linux
def test_the_limit_on_watches_is_said_aloud(project, watch, monkeypatch):
    def refuse(self, folder):
        raise OSError("the system has no more watches")

    monkeypatch.setattr(notifications.Inotify, "add", refuse)
    with pytest.raises(CodexdError, match="raise the system's limit"):
        watch(project)


def test_the_daemon_does_not_load_the_watcher_which_would_cost_it_memory():
    check = "import sys, codexd.daemon.lifecycle; assert 'watchfiles' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)
