"""The full-screen view in tmux, with 10,000 open findings that a real review raised.

uv run python -m tests.benchmarks tui
"""

import time
from contextlib import closing

import psutil

from tests.benchmarks.tools import Row, fresh_world
from tests.support.tmux import Tmux
from tests.support.world import eventually

FILES, EACH = 200, 50
KEYS, IDLE_SECONDS = 50, 10


def fill(project):
    for number in range(FILES):
        lines = (
            f"v{number}_{n} = {n}  # BUG:{('high', 'med', 'low')[n % 3]}:Fault-{number}-{n}\n"
            for n in range(EACH)
        )
        project.write(f"f{number}.py", "".join(lines))
    job = project.world.call("jobs.review", cwd=project.root)["id"]
    while not project.world.call("jobs.wait", id=job, timeout=30)["ended"]:
        pass
    assert sum(project.status()["open_findings"].values()) == FILES * EACH


def rows():
    with fresh_world() as world, closing(Tmux(world)) as tmux:
        fill(project := world.project())
        began = time.monotonic()
        pane = tmux.start("codexd", "tui", cwd=project.root)
        view = psutil.Process(int(tmux("display", "-p", "-t", pane, "#{pane_pid}")))

        def used(process=view):
            return sum(process.cpu_times()[:2])

        tmux.expect(pane, "Fault-")
        seconds = time.monotonic() - began
        yield Row("View: first findings on screen", seconds, "s", f"{used():.2f} s of CPU", 1)
        tmux.expect(pane, "Findings (10,000)")
        yield Row("View: all 10,000 listed", time.monotonic() - began, "s")
        tmux.expect(pane, "check: fails")
        for name, key in {"a move": "j", "a screen down": "PageDown", "a filter": "v"}.items():
            before = used()
            for _ in range(KEYS - KEYS % 4):  # The filter comes round to where it was.
                tmux("send-keys", "-t", pane, key)
                time.sleep(0.03)
            time.sleep(1)
            each = (used() - before) * 1000 / (KEYS - KEYS % 4)
            yield Row(f"View: CPU for {name}", each, "ms", limit=50)
        time.sleep(2)
        daemon = world.daemon()
        before = used() + used(daemon)
        time.sleep(IDLE_SECONDS)
        share = (used() + used(daemon) - before) * 100 / IDLE_SECONDS
        yield Row("View and daemon: idle CPU", share, "%", limit=0.5)
        began, before = time.monotonic(), used(daemon)
        tmux("send-keys", "-t", pane, "a", "d", "noise", "Enter")
        eventually(lambda: "Dismissed 10,000" in tmux.screen(pane), 300)
        detail = f"{used(daemon) - before:.1f} s of the daemon's CPU"
        yield Row("View: dismissing all 10,000", time.monotonic() - began, "s", detail)
