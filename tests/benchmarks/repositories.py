"""What large changes cost: requests, memory, state and processor time."""

import os
import threading
import time

from tests.benchmarks.tools import Row, fresh_world


def _state_megabytes(world):
    return sum(file.stat().st_size for file in world.state.rglob("*") if file.is_file()) / 1e6


def _processor_seconds(daemon):
    return sum(daemon.cpu_times()[:4])


def _begin(project, id="session-1"):
    session = project.session(id)
    session.prompt()
    session.shell("true")
    project.settle()
    return session


def _moves_and_stashes(world):
    project = world.project("moves", {f"old/{n}.py": f"x = {n}\n" for n in range(2000)})
    _begin(project).shell("mkdir new; cd old; git mv $(seq -f %g.py 600) ../new")
    project.settle()
    yield Row("Requests for `git mv` of 600 files", len(world.codex.requests), "", limit=0)
    project.cli("review", check=None)
    yield Row("Requests for a review of that", len(world.codex.requests), "", limit=1)
    world.codex.requests.clear()
    project.sh("git commit -qm moved; for f in old/* new/*; do echo mine >> $f; done")
    for n in range(6):
        project.write(f"{n}.csv", f"{n},2,3\n" * 500_000)
    session = _begin(project)
    for command in "git stash -qu && pwd", "git stash pop -q && pwd":
        session.shell(command)
        project.settle()
    name = "Requests for stash and pop of 2,000 files and 18 MB"
    yield Row(name, len(world.codex.requests), "", limit=0)


def _deleted_data(world):
    project = world.project("data", {f"{n}.csv": f"{n:03},2,3\n" * 112_500 for n in range(230)})
    session, daemon = _begin(project), world.daemon()
    memory, state = daemon.memory_info().rss, _state_megabytes(world)
    peak, done = [memory], threading.Event()

    def sample():
        while not done.wait(0.02):
            peak.append(daemon.memory_info().rss)

    (sampler := threading.Thread(target=sample)).start()
    try:
        session.shell("git rm -q *.csv")
        project.settle()
        project.cli("review", check=None)
    finally:
        done.set()
        sampler.join()
    yield Row("`git rm` of 207 MB: peak memory added", (max(peak) - memory) / 1e6, "MB", limit=80)
    yield Row("`git rm` of 207 MB: state added", _state_megabytes(world) - state, "MB", limit=10)


def _refusal(world):
    project = world.project("large", marker=False)
    for n in range(24):
        project.write(f"{n}.py", "".join(f"value_{n}_{k:06} = 1\n" for k in range(47_000)))
    daemon = world.daemon()
    before = _processor_seconds(daemon)
    assert "the limit is" in project.cli("review", check=3).stderr
    yield Row("Refusing 24 files of 940 KB", _processor_seconds(daemon) - before, "s CPU", limit=4)


def _fill(folder, count):
    """Empty files, a hundred to a folder."""
    for n in range(count):
        if n % 100 == 0:
            (inner := folder / f"{n // 10_000}/{n // 100}").mkdir(parents=True)
        os.close(os.open(f"{inner}/{n}.py", os.O_CREAT))


def _link_beside_ignored_files(world):
    project = world.project("linked", {".gitignore": "cache/\n.env\n", "config/local.conf": "a\n"})
    _fill(project.root / "cache", 510_000)
    project.sh("ln -s config/local.conf .env")
    session = _begin(project)
    session.edit("config/local.conf", "HIDDEN by a tool\n")
    session.shell("echo HIDDEN by a command >> config/local.conf; echo kept > a.py")
    project.settle()
    assert "a link to it" in project.cli("review").stdout
    assert "a.py" in world.codex.requests[0].files
    leaks = sum("HIDDEN" in request.raw for request in world.codex.requests)
    yield Row("Leaks of `.env`'s target beside 510,000 files", leaks, "", limit=0)


def _busy_neighbour(world):
    project = world.project("busy", debounceMs=1000, debounceMaxMs=3000)
    _fill(project.root / "src", 200_000)
    project.sh("git add -A; git commit -qm large")
    editor, other = _begin(project), _begin(project, "other")
    editor.edit("a.py", "x = 1\n")
    began = time.monotonic()
    while not world.codex.requests and time.monotonic() < began + 30:
        other.shell("ls")
        time.sleep(0.3)
    name = "Wait for a review while another session runs `ls`"
    yield Row(name, time.monotonic() - began, "s", "200,000 files; debounceMaxMs is 3 s", 6)


def rows():
    large = _link_beside_ignored_files, _busy_neighbour
    for measure in _moves_and_stashes, _deleted_data, _refusal, *large:
        with fresh_world() as world:
            yield from measure(world)
