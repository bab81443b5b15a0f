"""Every command and method, on a usual project and on one far larger. It sets no limits."""

import random
import shutil
import sys
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tests.benchmarks.scale import NEVER, command, editor, fill
from tests.benchmarks.tools import (
    Row,
    fresh_world,
    medians,
    milliseconds,
    one_line_edit,
    sample_files,
    timed,
)

COMMANDS = """
    --help|status|status --all|findings|findings --all|log|log --since 400d|stats|stats --days 365
    |jobs|consent|schema|doctor|pause|resume|review|task why|debate list|init --yes
"""


def clocked(action, *args, **fields):
    began = time.perf_counter()
    action(*args, **fields)
    return time.perf_counter() - began


def measure(large):
    """Seconds by name. Large is Python's library, a year of history and 50 sessions."""
    took, generator = {}, random.Random(2)
    with fresh_world() as world:
        files = sample_files(20)
        if large:
            skipped = shutil.ignore_patterns("site-packages", "__pycache__", "*.so", "*.a")
            shutil.copytree(sysconfig.get_path("stdlib"), world.base / "library", ignore=skipped)
        project = world.project(files=files, **NEVER)
        if large:
            project.sh(f"mv {world.base}/library . && git add -A && git commit -qm library")
            fill(world, project, 100_000)
        path, text = next(iter(files.items()))
        text *= 70 if large else 1
        project.write(path, text)
        project.sh("git commit -qam file --allow-empty")
        session = project.session()

        took["hook, daemon cold"] = medians(
            5, cold=lambda: (world.cli("stop"), editor(session, path, text)())[1]
        )["cold"]
        took["edit hook (15 KB or 1 MB file)"] = medians(15, edit=editor(session, path, text))[
            "edit"
        ]
        project.settle()
        session.edit(path, one_line_edit(text, generator) + "x = 1  # BUG:high:Boom\n")
        took["review of that file, worker warm"] = clocked(project.settle)
        took["hook that delivers its finding"] = clocked(session.prompt)
        took["status, daemon cold"] = medians(
            5, cold=lambda: (world.cli("stop"), command(project, "status")())[1]
        )["cold"]
        for line in COMMANDS.split("|"):
            took[f"codexd {line.strip()}"] = medians(5, run=command(project, *line.split()))["run"]

        id, job, here = (
            project.findings()[0]["id"],
            world.call("jobs.list")[0]["id"],
            {"path": project.root},
        )
        calls = {
            "hello": {}, "health": {}, "projects": {}, "status": here, "stats": here, "flush": here,
            "subscribe": here, "edit": {"path": project.root / path, "session": "api"},
            "drain": {"session": "api"}, "findings.list": here, "findings.get": {"id": id},
            "findings.dismiss": {"id": id, "reason": "r"}, "jobs.list": {}, "jobs.get": {"id": job},
            "jobs.wait": {"id": job}, "jobs.log": {"id": job}, "jobs.cancel": {"id": job},
        }  # fmt: skip
        with world.connect() as rpc:
            rpc.call("hello", env=world.env)
            for method, params in calls.items():
                took[f"method {method}"] = medians(
                    5, run=partial(clocked, rpc.call, method, **params)
                )["run"]

        sessions = [project.session(f"s{number}") for number in range(50 if large else 5)]
        for each in sessions:
            each.edit(f"{each.id}.py", "x = 1  # BUG:high:Boom\n")
        with ThreadPoolExecutor(len(sessions)) as pool:
            took["5 or 50 sessions end their turn and hear"] = clocked(
                lambda: list(pool.map(type(session).wait, sessions))
            )

        project.sh("git add -A && git commit -qm work")
        names = [
            name
            for name in project.sh("git ls-files '*.py'").split()
            if "test/" not in name or large
        ]
        (world.base / "names").write_text("\n".join(names[: 1000 if large else 10]))
        session.prompt()
        session.shell(f"xargs sed -i '$a changed = 1' < {world.base}/names")
        took["10 or 1,000 files changed by a command"] = clocked(project.settle)
        took["codexd review of those files"] = clocked(project.cli, "review", check=None)
        took["python"] = medians(15, run=partial(timed, world, [sys.executable, "-c", "pass"]))[
            "run"
        ]
    return took


def rows():
    usual, large = measure(False), measure(True)
    python = large.pop("python")
    for name, seconds in large.items():
        detail = f"large {milliseconds(seconds)}, usual {milliseconds(usual[name])}"
        yield Row(name, seconds / python, "starts", detail)
