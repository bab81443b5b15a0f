"""What codexd writes under `.codex-pair/`, in codex-pair's formats. No write follows a link."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from codexd import paths
from codexd.project.marker import FOLDER, Project
from codexd.protocol.findings import Finding
from codexd.protocol.text import shorten
from codexd.worktree import source

LOG = "log.jsonl"
_SAFELY = os.O_NOFOLLOW | os.O_NONBLOCK | os.O_CLOEXEC
_KEPT_LINES = 1000


class Sentinel(msgspec.Struct, rename="camel", omit_defaults=True):
    """What `state/paused` holds. Any other content, or none, is a manual pause."""

    kind: str = "manual"
    reason: str = ""
    at: str = ""
    v: int = 0
    reset_hint: str | None = None


def timestamp(seconds: float) -> str:
    text = datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
    return text.replace("+00:00", "Z")


@contextmanager
def _folder(project: Project, *, state: bool = False) -> Iterator[int]:
    """Open `.codex-pair/`, or its `state/`, without following a link."""
    with ExitStack() as stack:
        folder = os.open(project.folder, os.O_DIRECTORY | _SAFELY)
        stack.callback(os.close, folder)
        if state:
            with suppress(FileExistsError):
                os.mkdir("state", dir_fd=folder)
            folder = os.open("state", os.O_DIRECTORY | _SAFELY, dir_fd=folder)
            stack.callback(os.close, folder)
        yield folder


def append_log(project: Project, now: float, fields: dict[str, object]) -> None:
    line = msgspec.json.encode({"timestamp": timestamp(now), **fields}, enc_hook=str) + b"\n"
    limit = project.settings.max_log_bytes
    flags = os.O_RDWR | os.O_APPEND | os.O_CREAT | _SAFELY
    with _folder(project) as folder, open(os.open(LOG, flags, 0o600, dir_fd=folder), "a+b") as file:
        file.write(line)
        if file.tell() > limit:
            # At most half stays, so that the next entries do not each rewrite the file.
            file.seek(-min(file.tell(), max(limit // 2, len(line) + 1)), os.SEEK_END)
            kept = file.readlines()[1:][-_KEPT_LINES:]
            paths.write(Path(LOG), b"".join(kept) or line, dir_fd=folder)


def log_concerns(problems: list[Finding]) -> dict[str, object]:
    """Build a log entry's findings. codex-pair's `counts` take a critical one for a high one."""
    concerns: dict[str, list[str]] = {"high": [], "med": [], "low": []}
    for p in problems:
        text = f"{p.title}\n{p.file}:{p.line}: {p.body}\n{p.recommendation}"
        concerns["high" if p.severity == "critical" else p.severity].append(shorten(text, 800))
    counts = {name: len(texts) for name, texts in concerns.items()}
    critical = sum(p.severity == "critical" for p in problems)
    return {"counts": counts, "critical": critical, "concerns": concerns}


def read_sentinel(project: Project) -> Sentinel | None:
    try:
        data = source.read_bytes(f"{project.owner}/{FOLDER}/state/paused")
        return None if data is None else msgspec.json.decode(data, type=Sentinel)
    except (source.NotText, ValueError, RecursionError):
        return Sentinel()


def write_sentinel(project: Project, sentinel: Sentinel | None) -> None:
    """Write `state/paused`. For None it is empty, which means a manual pause."""
    with _folder(project, state=True) as folder:
        data = msgspec.json.encode(sentinel) if sentinel else b""
        paths.write(Path("paused"), data, dir_fd=folder)


def remove_sentinel(project: Project) -> None:
    with _folder(project, state=True) as folder:
        for name in ("paused", "failures.json"):
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=folder)


def keep_out_of_git(folder: Path) -> None:
    """Write a `.gitignore` that ignores itself too, so that no file of the user's must change."""
    with suppress(FileExistsError), (folder / ".gitignore").open("x") as file:
        file.write("*\n")
