"""One job's folder of copies, with the record that says how far its work has got.

The record is replaced whole, and before the files that it speaks of, so a kill loses nothing.
"""

import json
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from codexd import paths
from codexd.jobs.work import inventory, rewriting, throwaway
from codexd.jobs.work.blobs import Blobs
from codexd.jobs.work.inventory import Inventory, Step
from codexd.offload import blocking
from codexd.protocol.findings import Finding
from codexd.protocol.jobs import WorkState
from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.text import listing, one_line
from codexd.scope.files import ProjectFiles
from codexd.scope.sandbox import Survey
from codexd.scope.scope import Scope
from codexd.store import new_id
from codexd.worktree import stamps
from codexd.worktree.git import repository_of

T = TypeVar("T")

_HEARTBEAT = 2.0
# Codex ends within this long of a daemon that was killed.
_CODEX_OUTLIVES_BY = _HEARTBEAT + 8
_KEPT_SECONDS = 90 * 24 * 3600


class HeldReview(Struct):
    """What a review said of these files. It enters the ledger only when they are applied."""

    paths: list[str]
    findings: list[Finding]
    fixed: list[str]
    told: list[str]


class WorkRecord(Struct):
    """What a job wrote, and how far that has got. There is no `state` while it still writes."""

    root: str
    variables: dict[str, str]
    temporary: str
    """The folder that holds the job's scratch folder and its worktree."""
    copy: str | None = None
    git_folder: str | None = None
    """A repository for a project that has none to borrow, so that its ignore files hold."""
    state: WorkState | None = None
    steps: list[Step] = []
    """The changes that the job made."""
    applied: list[Step] = []
    """The changes that reached the project. They differ from `steps` where edits were merged."""
    pending: list[Step] = []
    """The changes under way. If a later daemon finds any here, they were cut short."""
    unsaved: list[str] = []
    """The files that changed too, and have no copy."""
    private: list[str] = []
    """The unsaved files that git does not ignore."""
    late: list[Step] = []
    """The changes found after a kill that are too recent to be the job's.

    In a worktree, they are new files whose names the project already has, hidden from Codex.
    """
    masked: dict[str, str] = {}
    """The files that are masked in the worktree, each with the blob of its real text."""
    began: float = 0
    reviews: list[HeldReview] = []


class Backup:
    def __init__(self, folder: Path, record: WorkRecord) -> None:
        self.folder, self.record, self.blobs = folder, record, Blobs(folder / "blobs")
        self.root = Path(record.root)
        self.job_root = Path(record.copy or record.root)
        """Where the job writes: the worktree if there is one, and else the project."""
        self.scratch = Path(record.temporary, "scratch")
        self.tools = Path(record.temporary, "tools")
        """Programs that the job's commands can run, and cannot change."""
        self.versions = folder / "versions"
        """Where the user finds the versions that could not be put into the project."""
        self._before = folder / "before.json"

    @classmethod
    @blocking
    def create(
        cls, folder: Path, files: ProjectFiles, variables: dict[str, str], tmp: str, *, copy: bool
    ) -> "Backup":
        # A worktree cannot lie in codexd's own folder or the project, which Codex is denied.
        usable = (os.path.realpath(p) for p in (tmp, tempfile.gettempdir()) if os.path.isdir(p))
        parent = next((p for p in usable if not Path(p).is_relative_to(files.root)), "/var/tmp")
        temporary = Path(parent, f"codexd-{new_id()}")
        record = WorkRecord(str(files.root), variables, str(temporary), began=time.time())
        record.copy = str(temporary / "work" / files.root.name) if copy else None
        record.git_folder = None if repository_of(files.root) else str(files.store.objects.folder)
        backup = cls(folder, record)
        backup.blobs.folder.mkdir(mode=0o700, parents=True)
        backup.save()
        for made in (temporary, backup.scratch, backup.tools, temporary / "work"):
            made.mkdir(mode=0o700)
        return backup

    @classmethod
    @blocking
    def open(cls, folder: Path) -> "Backup | None":
        record = _read(folder / "record.json", WorkRecord)
        return cls(folder, record) if record else None

    @blocking
    def save(self) -> None:
        _write(self.folder / "record.json", self.record)

    def scope(self) -> Scope:
        return Scope(self.root, self.record.variables)

    @blocking
    def make_copy(self, scope: Scope, found: Survey) -> None:
        self.record.masked = throwaway.make(self.job_root, scope, found, self.blobs)
        self.save()

    def _inventory(self, earlier: Inventory | None = None) -> Inventory:
        scope, borrowed = self.scope(), self.record.git_folder
        git = scope.git.in_folder(Path(borrowed), scope.root) if borrowed else scope.git
        git = scope.git.at(self.job_root) if self.record.copy else git
        return inventory.take(git, scope.pruned if borrowed else [], scope, self.blobs, earlier)

    @blocking
    def begin(self) -> list[str]:
        """Copy the files just before Codex may write. Returns those that were too large."""
        if self._before.exists():  # An earlier try may have written already.
            return []
        _write(self._before, before := self._inventory())
        return before.too_large

    @blocking
    def written_so_far(self) -> list[str]:
        before = _read(self._before, Inventory) or Inventory(0)
        return [
            step.path for step in inventory.compare(before, self._inventory(before))[0] if step.new
        ]

    @contextmanager
    def heartbeat(self) -> Iterator[None]:
        """Keep touching the record, so that its time tells after a kill when the job last ran."""

        def beat() -> None:
            while not done.wait(_HEARTBEAT):
                with suppress(OSError):
                    os.utime(self.folder / "record.json")

        done = threading.Event()
        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    @blocking
    def finish(self, *, killed: bool = False) -> None:
        """Record what was written, and remove the worktree."""
        record, before = self.record, _read(self._before, Inventory)
        if not record.state and before and self.job_root.is_dir():
            after = self._inventory(before)
            steps, record.unsaved = inventory.compare(before, after)
            needed = {id for step in steps for id in step.ids}
            self.blobs.unpack(before.packed[id] for id in needed & before.packed.keys())
            steps = throwaway.unmasked(steps, record.masked, self.blobs)
            record.private = sorted({*before.listed, *after.listed}.intersection(record.unsaved))
            late = set()
            if record.copy:
                new = (step.path for step in steps if step.ids and not step.old)
                there = {path for path in new if os.path.lexists(self.root / path)}
                late = there.difference(after.listed).union(filter(self.scope().private, there))
            elif killed:
                end = (self.folder / "record.json").stat().st_mtime + _CODEX_OUTLIVES_BY
                late = {path for path, stamp in after.seen.items() if stamp.ctime > end}
            record.late = [step for step in steps if step.path in late]
            steps = [step for step in steps if step.path not in late]
            self._set_aside([step if record.copy else step.inverse for step in record.late])
            record.steps, record.applied = steps, [] if record.copy else steps
            if any(step.ids for step in (*steps, *record.late)):
                record.state = "waiting" if record.copy else "applied"
            self.save()
        throwaway.remove(Path(record.temporary))
        if not record.state:
            return shutil.rmtree(self.folder)
        if before:
            self.blobs.keep_only({id for step in record.steps for id in step.ids})
            self._before.unlink()
        return None

    @blocking
    def expire(self) -> None:
        """Remove an old backup whose job is gone. A newer one stays, in case of a lost database."""
        record = stamps.of(self.folder / "record.json")
        if record and record.mtime < time.time() - _KEPT_SECONDS:
            shutil.rmtree(self.folder)

    @blocking
    def rewrite(self, state: WorkState) -> list[Step]:
        """Take the steps to `applied` or `undone`, in all of the project's files or in none."""
        record = self.record
        self.roll_back()
        if not self.root.is_dir():
            raise CodexdError(Code.UNAVAILABLE, f"{self.root} is gone. Nothing was changed.")
        steps = record.steps if state == "applied" else [s.inverse for s in record.applied]
        if lost := [s.path for s in steps if not all(map(self.blobs.is_sound, s.ids))]:
            message = f"codexd's copy of {names(lost)} is missing or damaged. Nothing was changed."
            raise CodexdError(Code.UNAVAILABLE, message)
        try:
            planned, clashing = rewriting.plan(self.root, steps, self.blobs)
            if clashing:
                raise self._clash(clashing)
            if state == "undone":
                self._require_all_of_the_work(steps, planned)
            record.pending = planned
            self.save()
            rewriting.carry_out(self.root, planned, self.blobs)
            done = msgspec.structs.replace(record, state=state, pending=[])
            done.applied = planned if state == "applied" else []
            _write(self.folder / "record.json", done)
            self.record = done
        except OSError as error:
            self.roll_back()
            cause = f"{names([str(error.filename or self.root)])}: {error.strerror}"
            raise CodexdError(Code.UNAVAILABLE, f"{cause}. Nothing was changed.") from None
        return planned

    def _require_all_of_the_work(self, steps: Sequence[Step], planned: Sequence[Step]) -> None:
        """Refuse an undo while part of the work is elsewhere. A file may be put back by hand."""
        lacking = sorted({s.path for s in steps if s.ids} - {step.path for step in planned})
        elsewhere = (
            "rev-list --all --reflog --full-history --max-count=1 --ignore-missing --stdin "
            f"--max-age={int(self.record.began)} ^HEAD"
        )
        is_elsewhere = (
            git.run(*elsewhere.split(), stdin="\n:(literal)".join(["--", *group]).encode())
            for git, group in self.scope().git.by_repository(filter(str.isprintable, lacking))
        )
        if lacking and (not any(step.ids for step in planned) or any(is_elsewhere)):
            self._set_aside(steps)
            raise CodexdError(
                Code.CONFLICT,
                f"Nothing was changed: there is nothing to undo in {names(lacking)}. "
                "If that work is on another branch or in a stash, bring it here first. "
                f"The versions from before it are in {self.versions}.",
            )

    def _clash(self, steps: Sequence[Step]) -> CodexdError:
        where = names([step.path for step in steps])
        message = f"Nothing was changed, because edits made since clash in {where}."
        if self._set_aside(steps):
            message += f" To merge by hand, the versions that were to go in are in {self.versions}."
        return CodexdError(Code.CONFLICT, message)

    def _set_aside(self, steps: Sequence[Step]) -> bool:
        """Put the steps' new files in `versions`. Returns whether there are any."""
        files = {s.path: s.new for s in steps if s.new and s.new.is_file}
        for path, entry in files.items():
            if self.blobs.path(entry.id).exists():
                rewriting.put(self.versions / path, entry, self.blobs)
        return bool(files)

    @blocking
    def roll_back(self) -> None:
        """Take back an `apply` or an `undo` that was cut short."""
        if not (self.record.pending and self.root.is_dir()):
            return
        try:
            rewriting.roll_back(self.root, self.record.pending, self.blobs)
        except OSError as error:
            raise CodexdError(
                Code.UNAVAILABLE,
                f"Only some files are changed, and {names([str(error.filename)])} cannot be put "
                f"back: {error.strerror}. Nothing is lost. See to that, and run this again.",
            ) from None
        self.record.pending = []
        self.save()


def shown(path: str) -> str:
    """Escape a name that is not UTF-8, so that it can be stored and sent."""
    return os.fsencode(path).decode(errors="backslashreplace")


def names(paths: Sequence[str], most: int = 50) -> str:
    """List paths in a message."""
    return listing([one_line(shown(path), 500) for path in paths], most)


# Python's own JSON is used, because it can hold names that are not UTF-8.
def _write(file: Path, value: object) -> None:
    with paths.replacing(file) as draft, draft.open("w") as stream:
        json.dump(msgspec.to_builtins(value), stream)
        stream.flush()
        os.fsync(stream.fileno())


def _read(file: Path, kind: type[T]) -> T | None:
    return msgspec.convert(json.loads(file.read_bytes()), kind) if file.exists() else None
