"""The five headline measures, against codex-pair's method.

That method is a Node process for each hook and, for each file, one default `codex exec` that is
given 3.5 KB of instructions and the whole file, 15 s after the file's last edit.
"""

import random
import statistics
import threading
import time
from contextlib import suppress
from functools import partial

import psutil

from tests.benchmarks.tools import (
    Row,
    fresh_world,
    medians,
    milliseconds,
    one_line_edit,
    sample_files,
    timed,
)
from tests.support.world import eventually

INSTRUCTIONS = ("Review this file for problems, and answer in JSON. " * 80)[:3500]
DEBOUNCE = 15


def rows():
    files = sample_files(20)
    yield hook_time(files)
    yield from upstream_bytes(files)
    yield time_to_finding(files)


def hook_time(files):
    with fresh_world() as world:
        session = world.project(files=files, debounceMs=10**6, debounceMaxMs=10**6).session()
        generator, shim = random.Random(0), world.shim()
        session.prompt()

        def edit():
            path = generator.choice(list(files))
            return timed(
                world, shim, session.edit_payload(path, one_line_edit(files[path], generator))
            )

        node = partial(timed, world, ["node", "-e", "0"])
        python = partial(timed, world, [*shim[:4], "import posix; posix._exit(0)"])
        took = medians(200, edit=edit, node=node, python=python)
    detail = f"{milliseconds(took['edit'])} against {milliseconds(took['node'])}"
    detail += f"; Python's own start is {milliseconds(took['python'])}"
    return Row("Edit hook, against node -e 0", took["edit"] / took["node"], "x", detail, 0.45)


def sent(world):
    """The sizes of the requests since the last call."""
    sizes = [request.size for request in world.codex.requests]
    world.codex.requests.clear()
    return sizes


def codex_pair_review(project, path, text):
    command = "codex exec --ephemeral --sandbox read-only --json -".split()
    prompt = f"{INSTRUCTIONS}\n{path}\n{text}"
    project.world.run(*command, cwd=project.root, input=prompt, check=0)


def upstream_bytes(files):
    generator = random.Random(1)
    with fresh_world() as world:
        project = world.project(files=files)
        for path, text in files.items():
            codex_pair_review(project, path, text)
        baseline = sent(world)
        for path, text in files.items():
            project.session().reviewed(path, one_line_edit(text, generator))
        ours = sent(world)
    assert len(ours) == len(baseline) == len(files)
    detail = (
        f"{statistics.mean(ours) / 1000:.1f} KB against {statistics.mean(baseline) / 1000:.1f} KB"
    )
    yield Row(
        "Bytes upstream, one-line edit, times fewer",
        sum(baseline) / sum(ours),
        "x",
        detail,
        5,
        True,
    )

    with fresh_world() as world:
        project, texts = world.project(files=files), dict(files)
        session, peak = project.session(), PeakMemory(world)
        with peak:
            session.prompt()
            for path in [*files, *generator.choices(list(files), k=30)]:
                texts[path] = one_line_edit(texts[path], generator)
                session.edit(path, texts[path])
            session.stop()
            eventually(lambda: len(project.log("none")) == len(files))
        ours = sent(world)
    detail = (
        f"{sum(ours) / 1000:.0f} KB in {len(ours)} requests against {sum(baseline) / 1000:.0f} KB"
    )
    yield Row(
        "Bytes upstream, 50 edits in 20 files, times fewer",
        sum(baseline) / sum(ours),
        "x",
        detail,
        10,
        True,
    )
    yield Row("Peak PSS of daemon, worker and hooks in that burst", peak.bytes / 1e6, "MB", "", 250)


class PeakMemory(threading.Thread):
    def __init__(self, world):
        super().__init__()
        self.world, self.bytes, self.running = world, 0, True

    def __enter__(self):
        self.start()

    def __exit__(self, *_):
        self.running = False
        self.join()
        self.sample()

    def run(self):
        while self.running:
            self.sample()

    def sample(self):
        total = 0
        for process in self.world.processes():
            with suppress(psutil.Error):
                total += process.memory_full_info().pss
        self.bytes = max(self.bytes, total)


def time_to_finding(files):
    """From the start of the Stop hook until the waiter has exited with the finding.

    No Codex runs when the edit is made. The agent then takes a second to write its last words.
    """
    path, text = next(iter(files.items()))
    with fresh_world() as world:
        world.config(workerIdleMs=1500)
        project, samples = world.project(files=files), []
        for number in range(16):
            session = project.session(f"s{number}")
            text += f"x = {number}  # BUG:high:T{number}\n"
            eventually(lambda: not world.workers())
            session.edit(path, text)
            time.sleep(1)
            began = time.perf_counter()
            assert session.wait().code == 2
            samples.append(time.perf_counter() - began)
    took = statistics.median(samples[1:])
    detail = f"{milliseconds(took)}; {milliseconds(samples[0])} the first time in a new Codex home"
    return Row("End of turn to finding, sooner than 15 s", DEBOUNCE / took, "x", detail, 100, True)
