"""JSON-RPC 2.0, one object a line: methods, errors and limits."""

from enum import IntEnum
from typing import Generic, TypeVar

from msgspec import Struct

P = TypeVar("P")
R = TypeVar("R")

MAX_REQUEST_BYTES = 16 * 1024 * 1024
MAX_NESTING = 32
MAX_CONNECTIONS = 512


class Code(IntEnum):
    PARSE_ERROR = -32700
    INVALID_REQUEST = -32600
    METHOD_NOT_FOUND = -32601
    INVALID_PARAMS = -32602
    INTERNAL_ERROR = -32603
    NOT_FOUND = 1001
    PROJECT_OFF = 1002
    LIMIT = 1003
    CONFLICT = 1004
    UNAVAILABLE = 1005


class CodexdError(Exception):
    """A failure that is shown as it is. The message names the cause and the next step."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code


class Params(Struct, kw_only=True, forbid_unknown_fields=True):
    """The base of every request. It makes a misspelt field an error."""


class Empty(Params):
    pass


class Method(Generic[P, R]):
    """A method's name and types, from which the client, the server and the schema all work."""

    def __init__(self, name: str, params: type[P], result: type[R], summary: str) -> None:
        self.name, self.params, self.result, self.summary = name, params, result, summary
