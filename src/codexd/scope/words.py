"""Finding where words occur in a snapshot."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from codexd.masking import secrets
from codexd.offload import LARGE_TEXT, blocking
from codexd.scope.scope import Scope
from codexd.worktree.tree import Tree, read_entries

_MAX_MENTIONS = 100_000


class FirstMentions(list[tuple[str, int, str]]):
    """The lines that a search had found when it reached its limit."""


@dataclass
class WordIndex:
    """Finds words in a snapshot. Unlike `ProjectFiles`, it can be handed to another process."""

    scope: Scope
    tree: Tree
    _last: tuple[frozenset[str], Sequence[tuple[str, int, str]]] = (frozenset(), ())

    def __reduce__(self) -> tuple[object, ...]:
        return WordIndex, (self.scope, self.tree)

    @blocking
    def lines_with(self, words: Sequence[str]) -> Sequence[tuple[str, int, str]]:
        """Find where whole words occur in the project's own source. The lines are not masked."""
        sought, found = self._last  # Each request of a rename asks for the same words.
        if words and sought != set(words):
            self._last = sought, found = frozenset(words), self._search(words)
        return found if words else []

    @blocking
    def texts(self, paths: Iterable[str]) -> dict[str, str]:
        """Read the masked texts of those files that are in scope, and are not large."""
        listed = {path for path in paths if not self.scope.excluded(path)}
        entries = self.tree.entries(listed - self.scope.withheld(listed).keys()).values()
        found = read_entries(self.tree.git, (e for e in entries if e.size < LARGE_TEXT))
        return {path: secrets.mask(text) for path, text in found if isinstance(text, str)}

    def _search(self, words: Sequence[str]) -> list[tuple[str, int, str]]:
        rows = self.tree.grep_words(words, "-n")
        split = (row[:5000].split("\0", 2) for row in itertools.islice(rows, _MAX_MENTIONS))
        hits = [(row[0], int(row[1]), row[2][:500].rstrip("\n")) for row in split if len(row) == 3]
        paths = {path for path, _, _ in hits}
        own = {path for path in paths if not self.scope.looks_generated(path)}
        wanted = own - self.scope.withheld(own).keys()
        kind = FirstMentions if len(hits) == _MAX_MENTIONS else list
        return kind(hit for hit in hits if hit[0] in wanted)
