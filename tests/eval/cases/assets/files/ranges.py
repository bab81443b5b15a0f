"""The Range request header."""

import re

SINGLE = re.compile(r"bytes=([0-9]+)-([0-9]*)")


class UnsatisfiableError(Exception):
    pass


def parse(header: str, size: int) -> tuple[int, int] | None:
    """The first and last byte to send, or None to send the whole file."""
    if size == 0:
        return None
    match = SINGLE.fullmatch(header)
    if match is None:
        return None
    first = int(match[1])
    if match[2] and int(match[2]) < first:
        return None
    if first >= size:
        raise UnsatisfiableError
    return first, min(int(match[2]), size - 1) if match[2] else size - 1
