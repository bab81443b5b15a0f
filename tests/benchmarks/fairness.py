"""How long one session's hooks take while the daemon does the largest work that another can ask."""

import itertools
import random
import threading
import time

from codexd.worktree.source import MAX_FILE_BYTES
from tests.benchmarks.scale import NEVER, editor
from tests.benchmarks.tools import Row, fresh_world, milliseconds, one_line_edit, sample_files
from tests.support.models import flag_markers

LIMIT = 100
BUG = "x = 1  # BUG:high:Boom\n"


def largest(text):
    return (text * (MAX_FILE_BYTES // len(text) + 1))[: MAX_FILE_BYTES - 2000].rpartition("\n")[0]


def generated(seed):
    """It is like a test snapshot, with many short lines of which few are unique."""
    generator = random.Random(seed)
    rows = (
        f'  "id": {generator.randrange(50)},\n  }},\n  {{\n' for _ in range(MAX_FILE_BYTES // 25)
    )
    return largest("".join(rows))


def works(project, code, first, second):
    """Each of these is at a stated limit."""
    session, world = project.session("heavy"), project.world

    def regenerate_and_discard():
        session.edit("test.snap", second)
        session.shell("git checkout test.snap")
        session.reviewed("test.snap", first + "\nlast\n")
        session.reviewed("test.snap", second)

    def review_with_lookups():
        calls = [("read", {"path": "code.py", "start": 50_000}), ("search", {"pattern": r"\w+\(x"})]
        world.codex.script = lambda request: [{"calls": calls}, flag_markers(request)]
        session.reviewed("code.py", f"{one_line_edit(code, random.Random(0))}\n{BUG}")
        world.codex.script = flag_markers
        assert "Boom" in session.prompt().context

    def command_on_many_files():
        session.shell("sed -i s/1/2/ many/*")
        project.settle()
        project.sh("git checkout -q test.snap")

    return {
        "a 4 MB file regenerated and discarded": regenerate_and_discard,
        "a 4 MB file reviewed, read and searched": review_with_lookups,
        "a 16 MB payload": lambda: session.prompt("word " * 3_300_000),
        "a command that changes 1,990 files": command_on_many_files,
        "a review of those, and a check": lambda: [
            project.cli(c, check=1) for c in ("review", "check")
        ],
    }


def slowest_hook(hook, work):
    worker, samples = threading.Thread(target=work), []
    worker.start()
    while worker.is_alive():
        samples.append(hook())
        time.sleep(0.02)
    return max(samples), len(samples)


def rows():
    library = sample_files(300)
    code, first, second = largest("".join(library.values())), generated(1), generated(2)
    files = {"code.py": code, "test.snap": first}
    files |= {f"many/f{number}.py": "value = 1\n" for number in range(1990)}
    with fresh_world() as world:
        project = world.project(files=files)
        project.session("heavy").prompt()
        hook = editor(world.project("other", **NEVER).session(), *next(iter(library.items())))
        idle = sorted(hook() for _ in itertools.repeat(None, 21))[10]
        for name, work in works(project, code, first, second).items():
            seconds, count = slowest_hook(hook, work)
            detail = f"worst of {count}; {seconds / idle:.1f}x an idle {milliseconds(idle)}"
            yield Row(f"Hook beside {name}", seconds * 1000, "ms", detail, LIMIT)
        assert not world.crashes()
