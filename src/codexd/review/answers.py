"""What a reviewer answers, the schema that says so, and reading it."""

import re
from functools import cache
from typing import Annotated, Generic, TypeVar

import msgspec
from msgspec import Meta, Struct, inspect

from codexd.codex.failures import Failure
from codexd.masking import secrets
from codexd.protocol.findings import SEVERITIES, parse_severity
from codexd.protocol.text import one_line, printable, shorten

T = TypeVar("T")

_FENCED = re.compile(
    r"^[ \t]*(`{3,}|~{3,})[ \t]*\w*[ \t]*\r?\n(.*?)\s*\1\s*$", re.DOTALL | re.MULTILINE
)
_LOOK_AHEAD = 20_000
_TYPES = {inspect.IntType: "integer", inspect.StrType: "string", inspect.BoolType: "boolean"}


def one_of(values: tuple[str, ...]) -> Meta:
    """Have the schema offer these values, while another spelling of one is still read."""
    return Meta(extra_json_schema={"enum": list(values)})


SeverityWord = Annotated[str, one_of(SEVERITIES)]


class Reported(Struct, kw_only=True):
    """A finding as a model wrote it."""

    file: str
    line_start: int | None = None
    line_end: int | None = None
    quote: str = ""
    severity: SeverityWord
    title: str
    body: str = ""
    recommendation: str = ""

    def __post_init__(self) -> None:
        parse_severity(self.severity)

    @property
    def is_about_code(self) -> bool:
        return True


class ReportedForLedger(Reported, kw_only=True):
    id: str | None = None
    unfinished: bool = False


R = TypeVar("R", bound=Reported, covariant=True)


class Answer(Struct, Generic[R]):
    findings: list[R]


class LedgerAnswer(Answer[ReportedForLedger]):
    """A review's answer. `id` and `fixed` are asked for only if it is told of known findings."""

    fixed: list[str] = []


@cache
def schema_of(kind: type, without: tuple[str, ...] = ()) -> dict[str, object]:
    """The schema as strict mode wants it, with every field required and no others."""
    return _schema(inspect.type_info(kind), without)


def _schema(info: inspect.Type, without: tuple[str, ...]) -> dict[str, object]:
    match info:
        case inspect.StructType(fields=fields):
            asked = (field for field in fields if field.name not in without)
            properties = {field.encode_name: _schema(field.type, without) for field in asked}
            closed = {"required": list(properties), "additionalProperties": False}
            return {"type": "object", "properties": properties, **closed}
        case inspect.ListType(item_type=item):
            return {"type": "array", "items": _schema(item, without)}
        case inspect.UnionType(types=types):  # A null is read, but is not asked for.
            return _schema(next(t for t in types if not isinstance(t, inspect.NoneType)), without)
        case inspect.Metadata(type=inner, extra_json_schema=extra):
            return _schema(inner, without) | (extra or {})
    return {"type": _TYPES[type(info)]}


def parse(text: str, kind: type[T]) -> T:
    """Read an answer. Some providers put the JSON in a Markdown fence, among other words."""
    fenced = [] if text.lstrip().startswith("{") else _FENCED.findall(text)
    try:
        return msgspec.json.decode(fenced[-1][1] if fenced else text, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        cause = f"{error}: {one_line(clean(text, 2000), 80)}" if text.strip() else "it was empty"
        message = f"Codex's answer was not the JSON asked for ({cause})"
        raise Failure("parse_failed", message) from None


def clean(text: str, width: int = 8000) -> str:
    """A model's text, made fit to store and show. It may have copied a token from somewhere."""
    # A little more than fits is masked, so that the cut leaves no half of a token.
    return shorten(printable(secrets.mask(text[: width + _LOOK_AHEAD])).strip(), width)
