"""What the watcher costs in a large tree, against a plain walk and against a small tree.

uv run python -m tests.benchmarks watch
"""

import os
import resource
import statistics
import time
from contextlib import closing

from codexd.project import marker
from codexd.watch.watcher import Watcher
from tests.benchmarks.tools import Row, fresh_world, milliseconds

SMALL, LARGE = 2000, 20_000
FILES_IN_A_FOLDER = 10


def processor_seconds(action):
    """With git's, and without the quiet spell that the watcher waits for."""

    def used():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    began = used()
    action()
    return used() - began


def tree(world, folders):
    """Every file is tracked, and one folder is ignored."""
    project = world.project(f"tree-{folders}", {".gitignore": "out/\n"})
    (project.root / "out").mkdir()
    for number in range(folders):
        folder = f"{project.root}/p{number // 200}/m{number // 10 % 20}/d{number % 10}"
        os.makedirs(folder)
        for file in range(FILES_IN_A_FOLDER):
            open(f"{folder}/f{file}.py", "w").close()
    project.sh("git add -A")
    return project


def measure(world, folders):
    project = tree(world, folders)
    root, made = project.root, []

    def start():
        made.append(Watcher(marker.find(root, {})).ticks())
        next(made[0])

    def new_folder(number):
        (folder := root / f"p0/new-{number}").mkdir()
        while folder not in next(made[0]):
            pass

    took = {"walk": processor_seconds(lambda: list(os.walk(root)))}
    with world.inside():
        took["start"] = processor_seconds(start)
        with closing(made[0]):
            each = [processor_seconds(lambda n=n: new_folder(n)) for n in range(5)]
    return took | {"mkdir": statistics.median(each)}


def rows():
    with fresh_world() as world:
        small, large = measure(world, SMALL), measure(world, LARGE)
    files = f"{LARGE * FILES_IN_A_FOLDER:,} files"
    for name, value, baseline, limit in [
        (f"Watcher: start on {files}, to os.walk", large["start"], large["walk"], 10),
        ("Watcher: start, to a tenth of the tree", large["start"], small["start"], 15),
        ("Watcher: a new folder, to a tenth of the tree", large["mkdir"], small["mkdir"], 2),
    ]:
        detail = f"{milliseconds(value)} against {milliseconds(baseline)}"
        yield Row(name, value / baseline, detail=detail, limit=limit)
