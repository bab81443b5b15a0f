"""A folder with real git, whose snapshots are taken by calling codexd's functions."""

import os
import subprocess
import time
from pathlib import Path

from codexd import paths
from codexd.jobs import choosing
from codexd.jobs.workspace import Workspace
from codexd.protocol.jobs import StartReview
from codexd.scope.scope import Scope
from codexd.worktree import stamps
from codexd.worktree.snapshots import Snapshots
from codexd.worktree.tracker import Tracker
from codexd.worktree.tree import blob_texts

FILES = {"a.py": "".join(f"line {n}\n" for n in range(1, 10)), "b.py": "b\n", "lib/c.py": "c\n"}
_CONFIG = """\
[user]
name = Test
email = test@example.invalid
[init]
defaultBranch = main
[core]
editor = true
[protocol "file"]
allow = always
[uploadpack]
allowFilter = true
"""


def home_at(folder):
    (folder / ".gitconfig").write_text(_CONFIG)
    return {"HOME": str(folder), "PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}


def added(before, after):
    """The lines that a change adds, or "deleted"."""
    known = set(before.split("\n"))
    return [line for line in after.splitlines() if line not in known] if after else "deleted"


class Folder:
    def __init__(self, root: Path, files=()):
        self.root, self.env = root, {}
        root.mkdir(parents=True, exist_ok=True)
        for path in files:
            self.write(path, files[path])
        self.restart()

    @classmethod
    def committed(cls, root, files=FILES, options=""):
        folder = cls(root, files)
        folder.sh(f"git init -q {options} && git add -A && git commit -qm start")
        return folder

    def restart(self):
        """Forget all that is not on disk, as a killed daemon does."""
        self.snapshots, self._tracker = Snapshots(paths.snapshots()), None

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(text if isinstance(text, bytes) else text.encode())

    def sh(self, script):
        done = subprocess.run(["sh", "-ec", script], cwd=self.root, capture_output=True)
        assert done.returncode == 0, (script, done.stdout, done.stderr)
        return done.stdout.decode(errors="replace")

    @property
    def scope(self):
        return Scope(self.root, self.env)

    @property
    def store(self):
        return self.snapshots.of(self.scope.git)

    @property
    def tracker(self):
        self._tracker = self._tracker or Tracker(self.store)
        return self._tracker

    def scan(self):
        """What was written since the last scan."""
        if not self.tracker.state.tree:
            now = time.time()
            while stamps.file_clock() <= now:  # Nothing so far is to count as written.
                time.sleep(0.001)
        self.tracker.state.observed.clear()
        self.tracker.scan(self.scope, {}, stamps.file_clock())
        return list(self.tracker.state.observed)

    def texts_of(self, *files):
        blobs = ((file.path, id) for file in files for id in (file.old, file.new))
        return blob_texts(self.store.objects.git, blobs)

    def written_by(self, script):
        """For each file that a command is credited with: its new lines, or why it is withheld."""
        if not self.tracker.state.tree:
            self.scan()
        self.sh(script)
        found = {}
        for seen in reversed(self.scan()):  # What is on disk comes first, and so prevails.
            file, texts = seen.file, self.texts_of(seen.file)
            lines = added(texts.get(file.old, ""), texts.get(file.new, ""))
            found[file.path] = seen.withheld or lines
        return found

    def target(self, *named, **options):
        place = Workspace.at(str(self.root), self.env)
        files = [str(self.root / path) for path in named]
        request = StartReview(cwd=str(self.root), paths=files, **options)
        return choosing.choose(self.snapshots, place, request)

    def reviewed(self, *named, **options):
        """For each file of a review's target: its new lines, or why it is left out."""
        target = self.target(*named, **options)
        omitted = {o.file: o.reason for o in target.excluded + target.unreviewed}
        return omitted | {
            c.path: added(c.before, c.after) if c.has_text else "; ".join(c.notes)
            for c in target.raw
        }

    def stored(self):
        """Every object that the store has of its own."""
        alternates = self.store.objects.folder / "objects/info/alternates"
        borrowed = alternates.read_bytes() if alternates.exists() else b""
        alternates.write_bytes(b"")
        objects = self.store.objects.git.run("cat-file", "--batch", "--batch-all-objects")
        alternates.write_bytes(borrowed)
        return objects

    def store_size(self):
        return sum(file.stat().st_size for file in self.store.objects.folder.rglob("*"))
