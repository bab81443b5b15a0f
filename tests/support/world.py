"""A private home with the real Codex and Claude Code on its PATH, and scripted models behind them.

CODEXD_TEST_CODEX and CODEXD_TEST_CLAUDE name other binaries to run the tests against.
"""

import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import psutil
from codex_cli_bin import bundled_codex_path

from codexd import paths
from codexd.install import shim
from tests.support.models import ClaudeModel, CodexModel
from tests.support.projects import Project
from tests.support.rpc import Rpc

CHECKOUT = Path(__file__).parents[2]
CODEX = os.environ.get("CODEXD_TEST_CODEX") or str(bundled_codex_path())
CLAUDE = os.environ.get("CODEXD_TEST_CLAUDE") or str(
    Path(importlib.util.find_spec("claude_agent_sdk").origin).parent / "_bundled/claude"
)
CODEXD = Path(sys.executable).with_name("codexd")
PROVIDER_KEY = "dummy-provider-key"
NO_RETRIES = "request_max_retries = 0\nstream_max_retries = 0"
_ENVIRONMENT = threading.RLock()


def eventually(check, seconds=90):
    """The first true value that `check` gives."""
    began = time.monotonic()
    while not (value := check()):
        waited = time.monotonic() - began
        assert waited < seconds, "the condition never came true"
        time.sleep(min(0.02 + waited / 5, 0.2))
    return value


def files_with(text, folder):
    """The files that hold `text`, in a folder whose files may come and go."""
    found = []
    for path in (Path(parent, name) for parent, _, names in os.walk(folder) for name in names):
        with suppress(FileNotFoundError):
            if path.is_file() and not path.is_symlink() and text.encode() in path.read_bytes():
                found.append(path)
    return found


def _has_ended(process):
    """A dying process loses its command line at once, but its socket only with its last thread."""
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
    return True


class World:
    def __init__(self, home_name="home", warm=None):
        """With `warm`, a `WarmPython`, `cli` and the hooks of `shim` start codexd through it."""
        self._warm = warm
        self.base = Path(tempfile.mkdtemp(prefix="cxd")).resolve()
        self.home, self.bin = self.base / home_name, self.base / "bin"
        for folder in (self.home / ".codex", self.bin, self.base / "tmp"):
            folder.mkdir(parents=True)
        self.codex, self.claude = CodexModel(), ClaudeModel()
        self.codex_config()
        for name, target in {"codex": CODEX, "claude": CLAUDE, "codexd": CODEXD}.items():
            (self.bin / name).symlink_to(target)
        # Codex runs this slow script at each start, and does without it if it fails.
        (self.bin / "lsb_release").symlink_to(shutil.which("false"))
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

    def relay(self, old, new):
        """Put the real Codex behind a filter that alters what it says."""
        script = self.bin / "relay"
        script.write_text(f"#!/bin/sh\n'{CODEX}' \"$@\" | sed -u 's/{old}/{new}/'\n")
        script.chmod(0o755)
        self.config(codexBinary=str(script))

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
            *launch, python, home = shim.command(host, mode)
        return [*launch, str(self._warm.path) if self._warm else python, home]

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
            timeout=240,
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
        codexd = [self._warm.path, "-I", "-m", "codexd"] if self._warm else [self.bin / "codexd"]
        return self.run(*codexd, *args, check=check, **options)

    def connect(self):
        """A connection to the daemon, which is started if need be."""
        for _ in range(3):  # one with a short idle time may be gone again
            with suppress(OSError):
                return Rpc(self.socket)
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
        eventually(lambda: _has_ended(daemon))

    def processes(self):
        """Every live process that was started in this world, oldest first.

        Read its `info`, since it may be gone by the time that you ask it.
        """
        found = []
        for pid in filter(self._may_be_ours, psutil.pids()):
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                process.info = process.as_dict(["cmdline", "environ", "ppid", "create_time"], ())
                if command := process.info["cmdline"]:
                    # Codex's sandbox has an empty environment.
                    sandbox = "bwrap" in command[0] and any(str(self.base) in w for w in command)
                    if sandbox or dict(process.info["environ"]).get("HOME") == str(self.home):
                        found.append(process)
        # Until it has run its own program, a child looks like a second copy of its parent.
        commands = {process.pid: process.info["cmdline"] for process in found}
        found = [p for p in found if commands.get(p.info["ppid"]) != p.info["cmdline"]]
        return sorted(found, key=lambda process: process.info["create_time"])

    def _may_be_ours(self, pid):
        """Tests poll for processes, and psutil takes several times as long to rule one out."""
        if sys.platform != "linux":
            return True
        with suppress(OSError), open(f"/proc/{pid}/cmdline", "rb", 0) as file:
            if command := file.read():
                return bytes(self.base) in command + Path(f"/proc/{pid}/environ").read_bytes()
        return False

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
                # On a busy disk, closing the database can take long.
                eventually(self._wind_down, 25)
            left = []
            for process in self.processes():
                with suppress(psutil.Error):
                    left.append((process.info["cmdline"], process.status(), process.cpu_times()))
                    process.kill()
            assert not left, left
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
