"""Files in which a token was masked. A Codex with a shell is denied them, or it could read it."""

from collections.abc import Iterable
from pathlib import Path

from codexd.offload import in_thread
from codexd.project.change import FileChange
from codexd.project.files import has_token
from codexd.store import Store

# They are kept by absolute path, since a job's root may lie above a project's.
_FACT = "masked:"


def note(store: Store, root: Path, changes: Iterable[FileChange]) -> None:
    for change in changes:
        if change.masked:
            store.remember(f"{_FACT}{root}/{change.path}", True)


async def under(store: Store, root: Path) -> frozenset[str]:
    """Those that still have a token."""
    noted = store.facts(f"{_FACT}{root}/", bool)
    return await in_thread(lambda: frozenset(path for path in noted if has_token(root, path)))
