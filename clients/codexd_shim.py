"""The hook: passes a host's payload to the daemon, and does exactly what the daemon says.

Its time is spent on every edit, so it imports only built-in modules and parses nothing. The
framing is described in codexd/daemon/hook.py.
"""

import _socket
import posix

DEADLINE = 4.0
"""The hook gives up after the daemon has been silent for this many seconds."""
_INHERITED = (b"HOME", b"PATH", b"XDG_CONFIG_HOME", b"TZ")
_ATTEMPTS = 5
_NOTICE = '{"systemMessage":"%s"}'
_WAITING = "codexd: waiting for the review of this turn"


class Off(Exception):
    pass


def main(host: str, mode: str, python: str, installed_home: str, notice: str = _NOTICE) -> None:
    """Run the hook. `python` has codexd, and `notice` is the host's form for words to the user.

    In the mode "stop", the host shows a notice at once, and so is told why it is kept waiting.
    """
    code, waiting = 0, f"{notice % _WAITING}\n".encode() if mode == "stop" else b""
    try:
        if posix.environ.get(b"CODEX_PAIR_DISABLED") != b"1":
            moved = posix.environ.get(b"CODEXD_HOME")
            home = _absolute(moved) if moved else installed_home.encode(errors="surrogateescape")
            code = _forward(_request(host, mode), python, home, waiting)
    except Exception as error:
        cause = str(error) if isinstance(error, Off) else "the daemon cannot be reached"
        off = f"codexd: reviews are off: {cause}. Run `codexd doctor`."
        if mode != "wait":
            _write(1, f"{notice % off}\n".encode())
    finally:
        posix._exit(code)


def socket_path(home: bytes) -> bytes:
    if len(home + b"/codexd.sock") <= 100:
        return home + b"/codexd.sock"
    return b"/tmp/codexd-%d-%x/codexd.sock" % (posix.getuid(), int.from_bytes(home) % (2**61 - 1))


def _absolute(path: bytes) -> bytes:
    parts: list[bytes] = []
    for part in (path if path[:1] == b"/" else posix.getcwdb() + b"/" + path).split(b"/"):
        if part == b"..":
            del parts[-1:]
        elif part not in (b"", b"."):
            parts.append(part)
    return b"/" + b"/".join(parts)


def _request(host: str, mode: str) -> bytes:
    chunks = []
    while chunk := posix.read(0, 1 << 20):
        chunks.append(chunk)
    env = b"\0".join([name + b"=" + value for name, value in posix.environ.items()])
    header = f"\0{host} {mode} {len(env)} {sum(map(len, chunks))}\n"
    return b"".join([header.encode(), env, *chunks])


def _forward(request: bytes, python: str, home: bytes, waiting: bytes) -> int:
    path = socket_path(home)
    for _ in range(_ATTEMPTS):
        connection = _socket.socket(_socket.AF_UNIX)
        connection.settimeout(DEADLINE)
        try:
            if posix.stat(path).st_uid != posix.getuid():
                raise Off("its socket belongs to another user")
            connection.connect(path)
        except (FileNotFoundError, ConnectionRefusedError):
            _start_daemon(python, home)
            continue
        try:
            return _exchange(connection, request, waiting)
        except TimeoutError:
            raise Off("the daemon does not answer") from None
        except ConnectionError:
            connection.close()  # It died or handed over; the next one takes the request.
    raise Off("the daemon does not stay up")


def _exchange(connection: _socket.socket, request: bytes, waiting: bytes) -> int:
    connection.sendall(request)
    received = b""
    while True:
        if not (chunk := connection.recv(1 << 16)):
            raise ConnectionResetError
        if not (received := (received + chunk).lstrip(b".")):
            _write(1, waiting)
            waiting = b""
        header, complete, body = received.partition(b"\n")
        if complete:
            code, out, err = map(int, header.split())
            if len(body) >= out + err:
                break
    if _write(1, body[:out]) and _write(2, body[out : out + err]):
        try:  # noqa: SIM105 (contextlib is not built in)
            connection.send(b"!")
        except OSError:
            pass
    return code


def _write(descriptor: int, data: bytes) -> bool:
    try:
        while data:
            data = data[posix.write(descriptor, data) :]
    except OSError:
        return False
    return True


def _start_daemon(python: str, home: bytes) -> None:
    """Start the daemon, and return once its socket listens."""
    env = {name: posix.environ[name] for name in _INHERITED if name in posix.environ}
    silent = [(posix.POSIX_SPAWN_OPEN, fd, "/dev/null", posix.O_RDWR, 0) for fd in (0, 1, 2)]
    command = [python, "-I", "-m", "codexd.daemon", "--detach"]
    try:
        pid = posix.posix_spawn(python, command, env | {b"CODEXD_HOME": home}, file_actions=silent)
    except OSError:
        raise Off("codexd's Python is gone") from None
    if posix.waitpid(pid, 0)[1]:
        raise Off("the daemon cannot start")
