"""Works out a file's text before an edit, for hosts that do not send it."""

from collections.abc import Sequence
from pathlib import Path

from codexd.worktree import source


def text_of(file: str) -> str | None:
    """Read a file. Returns "" if there is no such file, and None if it cannot be read."""
    try:
        return source.decode_bytes(source.read_bytes(Path(file)) or b"")
    except source.NotText:
        return None


def undo(text: str | None, swaps: Sequence[tuple[str, str]]) -> str | None:
    """Take back swaps of old text for new. Returns None unless each fits in exactly one place.

    A wrong guess would hide a line from review.
    """
    if text is None:
        return None
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    for swap in reversed(swaps):
        old, new = (side.replace("\r\n", "\n") for side in swap)
        at = text.find(new)
        if at < 0 or at != text.rfind(new):
            return None
        text = text[:at] + old + text[at + len(new) :]
    return text
