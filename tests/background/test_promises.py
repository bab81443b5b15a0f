"""A state machine over the main job, in one process and with an instant reviewer. It holds two
promises: every change is accounted for, and every finding reaches its author once, while true.
"""

import json
import os
import re
import shutil
import tempfile
from collections import Counter
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from unittest import mock

import anyio
from anyio.from_thread import start_blocking_portal
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule

from codexd.background.authors import Author
from codexd.background.queue import EVERYTHING
from codexd.codex.failures import Failure
from codexd.daemon.app import App
from codexd.delivery.events import Edited, HostEvent
from codexd.project import marker
from codexd.store import Store
from tests.support.models import Request, flag_markers
from tests.worktree.folder import home_at

SEATS, FILES = st.sampled_from(range(3)), st.sampled_from(["a.py", "b.py", "c.py"])


class MainJob(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack, self.daemon = ExitStack(), ExitStack()
        self.home = Path(tempfile.mkdtemp()).resolve()
        self.stack.callback(shutil.rmtree, self.home)
        self.stack.enter_context(mock.patch.dict(os.environ, home_at(self.home), clear=True))
        self.portal = self.stack.enter_context(start_blocking_portal())
        (self.home / ".local/state/codexd").mkdir(parents=True)
        self.root = self.home / "project"
        (self.root / ".codex-pair").mkdir(parents=True)
        (self.root / ".codex-pair/context.md").write_text("---\nwakeOn: off\n---\n")
        self.lines, self.sessions = {}, [f"s{seat}" for seat in range(3)]
        self.author, self.heard, self.dismissed, self.shown = {}, Counter(), set(), set()
        self.counter, self.reviewer = 0, "answers"
        self.unseen, self.owed_again = {}, set()
        self.start()

    @asynccontextmanager
    async def running(self):
        store = Store(self.home / "state.db")
        async with anyio.create_task_group() as tasks:
            self.app = app = App(store, tasks)
            app.codex.run, app.codex.warm_up = self.answer, lambda caller: None
            app.codex.callers.register(os.environ)
            tasks.start_soon(app.scheduler.run)
            yield
            tasks.cancel_scope.cancel()
        store.close()

    async def answer(self, ask, progress):
        while self.reviewer == "hangs":
            await anyio.sleep(0.002)
        if self.reviewer == "fails":
            raise Failure("error", "no")
        request = Request("", {"input": [{"role": "user", "content": [{"text": ask.prompt}]}]}, 0)
        self.shown.update(line for path in request.files for line in request.changed_lines(path))
        return json.dumps(flag_markers(request)["text"])

    def start(self):
        self.daemon.enter_context(self.portal.wrap_async_context_manager(self.running()))

    def present(self):
        return {
            line.rpartition(":")[2]
            for lines in self.lines.values()
            for line in lines
            if "BUG" in line
        }

    def hook(self, kind, session, *, written=True, **fields):
        async def handle():
            event = HostEvent(kind, Author(session), str(self.root), **fields)
            reply = await self.app.hooks.handle(event, os.environ)
            reply.close(written)
            return reply.context if written else ""

        # What a session was told just before it ended never reached its model, so it is owed again.
        if kind == "end":
            self.owed_again |= self.unseen.pop(session, set())
        elif kind in ("edit", "stop"):
            self.unseen.pop(session, None)
        for title in re.findall(r"^\[high\] \S+ (\S+) \(id", self.portal.call(handle), re.M):
            self.heard[title] += title not in self.owed_again
            self.owed_again.discard(title)
            self.unseen.setdefault(session, set()).add(title)
            assert self.heard[title] == 1, "told twice"
            assert self.author[title] == session, "told to the wrong session"
            assert title in self.present() - self.dismissed, "told when no longer true"

    def save(self, seat, file, lines):
        path = self.root / file
        before = path.read_text() if path.exists() else ""
        self.lines[file] = lines
        path.write_text("".join(f"{line}\n" for line in lines))
        self.hook("edit", self.sessions[seat], edits=(Edited(str(path), before),))

    @rule(seat=SEATS, file=FILES, at=st.integers(0, 5), buggy=st.booleans())
    def add_a_line(self, seat, file, at, buggy):
        self.counter += 1
        title, lines = f"T{self.counter}x", self.lines.get(file, [])
        self.author[title] = self.sessions[seat]
        line = f"v{self.counter} = 0" + f"  # BUG:high:{title}" * buggy
        self.save(seat, file, [*lines[:at], line, *lines[at:]])

    @rule(seat=SEATS, file=FILES, at=st.integers(0, 5))
    def remove_a_line(self, seat, file, at):
        lines = self.lines.get(file, [])
        self.save(seat, file, lines[:at] + lines[at + 1 :])

    @rule(seat=SEATS, kind=st.sampled_from(["prompt", "stop"]), written=st.booleans())
    def prompt_or_stop(self, seat, kind, written):
        self.hook(kind, self.sessions[seat], written=written)

    @rule(mood=st.sampled_from(["answers", "hangs", "fails"]))
    def review(self, mood):
        self.reviewer = mood
        self.portal.call(self.app.flush, EVERYTHING, 0 if mood == "hangs" else 20)

    @precondition(lambda self: self.present())
    @rule()
    def ack(self):
        listed = partial(
            self.app.ledger.tables.listed, marker.checkout_of(self.root), "open", limit=1
        )
        for entry in self.portal.call(listed):
            self.portal.call(self.app.ledger.dismissals.dismiss, [entry.id], "fine")
            self.dismissed.add(entry.title)

    @rule(seat=SEATS)
    def clear(self, seat):
        old, new = self.sessions[seat], self.sessions[seat] + "+"
        self.hook("end", old)
        self.sessions[seat] = new
        self.author = {title: new if by == old else by for title, by in self.author.items()}
        self.hook("start", new)

    @rule()
    def restart(self):
        self.daemon.close()
        self.start()

    def teardown(self):
        with self.stack, self.daemon:
            self.review("answers")
            (self.root / ".codex-pair/state/paused").unlink(missing_ok=True)
            for file, lines in list(self.lines.items()):  # an edit retries what failed
                self.save(0, file, [*lines, f"last_of_{file}"])
            self.review("answers")
            self.review("answers")
            for session in self.sessions:
                self.hook("prompt", session)
            assert {line for lines in self.lines.values() for line in lines} <= self.shown
            assert self.present() - self.dismissed <= self.heard.keys()


TestMainJob = MainJob.TestCase
RUNS = int(os.environ.get("CODEXD_TEST_RUNS", 25))
TestMainJob.settings = settings(max_examples=RUNS, stateful_step_count=30, phases=[Phase.generate])
