"""Files in which a token was masked. A Codex with a shell is denied them, or it could read it."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from codexd.offload import blocking, in_thread
from codexd.project.change import FileChange
from codexd.project.files import mask
from codexd.store import Store
from codexd.worktree import source

# They are kept by absolute path, since a job's root may lie above a project's.
_FACT = "masked:"


def note(store: Store, root: Path, changes: Iterable[FileChange]) -> None:
    for change in changes:
        if change.masked:
            store.remember(f"{_FACT}{root}/{change.path}", True)


async def under(store: Store, root: Path) -> frozenset[str]:
    """Those that still have a token."""
    noted = store.facts(f"{_FACT}{root}/", bool)
    return await in_thread(lambda: frozenset(path for path in noted if _has_token(root, path)))


@blocking
def _has_token(root: Path, path: str) -> bool:
    with suppress(source.NotText):
        text = source.read(root, path) or ""
        return mask(text) != text
    return True
