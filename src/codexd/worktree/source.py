"""A file's text, in the one form that is compared, shown and quoted."""

import hashlib
import os
import re
import stat
import sys
from pathlib import Path

import msgspec
import webencodings

from codexd.offload import blocking
from codexd.worktree.reasons import Cause, Reason, unreadable

MAX_FILE_BYTES = 4 * 1024 * 1024
TOO_LARGE = f"larger than the file size limit of {MAX_FILE_BYTES // 2**20} MB"
A_LINK = Reason("a symbolic link", Cause.LINK)
A_SUBMODULE = Reason("a submodule", Cause.LINK)
BINARY = Reason("binary file (it has NUL bytes)", Cause.BINARY)
_EXPANDED_ID = re.compile(r"\$Id: [\da-f]{40,64} \$")
UTF_16_MARKS = (b"\xff\xfe", b"\xfe\xff")


class NotText(Exception):
    """The file cannot be reviewed. The message is the reason to log."""

    @property
    def reason(self) -> Reason:
        return self.args[0] if isinstance(self.args[0], Reason) else unreadable(str(self))


def remedy(reason: NotText) -> str:
    """What the user can do about a file of settings that cannot be read."""
    if not isinstance(reason.__cause__, PermissionError):
        return "Save it there as UTF-8 text."
    if sys.platform != "darwin":
        return "Let your user read it."
    return (
        "macOS keeps background programs out of Documents, Desktop, Downloads and other volumes. "
        f"Give {os.path.realpath(sys.executable)} Full Disk Access in System Settings, under "
        "Privacy & Security, and run `codexd stop`; or move the project."
    )


class _Cell(msgspec.Struct):
    cell_type: str
    source: str | list[str] = ""


class _Notebook(msgspec.Struct):
    cells: list[_Cell]


def read_bytes(path: Path | str) -> bytes | None:
    """Read a regular file, or return None if it is absent. It never waits on a pipe."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise NotText(f"unreadable: {error.strerror}") from error
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise NotText("unreadable: not a regular file")
        if status.st_size > MAX_FILE_BYTES:
            raise NotText(TOO_LARGE)
        with open(descriptor, "rb", buffering=0, closefd=False) as file:
            return file.read()
    finally:
        os.close(descriptor)


def read_unlinked(root: Path, path: str) -> bytes | None:
    """Read a project's file without following any link."""
    full = str(root)
    for name in path.split("/"):
        if os.path.islink(full := os.path.join(full, name)):
            raise NotText(A_LINK)
    return None if os.path.isdir(full) else read_bytes(full)


@blocking
def read(root: Path, path: str) -> str | None:
    """The text of a project's file, or None if it is gone."""
    data = read_unlinked(root, path)
    return None if data is None else decode(path, data)


def check_is_text(data: bytes) -> None:
    if b"\0" in data and not data.startswith(UTF_16_MARKS):
        raise NotText(BINARY)


def decode(path: str, data: bytes) -> str:
    return normalise(path, decode_bytes(data))


def decode_bytes(data: bytes) -> str:
    """Decode a text. A byte that is not UTF-8 becomes an escape, so no two files read the same."""
    check_is_text(data)
    text, _ = webencodings.decode(data, "utf-8", "backslashreplace")
    if "\0" in text:
        raise NotText(BINARY)
    return str(text)


def normalise(path: str, text: str) -> str:
    text = text.removeprefix("\ufeff")
    if "\r" in text:  # One character is sought many times faster than two.
        text = text.replace("\r\n", "\n")
    if "$Id: " in text:  # Git's `ident` attribute writes this into the checkout alone.
        text = _EXPANDED_ID.sub("$Id$", text)
    return _cell_sources(text) if path.endswith(".ipynb") else text


def _cell_sources(text: str) -> str:
    """A notebook without its outputs, which are bulky and often hold data."""
    try:
        cells = msgspec.json.decode(text, type=_Notebook).cells
    except (msgspec.MsgspecError, RecursionError):
        if not text.strip() or text.startswith("# %% ["):  # It has been through here before.
            return text
        raise NotText("unreadable: a notebook that is not valid JSON") from None
    return "".join(f"# %% [{cell.cell_type}]\n{''.join(cell.source)}\n" for cell in cells)


def lines(text: str) -> list[str]:
    """Split a text into lines as editors number them: only a newline ends one."""
    return text.removesuffix("\n").split("\n") if text else []


def digest(*parts: str) -> str:
    return hashlib.blake2b("\0".join(parts).encode(), digest_size=12).hexdigest()
