"""`python -m codexd.daemon [--detach] [--stay] [--replace]`.

The lock and the socket come before any heavy import, so that clients can already queue and
the losers of a race cost little.
"""

import os
import sys

from codexd import paths
from codexd.daemon import lock


def main() -> int:
    detach = "--detach" in sys.argv
    if detach:
        os.closerange(3, min(os.sysconf("SC_OPEN_MAX"), 1 << 20))
    try:
        held = lock.acquire(replace="--replace" in sys.argv)
    except OSError as error:
        print(f"codexd cannot start: {error}", file=sys.stderr)
        return 3
    if not held:
        if not detach:
            print("codexd is already running. `codexd stop` ends it.", file=sys.stderr)
        return 0 if detach else 3
    if detach:
        _detach()
    held.sign()
    os.chdir("/")

    # structlog loads rich if it can, for tracebacks in colour that a log file has no use for.
    sys.modules["rich"] = None  # type: ignore[assignment]
    from codexd.daemon.lifecycle import serve

    return serve(held, stay="--stay" in sys.argv)


def _detach() -> None:
    """Leave the starter, whose host may kill its children, and let go of its pipes."""
    if os.fork():
        os._exit(0)
    os.setsid()
    null = os.open(os.devnull, os.O_RDWR)
    try:
        errors = os.open(paths.errors(), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    except OSError:
        errors = null
    for target, source in enumerate((null, null, errors)):
        os.dup2(source, target)


sys.exit(main())
