"""Real commits that brought in a bug: the model-labelled ones, and more mined from a history."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from codexd.changes.change import FileChange
from codexd.worktree import diff, source

_SOURCE = re.compile(r"\.(c|h|cc|cpp|py|js|ts|tsx|go|rs|java|rb|sh)$")
_TEST = re.compile(r"(^|[/_.-])(tests?|testing|specs?|playground|examples?|docs)[/_.-]")
_BLAMES = re.compile(
    r"(?:regress\w*|introduced|broke\w*|caused|bug|follow-?up|fixes|since)\b[^.]{0,60}?"
    r"(?:\b([0-9a-f]{8,40})\b|(?<=by |in |om )#(\d+))",
    re.I,
)
_MAX_FILES, _MAX_LINES, _MAX_FIX_PLACES = 6, 400, 8


class Place(NamedTuple):
    """Lines `start` to `end`, inclusive, in the tree at the change."""

    file: str
    start: int
    end: int


class Regression(NamedTuple):
    clone: Path
    change: str
    files: list[str]
    faults: list[Place]
    lookups: list[Place]
    """These decided the review."""
    rounds: tuple[list[Place], ...] = ()
    """These are all the look-ups, shared out over the rounds in which they were made."""

    def changes(self) -> list[FileChange]:
        return [
            FileChange.of(
                path, text(self.clone, f"{self.change}^", path), text(self.clone, self.change, path)
            )
            for path in self.files
        ]


def git(clone: Path, *arguments: str) -> str:
    """What git printed. A commit or a file that is not there gives nothing."""
    done = subprocess.run(["git", "-C", clone, *arguments], capture_output=True, check=False)
    return done.stdout.decode(errors="replace")


def text(clone: Path, commit: str, path: str) -> str:
    return source.normalise(path, git(clone, "cat-file", "blob", f"{commit}:{path}"))


def rows() -> list[dict]:
    return msgspec.json.decode(Path(__file__).with_suffix(".json").read_bytes())["regressions"]


def labelled(clone: Path) -> Iterator[Regression]:
    for row in rows():
        if _commit(clone, row["change"]):
            fault = row["fault"]
            yield Regression(
                clone,
                row["change"],
                row["files"],
                [Place(fault["file"], fault["line"], fault["line"])] if fault else [],
                [Place(x["file"], x["start"], x["end"]) for x in row["lookups"] if x["deciding"]],
                _in_rounds(
                    [Place(x["file"], x["start"], x["end"]) for x in row["lookups"]], row["rounds"]
                ),
            )


def _in_rounds(places: list[Place], rounds: int) -> tuple[list[Place], ...]:
    return tuple(filter(None, (places[number::rounds] for number in range(rounds))))


def mined(clone: Path) -> Iterator[Regression]:
    """Commits that a small fix blames in its message, the newest fix first.

    Their faults are the places that the fix touches. Nobody has checked that the blame is right.
    """
    log = git(clone, "log", "--no-merges", "-n", "20000", "--format=%H%n%B%x00")
    messages = dict(entry.strip().partition("\n")[::2] for entry in log.split("\0"))
    merged_as = {
        match[1]: commit
        for commit, message in messages.items()
        if (match := re.match(r".*\(#(\d+)\)$", message, re.M))
    }
    seen = {row["change"] for row in rows()}
    for fix, message in messages.items():
        blamed = {commit or merged_as.get(number) for commit, number in _BLAMES.findall(message)}
        blamed.discard(None)
        if len(blamed) != 1 or message.lower().startswith("revert"):
            continue
        change = _commit(clone, blamed.pop())
        if change not in messages or not change or change == fix or change in seen:
            continue
        seen.add(change)
        files, mended = _sources(clone, change), _sources(clone, fix)
        faults = [p for path in mended if files for p in _touched(clone, change, fix, path)]
        if 0 < len(faults) <= _MAX_FIX_PLACES:
            yield Regression(clone, change, files, faults, [])


def _commit(clone: Path, name: str) -> str:
    return git(clone, "rev-parse", "--verify", "--quiet", f"{name}^{{commit}}").strip()


def _sources(clone: Path, commit: str) -> list[str]:
    """A commit's source files, or none if it is too large to be one review."""
    counts = git(clone, "diff", "--numstat", "--no-renames", f"{commit}^", commit)
    sizes = {
        path: int(added) + int(removed)
        for added, removed, path in re.findall(r"^(\d+)\t(\d+)\t(.*)$", counts, re.M)
        if _SOURCE.search(path) and not _TEST.search(path)
    }
    return list(sizes) if len(sizes) <= _MAX_FILES and sum(sizes.values()) <= _MAX_LINES else []


def _touched(clone: Path, change: str, fix: str, path: str) -> Iterator[Place]:
    """Where the fix edits lines, or inserts next to lines, that were there after the change."""
    then, before, after = (source.lines(text(clone, c, path)) for c in (change, f"{fix}^", fix))
    numbers: list[int | None] = list(range(1, len(then) + 1))
    for hunk in reversed(diff.hunks(then, before)):
        numbers[hunk.old_start : hunk.old_end] = [None] * (hunk.new_end - hunk.new_start)
    for hunk in diff.hunks(before, after):
        inserts = hunk.old_start == hunk.old_end
        touched = numbers[max(hunk.old_start - inserts, 0) : hunk.old_end + inserts]
        if found := [number for number in touched if number]:
            yield Place(path, found[0], found[-1])
