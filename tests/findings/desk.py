"""A repository under real git, with the daemon's parts in this process and an instant reviewer."""

import json
import os
import random
import re
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import anyio
from anyio.from_thread import start_blocking_portal

from codexd.background.authors import Author
from codexd.background.queue import EVERYTHING
from codexd.cli.results import exit_code
from codexd.daemon.app import App
from codexd.daemon.methods import findings as methods
from codexd.daemon.methods.places import job_context
from codexd.daemon.methods.triage import elsewhere
from codexd.delivery.events import Edited, HostEvent
from codexd.jobs import check, review
from codexd.offload import in_thread
from codexd.protocol import api, jobs
from codexd.store import Store
from tests.support.models import Request, answer, finding, to_settle
from tests.support.world import CODEX

_BUG = re.compile(r"^(\d+)(\+?)\| *(.*\bunsafe_(\w+)\(.*)$", re.M)
_TITLES = "{} is not safe", "Unchecked input reaches {}", "Injection risk through {}"
_NAME = re.compile(r"\bunsafe_(\w+)\(")
_KNOWN = re.compile(r"^(\w+) (?:open|dismissed).*`.*\bunsafe_(\w+)\(", re.M)


class Sloppy:
    """It reports each new call of an `unsafe_` function, never twice in the same words.

    It settles a finding by searching the files. With a chance of `lazy` it
    says nothing of a call or a finding, and it may then report the call in a later review.
    """

    def __init__(self, seed=0, lazy=0):
        self.random, self.lazy, self.reported = random.Random(seed), lazy, set()

    def __call__(self, request):
        ids = {name: id for id, name in _KNOWN.findall(request.prompt)}
        asked = {name for _, _, quote in to_settle(request) for name in _NAME.findall(quote)}
        found = []
        for path, view in request.files.items():
            for number, is_new, line, name in _BUG.findall(view):
                is_late = self.lazy and name not in self.reported
                if (is_new or is_late or name in asked) and self.random.random() >= self.lazy:
                    title = self.random.choice(_TITLES).format(name)
                    near = int(number) + self.random.randint(-2, 2)
                    quote = self.quote(number, line)
                    found.append(finding(path, quote, "high", title, near, id=ids.get(name, "")))
                    self.reported.add(name)
        gone = {name for name in asked if not request.search(f"unsafe_{name}(")}
        fixed = [id for id, _, quote in to_settle(request) if gone & {*_NAME.findall(quote)}]
        return answer(*found, fixed=fixed if self.random.random() >= self.lazy else [])

    def quote(self, number, line):
        return self.random.choice(
            [
                line,
                f"{number}+|{line}",
                line.replace('"', "'").replace(" = ", "="),
                line.partition("(")[0] + "(...)",
                f"{line}  # this one",
            ]
        )


class Desk(ExitStack):
    """`root` is the checkout that commands run in. `script` answers a `Request`."""

    def __init__(self, files, *, marked=("",)):
        super().__init__()
        self.home = Path(tempfile.mkdtemp()).resolve()
        self.callback(shutil.rmtree, self.home)
        for folder in ".local/state/codexd", "bin":
            (self.home / folder).mkdir(parents=True)
        (self.home / "bin/codex").symlink_to(CODEX)
        path = os.pathsep.join([str(self.home / "bin"), os.environ["PATH"]])
        self.enter_context(mock.patch.dict(os.environ, HOME=str(self.home), PATH=path, clear=True))
        (self.home / ".gitconfig").write_text(
            "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n"
        )
        self.root, self.script, self.requests = self.home / "project", Sloppy(), []
        self.notices = []
        for name, text in files.items():
            self.write(name, text)
        self.sh("git init -q && git add -A && git commit -qm start && git switch -qc feat")
        for folder in marked:
            self.write(f"{folder}.codex-pair/context.md", "---\nwakeOn: off\n---\n")
            self.write(f"{folder}.codex-pair/.gitignore", "*\n")
        self.portal = self.enter_context(start_blocking_portal())
        running = self.portal.wrap_async_context_manager(self._running())
        running.__enter__()
        self.callback(running.__exit__, None, None, None)  # A test's failure is not the daemon's.

    @asynccontextmanager
    async def _running(self):
        store = Store(self.home / "state.db")
        async with anyio.create_task_group() as tasks:
            self.app = app = App(store, tasks)
            app.codex.run, app.codex.warm_up = self._answer, lambda caller: None
            caller = app.codex.callers.register(os.environ)
            self.call = SimpleNamespace(app=app, env=dict(os.environ), caller=caller)
            tasks.start_soon(app.scheduler.run)
            yield
            tasks.cancel_scope.cancel()
        store.close()

    async def _answer(self, ask, progress):
        request = Request("", {"input": [{"role": "user", "content": [{"text": ask.prompt}]}]}, 0)
        self.requests.append(request)
        request.search = lambda text: list(ask.tools._files().tree.grep("-l", "-F", "-e", text))
        said = await in_thread(self.script, request) if callable(self.script) else self.script
        return json.dumps(said["text"])

    def sh(self, script, check=True):
        done = subprocess.run(script, shell=True, cwd=self.root, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done

    def commit(self, then="true"):
        self.sh(f"git add -A && git commit -qm work --allow-empty && {then}")

    def read(self, path):
        return (self.root / path).read_text() if (self.root / path).exists() else ""

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def hook(self, kind, session="agent", **fields):
        """What the agent is told."""

        async def handle():
            event = HostEvent(kind, Author(session), str(self.root), **fields)
            reply = await self.app.hooks.handle(event, os.environ)
            reply.close(True)
            self.notices += reply.notices
            return reply.context

        return self.portal.call(handle)

    def edit(self, path, text, session="agent"):
        """An agent's edit, and its background review."""
        before = self.read(path)
        self.write(path, text)
        self.hook("edit", session, edits=(Edited(str(self.root / path), before),))
        assert not self.portal.call(self.app.flush, EVERYTHING, 40)

    def findings(self, status=None):
        wanted = api.ListFindings(path=str(self.root), status=status)
        return self.portal.call(methods.list_findings.run, self.call, wanted)

    def summary(self):
        return [(found.file, found.line, found.status) for found in self.findings()]

    def elsewhere(self):
        return self.portal.call(elsewhere.run, self.call, api.Where(path=str(self.root)))

    def ack(self, id, *, by_agent=False, share=False):
        call = SimpleNamespace(**vars(self.call), by_agent=by_agent)
        wanted = api.Dismiss(id=id, path=str(self.root), reason="It is meant.", share=share)
        return self.portal.call(methods.dismiss.run, call, wanted)

    def _job(self, service, request):
        async def run():
            context = await job_context(self.call, request.cwd, request)
            job = await service.start(context, request)
            return (await self.app.jobs.wait(job.id, 60)).public()

        asked, job = len(self.requests), self.portal.call(run)
        assert job.state == "done", job.error
        sent = [(p, r.changed_lines(p)) for r in self.requests[asked:] for p in r.files]
        prompts = [request.prompt for request in self.requests[asked:]]
        return SimpleNamespace(
            code=exit_code(job), sent=dict(sent), prompts=prompts, result=job.result
        )

    def check(self, **options):
        return self._job(check, jobs.StartCheck(cwd=str(self.root), **options))

    def review(self, *paths, **options):
        named = [str(self.root / path) for path in paths]
        request = jobs.StartReview(cwd=str(self.root), paths=named, **options)
        return self._job(review, request)
