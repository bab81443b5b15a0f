"""Every command, method and tool, on a usual project and on one far larger. It sets no limits."""

import itertools
import random
import shutil
import statistics
import sys
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

from codexd import cli
from codexd.daemon.methods import HANDLERS
from codexd.install import HOSTS
from codexd.review.tools import ReviewerTools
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
from tests.cli.test_watch import Watch
from tests.jobs.debate.branch import position
from tests.jobs.test_dispute_and_fix import reports_fixed, worker
from tests.lsp.editor import Editor
from tests.support.codex_tui import Desk
from tests.support.models import answer, finding, flag_markers
from tests.support.tmux import Tmux
from tests.support.world import eventually

COMMANDS = """
    --help|status|status --all|findings|findings --all|log|log --since 400d|stats|stats --days 365
    |jobs|consent|schema|doctor|pause|resume|review|task why|debate list|init --yes|completion bash
    |check|check --no-review|review --again|findings --format sarif
"""
BUG = "x = 1  # BUG:high:Boom\n"


def clocked(action, *args, **fields):
    began = time.perf_counter()
    action(*args, **fields)
    return time.perf_counter() - began


def median(action, rounds=5):
    return medians(rounds, action=action)["action"]


class Survey:
    """Each step yields names and seconds. Large is Python's library, with a year of history."""

    def __init__(self, world, large):
        self.world, self.large, files = world, large, sample_files(20)
        self.project = project = world.project(files=files, **NEVER)
        self.path, self.text = next(iter(files.items()))
        if large:
            skipped = shutil.ignore_patterns("site-packages", "__pycache__", "*.so", "*.a")
            shutil.copytree(sysconfig.get_path("stdlib"), project.root / "library", ignore=skipped)
            fill(world, project, 100_000)
            self.text *= 70
        project.write(self.path, self.text)
        self.commit()
        self.session = project.session()

    def commit(self):
        self.project.sh("git add -A && git commit -qm work --allow-empty")

    def cold(self, action):
        return median(lambda: (self.world.cli("stop"), action())[1])

    def hooks(self):
        edit = editor(self.session, self.path, self.text)
        yield "hook, daemon cold", self.cold(edit)
        yield "edit hook (15 KB or 1 MB file)", median(edit, 15)
        self.project.settle()
        self.session.edit(self.path, one_line_edit(self.text, random.Random(2)) + BUG)
        yield "review of that file, worker warm", clocked(self.project.settle)
        yield "hook that delivers its finding", clocked(self.session.prompt)

    def commands(self):
        world, run = self.world, partial(command, self.project)
        yield "codexd status (daemon cold)", self.cold(run("status"))
        yield "codexd stop", median(lambda: (world.cli("status"), run("stop")())[1])
        yield "codexd serve (until it answers)", self.cold(partial(clocked, self._serve))
        for line in COMMANDS.split("|"):
            yield f"codexd {line.strip()}", median(run(*line.split()))
        job, id = world.call("jobs.list")[0]["id"], self.project.findings()[0]["id"]
        for name in ("wait", "result", "cancel"):
            yield f"codexd {name}", median(run(name, job))
        for pair in (
            {"ack": run("ack", id, "--reason", "r"), "ack --undo": run("ack", id, "--undo")},
            *(
                {f"{v} {host}": run(v, host) for v in ("install", "uninstall")}
                for host in (*HOSTS, "git")
            ),
        ):
            yield from ((f"codexd {name}", action()) for name, action in pair.items())

    def _serve(self):
        self.world.spawn("codexd", "serve")
        eventually(self.world.socket.exists)
        self.world.call("hello")

    def methods(self):
        world, root = self.world, self.project.root
        here, file = {"path": root}, {"path": root / self.path, "session": "api"}
        found, job = {"id": self.project.findings()[0]["id"]}, world.call("jobs.list")[0]["id"]
        several = here | {"ids": [found["id"]]}
        calls = {
            **{name: {} for name in "hello health projects jobs.list debates.list".split()},
            **dict.fromkeys("status stats flush subscribe sweep findings.list".split(), here),
            **dict.fromkeys("rules findings.elsewhere findings.branches".split(), here),
            **{f"jobs.{name}": {"id": job} for name in ("get", "peek", "wait", "log", "cancel")},
            "scan": here | {"since": time.time()},
            "check.state": {"cwd": root},
            **dict.fromkeys(("pause", "resume"), here),
            **dict.fromkeys(("edit", "file.review"), file),
            "skip": {"paths": [root / self.path], "reason": "r"},
            "drain": {"session": "api"},
            "findings.get": found,
            "findings.trail": found,
            "findings.send": several | {"session": "api"},
            "findings.dismiss": found | {"reason": "r"},
        }
        with world.connect() as rpc:
            rpc.call("hello", env=world.env)
            for method, params in calls.items():
                yield f"method {method}", median(partial(clocked, rpc.call, method, **params))
            yield "method findings.restore", clocked(rpc.call, "findings.restore", **found)
            for name, more in {"dismiss_many": {"reason": "r"}, "restore_many": {}}.items():
                method = f"findings.{name}"
                yield f"method {method}", clocked(rpc.call, method, **several, **more)
            self.project.settle()
            jobs = {"jobs.review": {}, "jobs.check": {}, "jobs.task": {"prompt": "why"}}
            for method, params in jobs.items():
                yield f"method {method}", clocked(rpc.call, method, cwd=root, **params)
                rpc.call("jobs.wait", id=rpc.call("jobs.list")[0]["id"])
            yield from self._debate(rpc)

    def _debate(self, rpc):
        self.project.sh("git checkout -qb debated")
        self.project.write("debated.py", BUG)
        self.commit()
        yield "method debates.start", clocked(rpc.call, "debates.start", cwd=self.project.root)
        id = rpc.call("debates.list")[0]["id"]
        steps = {
            "submit": {"findings": []},
            "wait": {},
            "match": {"matches": {}},
            "reply": {"positions": [position("ISSUE-1", "dispute", "No.")]},
            "get": {},
            "stop": {},
        }
        for step, params in steps.items():
            yield f"method debates.{step}", clocked(rpc.call, f"debates.{step}", id=id, **params)
        yield "codexd debate show", median(command(self.project, "debate", "show", id))

    def tools(self):
        """From the model's call until the answer is back upstream."""
        calls = {
            "read": {"path": self.path, "start": 100},
            "search": {"pattern": r"def close\w*\("},
        }
        for name, arguments in calls.items():
            arrivals = []

            def script(request, step={name: arguments}, arrivals=arrivals):  # noqa: B006
                arrivals.append(time.perf_counter())
                return [step] * 6

            self.world.codex.script = script
            self.project.cli("task", "look")
            yield f"tool {name}", statistics.median(b - a for a, b in itertools.pairwise(arrivals))
        self.world.codex.script = flag_markers

    def acting(self):
        world, project, run = self.world, self.project, partial(clocked, self.project.cli)
        self.session.reviewed("faulty.py", BUG)
        [id] = [found["id"] for found in project.findings() if found["file"] == "faulty.py"]
        evidence = finding("faulty.py", BUG.strip())
        world.codex.script = answer(evidence, ruling="uphold", reason="It is.")
        yield "codexd dispute", run("dispute", id, "--reason", "It is not.", check=1)
        yield "method findings.dispute", self._job("findings.dispute", id=id, reason="Still not.")
        world.codex.script = worker("echo 'x = 2' > faulty.py", reports_fixed)
        yield "codexd fix", run("fix", id)
        job = world.call("jobs.list")[0]["id"]
        for name in ("apply", "undo", "discard"):
            yield f"codexd {name}", run(name, job)
        yield "method jobs.fix", self._job("jobs.fix", cwd=project.root, ids=[id])
        job = world.call("jobs.list")[0]["id"]
        for name in ("apply", "undo", "discard"):
            yield f"method jobs.{name}", clocked(world.call, f"jobs.{name}", id=job)
        yield "codexd task --mode implement", run("task", "--mode", "implement", "mend it")
        world.codex.script = flag_markers
        self.commit()
        head, old = project.sh("git rev-parse HEAD HEAD~").split()
        pushed = f"refs/heads/debated {head} refs/heads/debated {old}\n"
        yield "codexd pre-push", run("pre-push", input=pushed, check=None)
        with closing(Tmux(world)) as tmux:
            began = time.perf_counter()
            tmux.expect(tmux.start("codexd", "tui", cwd=project.root), "Boom")
            yield "codexd tui (until it shows a finding)", time.perf_counter() - began

    def _job(self, method, **params):
        """The time that the method takes to start a job, which is then left to end."""
        seconds = clocked(self.world.call, method, **params)
        self.world.call("jobs.wait", id=self.world.call("jobs.list")[0]["id"])
        return seconds

    def editors(self):
        self.commit()
        project, saves = self.project, itertools.count()
        project.configure(debounceMs=0)

        def changed():
            return f"{self.text}x = 1  # BUG:high:Save{next(saves)}\n"

        began = time.perf_counter()
        watch = Watch(project)
        yield "codexd watch (until it watches)", time.perf_counter() - began
        project.write(self.path, changed())
        yield "codexd watch (save to finding)", clocked(watch.says, "Why: Save0")
        watch.process.kill()

        began, file = time.perf_counter(), project.root / self.path
        lsp = Editor(self.world, project.root)
        yield "codexd lsp (until it answers)", time.perf_counter() - began
        lsp.open(file)
        lsp.actions(file, 0)
        lsp.save(file, changed())
        shown = partial(eventually, lambda: "Save1" in str(lsp.diagnostics))
        yield "codexd lsp (save to diagnostic)", clocked(shown)
        lsp.quit()
        project.configure(**NEVER)

    def crowds(self):
        project = self.project
        sessions = [project.session(f"s{number}") for number in range(50 if self.large else 5)]
        for each in sessions:
            each.edit(f"{each.id}.py", BUG)
        with ThreadPoolExecutor(len(sessions)) as pool:
            all_hear = clocked(lambda: list(pool.map(type(self.session).wait, sessions)))
        yield "5 or 50 sessions end their turn and hear", all_hear
        self.commit()
        names = project.sh("git ls-files '*.py'").split()[: 1000 if self.large else 10]
        (listed := self.world.base / "names").write_text("\n".join(names))
        self.session.prompt()
        self.session.shell(f"xargs sed -i '$a changed = 1' < {listed}")
        yield "10 or 1,000 files changed by a command", clocked(project.settle)
        yield "codexd review (of those files)", clocked(project.cli, "review", check=None)

    def chat(self):
        with closing(Tmux(self.world)) as tmux:
            desk = Desk(self.project, tmux)
            desk.open()
            yield "method chat.panes", median(partial(clocked, desk.states))
            yield "method chat.send", clocked(desk.send, "first")
            desk.cli("warm")
            yield "codexd chat", median(partial(clocked, desk.cli, "hello"))

    def ending(self):
        yield "method shutdown", clocked(self.world.call, "shutdown")
        yield "python", median(partial(timed, self.world, [sys.executable, "-c", "pass"]), 15)


def measure(large):
    with fresh_world() as world:
        s = Survey(world, large)
        steps = s.hooks, s.commands, s.methods, s.tools, s.acting, s.editors, s.crowds, s.chat
        steps += (s.ending,)
        return {name: seconds for step in steps for name, seconds in step()}


def rows():
    usual = measure(False)
    covered = {" ".join(name.split()[:2]) for name in usual}
    wanted = {f"codexd {name}" for name in cli.codexd.list_commands(None)}
    wanted |= {f"method {name}" for name in HANDLERS}
    wanted |= {f"tool {tool['name']}" for tool in ReviewerTools.specifications}
    assert not (missing := wanted - covered), missing
    large = measure(True)
    python = large.pop("python")
    for name, seconds in large.items():
        detail = f"large {milliseconds(seconds)}, usual {milliseconds(usual[name])}"
        yield Row(name, seconds / python, "starts", detail)
