"""Turns a file's content and a request's headers into a response."""

import gzip

import ranges


def accepts_gzip(header: str) -> bool:
    return "gzip" in (item.strip().lower() for item in header.split(","))


def respond(content: bytes, request: dict[str, str]) -> tuple[int, dict[str, str], bytes]:
    status, body = 200, content
    headers = {"Accept-Ranges": "bytes", "Vary": "Accept-Encoding"}
    try:
        span = ranges.parse(request.get("range", ""), len(content))
    except ranges.UnsatisfiableError:
        return 416, {"Content-Range": f"bytes */{len(content)}", "Content-Length": "0"}, b""
    if span:
        first, last = span
        status, body = 206, content[first : last + 1]
        headers["Content-Range"] = f"bytes {first}-{last}/{len(content)}"
    elif accepts_gzip(request.get("accept-encoding", "")):
        body = gzip.compress(content, mtime=0)
        headers["Content-Encoding"] = "gzip"
    headers["Content-Length"] = str(len(body))
    return status, headers, body
