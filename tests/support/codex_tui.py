"""The real Codex TUI in a tmux pane, beside a pane that stands for the agent who asks it."""

import json
import re
import shlex

from tests.support.world import eventually

PLACEHOLDER = "Ask Codex to do anything"
_MESSAGE = re.compile(r"(\[codexd chat-\w+\])\n(.*)\n\1", re.S)


def prompt_of(request):
    """What was asked, without the markers."""
    found = _MESSAGE.fullmatch(request.prompt)
    return found[2] if found else request.prompt


def _wants_a_title(request):
    return "format" in request.body.get("text", {})


class Desk:
    """One tmux session. `replies` has the model's steps for a prompt; any other is echoed."""

    def __init__(self, project, tmux):
        self.world, self.project, self.tmux = project.world, project, tmux
        self.replies = {}
        self.world.codex.script = self._script
        self.configure()
        self.own = tmux.start("cat", cwd=project.root, width=80, height=30)
        self.env = {"TMUX": f"{tmux.socket},1,0", "TMUX_PANE": self.own}

    def configure(self, top="", *, trusted=True):
        trust = f'[projects.{json.dumps(str(self.project.root))}]\ntrust_level = "trusted"'
        top = f'approval_policy = "on-request"\nsandbox_mode = "read-only"\n{top}'
        self.world.codex_config(top, tables=trust if trusted else "")

    def _script(self, request):
        if _wants_a_title(request):
            return {"text": {"title": "Chat"}}
        prompt = prompt_of(request)
        return self.replies.get(prompt, {"text": f"Re: {prompt[:40]}"})

    @property
    def asked(self):
        """The prompt of each turn that reached the model."""
        turns = (r for r in self.world.codex.requests if not (_wants_a_title(r) or r.outputs))
        return list(map(prompt_of, turns))

    def window(self, *command):
        shown = "-P", "-F", "#{pane_id}"
        where = "-t", self.tmux("display-message", "-p", "-t", self.own, "#{session_id}:")
        command = shlex.join(map(str, command))
        return self.tmux("new-window", "-d", *where, *shown, "-c", self.project.root, command)

    def open(self, *options, env=None):
        """Left to itself, the TUI would install and start a shared server and an updater."""
        server = () if "--remote" in options else ("--no-daemon",)
        variables = (f"{name}={value}" for name, value in (env or {}).items())
        return self.ready(self.window("env", *variables, "codex", *server, *options))

    def ready(self, pane):
        """The composer is drawn before there is a thread; the footer gives the effort after."""
        self.tmux.expect(pane, " default · ")
        self.tmux.expect(pane, PLACEHOLDER)
        return pane

    def draft(self, pane, text):
        self.tmux(
            "set-buffer", "-b", "typed", text, ";", "paste-buffer", "-pdb", "typed", "-t", pane
        )
        self.tmux.expect(pane, text)

    def say(self, pane, text):
        """As the user."""
        self.draft(pane, text)
        self.press(pane, "Enter")

    def press(self, pane, key):
        self.tmux("send-keys", "-t", pane, key)

    def cli(self, *args, **options):
        return self.project.cli("chat", *args, env=self.env, **options)

    def json(self, *args, **options):
        return self.project.json("chat", *args, env=self.env, **options)

    def call(self, method, **params):
        return self.world.call(method, socket=self.tmux.socket, own_pane=self.own, **params)

    def send(self, prompt, **params):
        """The job's id."""
        return self.call("chat.send", cwd=self.project.root, prompt=prompt, **params)["id"]

    def begin(self, prompt):
        """The job's id, once the model has the prompt."""
        id = self.send(prompt)
        eventually(lambda: prompt in self.asked)
        return id

    def wait(self, id):
        return self.world.call("jobs.wait", id=id, timeout=50)

    def answer(self, id):
        job = self.wait(id)
        assert job["state"] == "done", job
        return job["result"]

    def states(self):
        return {pane["id"]: pane["state"] for pane in self.call("chat.panes")}
