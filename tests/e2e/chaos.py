"""Random edits, branch switches, checks, kills and upstream errors, against the real programs.

uv run python -m tests.e2e.chaos [EDITS] [SEED]
"""

import json
import random
import re
import sys
from collections import Counter
from contextlib import suppress
from subprocess import CompletedProcess, TimeoutExpired

import psutil

from tests.support.models import flag_markers
from tests.support.projects import Said
from tests.support.world import World, eventually

FAULTS = [{"status": 500}, {"status": 429}, {"cut": True}, {"text": "Prose."}, {"status": 400}]
SESSIONS, PROJECTS, FILES = 10, 5, 4
BRANCHES = "one", "two"


class Chaos:
    def __init__(self, world, seed):
        self.world, self.random, self.faults = world, random.Random(seed), random.Random(seed)
        world.config(stallTimeoutMs=45_000)  # A kill can leave Codex hung.
        self.projects = [
            world.project(f"p{n}", debounceMs=150, wakeOn="off") for n in range(PROJECTS)
        ]
        self.sessions = [self.projects[n % PROJECTS].session(f"s{n}") for n in range(SESSIONS)]
        self.texts, self.author, self.heard = {}, {}, Counter()
        self.kills, self.samples, self.reviewed = Counter(), [], set()
        self.done, self.branch = Counter(), dict.fromkeys(self.projects, BRANCHES[0])
        for project in self.projects:
            project.sh(f"git branch {BRANCHES[1]} && git switch -qc {BRANCHES[0]}")
        self.stormy = True
        world.codex.script = lambda request: [self.model(request)] * (len(request.outputs) + 1)

    def model(self, request):
        if self.stormy and self.faults.random() < 0.08:
            return self.faults.choice(FAULTS)
        changed = [(path, line) for path in request.files for line in request.changed_lines(path)]
        if changed and not request.outputs and self.faults.random() < 0.3:
            path, line = changed[-1]
            return {"calls": [("read", {"path": path}), ("search", {"pattern": line.split()[0]})]}
        if request.outputs:  # The tools show the text under review, wherever the checkout is now.
            self.done["look-up"] += 1
            self.done["wrong look-up"] += changed[-1][1] not in request.outputs[0]
        self.reviewed.update(line for _, line in changed)
        return flag_markers(request)

    def hear(self, session, said):
        assert said.code in (0, -9), said.stderr
        with suppress(ValueError):  # a shim that was killed may have written half
            for title in re.findall(r"^\[high\] \S+ (\S+) \(id", said.context, re.M):
                assert self.author[title] == session.id, f"{title} was misdirected"
                self.heard[title] += 1

    def edit(self, number):
        session = self.random.choice(self.sessions)
        file = session.project, self.branch[session.project], f"f{self.random.randrange(FILES)}.py"
        line = f"v{number} = 0" + f"  # BUG:high:T{number}x" * (self.random.random() < 0.15)
        self.author[f"T{number}x"] = session.id
        self.texts[file] = f"{self.texts.get(file, '')}{line}\n"
        self.hear(session, session.edit(file[2], self.texts[file]))

    def switch(self, session):
        project = session.project
        self.branch[project] = other = min(set(BRANCHES) - {self.branch[project]})
        command = f"git add -A && git commit -qm work --allow-empty && git switch -q {other}"
        self.hear(session, session.shell(command))
        self.done["switch"] += 1

    def lines(self, project):
        """The lines of the branch that is checked out."""
        here = project, self.branch[project]
        return {n for key, text in self.texts.items() if key[:2] == here for n in text.splitlines()}

    def check(self, project):
        """Returns the exit code. Whatever has failed, 0 means that all was read and is clean."""
        done = project.cli("check", "--json", check=None)
        assert done.returncode in (0, 1, 3), done.stderr
        result = json.loads(done.stdout or "{}")
        if result.get("unreviewed") == []:
            lines = self.lines(project)
            assert lines <= self.reviewed, f"{lines - self.reviewed} passed unread"
            assert {found["title"] for found in result["findings"]} == _bugs(lines)
            assert done.returncode == bool(_bugs(lines))
        else:
            assert done.returncode, done.stdout
        self.done["check"] += 1
        return done.returncode

    def kill(self, victim):
        if victim == "shim":
            session = self.random.choice(self.sessions)
            shim = self.world.spawn(*self.world.shim())
            shim.stdin.write(session.payload("UserPromptSubmit"))
            shim.stdin.close()
            with suppress(TimeoutExpired):
                shim.wait(self.random.uniform(0, 0.015))
            shim.kill()
            self.hear(session, Said(CompletedProcess([], shim.wait(), shim.stdout.read(), "")))
        elif victim == "daemon":
            self.world.kill_daemon()
        else:
            for worker in self.world.workers():
                with suppress(psutil.Error):
                    worker.kill()
        self.kills[victim] += 1

    def run(self, edits):
        for number in range(edits):
            self.edit(number)
            # The daemon is spared in the second half, so that a leak has time to show.
            victims = ["shim", "worker", "daemon"][: 3 if number < edits // 2 else 2]
            if self.random.random() < 0.04:
                self.kill(self.random.choice(victims))
            if self.random.random() < 0.04:
                self.switch(self.random.choice(self.sessions))
            if self.random.random() < 0.02:
                self.check(self.random.choice(self.projects))
            if number % 100 == 99:
                self.world.call("resume")
            if number + 1 in (edits * 3 // 4, edits):
                self.sample()
        self.finish()

    def sample(self):
        self.world.call("flush", wait=50)
        daemon = self.world.daemon()
        self.samples.append((round(daemon.memory_info().rss / 2**20), daemon.num_fds()))

    def finish(self):
        self.stormy, self.failed = False, 0
        self.world.call("resume")
        for project in self.projects:
            for _ in BRANCHES:
                self.account_for(project)
                self.switch(next(s for s in self.sessions if s.project is project))
        assert not self.done["wrong look-up"]
        (memory, descriptors), (memory_later, descriptors_later) = self.samples
        assert memory_later <= memory + 8, self.samples  # Its caches are still filling.
        assert descriptors_later <= descriptors + 5

    def account_for(self, project):
        """Each line was reviewed or its file logged as failed, and each finding was heard."""
        eventually(lambda: not self.world.call("flush", wait=50)["pending"])
        unread = self.lines(project) - self.reviewed
        failed = {e["file"] for e in project.log("error", "parse_failed", "timeout") if "file" in e}
        for file in project.root.glob("*.py"):
            if unread.intersection(file.read_text().splitlines()):
                assert str(file) in failed, f"{file} was not reviewed, and the log does not say so"
                self.failed += 1
        for session in self.sessions:
            while session.project is project and (said := session.prompt()).context:
                self.hear(session, said)
        raised = {f["title"] for f in project.findings() if f["source"] == "background"}
        assert not (lost := raised - self.heard.keys()), f"{lost} never arrived"
        assert self.check(project) in (0, 1)


def _bugs(lines):
    return set(re.findall(r"BUG:high:(\S+)", "\n".join(lines)))


def main(edits=2000, seed=1):
    world = World()
    try:
        chaos = Chaos(world, seed)
        chaos.run(edits)
        assert not world.crashes(), world.crashes()[0]
    finally:
        world.close()
    twice = sum(times > 1 for times in chaos.heard.values())
    print(f"{edits} edits, {len(world.codex.requests)} requests, kills: {dict(chaos.kills)}")
    print(f"also: {dict(+chaos.done)}")
    print(
        f"{len(chaos.heard)} findings heard ({twice} twice), {chaos.failed} files logged as failed"
    )
    print(f"daemon (MB, descriptors) at three quarters and at the end: {chaos.samples}; no orphan")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
