"""Timing, sample code, and the row that every measure is reported as."""

import os
import random
import re
import statistics
import subprocess
import sysconfig
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from tests.support.world import World


@dataclass
class Row:
    """`limit` is a ceiling on `value`, or with `more_is_better` a floor."""

    name: str
    value: float
    unit: str = "x"
    detail: str = ""
    limit: float | None = None
    more_is_better: bool = False

    @property
    def passes(self):
        if self.limit is None:
            return True
        return self.value >= self.limit if self.more_is_better else self.value <= self.limit

    def __str__(self):
        bound = (
            "" if self.limit is None else f"{'>=' if self.more_is_better else '<='} {self.limit}"
        )
        figure = (
            f"{self.value:.3g} {self.unit}"
            if self.value < 1000
            else f"{self.value:.0f} {self.unit}"
        )
        return (
            f"{' ' if self.passes else '!'} {self.name:<52}{figure:>10}  {bound:<8} {self.detail}"
        )


def fresh_world():
    return closing(World())


def timed(world, command, payload="", cwd=None):
    """Wall seconds of one process, from before its start until it has exited."""
    with open(os.devnull, "w") as null:
        began = time.perf_counter()
        done = subprocess.run(
            command, input=payload.encode(), stdout=null, stderr=null, env=world.env, cwd=cwd
        )
        seconds = time.perf_counter() - began
    assert done.returncode in (0, 1), command
    return seconds


def medians(rounds, **actions):
    """Each action's median. They take turns in a shuffled order, so that noise hits all alike."""
    samples, order, shuffler = {name: [] for name in actions}, list(actions), random.Random(0)
    for _ in range(rounds):
        shuffler.shuffle(order)
        for name in order:
            samples[name].append(actions[name]())
    return {name: statistics.median(values) for name, values in samples.items()}


def milliseconds(seconds):
    return f"{seconds * 1000:.1f} ms"


def sample_files(count, size=15_000):
    """The modules of Python's standard library that are nearest to `size`: real code, untuned."""
    library = Path(sysconfig.get_path("stdlib"))
    packages = "asyncio concurrent email http importlib json logging multiprocessing unittest xml"
    paths = [
        *library.glob("*.py"),
        *(p for n in packages.split() for p in (library / n).glob("*.py")),
    ]
    paths.sort(key=lambda path: (abs(path.stat().st_size - size), path))
    return {f"{path.parent.name}/{path.name}": path.read_text() for path in paths[:count]}


def one_line_edit(text, generator):
    """`text` with one assignment or return in a function changed."""
    lines = text.split("\n")
    choices = [n for n, line in enumerate(lines) if re.match(r" {4,}(return \w|[\w.]+ = )", line)]
    lines[generator.choice(choices or [0])] += f" or {generator.randrange(1000)}"
    return "\n".join(lines)
