"""Where codexd keeps its own files.

No XDG variable is read: a hook, a shell and a service rarely agree on them, and all three must
find the same daemon.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_MAX_SOCKET_BYTES = 100  # macOS allows 103


def home() -> Path:
    moved = os.environ.get("CODEXD_HOME")
    return Path(os.path.abspath(moved)) if moved else Path.home() / ".local/state/codexd"


def holds_home(folder: Path) -> bool:
    """Tell whether a real path is the user's home folder or above it, and so is no project."""
    return Path.home().resolve().is_relative_to(folder)


def socket() -> Path:
    """Give the socket's path. The shim, which cannot import this, works out the same one."""
    folder = bytes(home())
    if len(folder + b"/codexd.sock") <= _MAX_SOCKET_BYTES:
        return home() / "codexd.sock"
    return Path(f"/tmp/codexd-{os.getuid()}-{int.from_bytes(folder) % (2**61 - 1):x}/codexd.sock")


def lock() -> Path:
    return home() / "codexd.lock"


def database() -> Path:
    return home() / "state.db"


def texts() -> Path:
    return home() / "texts"


def snapshots() -> Path:
    return home() / "snapshots"


def backups() -> Path:
    return home() / "backups"


def log() -> Path:
    return home() / "daemon.log"


def errors() -> Path:
    """Give the file for the standard error of a daemon that was started on demand."""
    return home() / "daemon.err"


def config() -> Path:
    return Path.home() / ".config/codexd/config.toml"


@contextmanager
def replacing(
    path: Path, draft: Path | None = None, *, dir_fd: int | None = None
) -> Iterator[Path]:
    """Yield a free name beside `path`. What the caller makes there replaces `path` in one step."""
    draft = draft or path.with_name(f"{path.name}.{os.urandom(6).hex()}")
    try:
        yield draft
        os.replace(draft, path, src_dir_fd=dir_fd, dst_dir_fd=dir_fd)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft, dir_fd=dir_fd)
        raise


def write(path: Path, data: bytes, mode: int = 0o600, *, dir_fd: int | None = None) -> None:
    """Replace a file, so that a crash leaves the old one or the new one. No link is followed."""
    with replacing(path, dir_fd=dir_fd) as draft:
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=dir_fd)
        with open(descriptor, "wb") as file:
            os.fchmod(descriptor, mode)
            file.write(data)


def write_private(path: Path, data: bytes) -> None:
    """Replace a file in the state folder, making its folder if need be."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write(path, data)


def shipped(name: str) -> Path:
    """Find a template under clients/, systemd/ or launchd/, in a wheel or in a checkout."""
    package = Path(__file__).parent
    return (package / "data" if (package / "data").is_dir() else package.parents[1]) / name
