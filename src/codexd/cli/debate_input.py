"""The agent's JSON, read generously: any spelling that has one meaning is accepted."""

import json
import re
import sys
from typing import Any, TypeVar

import msgspec

from codexd.cli import following
from codexd.protocol import debate
from codexd.protocol.debate import Reply, Submit
from codexd.protocol.findings import parse_severity
from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.text import one_line

T = TypeVar("T")

_FENCED = re.compile(r"```\w*\n(.*)```", re.DOTALL)
_ALIASES = {
    "findings": {
        "line": "line_start",
        "start_line": "line_start",
        "end_line": "line_end",
        "path": "file",
        "description": "body",
        "fix": "recommendation",
    },
    "positions": {"stance": "position", "reason": "evidence"},
    "assessment": {"description": "description_accuracy", "recommendation": "verdict"},
}


def stdin() -> str:
    if sys.stdin is None or sys.stdin.isatty():
        raise _refusal("The JSON goes on standard input")
    return following.text_or_stdin("-")


def analysis(id: str, text: str) -> Submit:
    fields = _read(text, "findings")
    known = {name: fields[name] for name in ("findings", "assessment") if name in fields}
    return _convert(known | {"id": id}, Submit)


def reply(id: str, text: str) -> Reply:
    """Read the agent's reply. An unknown key is refused, since skipping it could cost a round."""
    fields = _read(text, "positions")
    if not fields.keys() & {"positions", "findings", "matches"}:
        raise _refusal('The reply has no "positions"')
    if isinstance(matches := fields.get("matches"), dict):
        fields["matches"] = {k: [v] if isinstance(v, str) else v or [] for k, v in matches.items()}
    return _convert(fields | {"id": id}, Reply)


def _read(text: str, bare_list: str) -> dict[str, Any]:
    text = text.strip()
    try:
        value = json.loads(fenced[1] if (fenced := _FENCED.fullmatch(text)) else text, strict=False)
    except (ValueError, RecursionError) as error:
        cause = f"is not valid JSON ({error})" if text else "is empty, and should be JSON"
        raise _refusal(f"Standard input {cause}") from None
    value = {bare_list: value} if isinstance(value, list) else value
    if not isinstance(value, dict):
        raise _refusal(f'Standard input should be a JSON object with "{bare_list}"')
    fields = {name: item for name, item in value.items() if item is not None}
    for name in ("findings", "positions"):
        if isinstance(items := fields.get(name), list):
            fields[name] = [_tidy(item, name, f"{name}[{n}]") for n, item in enumerate(items)]
    if given := fields.get("assessment"):
        whole = {"summary": given} if isinstance(given, str) else given
        fields["assessment"] = _tidy(whole, "assessment", "assessment")
    return fields


def _tidy(item: object, kind: str, where: str) -> object:
    if not isinstance(item, dict):
        return item
    given = {name: value for name, value in item.items() if value not in (None, "")}
    fields = {new: given[old] for old, new in _ALIASES[kind].items() if old in given} | given
    if "severity" in fields:
        try:
            fields["severity"] = parse_severity(one_line(str(fields["severity"]), 60))
        except ValueError as error:
            raise _refusal(f"{where}: {error}") from None
    for name, named, choices in (
        ("category", debate.category_named, debate.CATEGORIES),
        ("position", debate.stance_named, debate.STANCES),
    ):
        if name in fields:
            word = one_line(str(fields[name]), 60)
            if not (found := named(word)):
                raise _refusal(f"{where}: {word!r} is not a {name}: use {', '.join(choices)}")
            fields[name] = found
    return fields


def _convert(fields: dict[str, Any], kind: type[T]) -> T:
    try:
        return msgspec.convert(fields, kind, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise _refusal(f"The JSON does not fit: {error}") from None


def _refusal(cause: str) -> CodexdError:
    return CodexdError(Code.INVALID_PARAMS, f"{cause}. Nothing was recorded; send it again.")
