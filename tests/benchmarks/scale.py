"""What must not get slower as a repository, a history or an audience grows."""

import itertools
import json
import statistics
import sys
import threading
import time
from contextlib import ExitStack, suppress
from functools import partial

from codexd.findings.anchors import Anchor
from codexd.findings.tables import FindingTables
from codexd.findings.tracking import Fix, TrackedFinding
from codexd.protocol.status import Review
from codexd.store import Store, Table
from tests.benchmarks.tools import Row, fresh_world, medians, milliseconds, sample_files, timed
from tests.support.world import eventually

NEVER = {"debounceMs": 10**8, "debounceMaxMs": 10**8}


def rows():
    yield from large_repository()
    yield from long_history()
    yield many_subscribers()
    yield from idle()


def editor(session, path, text):
    """An action that times an edit hook."""
    world, numbers = session.world, itertools.count()
    shim = world.shim()
    return lambda: timed(world, shim, session.edit_payload(path, f"{text}x = {next(numbers)}\n"))


def large_repository():
    [(path, text)] = sample_files(1).items()
    with fresh_world() as world:
        files = {f"d{n // 100}/f{n}.py": f"x = {n}\n" for n in range(50_000)}
        project = world.project(files=files | {path: text}, **NEVER)
        session, shim = project.session("idle"), world.shim()
        bash = {"tool_name": "Bash", "tool_input": {"command": "make"}, "duration_ms": 1}

        def hook(event, **fields):
            seconds = timed(world, shim, session.payload(event, **fields))
            time.sleep(0.3)  # an agent thinks for longer than this, and the scan runs meanwhile
            return seconds

        edit = editor(project.session("editing"), path, text)
        took = medians(
            40,
            edit=lambda: (edit(), time.sleep(0.3))[0],
            prompt=partial(hook, "UserPromptSubmit"),
            shell=partial(hook, "PostToolUse", **bash),
            Stop=partial(hook, "Stop"),
        )
        searches = list(search_rows(project))
    edit = took.pop("edit")
    for name, seconds in took.items():
        detail = f"{milliseconds(seconds)} against {milliseconds(edit)}"
        yield Row(
            f"50,000 files: {name} hook, against the edit hook", seconds / edit, "x", detail, 1
        )
    yield from searches


def search_rows(project):
    """From the model's call until the answer is back upstream, through the real Codex."""
    world, arrivals = project.world, []
    patterns = {
        "a rare word": "49999",
        "a word in every file": r"x = \d+",
        "no word": r"^\w\W{3}\d{5}$",
    }
    for name, pattern in patterns.items():

        def script(request, pattern=pattern):
            arrivals.append(time.perf_counter())
            return [
                {"read": {"path": "d0"}},
                *[{"search": {"pattern": pattern}}] * 5,
                {"text": "ok"},
            ]

        world.codex.script = script
        project.cli("task", "search")
        assert "1|x = " in world.codex.requests[-1].outputs[-1]
        took = statistics.median(b - a for a, b in itertools.pairwise(arrivals[-6:]))
        grep = timed(world, ["git", "grep", "-cP", pattern, "HEAD"], cwd=project.root)
        yield Row(
            f"50,000 files: search for {name}", took, "s", f"{took / grep:.1f}x git grep", 0.5
        )


def fill(world, project, reviews):
    """A year of reviews, with a closed finding for every fifth and a log at its full size."""
    world.cli("status")
    world.cli("stop")
    store, key, now = Store(world.state / "state.db"), str(project.root), time.time()
    history, ledger = Table(store, "reviews", Review), FindingTables(store)
    texts = dict.fromkeys(("title", "body", "recommendation", "quote"), "x" * 40)
    with store.transaction():
        for number in range(reviews):
            at, file = now - 365 * 86400 * number / reviews, f"f{number % 300}.py"
            history.put(Review(id=f"r{number}", project=key, at=at, files=[file], outcome="clean"))
            if not number % 5:
                place = {"project": key, "repository": key, "file": file, "paths": [file]}
                code = {"line": 1, "line_end": 1, "anchors": [Anchor(1, 1, "x" * 40, "", "", 1)]}
                state = {"severity": "med", "created": at, "fixes": [Fix(at, "mended")]}
                ledger.put(TrackedFinding(id=f"f{number}", **place, **code, **state, **texts))
    store.close()
    entry = {"timestamp": "2027-01-01T00:00:00.000Z", "file": f"{key}/a.py", "verdict": "none"}
    line = json.dumps(entry) + "\n"
    project.write(".codex-pair/log.jsonl", line * (2_000_000 // len(line)))
    world.cli("findings", cwd=project.root)  # The checkout sees its findings for the first time.


def command(project, *args):
    return partial(timed, project.world, [project.world.bin / "codexd", *args], cwd=project.root)


def long_history():
    with fresh_world() as empty, fresh_world() as full:
        new, old = empty.project(), full.project()
        fill(full, old, 100_000)
        for project in (new, old):
            project.sh("git branch other")  # `findings` also counts what is open there.
        for name in ("status", "findings", "log"):
            took = medians(25, new=command(new, name), old=command(old, name))
            detail = f"{milliseconds(took['old'])} against {milliseconds(took['new'])}"
            yield Row(
                f"100,000 reviews: {name}, against none",
                took["old"] / took["new"],
                "x",
                detail,
                1.5,
            )
        python = partial(timed, full, [sys.executable, "-c", "pass"])
        took = medians(25, python=python, status=command(old, "status", "--json"))
    detail = f"{milliseconds(took['status'])} against {milliseconds(took['python'])}"
    yield Row(
        "status --json, against an empty Python start",
        took["status"] / took["python"],
        "x",
        detail,
        10,
    )


def many_subscribers():
    [(path, text)] = sample_files(1).items()
    with fresh_world() as alone, fresh_world() as watched, ExitStack() as stack:
        edits = [editor(w.project(**NEVER).session(), path, text) for w in (alone, watched)]
        _deaf, *readers = [stack.enter_context(watched.connect()) for _ in range(200)]
        for subscriber in (_deaf, *readers):
            subscriber.call("subscribe")
        done = threading.Event()

        def read():
            while not done.wait(0.5):
                for reader in readers:
                    reader.socket.setblocking(False)
                    with suppress(BlockingIOError):
                        reader.socket.recv(1 << 20)

        (thread := threading.Thread(target=read)).start()
        took = medians(400, alone=edits[0], watched=edits[1])
        done.set()
        thread.join()
    detail = f"{milliseconds(took['watched'])} against {milliseconds(took['alone'])}"
    return Row(
        "200 subscribers, one deaf: edit hook, against none",
        took["watched"] / took["alone"],
        "x",
        detail,
        1.5,
    )


def idle():
    with fresh_world() as world:
        world.config(workerIdleMs=100)
        session = world.project().session()
        for path, text in sample_files(20).items():
            session.reviewed(path, text)
        daemon = world.daemon()
        eventually(lambda: not world.workers())
        time.sleep(2)  # It tidies up once after the last worker has left.
        before = sum(daemon.cpu_times()[:2])
        time.sleep(10)
        yield Row(
            "Idle after 20 reviews: RSS, with no Codex left",
            daemon.memory_info().rss / 1e6,
            "MB",
            "",
            45,
        )
        yield Row("Idle: CPU in 10 s", (sum(daemon.cpu_times()[:2]) - before) * 1000, "ms", "", 10)
