"""Editing JSON that may have comments, leaving every other character where it is.

`remove` takes away exactly the characters that `add` put in.
"""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

Route = Sequence[str | int]
"""The keys and indexes that lead to a value."""

_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*")|//[^\r\n]*|/\*.*?\*/|\A\ufeff', re.DOTALL)
_BETWEEN = re.compile(r"[\s,:]*")
_SPACE = " \t\r\n"
_value_at = json.JSONDecoder().raw_decode


class _Item(NamedTuple):
    start: int
    """Where the item begins, which is at its key if it has one."""
    value: int
    end: int


def loads(text: str) -> Any:
    return json.loads(_blanked(text))


def is_bare(text: str, route: Route) -> bool:
    """Whether there is a container there with nothing in it, not even a comment."""
    try:
        item = _find(_blanked(text), route)
    except KeyError:
        return False
    return "".join(text[item.value : item.end].split()) in ("{}", "[]")


def add(text: str, route: Route, value: object) -> str:
    """Put `value` last in its container. In an array, the route's last step is not looked at."""
    plain = _blanked(text)
    container = _find(plain, route[:-1])
    items, closer = list(_items(plain, container).values()), container.end - 1
    outer = _margin(text, container.start)
    key = f"{json.dumps(route[-1])}: " if plain[closer] == "}" else ""
    margin = _margin(text, items[-1].start) if items else outer
    margin += _indent(plain) if margin == outer else ""
    added = _newline(text) + margin + key + _dumps(text, value, margin)
    if container.value + 1 == closer:
        added += _newline(text) + outer
    at = len(text[:closer].rstrip(_SPACE))  # after any comment on the item before
    if not items:
        return text[:at] + added + text[at:]
    return f"{text[: items[-1].end]},{text[items[-1].end : at]}{added}{text[at:]}"


def replace(text: str, route: Route, value: object) -> str:
    item = _find(_blanked(text), route)
    return text[: item.value] + _dumps(text, value, _margin(text, item.start)) + text[item.end :]


def remove(text: str, route: Route) -> str:
    plain = _blanked(text)
    container, item = _find(plain, route[:-1]), _find(plain, route)
    start, end = len(text[: item.start].rstrip(_SPACE)), item.end
    following = len(plain) - len(plain[end:].lstrip())
    preceding = len(plain[: item.start].rstrip()) - 1
    head, tail = text[:start], text[end:]
    if plain[following] == ",":
        tail = text[end:following] + text[following + 1 :]
    elif plain[preceding] == ",":
        head = text[:preceding] + text[preceding + 1 : start]
    elif start == container.value + 1 and not text[end:following].strip():
        tail = text[following:]
    if start > preceding + 1 and not tail.startswith(("\r", "\n")):
        head += text[start : item.start]  # or a `//` comment would swallow what follows
    return head + tail


def _blanked(text: str) -> str:
    """Turn comments into spaces, which gives plain JSON with everything in the same place."""
    return _STRING_OR_COMMENT.sub(lambda m: m[1] or re.sub(r"[^\n]", " ", m[0]), text)


def _skip(plain: str, at: int) -> int:
    between = _BETWEEN.match(plain, at)
    return between.end() if between else at


def _find(plain: str, route: Route) -> _Item:
    start = _skip(plain, 0)
    item = _Item(start, start, len(plain.rstrip()))
    for step in route:
        item = _items(plain, item)[step]
    return item


def _items(plain: str, container: _Item) -> dict[str | int, _Item]:
    items: dict[str | int, _Item] = {}
    at = container.value + 1
    while (start := _skip(plain, at)) < container.end - 1:
        key, at = _value_at(plain, start) if plain[container.value] == "{" else (len(items), start)
        if key in items:
            raise ValueError(f"the key {json.dumps(key)} is there twice")
        value = _skip(plain, at)
        at = _value_at(plain, value)[1]
        items[key] = _Item(start, value, at)
    return items


def _margin(text: str, at: int) -> str:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _indent(plain: str) -> str:
    first = re.search(r'^([ \t]+)"', plain, re.MULTILINE)
    return first[1] if first else "  "


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _dumps(text: str, value: object, margin: str) -> str:
    dumped = json.dumps(value, indent=_indent(_blanked(text)))
    return dumped.replace("\n", _newline(text) + margin)
