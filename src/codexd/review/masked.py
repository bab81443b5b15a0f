"""Files in which a token was masked. Codex is denied them, or it could read the token there."""

from collections.abc import Iterable
from pathlib import Path

from codexd.review.views import FileChange
from codexd.store import Store


def update(store: Store, root: Path, changes: Iterable[FileChange] = ()) -> frozenset[str]:
    """Take note of `changes`, and return all such files of the project."""
    known = store.fact(f"masked:{root}", frozenset[str]) or frozenset()
    masked = known | {change.path for change in changes if change.masked}
    masked = frozenset(path for path in masked if (root / path).exists())
    store.remember(f"masked:{root}", masked or None)
    return masked
