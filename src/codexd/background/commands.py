"""When a shell command ran, and what it says about its author's work."""

import re

from msgspec import Struct, field

from codexd.background.authors import Origin
from codexd.store import new_id

# A hook may arrive this long after its command's end, if the daemon has to start first.
_SHELL_HOOK_LAG = 2.0
SAME_MOMENT = 0.02
"""The seconds by which two readings of a command's start may differ."""
# These only choose the moment of a review. If one misses a command, the turn's end makes up for it.
_PUTS_AWAY = re.compile(
    r"""\bgit(\s+(-[cC]\s+("[^"]*"|'[^']*'|\S+)|--\S+)){0,9}\s+"""
    r"(commit\b(?!-)|stash\b(?!\s+(list|show|pop|apply|drop|clear)))"
    r"|\bjj\s+(commit|new|edit|next|prev|squash)\b"
)
_TESTS = re.compile(
    r"(^|[;&|(]|\b(npx|bunx|run|exec|time|timeout \d+|-m)\s)[ \t]*(\w+=\S* ){0,9}([\w./-]{0,200}/)?"
    r"(pytest|unittest|tox|nox|mypy|ruff|jest|vitest|tsc|eslint|rspec|phpunit|ctest|make|just|mvn"
    r"|gradlew?|(go|cargo|npm|pnpm|yarn|bun|deno|dotnet|swift|mix|rake|bazel|zig|mise)( run)?"
    r" (test|nextest|build|check|typecheck|lint|clippy|vet))\b",
    re.MULTILINE,
)


def command_start(now: float, duration: float | None, previous_hook: float | None) -> float:
    """The earliest that a command which just ended can have begun."""
    if duration is None:
        return previous_hook or now - _SHELL_HOOK_LAG
    return max(now - duration - _SHELL_HOOK_LAG, min(previous_hook or 0, now - duration))


def puts_work_away(command: str) -> bool:
    """Whether a command commits or stashes, after which the edits may leave the work tree."""
    return bool(_PUTS_AWAY.search(command))


def runs_tests(command: str) -> bool:
    """Whether a command tests, builds or lints."""
    return bool(_TESTS.search(command))


class Window(Struct):
    """The time in which a command ran."""

    project: str
    origin: Origin
    start: float
    end: float
    id: str = field(default_factory=new_id)
    urgent: bool = False
    """Whether what it wrote is due at once, as its author has committed or ended the turn."""
    over_the_cap: int = 0
