"""Files in which a token was masked. Codex is denied them, or it could read the token there."""

from collections.abc import Iterable
from pathlib import Path

from codexd.store import Store


def update(store: Store, root: Path, paths: Iterable[str] = ()) -> frozenset[str]:
    """Take note of `paths`, and return all such files under `root`.

    They are kept by absolute path, since a job's root may lie above a project's.
    """
    prefix = f"masked:{root}/"
    for path in paths:
        store.remember(prefix + path, True)
    known = store.facts(prefix, bool)
    for path in known:
        if not (root / path).exists():
            store.remember(prefix + path, None)
    return frozenset(known)
