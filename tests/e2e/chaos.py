"""Random edits, kills and upstream errors, against the real shim, daemon and Codex.

uv run python -m tests.e2e.chaos [EDITS] [SEED]
"""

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


class Chaos:
    def __init__(self, world, seed):
        self.world, self.random, self.faults = world, random.Random(seed), random.Random(seed)
        self.projects = [
            world.project(f"p{n}", debounceMs=150, wakeOn="off") for n in range(PROJECTS)
        ]
        self.sessions = [self.projects[n % PROJECTS].session(f"s{n}") for n in range(SESSIONS)]
        self.texts, self.author, self.heard = {}, {}, Counter()
        self.kills, self.samples, self.reviewed = Counter(), [], set()
        self.stormy = True
        world.codex.script = self.model

    def model(self, request):
        if self.stormy and self.faults.random() < 0.08:
            return self.faults.choice(FAULTS)
        self.reviewed.update(line for path in request.files for line in request.changed_lines(path))
        return flag_markers(request)

    def hear(self, session, said):
        assert said.code in (0, -9), said.stderr
        with suppress(ValueError):  # a shim that was killed may have written half
            for title in re.findall(r"^\[high\] \S+ (\S+) \(id", said.context, re.M):
                assert self.author[title] == session.id, f"{title} was misdirected"
                self.heard[title] += 1

    def edit(self, number):
        session = self.random.choice(self.sessions)
        file = session.project, f"f{self.random.randrange(FILES)}.py"
        line = f"v{number} = 0" + f"  # BUG:high:T{number}x" * (self.random.random() < 0.15)
        self.author[f"T{number}x"] = session.id
        self.texts[file] = f"{self.texts.get(file, '')}{line}\n"
        self.hear(session, session.edit(file[1], self.texts[file]))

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
            if number % 100 == 99:
                self.world.call("resume")
            if number + 1 in (edits * 3 // 4, edits):
                self.sample()
        self.check()

    def sample(self):
        self.world.call("flush", wait=50)
        daemon = self.world.daemon()
        self.samples.append((round(daemon.memory_info().rss / 2**20), daemon.num_fds()))

    def check(self):
        self.stormy = False
        self.world.call("resume")
        eventually(lambda: not self.world.call("flush", wait=50)["pending"])
        for session in self.sessions:
            while (said := session.prompt()).context:
                self.hear(session, said)
        self.failed = 0
        for (project, name), text in self.texts.items():
            last = [e for e in project.log() if e.get("file", "").endswith(name)][-1]
            if last["verdict"] in ("error", "parse_failed", "timeout"):
                self.failed += 1
                continue
            assert set(text.splitlines()) <= self.reviewed, f"{name} was not reviewed"
            lost = set(re.findall(r"BUG:high:(\S+)", text)) - self.heard.keys()
            assert not lost, f"{lost} never arrived"
        (memory, descriptors), (memory_later, descriptors_later) = self.samples
        assert memory_later <= memory + 5
        assert descriptors_later <= descriptors + 5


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
    print(
        f"{len(chaos.heard)} findings heard ({twice} twice), {chaos.failed} files logged as failed"
    )
    print(f"daemon (MB, descriptors) at three quarters and at the end: {chaos.samples}; no orphan")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
