"""Why a file's text is not shown to a reviewer."""

from enum import Enum, auto
from typing import Self


class Cause(Enum):
    RULE = auto()
    """A rule leaves it out, so it needs no review."""
    UNREADABLE = auto()
    """A file or its rules could not be read, so it is unreviewed."""
    BINARY = auto()
    LINK = auto()
    """A symbolic link or a submodule. Like a binary file, it is described in a line."""
    NO_LINES = auto()
    """A text file in which none of the lines that can be shown has changed."""


class Reason(str):
    """The words for the user, with what code may decide by.

    If a file of the project holds the rule, `rule_file` is its absolute path and `rule` its line.
    """

    cause: Cause
    rule_file: str
    rule: str

    def __new__(
        cls, text: str, cause: Cause = Cause.RULE, rule_file: str = "", rule: str = ""
    ) -> Self:
        reason = super().__new__(cls, text)
        reason.cause, reason.rule_file, reason.rule = cause, rule_file, rule
        return reason


def unreadable(text: str) -> Reason:
    return Reason(text, Cause.UNREADABLE)
