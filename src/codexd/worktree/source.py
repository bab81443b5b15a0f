"""A file's text, in the one form that is compared, shown and quoted."""

import hashlib
import os
import stat
from collections.abc import Iterable
from pathlib import Path

import msgspec

from codexd.worktree import git

MAX_FILE_BYTES = 4 * 1024 * 1024
_TOO_LARGE = f"larger than the file size limit of {MAX_FILE_BYTES // 2**20} MB"


class NotText(Exception):
    """The file cannot be reviewed. The message is the reason to log."""


class _Cell(msgspec.Struct):
    cell_type: str
    source: str | list[str] = ""


class _Notebook(msgspec.Struct):
    cells: list[_Cell]


def read_bytes(path: Path | str) -> bytes | None:
    """None if there is no such file. Never blocks on a pipe or a device."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise NotText(f"unreadable: {error.strerror}") from None
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise NotText("unreadable: not a regular file")
        if status.st_size > MAX_FILE_BYTES:
            raise NotText(_TOO_LARGE)
        with open(descriptor, "rb", buffering=0, closefd=False) as file:
            return file.read()
    finally:
        os.close(descriptor)


def read(root: Path, path: str) -> str | None:
    """The text of a project's file, or None if it is gone. No link is followed."""
    full = str(root)
    for name in path.split("/"):
        if os.path.islink(full := os.path.join(full, name)):
            raise NotText("a symbolic link")
    data = read_bytes(full)
    return None if data is None else decode(path, data)


def committed(
    root: Path, wanted: Iterable[tuple[str, str]]
) -> dict[tuple[str, str], str | NotText]:
    """Texts by (revision, path), or why there is none. Files that are absent are left out."""
    texts: dict[tuple[str, str], str | NotText] = {}
    for key, data in git.blobs(root, wanted, MAX_FILE_BYTES).items():
        try:
            texts[key] = NotText(_TOO_LARGE) if data is None else decode(key[1], data)
        except NotText as reason:
            texts[key] = reason
    return texts


def decode(path: str, data: bytes) -> str:
    if b"\0" in data:
        raise NotText("binary file (it has NUL bytes, as UTF-16 text does too)")
    return normalise(path, data.decode(errors="replace"))


def normalise(path: str, text: str) -> str:
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    return _cell_sources(text) if path.endswith(".ipynb") else text


def _cell_sources(text: str) -> str:
    """A notebook without its outputs, which are bulky and often hold data."""
    try:
        cells = msgspec.json.decode(text, type=_Notebook).cells
    except (msgspec.MsgspecError, RecursionError):
        return text
    return "".join(f"# %% [{cell.cell_type}]\n{''.join(cell.source)}\n" for cell in cells)


def lines(text: str) -> list[str]:
    """Lines as editors number them: only a newline ends one."""
    return text.removesuffix("\n").split("\n") if text else []


def digest(*parts: str) -> str:
    return hashlib.blake2b("\0".join(parts).encode(), digest_size=12).hexdigest()
