"""A private home with the real Codex and Claude Code on its PATH, and scripted models behind them.

CODEXD_TEST_CODEX and CODEXD_TEST_CLAUDE name other binaries to run the tests against.
"""

import importlib.util
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from unittest import mock

import psutil
from codex_cli_bin import bundled_codex_path

from codexd import paths
from codexd.install import shim
from tests.support.models import ClaudeModel, CodexModel

CHECKOUT = Path(__file__).parents[2]
CODEX = os.environ.get("CODEXD_TEST_CODEX") or str(bundled_codex_path())
CLAUDE = os.environ.get("CODEXD_TEST_CLAUDE") or str(
    Path(importlib.util.find_spec("claude_agent_sdk").origin).parent / "_bundled/claude"
)
PROVIDER_KEY = "dummy-provider-key"
NO_RETRIES = "request_max_retries = 0\nstream_max_retries = 0"
_ENVIRONMENT = threading.RLock()


def eventually(check, seconds=40):
    """The first true value that `check` gives."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


class RpcError(Exception):
    def __init__(self, error):
        super().__init__(error["message"])
        self.code = error["code"]


class Rpc:
    """A client of the socket that shares no code with codexd."""

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        try:
            self.socket.connect(str(path))
        except OSError:
            self.socket.close()
            raise
        self.socket.settimeout(60)
        self._lines = self.socket.makefile("rb")
        self.events = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._lines.close()
        self.socket.close()

    def read(self):
        if not (line := self._lines.readline()):
            raise ConnectionResetError
        return json.loads(line)

    def call(self, method, **params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        self.socket.sendall(json.dumps(request, default=str).encode() + b"\n")
        while "id" not in (reply := self.read()):
            self.events.append(reply["params"])
        if "error" in reply:
            raise RpcError(reply["error"])
        return reply["result"]

    def event(self):
        return self.events.pop(0) if self.events else self.read()["params"]


class World:
    def __init__(self, home_name="home"):
        self.base = Path(tempfile.mkdtemp(prefix="cxd")).resolve()
        self.home, self.bin = self.base / home_name, self.base / "bin"
        for folder in (self.home / ".codex", self.bin, self.base / "tmp"):
            folder.mkdir(parents=True)
        self.codex, self.claude = CodexModel(), ClaudeModel()
        self.codex_config()
        codexd = Path(sys.executable).with_name("codexd")
        for name, target in {"codex": CODEX, "claude": CLAUDE, "codexd": codexd}.items():
            (self.bin / name).symlink_to(target)
        tools = {os.path.dirname(shutil.which(tool) or "/bin/") for tool in ("git", "tmux", "node")}
        self.env = {
            "HOME": str(self.home),
            "PATH": os.pathsep.join(dict.fromkeys([str(self.bin), "/usr/bin", "/bin", *tools])),
            "TMPDIR": str(self.base / "tmp"),
            "LANG": "C.UTF-8",
            "SCRIPTED_KEY": PROVIDER_KEY,
            "ANTHROPIC_API_KEY": "dummy-host-key",
            "ANTHROPIC_BASE_URL": self.claude.url,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
        }
        identity = "[user]\nname = Test\nemail = test@example.invalid\n"
        (self.home / ".gitconfig").write_text(f"{identity}[init]\ndefaultBranch = main\n")
        self._children = []

    def codex_config(self, top="", provider=f'env_key = "SCRIPTED_KEY"\n{NO_RETRIES}', tables=""):
        text = f"{top}\n{self.codex.config(provider)}\n{tables}\n"
        (self.home / ".codex/config.toml").write_text(text)

    def config(self, **values):
        """codexd's own config.toml."""
        path = self.home / ".config/codexd/config.toml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in values.items()))

    @contextmanager
    def inside(self):
        """For calling codexd's own functions as this world's user."""
        with _ENVIRONMENT, mock.patch.dict(os.environ, self.env, clear=True):
            yield

    @property
    def state(self):
        with self.inside():
            return paths.home()

    @property
    def socket(self):
        with self.inside():
            return paths.socket()

    def shim(self, host="claude", mode="hook"):
        with self.inside():
            if not shim.location().exists():
                shim.install()
            return shim.command(host, mode)

    def run(self, *command, cwd=None, env=None, input="", check=None):
        """`check` is the exit code to insist on."""
        done = subprocess.run(
            list(map(str, command)),
            cwd=cwd or self.home,
            env=self.env | (env or {}),
            input=input,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=100,
        )
        assert check in (None, done.returncode), (done.returncode, done.stdout, done.stderr)
        return done

    def spawn(self, *command, cwd=None, env=None, **options):
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True} | options
        options.setdefault("stderr", subprocess.PIPE)
        env = self.env | (env or {})
        child = subprocess.Popen(list(map(str, command)), cwd=cwd or self.home, env=env, **options)
        self._children.append(child)
        return child

    def cli(self, *args, check=0, **options):
        return self.run(self.bin / "codexd", *args, check=check, **options)

    def connect(self):
        """A connection to the daemon, which is started if need be."""
        try:
            return Rpc(self.socket)
        except OSError:
            self.cli("status")
            return Rpc(self.socket)

    def call(self, method, **params):
        with self.connect() as rpc:
            rpc.call("hello", env=self.env)
            return rpc.call(method, **params)

    def daemon(self):
        return psutil.Process(self.call("hello")["daemon"]["pid"])

    def workers(self):
        return [p for p in self.processes() if "app-server" in p.info["cmdline"]]

    def kill_daemon(self):
        daemon = self.daemon()
        daemon.kill()
        eventually(lambda: daemon.pid not in [process.pid for process in self.processes()])

    def processes(self):
        """Every live process that was started in this world."""
        found = []
        for process in psutil.process_iter(["cmdline"]):
            with suppress(psutil.Error):
                if process.info["cmdline"] and process.environ().get("HOME") == str(self.home):
                    found.append(process)
        return found

    def project(self, name="project", files=None, *, git=True, marker=True, **settings):
        project = Project(self, self.home / name)
        project.root.mkdir(parents=True)
        for path, text in (files or {}).items():
            project.write(path, text)
        if git:
            project.sh("git init -q && git add -A && git commit -qm start --allow-empty")
        if marker:
            project.configure(**settings)
        return project

    def _wind_down(self):
        """Repeated, because the last hook of a host that is ending may start a new daemon."""
        pids = [process.pid for process in self.processes()]
        with suppress(OSError, ValueError):
            if (pid := int((self.state / "codexd.lock").read_text())) in pids:
                os.kill(pid, signal.SIGTERM)
                os.kill(pid, signal.SIGCONT)
        return not pids

    def close(self):
        """Fails if anything is still running once the daemon has been stopped."""
        try:
            for child in self._children:
                child.kill()
                with child, suppress(OSError):
                    child.wait()
            with suppress(AssertionError):
                eventually(self._wind_down, 10)
            left = self.processes()
            for process in left:
                with suppress(psutil.Error):
                    process.kill()
            assert not left, [process.info["cmdline"] for process in left]
        finally:
            self.codex.close()
            self.claude.close()
            if not self.socket.is_relative_to(self.base):
                shutil.rmtree(self.socket.parent, ignore_errors=True)
            shutil.rmtree(self.base, ignore_errors=True)

    def crashes(self):
        """The errors that the daemon caught and logged."""
        texts = (self.state / name for name in ("daemon.log", "daemon.err"))
        lines = [line for path in texts if path.is_file() for line in path.read_text().splitlines()]
        return [line for line in lines if "Traceback" in line]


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
