"""Telling whether a change is in force in some version of the files. It is pure."""

import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby, islice, pairwise

from msgspec import Struct
from msgspec.structs import replace

from codexd.findings.anchors import CodeIndex, bare_lines, squeeze
from codexd.offload import LARGE_TEXT
from codexd.worktree import source

_SAMPLE = 100
_SKETCH = 32
_PAIRS = 5

# Each step of a review asks about the same large file. Only a short-lived helper process sees one.
_kept_index = lru_cache(maxsize=4)(CodeIndex)


class Evidence(Struct, frozen=True):
    """Checksums of the lines that a change added to one file, and of those that it removed."""

    path: str
    before: str
    """This is the digest of the whole file before the change."""
    added: list[int]
    removed: list[int]
    hunks: list[list[int]] = []
    """For each place that a fix changed, these are the pairs of lines that it broke up."""
    by_pairs: bool = False
    """Lines were only moved or indented, so `added` and `removed` are of pairs of lines."""


class Versions:
    """Masked texts by path, with what is worked out from each, once. A missing file has none."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self.texts = texts
        self._indexes: dict[str, CodeIndex] = {}
        self._digests: dict[str, str] = {}
        self._checksums: dict[tuple[str, bool, bool], set[int]] = {}
        self._pairs: dict[str, dict[int, None]] = {}

    def index(self, path: str) -> CodeIndex:
        if path not in self._indexes:
            text = self.texts.get(path, "")
            self._indexes[path] = (_kept_index if len(text) >= LARGE_TEXT else CodeIndex)(text)
        return self._indexes[path]

    def digest(self, path: str) -> str:
        if path not in self._digests:
            self._digests[path] = source.digest(self.texts.get(path, ""))
        return self._digests[path]

    def checksums(self, path: str, *, exact: bool, repeats: bool = False) -> set[int]:
        """Unless they are `exact`, a formatter changes none of them.

        With `repeats`, each further copy of a line has a checksum of its own.
        """
        if (key := (path, exact, repeats)) not in self._checksums:
            text = self.texts.get(path, "")
            lines = Counter(map(squeeze, source.lines(text)) if exact else bare_lines(text))
            self._checksums[key] = {
                zlib.crc32(line.encode(), copy)
                for line, copies in lines.items()
                for copy in range(copies if repeats else 1)
                if line
            }
        return self._checksums[key]

    def pairs(self, path: str) -> Collection[int]:
        """Checksums of each line with the next, in order. They tell how the lines are arranged."""
        if path not in self._pairs:
            self._pairs[path] = dict.fromkeys(_pairs(self.texts.get(path, "")))
        return self._pairs[path]

    def has_undone(self, evidence: Sequence[Evidence]) -> bool:
        """Whether any one place that a fix changed is here as it was before."""
        return any(
            2 * sum(pair in self.pairs(file.path) for pair in hunk) > len(hunk)
            for file in evidence
            for hunk in file.hunks
        )

    def sketch(self, path: str) -> list[int]:
        """A small sample of a file's lines, by which it is known again under another name."""
        return sorted(self.checksums(path, exact=False))[:_SKETCH]

    def share_in_force(self, evidence: Sequence[Evidence], *, exact: bool) -> float:
        """How much of a change these files have, from 0 to 1."""
        votes: list[bool] = []
        for file in evidence:
            lines = (
                self.pairs(file.path)
                if file.by_pairs
                else self.checksums(file.path, exact=exact, repeats=True)
            )
            signs = [line in lines for line in file.added]
            signs += [line not in lines for line in file.removed]
            votes += signs or [self.digest(file.path) != file.before]
        return sum(votes) / len(votes) if votes else 1


def between(
    before: Versions, after: Versions, paths: Iterable[str], *, exact: bool
) -> list[Evidence]:
    found = []
    for path in paths:
        old, new = (side.checksums(path, exact=exact) for side in (before, after))
        if old == new:  # A count of copies is a weak sign, and so only serves if there is no other.
            old, new = (s.checksums(path, exact=exact, repeats=True) for s in (before, after))
        added, removed = sorted(new - old)[:_SAMPLE], sorted(old - new)[:_SAMPLE]
        found.append(Evidence(path, before.digest(path), added, removed))
    return found


def of_fix(before: Versions, after: Versions, paths: Iterable[str]) -> list[Evidence]:
    """Nobody says which of the changed places is the fix, so each is noted on its own."""
    found = []
    for file in between(before, after, paths, exact=True):
        old, new = before.pairs(file.path), after.pairs(file.path)
        runs = (list(run) for is_kept, run in groupby(old, new.__contains__) if not is_kept)
        file = replace(file, hunks=[run[:_PAIRS] for run in islice(runs, _SAMPLE)])
        if not (file.added or file.removed):
            added, removed = ([p for p in a if p not in b] for a, b in ((new, old), (old, new)))
            file = replace(file, added=added[:_SAMPLE], removed=removed[:_SAMPLE], by_pairs=True)
        found.append(file)
    return found


def continued(earlier: Sequence[Evidence], later: Sequence[Evidence]) -> list[Evidence]:
    """Both of two changes, of which the second rewrote lines that the first had added."""
    passing = {line for file in earlier for line in file.added}
    lasting = (replace(f, removed=[n for n in f.removed if n not in passing]) for f in later)
    return [*earlier, *(file for file in lasting if file.added or file.removed)]


def _pairs(text: str) -> Iterator[int]:
    """Only the direction of a step in indentation counts, so that its width may change."""
    lines = ((squeeze(n), len(n) - len(n.lstrip())) for n in source.lines(text) if n.strip())
    copies: Counter[str] = Counter()
    for (upper, outer), (lower, inner) in pairwise([("", 0), *lines, ("", 0)]):
        pair = f"{upper}\n{(inner > outer) - (inner < outer)}{lower}"
        copies[pair] += 1
        yield zlib.crc32(pair.encode(), copies[pair])
