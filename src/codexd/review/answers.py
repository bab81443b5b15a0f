"""The schema that a reviewer answers under, and its answer turned into placed problems."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from codexd.codex.failures import Failure
from codexd.findings import anchors
from codexd.project import secrets
from codexd.protocol.findings import SEVERITIES, Problem, parse_severity
from codexd.protocol.text import one_line, printable, shorten
from codexd.review.change import FileChange
from codexd.worktree import source

T = TypeVar("T")

STRING: dict[str, object] = {"type": "string"}
_INTEGER: dict[str, object] = {"type": "integer"}


def record(**fields: Mapping[str, object]) -> dict[str, object]:
    """An object as strict mode wants it: every field required, and no others."""
    return {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
    }


def array(item: Mapping[str, object]) -> dict[str, object]:
    return {"type": "array", "items": item}


def choice(values: Sequence[str]) -> dict[str, object]:
    return {"type": "string", "enum": list(values)}


def finding_schema(**added: Mapping[str, object]) -> dict[str, object]:
    return record(
        file=STRING,
        line_start=_INTEGER,
        line_end=_INTEGER,
        quote=STRING,
        severity=choice(SEVERITIES),
        title=STRING,
        body=STRING,
        recommendation=STRING,
        **added,
    )


SCHEMA = record(findings=array(finding_schema()))


class Reported(Struct, kw_only=True):
    """A finding as a model wrote it. The last two fields are for workflows that ask for them."""

    file: str
    line_start: int | None = None
    line_end: int | None = None
    quote: str = ""
    severity: str
    title: str
    body: str = ""
    recommendation: str = ""
    id: str | None = None
    category: str | None = None

    def __post_init__(self) -> None:
        parse_severity(self.severity)


class Answer(Struct):
    findings: list[Reported]
    fixed: list[str] = []


class Placed(Struct):
    problem: Problem
    anchor: anchors.Anchor | None
    repeats: str | None = None
    """The id of the earlier finding that the reviewer says this is, or "" if it says none."""
    category: str | None = None


def parse(text: str, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        cause = (
            f"{error}: {one_line(secrets.mask(text[:2000]), 80)}"
            if text.strip()
            else "it was empty"
        )
        raise Failure(
            "parse_failed", f"Codex's answer was not the JSON asked for ({cause})"
        ) from None


def clean(text: str, width: int = 8000) -> str:
    """A model's text, fit to store and show. It may have read a token in another file."""
    return shorten(printable(secrets.mask(text)).strip(), width)


def _beside_removal(
    change: FileChange, text: anchors.CodeIndex, quote: str
) -> anchors.Anchor | None:
    """A finding that quotes a removed line is placed on the nearest line that is left."""
    old, wanted = source.lines(change.before), anchors.squeeze(anchors.without_gutter(quote))
    for hunk in change.hunks if wanted else ():
        if wanted in anchors.squeeze("".join(old[hunk.old_start : hunk.old_end])):
            return text.at(hunk.new_start + 1)
    return None


def place(found: Sequence[Reported], changes: Sequence[FileChange], root: Path) -> list[Placed]:
    """Each finding at its quote, in the file that it names or else in another that was shown."""
    by_path = {change.path: change for change in changes}
    texts: dict[str, anchors.CodeIndex] = {}
    placed: dict[tuple[str, int, str], Placed] = {}
    for item in found:
        named = os.path.relpath(root / item.file.replace("\0", ""), root)
        hint = max(item.line_start or 1, 1)
        anchor, body = None, item.body
        for path in sorted(by_path, key=lambda path: path != named):
            if path not in texts:
                texts[path] = anchors.CodeIndex(by_path[path].after)
            if anchor := texts[path].place(item.quote, hint):
                break
        if not anchor and named in by_path:
            path, anchor = named, _beside_removal(by_path[named], texts[named], item.quote)
        if anchor:
            line, line_end = anchor.line, anchor.line_end
        elif named in by_path:
            path, line = named, min(hint, by_path[named].after.count("\n") + 1)
            line_end = line
        else:
            # Kept with the change that prompted it, whose next review can close it.
            path, body = changes[0].path, f"(About {item.file}:{hint}.) {body}"
            line = line_end = changes[0].hunks[0].new_start + 1 if changes[0].hunks else 1
        problem = Problem(
            file=path,
            line=line,
            line_end=line_end,
            severity=parse_severity(item.severity),
            title=one_line(clean(item.title)),
            body=clean(body),
            recommendation=clean(item.recommendation),
            quote=clean(anchors.without_gutter(item.quote), 2000),
            anchored=anchor is not None,
        )
        key = path, line, problem.title + problem.body
        placed.setdefault(key, Placed(problem, anchor, item.id, item.category))
    return list(placed.values())
