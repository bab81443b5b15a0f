"""A project in a test's world, and a session that edits it."""

import json
import time
from functools import cached_property


class Project:
    def __init__(self, world, root):
        self.world, self.root = world, root

    def write(self, path, text):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return file

    def configure(self, context="A shop. Money is whole cents.", **settings):
        head = "".join(f"{key}: {value}\n" for key, value in settings.items())
        self.write(".codex-pair/context.md", f"---\n{head}---\n{context}\n")
        self.write(".codex-pair/.gitignore", "*\n")

    def sh(self, script, check=0):
        return self.world.run("sh", "-c", script, cwd=self.root, check=check).stdout

    def cli(self, *args, **options):
        return self.world.cli(*args, cwd=self.root, **options)

    def json(self, *args, **options):
        return json.loads(self.cli(*args, "--json", **options).stdout)

    def status(self):
        return self.world.call("status", path=self.root)

    def findings(self, status="open"):
        return self.world.call("findings.list", path=self.root, status=status)

    def settle(self):
        """Review everything that is waiting."""
        self.world.call("flush", path=self.root, wait=50)

    def log(self, *verdicts):
        path = self.root / ".codex-pair/log.jsonl"
        entries = map(json.loads, path.read_text().split("\n")[:-1]) if path.exists() else ()
        return [entry for entry in entries if not verdicts or entry.get("verdict") in verdicts]

    def session(self, id="session-1", **options):
        return Session(self, id, **options)


class Said:
    """What a hook put out."""

    def __init__(self, done):
        self.code, self.stdout, self.stderr = done.returncode, done.stdout, done.stderr

    @cached_property
    def json(self):
        return json.loads(self.stdout or "{}")

    @property
    def context(self):
        """What reaches the model."""
        added = self.json.get("hookSpecificOutput", {}).get("additionalContext")
        return added or self.json.get("reason") or (self.stderr if self.code == 2 else "")

    @property
    def notice(self):
        """What the user sees."""
        return self.json.get("systemMessage", "")


class Session:
    """Plays Claude Code's side of the hooks, through the real shim."""

    def __init__(self, project, id, *, agent=None, env=None):
        self.project, self.world, self.id, self.agent = project, project.world, id, agent
        self.env = env or {}

    def payload(self, event, **fields):
        common = {"session_id": self.id, "cwd": str(self.project.root), "hook_event_name": event}
        return json.dumps(common | ({"agent_id": self.agent} if self.agent else {}) | fields)

    def send(self, payload, mode="hook"):
        return Said(self.world.run(*self.world.shim(mode=mode), input=payload, env=self.env))

    def hook(self, event, mode="hook", **fields):
        return self.send(self.payload(event, **fields), mode)

    def edit_payload(self, path, text):
        """Writes the file, and returns what Claude Code would then send."""
        file = self.project.root / path
        before = file.read_bytes().decode(errors="replace") if file.exists() else None
        self.project.write(path, text)
        response = {"type": "create" if before is None else "update", "originalFile": before}
        tool = {"tool_name": "Write", "tool_input": {"file_path": str(file)}}
        return self.payload("PostToolUse", **tool, tool_response=response)

    def edit(self, path, text):
        return self.send(self.edit_payload(path, text))

    def reviewed(self, path, text):
        """Edit, and wait for the review."""
        said = self.edit(path, text)
        self.project.settle()
        return said

    def shell(self, command):
        tool = {"tool_name": "Bash", "tool_input": {"command": command}}
        self.hook("PreToolUse", **tool)
        began = time.monotonic()
        self.project.sh(command)
        return self.hook("PostToolUse", **tool, duration_ms=(time.monotonic() - began) * 1000)

    def start(self):
        return self.hook("SessionStart", source="startup")

    def prompt(self, text="go on"):
        return self.hook("UserPromptSubmit", prompt=text)

    def stop(self):
        return self.hook("Stop")

    def wait(self):
        return self.hook("Stop", mode="wait")

    def end(self):
        return self.hook("SessionEnd", reason="clear")
