import json
import signal
import sys
from pathlib import Path

import pytest

from codexd.background.claims import Burst
from codexd.protocol.api import BREAK_SECONDS, MAX_FILES_AT_ONCE
from tests.support.world import eventually

BUG = "total = 1.5  # BUG:high:floats\n"


class Watch:
    def __init__(self, project, *options):
        world = project.world
        self._out, self._err = (world.base / f"{project.root.name}.{n}" for n in ("out", "err"))
        with self._out.open("w") as out, self._err.open("w") as err:
            command = "codexd", "watch", *options
            self.process = world.spawn(*command, cwd=project.root, stdout=out, stderr=err)
        self.says("Watching")

    @property
    def out(self):
        return self._out.read_text()

    def says(self, text):
        eventually(lambda: text in self.out + self._err.read_text())

    def sees_at_once(self, project, script):
        """On a busy machine a script can stall for long enough to look like two."""
        self.process.send_signal(signal.SIGSTOP)
        project.sh(script)
        self.process.send_signal(signal.SIGCONT)

    def watches(self):
        infos = Path(f"/proc/{self.process.pid}/fdinfo").iterdir()
        try:
            return sum(info.read_text().count("inotify wd:") for info in infos)
        except FileNotFoundError:
            return 0


def sent(world):
    requests = world.codex.requests
    return [(path, r.changed_lines(path)) for r in requests for path in r.files]


@pytest.mark.parametrize("git", [True, False])
def test_only_what_is_saved_is_reviewed_and_findings_are_printed(world, git):
    project = world.project(files={"a.py": "old = 1\n"}, git=git, debounceMs=0)
    earlier = "old = 1\nuncommitted = 2\n"
    project.write("a.py", earlier)
    watch = Watch(project)
    project.write("a.py~", BUG)
    project.write("a.py.tmp", earlier + BUG).rename(project.root / "a.py")
    watch.says("Why: floats")
    assert "a.py:3" in watch.out
    assert sent(world) == [("a.py", [BUG.strip()])]
    project.write("a.py", "old = 1\n" if git else earlier)  # git then sees no change at all
    watch.says("absent ")
    assert watch.out.count("Why: floats") == 1
    (project.root / "a.py").unlink()
    eventually(lambda: "was deleted" in world.codex.requests[-1].prompt)
    watch.process.send_signal(signal.SIGINT)
    assert watch.process.wait(30) == 130


def test_it_follows_new_folders_inner_repositories_and_a_restarted_daemon(world, project):
    project.write("inner/c.py", "old = 1\n")
    project.sh("cd inner && git init -q")
    watch = Watch(project, "--json")
    project.write("new/deep/a.py", "a = 1\n")
    watch.says('"new/deep/a.py"')
    project.sh("rm -r new/deep && mkdir new/deep && echo 'b = 1' > new/deep/b.py")
    watch.says('"new/deep/b.py"')
    world.cli("stop")
    watch.says("The daemon has stopped")
    assert "not running" in world.cli("stop").stdout
    project.write("new/deep/b.py", BUG)
    project.write("inner/c.py", "old = 1\nc = 1\n")
    watch.says('"inner/c.py"')
    project.settle()
    watch.says("floats")
    assert dict(sent(world)) == {"new/deep/b.py": [BUG.strip()], "inner/c.py": ["c = 1"]}
    assert json.loads(watch.out.splitlines()[0])["type"] == "edit.queued"


def test_checkouts_moves_and_formatter_runs_are_not_sent(world):
    files = {f"src/{number}.py": f"x = {number}\n" for number in range(200)}
    project = world.project(files=files)
    reformat = "for f in src/*; do echo '# {}' >> $f; done"
    project.sh(f"git checkout -qb other; {reformat.format(1)}; git commit -qam other")
    watch = Watch(project)
    watch.sees_at_once(project, "git checkout -q main && mv src/0.py moved.py")
    watch.says("queued moved.py")
    project.settle()
    assert [(entry["verdict"], entry["reason"]) for entry in project.log()] == [
        ("skipped", "moved to moved.py"),
        ("skipped", "unchanged"),
    ]
    watch.sees_at_once(project, reformat.format(2))
    watch.says(f"over the cap of {MAX_FILES_AT_ONCE}")
    eventually(lambda: len(project.log("skipped")) == len(files) + 1)  # The move has two.
    project.settle()
    assert not world.codex.requests


def test_a_slow_formatter_meets_the_cap_and_a_break_ends_it():
    run = Burst()
    admitted = [run.admits([str(second)], second) for second in range(100)]
    assert admitted == [True] * MAX_FILES_AT_ONCE + [False] * (100 - MAX_FILES_AT_ONCE)
    assert not run.admits(["7"], 99 + BREAK_SECONDS)
    assert run.admits(["7"], 100 + BREAK_SECONDS)


def test_beside_an_agent_s_hooks_a_change_is_reviewed_once(world, project, session):
    watch = Watch(project)
    payload = session.edit_payload("watcher-first.py", BUG)
    watch.says("queued watcher-first.py")
    session.send(payload)
    session.edit("hook-first.py", BUG)
    project.write("z.py", "z = 1\n")
    watch.says("queued z.py")
    project.settle()
    assert sorted(path for path, _ in sent(world)) == ["hook-first.py", "watcher-first.py", "z.py"]
    assert session.prompt().context.count("Why: floats") == 2


@pytest.mark.skipif(sys.platform != "linux", reason="watches are counted in /proc")
def test_20_000_ignored_folders_take_no_watch(world):
    project = world.project(files={"src/lib/a.py": "", ".gitignore": "cache/\n"})
    project.write(".codex-pair/ignore", "generated/\n")
    for top, many in {"node_modules": 10_000, "src/cache": 5000, "generated": 5000}.items():
        for number in range(many):
            (project.root / top / str(number)).mkdir(parents=True)
    watch = Watch(project)
    project.write("src/lib/a.py", "a = 1\n")
    watch.says("queued src/lib/a.py")
    eventually(lambda: watch.watches() == len([".", ".codex-pair", "src", "src/lib"]))
    project.write(".codex-pair/ignore", "generated/\nlib/\n")
    eventually(lambda: watch.watches() == 3)


def test_outside_a_project_it_says_how_to_opt_in(world):
    assert "codexd init" in world.cli("watch", check=3).stderr


def test_a_finding_is_printed_as_fixed_once_a_reviewer_says_so(world):
    project = world.project(files={"a.py": "old = 1\n"}, debounceMs=0)
    watch = Watch(project)
    project.write("a.py", "old = 1\n" + BUG)
    watch.says("Why: floats")
    project.write("a.py", "old = 1\ncents = 150\n")
    watch.says("fixed ")
